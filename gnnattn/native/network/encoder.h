// data/encoder.py's Encoder for one state at a time, with the task's shared rows indexed once.
#pragma once

#include <vector>

#include "graph.h"

namespace gnnattn {

constexpr int kTrue = 1, kWanted = 2, kUnwanted = 4;  // The flags of an atom's standing, as in data/shown.py.

// Rows of a symbol, its arguments and then −1s.
struct RowTable {
  const Index* data;
  Size count;
  int width;
  const Index* operator[](Size i) const { return data + i * width; }
};

// A state's own valued atoms, and its actions' numbers: `action_width` for each, the first of which is the cost.
struct StateNumbers {
  RowTable rows;
  const double *values, *actions;
  Size action_width;
};

// Adds a row of a relation to the objects from `first` on. A nullary row becomes a unary one on each of them.
void add_row(Graph& graph, int relation, const Index* row, int width, Index first, Index objects,
             const float* number = nullptr);
// The same for row i of data/encoding.py's Graphs, whose `numbers` are a value and a scale for each row, or none.
void add_encoded(Graph& graph, const Architecture& architecture, RowTable rows, Span<const float> numbers, Size i,
                 Index first, Index objects);

// What is known of each atom that has been met. Atoms are compared in full.
class AtomSet {
 public:
  struct Facts {
    std::uint64_t true_in = 0;  // The last encoding in which it held, or kAlways.
    int goal_flags = 0;
  };
  static constexpr std::uint64_t kAlways = ~std::uint64_t(0);

  explicit AtomSet(int width) : width_(width), cells_(64, -1) {}
  Index find(const Index* row) const { return cells_[cell(row)]; }  // −1 if it is not there.
  Index insert(const Index* row);
  int width() const { return width_; }

  std::vector<Facts> facts;

 private:
  size_t cell(const Index* row) const;

  int width_;
  Indices rows_, cells_;
};

struct Link {
  Index predicate;
  Indices positions;  // Among the action's arguments.
};

// A goal atom, with the relations that stand for it when it is true and when it is false.
struct SplitGoal {
  Indices row;
  Index if_true, if_false, atom = -1;
};

struct Vocabulary {
  Indices predicate_relations, schema_relations;  // The second is empty unless actions are atoms.
  Index focus;                                    // −1 without one.
  std::vector<std::vector<Link>> links;           // By schema.
  Indices link_flags;                             // Each is a feature of every link.
  Indices quantity_relations;                     // −1 for one that is not seen.
  bool sees_costs;
  float cost_scale;
};

class Encoder {
 public:
  Encoder(const Architecture& architecture, Vocabulary vocabulary, Index objects, RowTable shared,
          Span<const float> shared_numbers, RowTable fixed, RowTable goal, RowTable negative_goal,
          std::vector<SplitGoal> split_goals);
  // `previous` has one row or none: the action that led to the state.
  Graph encode(RowTable atoms, RowTable actions, RowTable previous, const StateNumbers& numbers);
  Index objects() const { return objects_; }

 private:
  Index learn(RowTable rows, Size i);
  bool holds(Index atom) const { return atoms_.facts[atom].true_in >= encodings_; }
  void add_valued(Graph& graph, const StateNumbers& numbers) const;
  void add_actions(Graph& graph, RowTable actions, const StateNumbers& numbers) const;

  const Architecture& architecture_;
  Vocabulary vocabulary_;
  Index objects_;
  Graph shared_;
  AtomSet atoms_;
  std::vector<SplitGoal> split_goals_;
  std::uint64_t encodings_ = 0;
};

}  // namespace gnnattn
