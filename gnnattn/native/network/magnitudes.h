// data/magnitudes.py's φ: a number as bounded features.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

namespace gnnattn {

constexpr int kNumberFeatures = 8;
using NumberFeatures = std::array<float, kNumberFeatures>;

inline float limited(double value) { return float(std::clamp(value, -1e30, 1e30)); }

inline NumberFeatures features_of(float v, float scale) {
  constexpr float kMostShare = 4;
  if (std::isnan(v)) return {};
  const float size = std::abs(v), logarithm = std::log1p(size);
  const float squashed = std::copysign(logarithm / (4 + logarithm), v);
  const float share = scale > 0 ? v / std::max(scale, size / kMostShare) : 0;
  return {1, float(v > 0), float(v < 0), v / (1 + size), v / (8 + size), v / (64 + size), squashed, share};
}

}  // namespace gnnattn
