// Kernels that treat each row, or each number, by itself.

constexpr float kLog2E = 1.44269504f;

// eˣ = 2ⁿ 2ʳ with |r| ≤ ½, and 2ʳ by a minimax polynomial, for x up to `most`. The relative error is under
// (2 + |x|) · 10⁻⁷. Each step waits for the one before, so N vectors take their steps in turn.
template <int N>
[[gnu::always_inline]] inline void exponentials(Vector (&x)[N], float most = 87.0f) {
  constexpr float kRounder = 12582912.0f + 127;  // Adding it leaves n + 127 in the lowest bits.
  constexpr float kTerms[] = {0.00132647352f, 0.00967151754f, 0.0555073377f, 0.24022242f, 0.693146978f, 1.0f};
  Vector shifted[N], r[N];
  UNROLLED for (int i = 0; i < N; ++i) x[i] = smaller(splat(most), larger(splat(-87.0f), x[i]));
  UNROLLED for (int i = 0; i < N; ++i) shifted[i] = x[i] * kLog2E + kRounder;
  UNROLLED for (int i = 0; i < N; ++i) r[i] = x[i] * kLog2E - (shifted[i] - kRounder), x[i] = splat(kTerms[0]);
  UNROLLED for (int term = 1; term < 6; ++term) {
    UNROLLED for (int i = 0; i < N; ++i) x[i] = x[i] * r[i] + kTerms[term];
  }
  UNROLLED for (int i = 0; i < N; ++i) x[i] *= (Vector)((Bits)shifted[i] << 23);
}

inline Vector exponential(Vector x) {
  Vector one[] = {x};
  exponentials(one);
  return one[0];
}

// For x ≥ 1: log x = n ln 2 + 2 artanh((m − 1) / (m + 1)), where x = 2ⁿ m and √½ ≤ m < √2.
inline Vector logarithm(Vector x) {
  Bits n = ((Bits)x - 0x3f3504f3u) >> 23;
  Vector m = (Vector)((Bits)x - (n << 23)), s = (m - 1.0f) / (m + 1.0f), q = s * s;
  Vector series = (((q * (2.0f / 9) + 2.0f / 7) * q + 2.0f / 5) * q + 2.0f / 3) * q + 2.0f;
  return __builtin_convertvector((Integers)n, Vector) * 0.693147181f + s * series;
}

inline float total(Vector x) {
  Quad quad = fold(x);
  return (quad[0] + quad[2]) + (quad[1] + quad[3]);
}

void add(Rows out, Rows left, Rows right, Size rows, int columns) {
  for (Size i = 0; i < rows; ++i) {
    float* to = row(out, i);
    const float *a = row(left, i), *b = right.data ? row(right, i) : nullptr;
    for (Size block = 0; block < columns; block += kBlock) {
      UNROLLED for (int lane = 0; lane < kBlock; lane += kLanes) {
        const Size c = block + lane;
        store(to + c, b ? load(a + c) + load(b + c) : load(a + c));
      }
    }
  }
}

void add_rows(float* out, const float* x, Size rows, int columns) {
  constexpr int C = kBlock / kLanes;
  for (int block = 0; block < columns; block += kBlock) {
    Vector sum[C] = {};
    for (Size i = 0; i < rows; ++i) {
      UNROLLED for (int c = 0; c < C; ++c) sum[c] += load(x + i * columns + block + c * kLanes);
    }
    UNROLLED for (int c = 0; c < C; ++c) add_to(out + block + c * kLanes, sum[c]);
  }
}

void fill(float* out, const float* counts, float value, Size rows, int columns) {
  for (Size i = 0; i < rows; ++i) {
    Vector x = splat(counts[i]) > 0.0f ? splat(value) : Vector{};
    for (int c = 0; c < columns; c += kLanes) store(out + i * columns + c, x);
  }
}

void scale_rows(float* x, const float* factors, Size rows, int columns) {
  for (Size i = 0; i < rows; ++i)
    for (int c = 0; c < columns; c += kLanes, x += kLanes) store(x, load(x) * factors[i]);
}

void scale_each(float* x, const float* factors, Size count) {
  for (Size i = 0; i < count; i += kLanes) store(x + i, load(x + i) * load(factors + i));
}

void exp_each(float* x, Size count) {
  for (Size i = 0; i < count; i += kLanes) store(x + i, exponential(load(x + i)));
}

