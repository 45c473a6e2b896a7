// Vector types of kLanes floats. Included once for each instruction set, which then defines on them:
//   larger(a, b), smaller(a, b)  which give b if either is NaN;
//   repeat(quad), fold(x)        from four floats to every four lanes, and back by summing;
//   inverse(x)                   1 / x;
//   nonzero(x)                   a bit for each lane that is not zero.

typedef float Vector __attribute__((vector_size(4 * kLanes)));
typedef std::uint32_t Bits __attribute__((vector_size(4 * kLanes)));
typedef std::int32_t Integers __attribute__((vector_size(4 * kLanes)));
typedef float Quad __attribute__((vector_size(4 * kQuad)));

#define UNROLLED _Pragma("GCC unroll 16")

template <class T = Vector>
inline T load(const void* from) {
  typedef T Unaligned __attribute__((aligned(4)));
  return *reinterpret_cast<const Unaligned*>(from);
}

template <class T>
inline void store(void* to, T x) {
  typedef T Unaligned __attribute__((aligned(4)));
  *reinterpret_cast<Unaligned*>(to) = x;
}

template <class T>
inline void add_to(float* to, T x) {
  store(to, load<T>(to) + x);
}

inline Vector splat(float x) { return x - Vector{}; }
inline float* row(const Rows& rows, Size i) { return rows.data + rows.stride * (rows.index ? rows.index[i] : i); }
