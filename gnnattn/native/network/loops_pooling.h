// Sums and maxima of messages. A message is formed in registers from its rows, and is never stored.

// C vectors of the sum of message e's senders. kFan, unless it is 0, is their number.
template <int C, int kFan>
inline void gather(Vector (&sum)[C], const Groups& groups, Size e, const float* rows, Size stride) {
  const int fan = kFan ? kFan : groups.fan;
  const Index* senders = groups.senders + e * fan;
  UNROLLED for (int c = 0; c < C; ++c) sum[c] = kFan ? load(rows + senders[0] * stride + c * kLanes) : Vector{};
  for (int t = kFan ? 1 : 0; t < fan; ++t) {
    UNROLLED for (int c = 0; c < C; ++c) sum[c] += load(rows + senders[t] * stride + c * kLanes);
  }
}

// Calls Strip::run<C, kFan>(column, arguments...) for strips of C vectors that cover the columns.
template <class Strip, class... Arguments>
inline void by_strips(int fan, int columns, Arguments... arguments) {
  constexpr int kNarrow = kBlock / kLanes, kWide = kLanes > 4 ? 2 * kNarrow : kNarrow;
  int column = 0;
  for (; column + kWide * kLanes <= columns; column += kWide * kLanes) {
    if (fan == 1) Strip::template run<kWide, 1>(column, arguments...);
    if (fan == 2) Strip::template run<kWide, 2>(column, arguments...);
    if (fan != 1 && fan != 2) Strip::template run<kWide, 0>(column, arguments...);
  }
  if (column < columns) Strip::template run<kNarrow, 0>(column, arguments...);
}

template <int C>
inline void gather_own(Vector (&own)[C], const Groups& groups, Size g, const float* rows, Size stride) {
  UNROLLED for (int c = 0; c < C; ++c) own[c] =
      groups.own ? load(rows + groups.own[g] * stride + c * kLanes) : Vector{};
}

template <int C>
inline void scatter(const Vector (&gradient)[C], const Index* targets, int count, float* rows, Size stride) {
  for (int t = 0; t < count; ++t) {
    UNROLLED for (int c = 0; c < C; ++c) add_to(rows + targets[t] * stride + c * kLanes, gradient[c]);
  }
}

// The receiver's own term is the same for a whole group, so it is added once, after the sum or the maximum.
template <Pooling kKind>
struct PoolStrip {
  template <int C, int kFan>
  static void run(int column, Groups groups, Matrix messages, float* out, const float* peaks, float alpha) {
    const Size stride = messages.columns;
    const float* rows = messages.value + column;
    for (Size g = 0; g < groups.count; ++g) {
      const Size begin = groups.starts[g], end = groups.starts[g + 1], place = groups.receivers[g] * stride + column;
      Vector own[C], pooled[C] = {}, message[C];
      gather_own(own, groups, g, rows, stride);
      if (kKind != Pooling::kSmoothMax) gather<C, kFan>(pooled, groups, begin, rows, stride);
      for (Size e = begin + (kKind != Pooling::kSmoothMax); e < end; ++e) {
        gather<C, kFan>(message, groups, e, rows, stride);
        UNROLLED for (int c = 0; c < C; ++c) {
          if (kKind == Pooling::kSum) pooled[c] += message[c];
          if (kKind == Pooling::kMax) pooled[c] = larger(pooled[c], message[c]);
          if (kKind == Pooling::kSmoothMax)
            pooled[c] += exponential(alpha * (message[c] + own[c] - load(peaks + place + c * kLanes)));
        }
      }
      UNROLLED for (int c = 0; c < C; ++c) {
        float* to = out + place + c * kLanes;
        if (kKind == Pooling::kSum) add_to(to, pooled[c] + float(end - begin) * own[c]);
        if (kKind == Pooling::kMax) store(to, larger(load(to), pooled[c] + own[c]));
        if (kKind == Pooling::kSmoothMax) add_to(to, pooled[c]);
      }
    }
  }
};

void pool(Pooling kind, Groups groups, Matrix messages, float* out, const float* peaks, float alpha) {
  const int fan = groups.fan, columns = messages.columns;
  if (kind == Pooling::kSum) by_strips<PoolStrip<Pooling::kSum>>(fan, columns, groups, messages, out, peaks, alpha);
  if (kind == Pooling::kMax) by_strips<PoolStrip<Pooling::kMax>>(fan, columns, groups, messages, out, peaks, alpha);
  if (kind == Pooling::kSmoothMax)
    by_strips<PoolStrip<Pooling::kSmoothMax>>(fan, columns, groups, messages, out, peaks, alpha);
}

void finish_smooth_max(float* peaks, const float* totals, float alpha, Size count) {
  for (Size i = 0; i < count; i += kLanes) add_to(peaks + i, logarithm(larger(splat(1.0f), load(totals + i))) / alpha);
}

