// Segment attention for four heads. Their channels alternate, so `fold` ends a dot product for all four at once,
// and `repeat` spreads their weights over a value.

// The columns from `column` on of message e's senders, summed.
template <int kFan>
inline Vector sent(const Groups& groups, Size e, const Matrix& rows, int column) {
  Vector sum[1];
  gather<1, kFan>(sum, groups, e, rows.value + column, rows.columns);
  return sum[0];
}

inline Vector own_term(const Groups& groups, Size g, const Matrix& rows, int column) {
  Vector own[1];
  gather_own(own, groups, g, rows.value + column, rows.columns);
  return own[0];
}

// kColumns, unless it is 0, is the keys' width.
template <int kFan, int kColumns>
void score_as(Groups groups, const Attention& attention) {
  Matrix keys = attention.keys;
  if (kColumns) keys.columns = kColumns;
  float* const shares = attention.shares;
  for (Size g = 0; g < groups.count; ++g) {
    const Size receiver = groups.receivers[g];
    const float* query = attention.queries.value + receiver * keys.columns;
    Vector own = {};
    for (int c = 0; c < keys.columns; c += kLanes) own += load(query + c) * own_term(groups, g, keys, c);
    Quad peak = load<Quad>(attention.peaks + receiver * kQuad);
    for (Size e = groups.starts[g], end = groups.starts[g + 1]; e < end; ++e) {
      Vector products = own;
      for (int c = 0; c < keys.columns; c += kLanes) products += load(query + c) * sent<kFan>(groups, e, keys, c);
      const Quad scores = fold(products);
      store(shares + e * kQuad, scores);
      peak = peak > scores ? peak : scores;
    }
    store(attention.peaks + receiver * kQuad, peak);
  }
}

void score(Groups groups, const Attention& attention) {
  const bool usual = groups.fan == 1 && attention.keys.columns == kBlock;
  (usual ? score_as<1, kBlock> : score_as<0, 0>)(groups, attention);
}

void subtract_peaks(Groups groups, const Attention& attention) {
  float* const shares = attention.shares;
  for (Size g = 0; g < groups.count; ++g) {
    const Quad peak = -load<Quad>(attention.peaks + Size(groups.receivers[g]) * kQuad);
    Size e = groups.starts[g];
    const Size end = groups.starts[g + 1];
    for (; e + kLanes / kQuad <= end; e += kLanes / kQuad) add_to(shares + e * kQuad, repeat(peak));
    for (; e < end; ++e) add_to(shares + e * kQuad, peak);
  }
}

template <int C, int kFan>
void weigh_strip(Groups groups, const Attention& attention, int column) {
  const Size stride = attention.values.columns;
  const float *rows = attention.values.value + column, *shares = attention.shares;
  for (Size g = 0; g < groups.count; ++g) {
    const Size receiver = groups.receivers[g];
    Vector own[C], message[C], sum[C] = {}, weight = {};
    gather_own(own, groups, g, rows, stride);
    for (Size e = groups.starts[g], end = groups.starts[g + 1]; e < end; ++e) {
      gather<C, kFan>(message, groups, e, rows, stride);
      const Vector share = repeat(load<Quad>(shares + e * kQuad));
      UNROLLED for (int c = 0; c < C; ++c) sum[c] += share * message[c];
      weight += share;
    }
    float* to = attention.output.value + receiver * stride + column;
    UNROLLED for (int c = 0; c < C; ++c) add_to(to + c * kLanes, sum[c] + weight * own[c]);
    if (!column) add_to(attention.totals + receiver * kQuad, Quad{weight[0], weight[1], weight[2], weight[3]});
  }
}

void weigh(Groups groups, const Attention& attention) {
  constexpr int kNarrow = kBlock / kLanes, kWide = kLanes > 4 ? 2 * kNarrow : kNarrow;
  for (int c = 0; c < attention.values.columns;) {
    const bool wide = groups.fan == 1 && c + kWide * kLanes <= attention.values.columns;
    (wide ? weigh_strip<kWide, 1> : weigh_strip<kNarrow, 0>)(groups, attention, c);
    c += (wide ? kWide : kNarrow) * kLanes;
  }
}

void finish_attention(const Attention& attention) {
  float* y = attention.output.value;
  for (Size i = 0; i < attention.output.rows; ++i) {
    const Quad sum = load<Quad>(attention.totals + i * kQuad), ones = 1.0f - Quad{};
    const Quad factor = ones / (sum > 0.0f ? sum : ones);
    store(attention.totals + i * kQuad, factor);
    for (int c = 0; c < attention.output.columns; c += kLanes, y += kLanes) store(y, load(y) * repeat(factor));
  }
}

// With p a message's weight and y the output: ∂v = p ∂y, ∂score = p ∂y · (v − y), ∂q = ∂score k and ∂k = ∂score q.
void attend_backward(Groups groups, const Attention& attention) {
  const Matrix queries = attention.queries, keys = attention.keys, values = attention.values, y = attention.output;
  const auto give = [&groups](Size g, Size e, const Matrix& rows, int column, Vector gradient) {
    const Vector shares[1] = {gradient};
    scatter(shares, groups.senders + e * groups.fan, groups.fan, rows.gradient + column, rows.columns);
    if (groups.own) scatter(shares, groups.own + g, 1, rows.gradient + column, rows.columns);
  };
  for (Size g = 0; g < groups.count; ++g) {
    const Size receiver = groups.receivers[g], out = receiver * y.columns, query = receiver * keys.columns;
    const Quad factor = load<Quad>(attention.totals + receiver * kQuad);
    for (Size e = groups.starts[g], end = groups.starts[g + 1]; e < end; ++e) {
      const Vector weight = repeat(load<Quad>(attention.shares + e * kQuad) * factor);
      Vector products = {};
      for (int c = 0; c < y.columns; c += kLanes) {
        const Vector due = weight * load(y.gradient + out + c);
        products += due * (sent<0>(groups, e, values, c) + own_term(groups, g, values, c) - load(y.value + out + c));
        give(g, e, values, c, due);
      }
      const Vector due = repeat(fold(products));
      for (int c = 0; c < keys.columns; c += kLanes) {
        add_to(queries.gradient + query + c, due * (sent<0>(groups, e, keys, c) + own_term(groups, g, keys, c)));
        give(g, e, keys, c, due * load(queries.value + query + c));
      }
    }
  }
}