// N vectors from `first` on.
template <Activation kKind, bool kSlopes, int N>
inline void activate_some(float* out, const float* in, float* slopes, Size first) {
  Vector e[N];
  UNROLLED for (int i = 0; i < N; ++i) {
    const Vector x = load(in + first + i * kLanes);
    e[i] = kKind == Activation::kMish ? x : -x;
  }
  if (kKind != Activation::kRelu) exponentials(e, kKind == Activation::kMish ? 20.0f : 87.0f);
  UNROLLED for (int i = 0; i < N; ++i) {
    const Size at = first + i * kLanes;
    Vector x = load(in + at), y, slope;
    if (kKind == Activation::kRelu) {
      y = larger(Vector{}, x), slope = x > 0.0f ? splat(1.0f) : Vector{};
    } else if (kKind == Activation::kSigmoid) {
      y = inverse(1.0f + e[i]), slope = y - y * y;
    } else {  // tanh(softplus x) = n / (n + 2), where n = eˣ(eˣ + 2).
      const Vector n = e[i] * (e[i] + 2.0f), d = inverse(n + 2.0f);
      y = x * (n * d), slope = (n + 4.0f * smaller(splat(20.0f), x) * ((n - e[i]) * d)) * d;
    }
    store(out + at, y);
    if (kSlopes) store(slopes + at, slope);
  }
}

template <Activation kKind, bool kSlopes>
void activate_as(float* out, const float* x, float* slopes, Size count) {
  constexpr int N = 4;
  Size i = 0;
  for (; i + N * kLanes <= count; i += N * kLanes) activate_some<kKind, kSlopes, N>(out, x, slopes, i);
  for (; i < count; i += kLanes) activate_some<kKind, kSlopes, 1>(out, x, slopes, i);
}

template <Activation kKind>
void activate_as(float* out, const float* x, float* slopes, Size count) {
  (slopes ? activate_as<kKind, true> : activate_as<kKind, false>)(out, x, slopes, count);
}

void activate(Activation kind, float* out, const float* x, float* slopes, Size count) {
  if (kind == Activation::kRelu) activate_as<Activation::kRelu>(out, x, slopes, count);
  if (kind == Activation::kMish) activate_as<Activation::kMish>(out, x, slopes, count);
  if (kind == Activation::kSigmoid) activate_as<Activation::kSigmoid>(out, x, slopes, count);
}

// x in the columns before `width`, and zero in the padding.
inline Vector unpadded(Vector x, int column, int width) {
  static const float kCount[kBlock] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return column + kLanes <= width ? x : load(kCount) < float(width - column) ? x : Vector{};
}

// Each pass takes several rows, whose sums do not wait for one another. The padding of x, scale and bias is zero.
void normalise(float* out, Matrix x, Matrix scale, Matrix bias, int width, float* saved) {
  const int columns = x.columns;
  const float share = 1.0f / width;
  for (Size first = 0; first < x.rows; first += kBlock) {
    const int count = x.rows - first < kBlock ? x.rows - first : kBlock;
    float means[kBlock], factors[kBlock] = {}, *block = x.value + first * columns;
    for (int i = 0; i < count; ++i) {
      Vector sum = {};
      for (int c = 0; c < columns; c += kLanes) sum += load(block + i * columns + c);
      means[i] = total(sum) * share;
    }
    for (int i = 0; i < count; ++i) {
      Vector sum = {};
      for (int c = 0; c < columns; c += kLanes) {
        Vector centred = unpadded(load(block + i * columns + c) - means[i], c, width);
        sum += centred * centred;
      }
      factors[i] = total(sum);
    }
    for (int i = 0; i < kBlock; i += kLanes) {  // 1/√v, by a guess from v's bits and Newton's method.
      Vector v = load(factors + i) * share + 1e-5f, y = (Vector)(0x5f3759dfu - ((Bits)v >> 1));
      for (int step = 0; step < 3; ++step) y += y * (0.5f - 0.5f * v * y * y);
      store(factors + i, y);
    }
    for (int i = 0; i < count; ++i) {
      for (int c = 0; c < columns; c += kLanes) {
        Vector normal = (load(block + i * columns + c) - means[i]) * factors[i];
        if (saved) store(saved + (first + i) * columns + c, normal);
        store(out + (first + i) * columns + c, normal * load(scale.value + c) + load(bias.value + c));
      }
      if (saved) saved[x.rows * columns + first + i] = factors[i];
    }
  }
}

void normalise_backward(Matrix x, Matrix scale, Matrix bias, int width, const float* saved) {
  const int columns = x.columns;
  const float share = 1.0f / width;
  for (Size i = 0; i < x.rows; ++i) {
    float* gradient = x.gradient + i * columns;
    const float* normal = saved + i * columns;
    Vector sum = {}, product = {};
    for (int c = 0; c < columns; c += kLanes) {
      Vector g = load(gradient + c), n = load(normal + c), scaled = g * load(scale.value + c);
      add_to(bias.gradient + c, g), add_to(scale.gradient + c, g * n);
      sum += scaled, product += scaled * n;
    }
    const float mean = total(sum) * share, along = total(product) * share, factor = saved[x.rows * columns + i];
    for (int c = 0; c < columns; c += kLanes) {
      Vector scaled = load(gradient + c) * load(scale.value + c);
      store(gradient + c, unpadded((scaled - mean - load(normal + c) * along) * factor, c, width));
    }
  }
}
