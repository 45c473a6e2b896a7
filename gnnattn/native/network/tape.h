// Matrix operations that can record themselves, so that a backward pass undoes them in reverse.
#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <vector>

#include "architecture.h"

namespace gnnattn {

// A matrix's rows: all in order, those that an index lists, or its one row again and again.
struct View {
  Matrix matrix;
  const Index* index = nullptr;
  bool repeated = false;

  View(Matrix matrix = {}, const Index* index = nullptr) : matrix(matrix), index(index) {}
  Rows values() const { return {matrix.value, repeated ? 0 : matrix.columns, index}; }
  Rows gradients() const { return {matrix.gradient, repeated ? 0 : matrix.columns, index}; }
};

inline View each_row(Matrix row) {
  View view(row);
  view.repeated = true;
  return view;
}

inline Matrix slice(Matrix x, Size first, Size rows) {
  return {x.value + first * x.columns, x.gradient ? x.gradient + first * x.columns : nullptr, rows, x.columns};
}

inline Matrix reshape(Matrix x, int columns) { return {x.value, x.gradient, x.rows * x.columns / columns, columns}; }

// The right factor of a product. The backward pass needs its transpose.
struct Factor {
  Matrix matrix;
  Matrix transposed = {};
};

struct Dense {
  Factor weight;
  Matrix bias;
};

// A stack of buffers that outlives the passes, so that they allocate nothing and meet a warm cache.
class Arena {
 public:
  float* take(Size count);
  size_t used = 0;

 private:
  struct Free {
    void operator()(float* data) const { std::free(data); }
  };
  struct Buffer {
    std::unique_ptr<float, Free> data;
    Size capacity = -1;
  };
  std::vector<Buffer> buffers_;
};

// Operations work in place where they can: a matrix may be changed only until something reads it.
//
// A tape with `checkpoints` has there the matrices that the backward steps need. Going forward it writes them. When
// recording it replays: it finds them there, and computes nothing but activations and norms.
class Tape {
 public:
  Tape(const Kernels& kernels, Arena& arena, bool recording, Span<float> checkpoints = {})
      : kernels(kernels),
        recording(recording),
        computing(!recording || !checkpoints.data),
        arena_(arena),
        base_(arena.used),
        checkpoints_(checkpoints) {}
  ~Tape() { arena_.used = base_; }
  Tape(const Tape&) = delete;

  // Frees what was made while it lived, unless the backward pass needs that.
  class Scope {
   public:
    explicit Scope(Tape& tape) : tape_(tape), used_(tape.arena_.used) {}
    ~Scope() {
      if (!tape_.recording) tape_.arena_.used = used_;
    }

   private:
    Tape& tape_;
    size_t used_;
  };

  float* scratch(Size count) { return arena_.take(count); }
  float* zeros(Size count);
  Matrix make(Size rows, int columns) { return adopt(scratch(rows * columns), rows, columns); }
  // Room for what a backward step reads.
  float* checkpoint(Size count);
  Matrix make_checkpoint(Size rows, int columns) { return adopt(checkpoint(rows * columns), rows, columns); }
  bool has_checkpoints() const { return checkpoints_.data; }
  Matrix adopt(float* value, Size rows, int columns);
  // With `sparse`, it can be the layer of a `sparse_dense`.
  Factor factor(Matrix matrix, bool sparse = false);

  // out = start + left · right. `start` may be `out`, or nothing.
  void multiply(Matrix out, View start, View left, const Factor& right);
  void multiply(Matrix out, View start, Constants left, Matrix right);
  Matrix dense(Matrix x, const Dense& layer);
  // out = x · weight + bias, where the gradient of `out` will be mostly zero.
  void sparse_dense(Matrix out, Matrix x, const Dense& layer);
  // out = left + right for `rows` rows. `left` may be `out`, and `right` may be nothing.
  void add(View out, View left, View right, Size rows);
  // `factors` must last until the backward pass.
  void scale_rows(Matrix x, const float* factors);
  // These two leave a checkpoint as it is. Their result shares its gradient with x.
  Matrix activate(Matrix x, Activation kind);
  void normalise(float* out, Matrix x, Matrix scale, Matrix bias, int width);
  // Writes the first column to ends[places]; when recording, reads its gradient from there.
  void emit(Matrix x, const Index* places, float* ends);

  template <class Step>
  void record(Step step) {
    if (recording) steps_.emplace_back(std::move(step));
  }
  void backward();

  const Kernels& kernels;
  const bool recording;
  bool computing;  // A replay can turn this on for a while, to make again what has no checkpoint.

 private:
  void pass_on(View from, View to, Size rows) const;

  Arena& arena_;
  size_t base_;
  Span<float> checkpoints_;  // What is left of them.
  std::vector<std::function<void()>> steps_;
};

}  // namespace gnnattn
