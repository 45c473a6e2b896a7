#include "tape.h"

#include <new>

namespace gnnattn {

float* Arena::take(Size count) {
  if (used == buffers_.size()) buffers_.emplace_back();
  Buffer& buffer = buffers_[used];
  if (buffer.capacity < count) {
    const Size capacity = (count + count / 8) / kBlock * kBlock + kBlock;
    buffer = {};
    buffer.data.reset(static_cast<float*>(std::aligned_alloc(kBlock * sizeof(float), capacity * sizeof(float))));
    if (!buffer.data) throw std::bad_alloc();
    buffer.capacity = capacity;
  }
  ++used;
  return buffer.data.get();
}

float* Tape::zeros(Size count) { return static_cast<float*>(std::memset(scratch(count), 0, count * sizeof(float))); }

Matrix Tape::adopt(float* value, Size rows, int columns) {
  return {value, recording ? zeros(rows * columns) : nullptr, rows, columns};
}

Factor Tape::factor(Matrix matrix) {
  if (!recording) return {matrix};
  float* transposed = scratch(matrix.rows * matrix.columns);
  for (Size c = 0; c < matrix.columns; ++c)
    for (Size r = 0; r < matrix.rows; ++r) transposed[c * matrix.rows + r] = matrix.value[r * matrix.columns + c];
  return {matrix, transposed};
}

// The backward step of `from = to + ...`. An operation in place has nothing to pass on.
void Tape::pass_on(View from, View to, Size rows) const {
  if (to.matrix.gradient && to.matrix.gradient != from.matrix.gradient)
    kernels.add(to.gradients(), to.gradients(), from.gradients(), rows, from.matrix.columns);
}

void Tape::multiply(Matrix out, View start, View left, const Factor& right) {
  const int depth = left.matrix.columns;
  kernels.multiply(View(out).values(), start.values(), left.values(), right.matrix.value, out.rows, depth, out.columns);
  record([this, out, start, left, right, depth] {
    pass_on(out, start, out.rows);
    kernels.add_outer(right.matrix.gradient, left.values(), out.gradient, out.rows, depth, out.columns);
    const Rows to = left.gradients();
    kernels.multiply(to, to, View(out).gradients(), right.transposed, out.rows, out.columns, depth);
  });
}

Matrix Tape::dense(Matrix x, const Dense& layer) {
  const Matrix out = make(x.rows, layer.weight.matrix.columns);
  multiply(out, each_row(layer.bias), x, layer.weight);
  return out;
}

void Tape::add(View out, View left, View right, Size rows) {
  kernels.add(out.values(), left.values(), right.values(), rows, out.matrix.columns);
  record([this, out, left, right, rows] { pass_on(out, left, rows), pass_on(out, right, rows); });
}

void Tape::scale_rows(Matrix x, const float* factors) {
  kernels.scale_rows(x.value, factors, x.rows, x.columns);
  record([this, x, factors] { kernels.scale_rows(x.gradient, factors, x.rows, x.columns); });
}

void Tape::activate(Matrix x, Activation kind) {
  const Size count = x.rows * x.columns;
  float* slopes = recording ? scratch(count) : nullptr;
  kernels.activate(kind, x.value, slopes, count);
  record([this, x, slopes, count] { kernels.scale_each(x.gradient, slopes, count); });
}

void Tape::normalise(Matrix x, Matrix scale, Matrix bias, int width) {
  float* saved = recording ? scratch(x.rows * (x.columns + 1)) : nullptr;
  kernels.normalise(x, scale, bias, width, saved);
  record([this, x, scale, bias, width, saved] { kernels.normalise_backward(x, scale, bias, width, saved); });
}

void Tape::emit(Matrix x, const Index* places, float* ends) {
  for (Size i = 0; i < x.rows; ++i) {
    if (recording)
      x.gradient[i * x.columns] = ends[places[i]];
    else
      ends[places[i]] = x.value[i * x.columns];
  }
}

void Tape::backward() {
  for (; !steps_.empty(); steps_.pop_back()) steps_.back()();
}

}  // namespace gnnattn
