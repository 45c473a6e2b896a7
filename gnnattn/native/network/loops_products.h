// Matrix products, a tile of R rows by C vectors at a time, with the tile in registers.

template <int R, int C>
inline void multiply_tile(const Rows& out, const Rows& start, const Rows& left, const float* right, Size first,
                          int column, int depth, int columns) {
  Vector tile[R][C];
  const float* factors[R];
  UNROLLED for (int r = 0; r < R; ++r) {
    factors[r] = row(left, first + r);
    const float* from = start.data ? row(start, first + r) + column : nullptr;
    UNROLLED for (int c = 0; c < C; ++c) tile[r][c] = from ? load(from + c * kLanes) : Vector{};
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
    float* to = row(out, first + r) + column;
    UNROLLED for (int c = 0; c < C; ++c) store(to + c * kLanes, tile[r][c]);
  }
}

template <int C>
void multiply_strip(Rows out, Rows start, Rows left, const float* right, Size rows, int column, int depth,
                    int columns) {
  constexpr int kTall = C == kTileVectors ? 6 : 8;
  Size i = 0;
  for (; i + kTall <= rows; i += kTall) multiply_tile<kTall, C>(out, start, left, right, i, column, depth, columns);
  for (; i + 3 <= rows; i += 3) multiply_tile<3, C>(out, start, left, right, i, column, depth, columns);
  for (; i < rows; ++i) multiply_tile<1, C>(out, start, left, right, i, column, depth, columns);
}

void multiply(Rows out, Rows start, Rows left, const float* right, Size rows, int depth, int columns) {
  int c = 0;
  for (; c + kTileVectors * kLanes <= columns; c += kTileVectors * kLanes)
    multiply_strip<kTileVectors>(out, start, left, right, rows, c, depth, columns);
  if constexpr (kTileVectors * kLanes > kBlock) {
    if (columns - c == 3 * kLanes) multiply_strip<3>(out, start, left, right, rows, c, depth, columns);
    if (columns - c == 2 * kLanes) multiply_strip<2>(out, start, left, right, rows, c, depth, columns);
    if (columns - c == kLanes) multiply_strip<1>(out, start, left, right, rows, c, depth, columns);
  }
}

template <int C>
void add_outer_strip(float* out, const float* const* left, const float* right, int rows, int depth, int columns) {
  constexpr int R = C == kTileVectors ? 4 : 8;
  for (int first = 0; first < depth; first += R) {
    Vector tile[R][C] = {};
    for (Size p = 0; p < rows; ++p) {
      Vector gradients[C];
      const float* factors = left[p] + first;
      UNROLLED for (int c = 0; c < C; ++c) gradients[c] = load(right + p * columns + c * kLanes);
      UNROLLED for (int r = 0; r < R; ++r) {
        UNROLLED for (int c = 0; c < C; ++c) tile[r][c] += factors[r] * gradients[c];
      }
    }
    UNROLLED for (int r = 0; r < R; ++r) {
      UNROLLED for (int c = 0; c < C; ++c) add_to(out + Size(first + r) * columns + c * kLanes, tile[r][c]);
    }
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
