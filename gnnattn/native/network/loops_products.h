// Matrix products, a tile of R rows by C vectors at a time, with the tile in registers.

template <int R, int C>
inline void multiply_tile(float* const* out, const float* const* start, const float* const* left, const float* right,
                          Size column, Size depth, Size columns) {
  Vector tile[R][C];
  const float* factors[R];
  UNROLLED for (int r = 0; r < R; ++r) {
    factors[r] = left[r];
    UNROLLED for (int c = 0; c < C; ++c) tile[r][c] = start ? load(start[r] + column + c * kLanes) : Vector{};
  }
  right += column;
  _Pragma("GCC unroll 2") for (Size p = 0; p < depth; ++p, right += columns) {
    Vector weights[C];
    UNROLLED for (int c = 0; c < C; ++c) weights[c] = load(right + c * kLanes);
    UNROLLED for (int r = 0; r < R; ++r) {
      UNROLLED for (int c = 0; c < C; ++c) tile[r][c] += factors[r][p] * weights[c];
    }
  }
  UNROLLED for (int r = 0; r < R; ++r) {
    UNROLLED for (int c = 0; c < C; ++c) store(out[r] + column + c * kLanes, tile[r][c]);
  }
}

// R rows from `first` on. Few rows take wider tiles, so that there are enough sums that do not wait for one another.
template <int R>
void multiply_rows(const Rows& out, const Rows& start, const Rows& left, const float* right, Size first, int depth,
                   int columns) {
  constexpr int kWide = R <= 2 ? 4 : kTileVectors;
  float *to[R], *from[R], *factors[R];
  UNROLLED for (int r = 0; r < R; ++r) {
    to[r] = row(out, first + r), factors[r] = row(left, first + r);
    from[r] = start.data ? row(start, first + r) : nullptr;
  }
  const float* const* starts = start.data ? from : nullptr;
  int c = 0;
  for (; c + kWide * kLanes <= columns; c += kWide * kLanes)
    multiply_tile<R, kWide>(to, starts, factors, right, c, depth, columns);
  if (kWide * kLanes > kBlock && c + 2 * kLanes <= columns) {
    multiply_tile<R, 2>(to, starts, factors, right, c, depth, columns);
    c += 2 * kLanes;
  }
  if (kLanes == kBlock && c < columns) multiply_tile<R, 1>(to, starts, factors, right, c, depth, columns);
}

void multiply(Rows out, Rows start, Rows left, const float* right, Size rows, int depth, int columns) {
  constexpr decltype(&multiply_rows<1>) kByHeight[] = {multiply_rows<1>, multiply_rows<2>, multiply_rows<3>,
                                                       multiply_rows<4>, multiply_rows<5>, multiply_rows<6>};
  for (Size first = 0; first < rows;) {
    const Size rest = rows - first, height = rest == 7 || rest == 8 ? 4 : rest < 6 ? rest : 6;
    kByHeight[height - 1](out, start, left, right, first, depth, columns);
    first += height;
  }
}

template <int R, int C>
inline void add_outer_tile(float* out, const float* const* left, const float* right, int rows, Size first,
                           Size columns) {
  Vector tile[R][C] = {};
  _Pragma("GCC unroll 2") for (Size p = 0; p < rows; ++p, right += columns) {
    Vector gradients[C];
    const float* factors = left[p] + first;
    UNROLLED for (int c = 0; c < C; ++c) gradients[c] = load(right + c * kLanes);
    UNROLLED for (int r = 0; r < R; ++r) {
      UNROLLED for (int c = 0; c < C; ++c) tile[r][c] += factors[r] * gradients[c];
    }
  }
  UNROLLED for (int r = 0; r < R; ++r) {
    UNROLLED for (int c = 0; c < C; ++c) add_to(out + (first + r) * columns + c * kLanes, tile[r][c]);
  }
}

