// Attention with a head for each channel, in which a message is its own key and value. A query is never negative, so
// the largest message has the largest score. Each object's messages are one group, so its sums stay in registers.

// One object's queries and largest messages, for C vectors of channels.
template <int C>
struct Listener {
  Vector query[C], peak[C];

  // Turns a message into its gap, m − peak, and gives exp(query · gap) as 2ⁿ 2ʳ with |r| ≤ ½. A cubic gives 2ʳ to one
  // part in 10⁴. That is enough, since an error in a weight moves the result by only so much of a gap.
  [[gnu::always_inline]] void weigh(Vector (&gap)[C], Vector (&weight)[C]) const {
    constexpr float kRounder = 12582912.0f;  // Adding it leaves n in the lowest bits.
    UNROLLED for (int c = 0; c < C; ++c) {
      gap[c] -= peak[c];
      const Vector power = larger(splat(-120.0f), query[c] * gap[c]);
      const Vector shifted = power + kRounder;
      const Vector r = power - (shifted - kRounder);
      const Vector fraction = ((0.05500893f * r + 0.24221096f) * r + 0.69328293f) * r + 1.0f;
      weight[c] = (Vector)((Bits)fraction + ((Bits)shifted << 23));
    }
  }

  // The queries are scaled for powers of 2.
  [[gnu::always_inline]] void read_queries(const Channels& channels, Size object, Size place) {
    const float factor = channels.factors[object] * kLog2E;
    UNROLLED for (int c = 0; c < C; ++c) query[c] = factor * load(channels.gates.value + place + c * kLanes);
  }
};

struct ChannelsStrip {
  template <int C, int kFan>
  static void run(int column, Groups inboxes, Matrix messages, Channels channels) {
    const Size stride = messages.columns;
    const float* rows = messages.value + column;
    for (Size object = 0; object < inboxes.count; ++object) {
      const Size begin = inboxes.starts[object], end = inboxes.starts[object + 1], place = object * stride + column;
      Listener<C> listener{};
      Vector gap[C], weight[C], sum[C] = {}, total[C] = {};
      if (begin < end) gather<C, kFan>(listener.peak, inboxes, begin, rows, stride);
      if (end - begin > 1) {
        for (Size e = begin + 1; e < end; ++e) {
          gather<C, kFan>(gap, inboxes, e, rows, stride);
          UNROLLED for (int c = 0; c < C; ++c) listener.peak[c] = larger(listener.peak[c], gap[c]);
        }
        listener.read_queries(channels, object, place);
        for (Size e = begin; e < end; ++e) {
          gather<C, kFan>(gap, inboxes, e, rows, stride);
          listener.weigh(gap, weight);
          UNROLLED for (int c = 0; c < C; ++c) sum[c] += weight[c] * gap[c], total[c] += weight[c];
        }
      }
      UNROLLED for (int c = 0; c < C; ++c) {
        const Size at = place + c * kLanes;
        const Vector factor = inverse(larger(splat(1.0f), total[c]));
        store(channels.output.value + at, listener.peak[c] + sum[c] * factor);
        if (!channels.peaks) continue;
        store(channels.peaks + at, listener.peak[c]);
        store(channels.inverse_totals + at, factor);
      }
    }
  }
};

void attend_by_channel(Groups inboxes, Matrix messages, const Channels& channels) {
  by_strips<ChannelsStrip>(inboxes.fan, messages.columns, inboxes, messages, channels);
}

// With p a message's weight, q the query and y the output: ∂m = p ∂y (1 + q (m − y)), and ∂q = Σ p ∂y (m − y)².
struct ChannelsBackwardStrip {
  template <int C, int kFan>
  static void run(int column, Groups inboxes, Matrix messages, Channels channels) {
    const Size stride = messages.columns;
    const int fan = kFan ? kFan : inboxes.fan;
    const float* rows = messages.value + column;
    for (Size object = 0; object < inboxes.count; ++object) {
      const Size place = object * stride + column;
      Listener<C> listener;
      listener.read_queries(channels, object, place);
      Vector due[C], mean_gap[C], gap[C], share[C], variance[C] = {};
      UNROLLED for (int c = 0; c < C; ++c) {
        const Size at = place + c * kLanes;
        listener.peak[c] = load(channels.peaks + at);
        due[c] = load(channels.output.gradient + at) * load(channels.inverse_totals + at);
        mean_gap[c] = load(channels.output.value + at) - listener.peak[c];
      }
      for (Size e = inboxes.starts[object], end = inboxes.starts[object + 1]; e < end; ++e) {
        gather<C, kFan>(gap, inboxes, e, rows, stride);
        listener.weigh(gap, share);
        UNROLLED for (int c = 0; c < C; ++c) {
          const Vector deviation = gap[c] - mean_gap[c], of_value = share[c] * due[c], of_score = of_value * deviation;
          variance[c] += of_score * deviation;
          share[c] = of_value + of_score * (listener.query[c] * (1 / kLog2E));
        }
        scatter(share, inboxes.senders + e * fan, fan, messages.gradient + column, stride);
      }
      const float factor = channels.factors[object];
      UNROLLED for (int c = 0; c < C; ++c) add_to(channels.gates.gradient + place + c * kLanes, factor * variance[c]);
    }
  }
};

void channels_backward(Groups inboxes, Matrix messages, const Channels& channels) {
  by_strips<ChannelsBackwardStrip>(inboxes.fan, messages.columns, inboxes, messages, channels);
}
