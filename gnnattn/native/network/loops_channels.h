// Attention with a head for each channel, in which a message is its own key and value. A query is never negative, so
// the largest message has the largest score.

// The queries, the largest messages and the own term of one group, for C vectors of channels.
template <int C>
struct Listener {
  Vector query[C], peak[C], own[C];

  [[gnu::always_inline]] Listener(const Groups& groups, Size g, const float* rows, Size stride, Size place,
                                  const Channels& channels) {
    const float factor = channels.factors[groups.receivers[g]];
    gather_own(own, groups, g, rows, stride);
    UNROLLED for (int c = 0; c < C; ++c) {
      query[c] = factor * load(channels.gates.value + place + c * kLanes);
      peak[c] = load(channels.peaks + place + c * kLanes);
    }
  }

  // Turns the sum of a message's senders into its gap, m − peak, and gives exp(query · gap).
  [[gnu::always_inline]] void weigh(Vector (&gap)[C], Vector (&weight)[C]) const {
    UNROLLED for (int c = 0; c < C; ++c) gap[c] = (gap[c] + own[c]) - peak[c], weight[c] = query[c] * gap[c];
    exponentials(weight);
  }
};

struct ChannelsStrip {
  template <int C, int kFan>
  static void run(int column, Groups groups, Matrix messages, Channels channels) {
    const Size stride = messages.columns;
    const float* rows = messages.value + column;
    for (Size g = 0; g < groups.count; ++g) {
      const Size place = groups.receivers[g] * stride + column;
      const Listener<C> listener(groups, g, rows, stride, place, channels);
      Vector gap[C], weight[C], sum[C] = {}, total[C] = {};
      for (Size e = groups.starts[g], end = groups.starts[g + 1]; e < end; ++e) {
        gather<C, kFan>(gap, groups, e, rows, stride);
        listener.weigh(gap, weight);
        UNROLLED for (int c = 0; c < C; ++c) sum[c] += weight[c] * gap[c], total[c] += weight[c];
      }
      UNROLLED for (int c = 0; c < C; ++c) {
        add_to(channels.output.value + place + c * kLanes, sum[c]);
        add_to(channels.totals + place + c * kLanes, total[c]);
      }
    }
  }
};

void weigh_channels(Groups groups, Matrix messages, const Channels& channels) {
  by_strips<ChannelsStrip>(groups.fan, messages.columns, groups, messages, channels);
}

void finish_channels(const Channels& channels) {
  float* const y = channels.output.value;
  for (Size i = 0; i < channels.output.rows * channels.output.columns; i += kLanes) {
    const Vector factor = inverse(larger(splat(1.0f), load(channels.totals + i)));
    store(channels.totals + i, factor);
    store(y + i, load(channels.peaks + i) + load(y + i) * factor);
  }
}

// With p a message's weight, q the query and y the output: ∂m = p ∂y (1 + q (m − y)), and ∂q = Σ p ∂y (m − y)².
struct ChannelsBackwardStrip {
  template <int C, int kFan>
  static void run(int column, Groups groups, Matrix messages, Channels channels) {
    const Size stride = messages.columns;
    const int fan = kFan ? kFan : groups.fan;
    const float* rows = messages.value + column;
    for (Size g = 0; g < groups.count; ++g) {
      const Size place = groups.receivers[g] * stride + column;
      const Listener<C> listener(groups, g, rows, stride, place, channels);
      Vector due[C], mean_gap[C], gap[C], share[C], own_share[C] = {}, variance[C] = {};
      UNROLLED for (int c = 0; c < C; ++c) {
        const Size at = place + c * kLanes;
        due[c] = load(channels.output.gradient + at) * load(channels.totals + at);
        mean_gap[c] = load(channels.output.value + at) - listener.peak[c];
      }
      for (Size e = groups.starts[g], end = groups.starts[g + 1]; e < end; ++e) {
        gather<C, kFan>(gap, groups, e, rows, stride);
        listener.weigh(gap, share);
        UNROLLED for (int c = 0; c < C; ++c) {
          const Vector deviation = gap[c] - mean_gap[c], of_value = share[c] * due[c], of_score = of_value * deviation;
          variance[c] += of_score * deviation;
          share[c] = of_value + of_score * listener.query[c];
          own_share[c] += share[c];
        }
        scatter(share, groups.senders + e * fan, fan, messages.gradient + column, stride);
      }
      if (groups.own) scatter(own_share, groups.own + g, 1, messages.gradient + column, stride);
      const float factor = channels.factors[groups.receivers[g]];
      UNROLLED for (int c = 0; c < C; ++c) add_to(channels.gates.gradient + place + c * kLanes, factor * variance[c]);
    }
  }
};

void channels_backward(Groups groups, Matrix messages, const Channels& channels) {
  by_strips<ChannelsBackwardStrip>(groups.fan, messages.columns, groups, messages, channels);
}
