// The kernels on vectors of four floats, in the compiler's own vector types: NEON on ARM, and SSE2 on x86-64.
#include "kernels.h"

namespace gnnattn {
namespace {

#if defined(__aarch64__)
constexpr char kName[] = "neon";
constexpr int kLanes = 4, kTileVectors = 4;  // It has 32 registers.
#else
constexpr char kName[] = "portable";
constexpr int kLanes = 4, kTileVectors = 2;
#endif
#include "vectors.h"

inline Vector larger(Vector a, Vector b) { return a > b ? a : b; }
inline Vector smaller(Vector a, Vector b) { return a < b ? a : b; }
inline Vector repeat(Quad quad) { return quad; }
inline Quad fold(Vector x) { return x; }
inline Vector inverse(Vector x) { return 1.0f / x; }
inline unsigned nonzero(Vector x) { return (x[0] != 0) | (x[1] != 0) << 1 | (x[2] != 0) << 2 | (x[3] != 0) << 3; }

#include "loops.h"

}  // namespace

const Kernels* portable_kernels() { return &kKernels; }

}  // namespace gnnattn
