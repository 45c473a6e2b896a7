// The kernels for AVX-512.
#include "kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx512vl,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx512dq,avx512vl,fma")
#pragma GCC diagnostic ignored "-Wuninitialized"  // GCC 12 warns of its own intrinsics.
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

namespace gnnattn {
namespace {

constexpr char kName[] = "avx512";
constexpr int kLanes = 16, kTileVectors = 4;
#include "vectors.h"

inline Vector larger(Vector a, Vector b) { return _mm512_max_ps(a, b); }
inline Vector smaller(Vector a, Vector b) { return _mm512_min_ps(a, b); }
inline Vector repeat(Quad quad) { return _mm512_broadcast_f32x4(quad); }
inline Quad fold(Vector x) {
  __m256 half = _mm512_castps512_ps256(x) + _mm512_extractf32x8_ps(x, 1);
  return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}
inline Vector inverse(Vector x) {
  Vector guess = _mm512_rcp14_ps(x);
  return guess + guess * (1.0f - x * guess);
}
inline unsigned nonzero(Vector x) { return _mm512_cmp_ps_mask(x, Vector{}, _CMP_NEQ_UQ); }

#include "loops.h"

}  // namespace
}  // namespace gnnattn

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const gnnattn::Kernels* gnnattn::avx512_kernels() {
  bool usable = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
  return usable && __builtin_cpu_supports("avx512vl") ? &kKernels : nullptr;
}
#else
const gnnattn::Kernels* gnnattn::avx512_kernels() { return nullptr; }
#endif
