#include "weights.h"

#include "magnitudes.h"

namespace gnnattn {

Weights::Weights(const Architecture& architecture, const Kernels& kernels, Arena& arena, Span<const Index> index,
                 Span<const float> parameters, bool with_gradients)
    : tape_(kernels, arena, with_gradients), all_(tape_.make(index.size, 1)) {
  for (Size i = 0; i < index.size; ++i) {
    require(-1 <= index[i] && index[i] < parameters.size, "an index of a parameter is out of range");
    all_.value[i] = index[i] < 0 ? 0 : parameters[index[i]];
  }
  const int k = architecture.columns(), hidden = architecture.hidden_columns();
  features = next(architecture.features, k);
  for (int i = 0; i < architecture.unary_quantities; ++i) unary_quantities.push_back(next(padded(kNumberFeatures), k));
  for (int arity : architecture.arities) {
    MessageWeights own{next_slots(arity, k, arity * k), {}};
    if (architecture.mlp_messages) own.outer = {tape_.factor(next(arity * k, arity * k), true), next(1, arity * k)};
    if (architecture.is_valued(architecture.features + int(messages.size())))
      (architecture.mlp_messages ? own.numbers : own.inner.numbers) = next(padded(kNumberFeatures), arity * k);
    if (!architecture.mlp_messages && architecture.message_residual)
      for (Size slot = 0; slot < arity; ++slot)
        for (Size c = 0; c < architecture.width; ++c)
          own.inner.slots[slot].matrix.value[(c * arity + slot) * k + c] += 1;
    if (with_gradients && !architecture.mlp_messages && architecture.message_residual)
      for (Factor& slot : own.inner.slots) slot = tape_.factor(slot.matrix);
    messages.push_back(own);
  }
  if (architecture.aggregation == Aggregation::kAttention) read_heads(architecture);
  if (architecture.aggregation == Aggregation::kChannelAttention) channel_gates = next_dense(k, k);
  update_own = next_factor(k, hidden), update_incoming = next_factor(k, hidden), update_bias = next(1, hidden);
  update_outer = next_dense(hidden, k);
  if (architecture.recall) recall = next_factor(k, hidden);
  if (architecture.summary) summary = next_factor(k, hidden);
  if (architecture.norm != Norm::kNone) norm_scale = next(1, k), norm_bias = next(1, k);
  const Readout readout = architecture.readout;
  if (readout != Readout::kSum) object_value = next_mlp(k, readout == Readout::kAdditive ? kBlock : k);
  if (readout != Readout::kAdditive) state_value = next_mlp(k, kBlock);
  if (architecture.dead_end_head) dead_end = next_mlp(k, kBlock);
  if (architecture.action_head) action_summary = next_factor(k, hidden);
  for (const Schema& schema : architecture.schemas)
    schemas.push_back({next_slots(schema.arity, k, hidden), next(schema.link_features, hidden),
                       next(padded(schema.numbers * kNumberFeatures), hidden), next_dense(hidden, kBlock)});
  require(read_ == index.size, "there are more parameters than the architecture has");
}

void Weights::read_heads(const Architecture& architecture) {
  const int k = architecture.columns();
  const int keys = padded(kQuad * architecture.key_width), values = padded(kQuad * architecture.value_width);
  for (int head = 0; head < architecture.heads; head += kQuad) {
    HeadWeights own{next_dense(k, keys), next_dense(k, keys), next_dense(k, values), next_dense(values, k), {}, {}};
    if (architecture.log_degree) {  // Each head's sharpness comes as a diagonal matrix.
      const BySlot query = composed({{own.query.weight}, own.query.bias}, {next_factor(keys, keys), {}});
      own.query = {query.slots[0], query.bias};
    }
    for (size_t i = 0; !architecture.mlp_messages && i < messages.size(); ++i) {
      own.relation_keys.push_back(composed(messages[i].inner, own.key));
      own.relation_values.push_back(composed(messages[i].inner, own.value));
    }
    heads.push_back(own);
  }
}

// `first`, and then `second` on each of the messages that it gives.
BySlot Weights::composed(const BySlot& first, const Dense& second) {
  const int width = int(second.weight.matrix.rows), columns = first.bias.columns / width * second.weight.matrix.columns;
  BySlot both{{}, reshape(tape_.dense(reshape(first.bias, width), second), columns)};
  const auto times_second = [&](Matrix x) {
    return reshape(tape_.dense(reshape(x, width), {second.weight, {}}), columns);
  };
  for (const Factor& slot : first.slots) both.slots.push_back(tape_.factor(times_second(slot.matrix)));
  if (first.numbers.value) both.numbers = times_second(first.numbers);
  return both;
}

Matrix Weights::next(Size rows, int columns) {
  require(rows * columns <= all_.rows - read_, "there are fewer parameters than the architecture has");
  read_ += rows * columns;
  return reshape(slice(all_, read_ - rows * columns, rows * columns), columns);
}

BySlot Weights::next_slots(int arity, int rows, int columns) {
  BySlot layer;
  for (int slot = 0; slot < arity; ++slot) layer.slots.push_back(next_factor(rows, columns));
  layer.bias = next(1, columns);
  return layer;
}

void Weights::collect_gradients(Span<const Index> index, float* gradients) {
  tape_.backward();
  for (Size i = 0; i < index.size; ++i)
    if (index[i] >= 0) gradients[index[i]] += all_.gradient[i];
}

}  // namespace gnnattn