template <int C>
void add_outer_strip(float* out, const float* const* left, const float* right, int rows, int depth, int columns) {
  static_assert(kBlock == 6 + 6 + 4);
  for (int first = 0; first < depth; first += kBlock) {
    add_outer_tile<6, C>(out, left, right, rows, first, columns);
    add_outer_tile<6, C>(out, left, right, rows, first + 6, columns);
    add_outer_tile<4, C>(out, left, right, rows, first + 12, columns);
  }
}

void add_outer(float* out, Rows left, const float* right, Size rows, int depth, int columns) {
  constexpr int kAtOnce = 48;  // These rows of both factors stay in the first-level cache.
  for (Size first = 0; first < rows; first += kAtOnce, right += kAtOnce * columns) {
    const int count = rows - first < kAtOnce ? rows - first : kAtOnce;
    const float* factors[kAtOnce];
    for (int i = 0; i < count; ++i) factors[i] = row(left, first + i);
    int c = 0;
    for (; c + kTileVectors * kLanes <= columns; c += kTileVectors * kLanes)
      add_outer_strip<kTileVectors>(out + c, factors, right + c, count, depth, columns);
    if constexpr (kTileVectors * kLanes > kBlock) {
      if (c + 2 * kLanes <= columns) add_outer_strip<2>(out + c, factors, right + c, count, depth, columns);
      c = columns - kLanes;
      if (columns / kLanes % 2) add_outer_strip<1>(out + c, factors, right + c, count, depth, columns);
    }
    if (first + kAtOnce >= rows) break;
  }
}

// C vectors of one row's gradient, and its share of the right factor's. `bits` marks the entries of `due` to use.
template <int C>
inline void sparse_strip(const float* due, std::uint64_t bits, Matrix left, Matrix transposed, Size at, Size from) {
  Vector sum[C] = {};
  for (; bits; bits &= bits - 1) {
    const Size entry = __builtin_ctzll(bits), place = from + entry * left.columns;
    const Vector factor = splat(due[entry]);
    UNROLLED for (int c = 0; c < C; ++c) {
      sum[c] += factor * load(transposed.value + place + c * kLanes);
      add_to(transposed.gradient + place + c * kLanes, factor * load(left.value + at + c * kLanes));
    }
  }
  UNROLLED for (int c = 0; c < C; ++c) add_to(left.gradient + at + c * kLanes, sum[c]);
}

void multiply_backward_sparse(Matrix out, Matrix left, Matrix transposed) {
  constexpr int kBits = 64, kNarrow = kBlock / kLanes, kWide = kLanes > 4 ? 4 * kNarrow : 2 * kNarrow;
  const Size depth = left.columns;
  for (Size i = 0; i < out.rows; ++i) {
    for (int first = 0; first < out.columns; first += kBits) {
      const float* due = out.gradient + i * out.columns + first;
      std::uint64_t bits = 0;
      for (int c = 0; c < kBits && first + c < out.columns; c += kLanes)
        bits |= std::uint64_t(nonzero(load(due + c))) << c;
      if (!bits) continue;
      const Size at = i * depth, from = first * depth;
      Size c = 0;
      for (; c + kWide * kLanes <= depth; c += kWide * kLanes)
        sparse_strip<kWide>(due, bits, left, transposed, at + c, from + c);
      for (; c + 2 * kBlock <= depth; c += 2 * kBlock)
        sparse_strip<2 * kNarrow>(due, bits, left, transposed, at + c, from + c);
      if (c < depth) sparse_strip<kNarrow>(due, bits, left, transposed, at + c, from + c);
    }
  }
}

double spin(Size count) {
  constexpr int kChains = 12;
  volatile float seed = 1.0f;
  const Vector factor = splat(seed * 0.5f), term = splat(seed);
  Vector chains[kChains];
  UNROLLED for (int c = 0; c < kChains; ++c) chains[c] = splat(seed + c);
  for (Size i = 0; i < count; ++i) {
    UNROLLED for (int c = 0; c < kChains; ++c) chains[c] = chains[c] * factor + term;
  }
  UNROLLED for (int c = 0; c < kChains; ++c) seed = total(chains[c]);
  return 2.0 * count * kChains * kLanes;
}
