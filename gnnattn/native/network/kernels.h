// The inner loops, compiled once for each instruction set. They check nothing: graph.cpp and weights.cpp do.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

namespace gnnattn {

using Index = std::int32_t;
using Size = std::int64_t;

constexpr int kBlock = 16;  // Every width is padded to a multiple of this many floats, which all vectors divide.
constexpr int kQuad = 4;    // Attention runs four heads at a time. Channel c of head h is in column 4c + h.

constexpr int padded(int width) { return (width + kBlock - 1) / kBlock * kBlock; }

// Row i is at data + stride · (index ? index[i] : i). A stride of 0 repeats one row.
struct Rows {
  float* data = nullptr;
  Size stride = 0;
  const Index* index = nullptr;
};

// Messages sorted into groups with one receiver each. Message e of group g is a sum of rows of one matrix:
// own[g], if there is `own`, and the `fan` rows from senders[e · fan] on.
struct Groups {
  Size count;
  int fan;
  const Index *receivers, *own, *starts, *senders;
};

// A contiguous matrix, with its gradient when one is being taken.
struct Matrix {
  float *value = nullptr, *gradient = nullptr;
  Size rows = 0;
  int columns = 0;
};

enum class Activation { kRelu, kMish, kSigmoid };
enum class Pooling { kSum, kMax, kSmoothMax };

// For each cell of a maximum, the first message that attains it. A table's messages are numbered from `first` on.
struct Winners {
  Index* cells;
  Index first;
};

// Four heads' attention over one table's messages. `shares` and `totals` have kQuad columns.
struct Attention {
  Matrix queries, keys, values, output;
  float *shares, *peaks, *totals;
};

// Attention with a head for each channel. Object i's queries are factors[i] times its gates. For a gradient, `peaks`
// gets its largest messages and `inverse_totals` 1 over the sums of their weights, each in the shape of `output`.
struct Channels {
  Matrix gates, output;
  const float* factors;
  float *peaks = nullptr, *inverse_totals = nullptr;
};

struct Kernels {
  const char* name;
  // out = start + left · right. No two rows of `out` are the same.
  void (*multiply)(Rows out, Rows start, Rows left, const float* right, Size rows, int depth, int columns);
  // out += leftᵀ · right.
  void (*add_outer)(float* out, Rows left, const float* right, Size rows, int depth, int columns);
  // Both gradients of out = left · right, where that of `out` is mostly zero. `transposed` is rightᵀ.
  void (*multiply_backward_sparse)(Matrix out, Matrix left, Matrix transposed);
  // out = left + right, or left alone.
  void (*add)(Rows out, Rows left, Rows right, Size rows, int columns);
  // out += the sum of the rows.
  void (*add_rows)(float* out, const float* x, Size rows, int columns);
  // Row i becomes `value` where counts[i] > 0, and zero elsewhere.
  void (*fill)(float* out, const float* counts, float value, Size rows, int columns);
  void (*scale_rows)(float* x, const float* factors, Size rows, int columns);
  void (*scale_each)(float* x, const float* factors, Size count);
  void (*exp)(float* x, Size count);
  // `out` may be `x`. `slopes`, if given, gets the derivatives.
  void (*activate)(Activation kind, float* out, const float* x, float* slopes, Size count);
  // Over the first `width` columns. `out` may be `x`. `saved`, if given, has room for rows · (columns + 1) floats.
  void (*normalise)(float* out, Matrix x, Matrix scale, Matrix bias, int width, float* saved);
  void (*normalise_backward)(Matrix x, Matrix scale, Matrix bias, int width, const float* saved);
  // Combines messages into `out`. The smooth maximum adds exp α(m − peak) to it.
  void (*pool)(Pooling kind, Groups groups, Matrix messages, float* out, const float* peaks, float alpha);
  // peaks += log(totals) / α where totals > 0.
  void (*finish_smooth_max)(float* peaks, const float* totals, float alpha, Size count);
  // For the sum and the smooth maximum.
  void (*pool_backward)(Pooling kind, Groups groups, Matrix messages, Matrix out, float alpha);
  // The maximum, for a pass that has a gradient to come.
  void (*find_winners)(Groups groups, Matrix messages, float* out, Winners winners);
  void (*winners_backward)(Groups groups, Matrix messages, const float* gradient, Winners winners);
  // Scores into `shares`, and each receiver's largest into `peaks`.
  void (*score)(Groups groups, const Attention& attention);
  void (*subtract_peaks)(Groups groups, const Attention& attention);
  // Adds shares · values to `output`, and shares to `totals`.
  void (*weigh)(Groups groups, const Attention& attention);
  // Divides `output` by `totals`, and leaves their inverses there.
  void (*finish_attention)(const Attention& attention);
  void (*attend_backward)(Groups groups, const Attention& attention);
  // Group i of `inboxes` has all the messages of object i, which may be none.
  void (*attend_by_channel)(Groups inboxes, Matrix messages, const Channels& channels);
  void (*channels_backward)(Groups inboxes, Matrix messages, const Channels& channels);
  // Multiplies and adds on registers alone, `count` times over. Returns how many operations that was.
  double (*spin)(Size count);
};

const Kernels* avx512_kernels();  // Null where the processor lacks it.
const Kernels* avx2_kernels();
const Kernels* portable_kernels();  // NEON on ARM.

// Those that this processor runs, the fastest first.
inline std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> usable;
  for (const Kernels* kernels : {avx512_kernels(), avx2_kernels(), portable_kernels()})
    if (kernels) usable.push_back(kernels);
  return usable;
}

}  // namespace gnnattn