template <bool kSmooth>
struct PoolBackwardStrip {
  template <int C, int kFan>
  static void run(int column, Groups groups, Matrix messages, Matrix out, float alpha) {
    const Size stride = messages.columns;
    const int fan = kFan ? kFan : groups.fan;
    const float* rows = messages.value + column;
    for (Size g = 0; g < groups.count; ++g) {
      const Size place = groups.receivers[g] * stride + column;
      Vector own[C], due[C], message[C], share[C], own_share[C] = {};
      if (kSmooth) gather_own(own, groups, g, rows, stride);
      UNROLLED for (int c = 0; c < C; ++c) due[c] = load(out.gradient + place + c * kLanes);
      for (Size e = groups.starts[g], end = groups.starts[g + 1]; e < end; ++e) {
        if (kSmooth) gather<C, kFan>(message, groups, e, rows, stride);
        UNROLLED for (int c = 0; c < C; ++c) {
          share[c] = due[c];
          if (kSmooth) share[c] *= exponential(alpha * (message[c] + own[c] - load(out.value + place + c * kLanes)));
          own_share[c] += share[c];
        }
        scatter(share, groups.senders + e * fan, fan, messages.gradient + column, stride);
      }
      if (groups.own) scatter(own_share, groups.own + g, 1, messages.gradient + column, stride);
    }
  }
};

void pool_backward(Pooling kind, Groups groups, Matrix messages, Matrix out, float alpha) {
  if (kind == Pooling::kSum)
    by_strips<PoolBackwardStrip<false>>(groups.fan, messages.columns, groups, messages, out, alpha);
  else
    by_strips<PoolBackwardStrip<true>>(groups.fan, messages.columns, groups, messages, out, alpha);
}

struct WinnersStrip {
  template <int C, int kFan>
  static void run(int column, Groups groups, Matrix messages, float* out, Winners winners) {
    const Size stride = messages.columns;
    const float* rows = messages.value + column;
    for (Size g = 0; g < groups.count; ++g) {
      const Size begin = groups.starts[g], end = groups.starts[g + 1], place = groups.receivers[g] * stride + column;
      Vector own[C], best[C], message[C];
      Integers number = Integers{} + Index(winners.first + begin), winner[C];
      gather<C, kFan>(best, groups, begin, rows, stride);
      UNROLLED for (int c = 0; c < C; ++c) winner[c] = number;
      for (Size e = begin + 1; e < end; ++e) {
        gather<C, kFan>(message, groups, e, rows, stride);
        number += 1;
        UNROLLED for (int c = 0; c < C; ++c) {
          winner[c] = message[c] > best[c] ? number : winner[c];
          best[c] = larger(best[c], message[c]);
        }
      }
      gather_own(own, groups, g, rows, stride);
      UNROLLED for (int c = 0; c < C; ++c) {
        const Size at = place + c * kLanes;
        const Vector before = load(out + at), candidate = best[c] + own[c];
        store(winners.cells + at, candidate > before ? winner[c] : load<Integers>(winners.cells + at));
        store(out + at, larger(before, candidate));
      }
    }
  }
};

void find_winners(Groups groups, Matrix messages, float* out, Winners winners) {
  by_strips<WinnersStrip>(groups.fan, messages.columns, groups, messages, out, winners);
}

// A small group's messages each take the columns that they won. In a large group, each column goes to its winner.
struct WinnersBackwardStrip {
  template <int C, int kFan>
  static void run(int column, Groups groups, Matrix messages, const float* gradient, Winners winners) {
    const Size stride = messages.columns;
    const int fan = kFan ? kFan : groups.fan;
    float* rows = messages.gradient + column;
    for (Size g = 0; g < groups.count; ++g) {
      const Size place = groups.receivers[g] * stride + column;
      const Index begin = groups.starts[g], end = groups.starts[g + 1];
      Vector due[C], share[C];
      Integers winner[C];
      UNROLLED for (int c = 0; c < C; ++c) {
        winner[c] = load<Integers>(winners.cells + place + c * kLanes) - winners.first;
        const Integers is_here = (winner[c] >= begin) & (winner[c] < end);
        due[c] = is_here ? load(gradient + place + c * kLanes) : Vector{};
        winner[c] = is_here ? winner[c] : begin;
      }
      if (groups.own) scatter(due, groups.own + g, 1, rows, stride);
      if (end - begin <= 2 * kLanes) {
        for (Index e = begin; e < end; ++e) {
          UNROLLED for (int c = 0; c < C; ++c) share[c] = winner[c] == e ? due[c] : Vector{};
          scatter(share, groups.senders + Size(e) * fan, fan, rows, stride);
        }
        continue;
      }
      float dues[C * kLanes];
      Index numbers[C * kLanes];
      UNROLLED for (int c = 0; c < C; ++c) store(dues + c * kLanes, due[c]), store(numbers + c * kLanes, winner[c]);
      for (int c = 0; c < C * kLanes; ++c)
        for (int t = 0; t < fan; ++t) rows[groups.senders[Size(numbers[c]) * fan + t] * stride + c] += dues[c];
    }
  }
};

void winners_backward(Groups groups, Matrix messages, const float* gradient, Winners winners) {
  by_strips<WinnersBackwardStrip>(groups.fan, messages.columns, groups, messages, gradient, winners);
}
