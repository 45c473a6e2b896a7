// A network's parameters as padded matrices, in the order in which models/packing.py lists them.
#pragma once

#include <vector>

#include "tape.h"

namespace gnnattn {

// A dense layer on the concatenated embeddings of some arguments, split into a matrix for each slot.
struct BySlot {
  std::vector<Factor> slots;
  Matrix bias;
  Matrix numbers = {};  // For the linear messages of valued atoms.
};

struct Mlp {
  Dense inner, outer;
};

struct MessageWeights {
  BySlot inner;  // A linear message is this alone.
  Dense outer;
  Matrix numbers = {};
};

// Four heads. With linear messages, each relation's map is multiplied into the keys' and the values' once.
struct HeadWeights {
  Dense query, key, value, output;
  std::vector<BySlot> relation_keys, relation_values;
};

struct SchemaWeights {
  BySlot inner;
  Matrix links, numbers;
  Dense outer;
};

class Weights {
 public:
  // Entry i of the padded matrices is parameters[index[i]], or zero where that index is −1.
  Weights(const Architecture& architecture, const Kernels& kernels, Arena& arena, Span<const Index> index,
          Span<const float> parameters, bool with_gradients);
  // Adds the gradients that the matrices have gathered to those of the parameters.
  void collect_gradients(Span<const Index> index, float* gradients);

  Matrix features, update_bias, norm_scale, norm_bias;
  std::vector<Matrix> unary_quantities;
  std::vector<MessageWeights> messages;
  std::vector<HeadWeights> heads;
  Factor update_own, update_incoming, recall, summary, action_summary;
  Dense channel_gates, update_outer;
  Mlp object_value, state_value, dead_end;
  std::vector<SchemaWeights> schemas;

 private:
  Matrix next(Size rows, int columns);
  Factor next_factor(int rows, int columns) { return tape_.factor(next(rows, columns)); }
  Dense next_dense(int rows, int columns) { return {next_factor(rows, columns), next(1, columns)}; }
  Mlp next_mlp(int width, int outputs) { return {next_dense(width, width), next_dense(width, outputs)}; }
  BySlot next_slots(int arity, int rows, int columns);
  void read_heads(const Architecture& architecture);
  BySlot composed(const BySlot& first, const Dense& second);

  Tape tape_;
  Matrix all_;
  Size read_ = 0;
};

}  // namespace gnnattn
