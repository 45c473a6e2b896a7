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

float* Tape::checkpoint(Size count) {
  if (!has_checkpoints()) return scratch(count);
  require(count <= checkpoints_.size, "there is no room for a checkpoint");
  checkpoints_ = {checkpoints_.data + count, checkpoints_.size - count};
  return checkpoints_.data - count;
}

Matrix Tape::adopt(float* value, Size rows, int columns) {
  return {value, recording ? zeros(rows * columns) : nullptr, rows, columns};
}

Factor Tape::factor(Matrix matrix, bool sparse) {
  if (!recording) return {matrix};
  const Size rows = matrix.rows, columns = matrix.columns;
  const Matrix transposed{scratch(rows * columns), sparse ? zeros(rows * columns) : nullptr, columns, int(rows)};
  for (Size c = 0; c < columns; ++c)
    for (Size r = 0; r < rows; ++r) transposed.value[c * rows + r] = matrix.value[r * columns + c];
  if (sparse) {
    record([=] {
      for (Size c = 0; c < columns; ++c)
        for (Size r = 0; r < rows; ++r) matrix.gradient[r * columns + c] += transposed.gradient[c * rows + r];
    });
  }
  return {matrix, transposed};
}

// The backward step of `from = to + ...`. An operation in place has nothing to pass on.
void Tape::pass_on(View from, View to, Size rows) const {
  if (!to.matrix.gradient || to.matrix.gradient == from.matrix.gradient) return;
  if (to.repeated && !from.index)
    kernels.add_rows(to.matrix.gradient, from.matrix.gradient, rows, from.matrix.columns);
  else
    kernels.add(to.gradients(), to.gradients(), from.gradients(), rows, from.matrix.columns);
}

void Tape::multiply(Matrix out, View start, View left, const Factor& right) {
  const int depth = left.matrix.columns;
  if (computing)
    kernels.multiply(View(out).values(), start.values(), left.values(), right.matrix.value, out.rows, depth,
                     out.columns);
  record([this, out, start, left, right, depth] {
    pass_on(out, start, out.rows);
    kernels.add_outer(right.matrix.gradient, left.values(), out.gradient, out.rows, depth, out.columns);
    const Rows to = left.gradients();
    kernels.multiply(to, to, View(out).gradients(), right.transposed.value, out.rows, out.columns, depth);
  });
}

void Tape::multiply(Matrix out, View start, Constants left, Matrix right) {
  const Rows rows{const_cast<float*>(left.data), padded(left.depth)};
  if (computing)
    kernels.multiply(View(out).values(), start.values(), rows, right.value, out.rows, left.depth, out.columns);
  record([this, out, start, rows, right] {
    pass_on(out, start, out.rows);
    kernels.add_outer(right.gradient, rows, out.gradient, out.rows, int(rows.stride), out.columns);
  });
}

Matrix Tape::dense(Matrix x, const Dense& layer) {
  const Matrix out = make(x.rows, layer.weight.matrix.columns);
  multiply(out, each_row(layer.bias), x, layer.weight);
  return out;
}

void Tape::sparse_dense(Matrix out, Matrix x, const Dense& layer) {
  const View bias = each_row(layer.bias);
  if (computing)
    kernels.multiply(View(out).values(), bias.values(), View(x).values(), layer.weight.matrix.value, out.rows,
                     x.columns, out.columns);
  record([this, out, x, bias, transposed = layer.weight.transposed] {
    pass_on(out, bias, out.rows);
    kernels.multiply_backward_sparse(out, x, transposed);
  });
}

void Tape::add(View out, View left, View right, Size rows) {
  if (computing) kernels.add(out.values(), left.values(), right.values(), rows, out.matrix.columns);
  record([this, out, left, right, rows] { pass_on(out, left, rows), pass_on(out, right, rows); });
}

void Tape::scale_rows(Matrix x, const float* factors) {
  if (computing) kernels.scale_rows(x.value, factors, x.rows, x.columns);
  record([this, x, factors] { kernels.scale_rows(x.gradient, factors, x.rows, x.columns); });
}

Matrix Tape::activate(Matrix x, Activation kind) {
  const Size count = x.rows * x.columns;
  float* out = has_checkpoints() ? scratch(count) : x.value;
  float* slopes = recording ? scratch(count) : nullptr;
  kernels.activate(kind, out, x.value, slopes, count);
  record([this, x, slopes, count] { kernels.scale_each(x.gradient, slopes, count); });
  return {out, x.gradient, x.rows, x.columns};
}

void Tape::normalise(float* out, Matrix x, Matrix scale, Matrix bias, int width) {
  float* saved = recording ? scratch(x.rows * (x.columns + 1)) : nullptr;
  kernels.normalise(out, x, scale, bias, width, saved);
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
