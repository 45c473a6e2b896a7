// The frame of models/network.py on one graph: first embeddings, rounds and heads.
#pragma once

#include <functional>

#include "graph.h"
#include "weights.h"

namespace gnnattn {

// States are run together up to about this many objects, so that a round's matrices stay in the second-level cache.
constexpr Size kObjectsAtOnce = 160;

// The caller's arrays: outputs going forward, and their gradients going backward.
struct Ends {
  float *values, *dead_ends, *scores;
};

struct Run {
  Size rounds;
  Span<const float> noise;             // Rows of noise_width() floats.
  Size warm_up = 0;                    // Rounds to run first, which the gradient does not pass through.
  float* history = nullptr;            // [rounds + 1, objects, columns], for the backward pass.
  float* checkpoints = nullptr;        // [rounds, checkpoint_size()], for the backward pass.
  std::function<void()> poll = [] {};  // Called every round. It may throw.
};

class Pass {
 public:
  Pass(const Architecture& architecture, const Weights& weights, const Kernels& kernels, Arena& arena,
       const Graph& graph)
      : architecture_(architecture), weights_(weights), kernels_(kernels), arena_(arena), graph_(graph) {}

  void forward(const Run& run, Ends outputs);
  // Adds to the weights' gradients. Without checkpoints, each round is computed again from `history`.
  void backward(const Run& run, Ends gradients);
  // The floats that a round's checkpoints take, or 0 for an aggregation that has none.
  Size checkpoint_size() const;

 private:
  Span<float> checkpoints_of(const Run& run, Size round) const;
  Matrix first_embeddings(Tape& tape, Span<const float> noise) const;
  View prepare_rounds(Tape& tape, Matrix first);
  void round(Tape& tape, Matrix f, View recalled, Matrix after) const;
  Matrix project(Tape& tape, Matrix f, const Table& table, const BySlot& layer) const;
  void project_into(Matrix out, Tape& tape, Matrix f, const Table& table, const BySlot& layer) const;
  void send_by_mlp(Matrix out, Tape& tape, Matrix f, const Table& table) const;
  void send_into(Matrix rows, Tape& tape, Matrix f, const Table& table) const;
  Matrix send(Tape& tape, Matrix f, const Table& table) const;
  Matrix send_all(Tape& tape, Matrix f) const;
  Matrix aggregate(Tape& tape, Matrix f) const;
  Matrix attend_by_channel(Tape& tape, Matrix f) const;
  Matrix attend(Tape& tape, Matrix f) const;
  Matrix attend_with(Tape& tape, Matrix f, const HeadWeights& heads, const std::vector<Matrix>& messages) const;
  Matrix pool_states(Tape& tape, Matrix f, const Members& members, Aggregation kind) const;
  Matrix mlp(Tape& tape, Matrix x, const Mlp& layers) const;
  void read_out(Tape& tape, Matrix f, Ends ends) const;
  void score_actions(Tape& tape, Matrix f, float* scores) const;

  // All of an object's messages have the same residual, which can thus be added to their maximum.
  bool residual_after_pooling() const {
    return architecture_.mlp_messages && architecture_.message_residual &&
           architecture_.aggregation == Aggregation::kMax;
  }

  const Architecture& architecture_;
  const Weights& weights_;
  const Kernels& kernels_;
  Arena& arena_;
  const Graph& graph_;
  float *query_factors_ = nullptr, *has_messages_ = nullptr;  // By object.
  Grouping inboxes_;                                          // For attention by channel.
  bool few_winners_ = false;
};

}  // namespace gnnattn
