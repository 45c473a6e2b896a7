// Sums and maxima of messages. A message is formed in registers from its rows, and is never stored.

// C vectors of the sum of message e's senders. With kSingle there is exactly one.
template <int C, bool kSingle>
inline void gather(Vector (&sum)[C], const Groups& groups, Size e, const float* rows, Size stride) {
  if (kSingle) {
    UNROLLED for (int c = 0; c < C; ++c) sum[c] = load(rows + groups.senders[e] * stride + c * kLanes);
    return;
  }
  UNROLLED for (int c = 0; c < C; ++c) sum[c] = Vector{};
  for (int t = 0; t < groups.fan; ++t) {
    const float* from = rows + groups.senders[e * groups.fan + t] * stride;
    UNROLLED for (int c = 0; c < C; ++c) sum[c] += load(from + c * kLanes);
  }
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
template <Pooling kKind, int C, bool kSingle>
void pool_strip(Groups groups, const float* rows, Size stride, float* out, const float* peaks, float alpha) {
  for (Size g = 0; g < groups.count; ++g) {
    const Size begin = groups.starts[g], end = groups.starts[g + 1], place = groups.receivers[g] * stride;
    Vector own[C], pooled[C], message[C];
    gather_own(own, groups, g, rows, stride);
    if (kKind == Pooling::kSmoothMax) {
      UNROLLED for (int c = 0; c < C; ++c) pooled[c] = Vector{};
    } else {
      gather<C, kSingle>(pooled, groups, begin, rows, stride);
    }
    for (Size e = begin + (kKind != Pooling::kSmoothMax); e < end; ++e) {
      gather<C, kSingle>(message, groups, e, rows, stride);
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

template <Pooling kKind>
void pool_as(Groups groups, Matrix messages, float* out, const float* peaks, float alpha) {
  constexpr int kNarrow = kBlock / kLanes, kWide = kLanes > 4 ? 2 * kNarrow : kNarrow;
  for (int c = 0; c < messages.columns;) {
    const bool wide = groups.fan == 1 && c + kWide * kLanes <= messages.columns;
    auto strip = wide ? pool_strip<kKind, kWide, true> : pool_strip<kKind, kNarrow, false>;
    strip(groups, messages.value + c, messages.columns, out + c, peaks ? peaks + c : nullptr, alpha);
    c += (wide ? kWide : kNarrow) * kLanes;
  }
}

void pool(Pooling kind, Groups groups, Matrix messages, float* out, const float* peaks, float alpha) {
  if (kind == Pooling::kSum) pool_as<Pooling::kSum>(groups, messages, out, peaks, alpha);
  if (kind == Pooling::kMax) pool_as<Pooling::kMax>(groups, messages, out, peaks, alpha);
  if (kind == Pooling::kSmoothMax) pool_as<Pooling::kSmoothMax>(groups, messages, out, peaks, alpha);
}

void finish_smooth_max(float* peaks, const float* totals, float alpha, Size count) {
  for (Size i = 0; i < count; i += kLanes) add_to(peaks + i, logarithm(larger(splat(1.0f), load(totals + i))) / alpha);
}

template <Pooling kKind, int C, bool kSingle>
void pool_backward_strip(Groups groups, Matrix messages, Matrix out, int column, float alpha) {
  const Size stride = messages.columns;
  const float* rows = messages.value + column;
  float* gradients = messages.gradient + column;
  for (Size g = 0; g < groups.count; ++g) {
    const Size place = groups.receivers[g] * stride + column;
    Vector own[C], pooled[C], due[C], message[C], share[C], own_share[C] = {};
    gather_own(own, groups, g, rows, stride);
    UNROLLED for (int c = 0; c < C; ++c) {
      pooled[c] = load(out.value + place + c * kLanes), due[c] = load(out.gradient + place + c * kLanes);
    }
    for (Size e = groups.starts[g], end = groups.starts[g + 1]; e < end; ++e) {
      if (kKind != Pooling::kSum) gather<C, kSingle>(message, groups, e, rows, stride);
      UNROLLED for (int c = 0; c < C; ++c) {
        share[c] = due[c];
        if (kKind == Pooling::kSmoothMax) share[c] *= exponential(alpha * (message[c] + own[c] - pooled[c]));
        if (kKind == Pooling::kMax) share[c] = message[c] + own[c] == pooled[c] ? due[c] : Vector{}, due[c] -= share[c];
        own_share[c] += share[c];
      }
      const int fan = kSingle ? 1 : groups.fan;
      scatter(share, groups.senders + e * fan, fan, gradients, stride);
    }
    if (groups.own) scatter(own_share, groups.own + g, 1, gradients, stride);
    if (kKind == Pooling::kMax) {
      UNROLLED for (int c = 0; c < C; ++c) store(out.gradient + place + c * kLanes, due[c]);
    }
  }
}

template <Pooling kKind>
void pool_backward_as(Groups groups, Matrix messages, Matrix out, float alpha) {
  for (int c = 0; c < messages.columns;) {
    const bool wide = groups.fan == 1 && c + 2 * kLanes <= messages.columns;
    (wide ? pool_backward_strip<kKind, 2, true> : pool_backward_strip<kKind, 1, false>)(groups, messages, out, c,
                                                                                        alpha);
    c += (wide ? 2 : 1) * kLanes;
  }
}

void pool_backward(Pooling kind, Groups groups, Matrix messages, Matrix out, float alpha) {
  if (kind == Pooling::kSum) pool_backward_as<Pooling::kSum>(groups, messages, out, alpha);
  if (kind == Pooling::kMax) pool_backward_as<Pooling::kMax>(groups, messages, out, alpha);
  if (kind == Pooling::kSmoothMax) pool_backward_as<Pooling::kSmoothMax>(groups, messages, out, alpha);
}
