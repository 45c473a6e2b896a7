// The kernels for AVX2 with FMA.
#include "kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif

namespace gnnattn {
namespace {

constexpr char kName[] = "avx2";
constexpr int kLanes = 8, kTileVectors = 2;
#include "vectors.h"

inline Vector larger(Vector a, Vector b) { return _mm256_max_ps(a, b); }
inline Vector smaller(Vector a, Vector b) { return _mm256_min_ps(a, b); }
inline Vector repeat(Quad quad) { return _mm256_set_m128(quad, quad); }
inline Quad fold(Vector x) { return _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1); }
inline Vector inverse(Vector x) { return 1.0f / x; }
inline unsigned nonzero(Vector x) { return _mm256_movemask_ps((Vector)(x != 0.0f)); }

#include "loops.h"

}  // namespace
}  // namespace gnnattn

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const gnnattn::Kernels* gnnattn::avx2_kernels() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &kKernels : nullptr;
}
#else
const gnnattn::Kernels* gnnattn::avx2_kernels() { return nullptr; }
#endif
