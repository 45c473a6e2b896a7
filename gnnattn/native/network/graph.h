// Some states as one disjoint graph, indexed for the kernels. Every index is checked as it is added.
#pragma once

#include <memory>
#include <vector>

#include "architecture.h"
#include "magnitudes.h"

namespace gnnattn {

using Indices = std::vector<Index>;

// What a `Groups` points at.
struct Grouping {
  int fan = 1;
  Indices receivers, own, starts{0}, senders;

  Groups view() const {
    return {Size(receivers.size()), fan,           receivers.data(), own.empty() ? nullptr : own.data(),
            starts.data(),          senders.data()};
  }
  Size messages() const { return starts.back(); }
};

// The features of some numbers of each of several atoms or actions, in rows that are padded to a block.
struct Numbers {
  int depth = 0;  // The features in a row.
  std::vector<float> cells;

  void add(const float* features, int count) {
    depth = count * kNumberFeatures;
    cells.insert(cells.end(), features, features + depth), cells.resize(cells.size() + padded(depth) - depth);
  }
  Constants from(Size row) const { return {cells.data() + row * padded(depth), depth}; }
};

// The objects that have a value of one unary quantity.
struct ObjectNumbers {
  Indices objects;
  Numbers numbers;
};

// The atoms of one relation, or the actions of one schema.
struct Table {
  int symbol, arity;
  Size count;
  Indices arguments;    // [count, arity]
  Indices distinct;     // Each slot's distinct objects, slot after slot. Each is projected once.
  Indices slot_starts;  // Where each slot's are.
  Indices places;       // [arity, count] where each argument is in `distinct`.
  Grouping messages;    // For atoms.
  Numbers numbers;      // For valued atoms.

  Table(int symbol, int arity, Size count, Indices arguments, Size objects);
  // A linear message is a sum of rows of the projections; that of an MLP is a row of its output.
  void group_messages(bool linear);
  // How many such rows there are.
  Size message_rows() const {
    if (messages.own.empty()) return count * arity;
    return (Size(distinct.size()) + (numbers.depth ? count : 0)) * arity;
  }
};

// (to[i], from[i]) says that a row has a binary feature.
struct Marks {
  Indices to, from;
  void add(Index row, Index feature) { to.push_back(row), from.push_back(feature); }
};

struct Actions {
  Indices arguments, states, places;  // `places` are in the caller's array of scores.
  Marks links;
  Numbers numbers;
  std::shared_ptr<const Table> table;
};

// The objects that each state pools.
struct Members {
  Grouping grouping;
  std::vector<float> counts;
};

class Graph {
 public:
  explicit Graph(const Architecture& architecture);

  // `place` is the state's number in the caller's outputs.
  void add_state(Index place);
  // To the last state.
  void add_object(Index noise_row, bool read);
  // `relation` counts the features first. The arguments are objects of the graph less `first`, and below `limit`.
  // A valued relation needs the features of the atom's `number`.
  void add_atom(int relation, const Index* arguments, Index first, Index limit, const float* number = nullptr);
  void add_action(int schema, const Index* arguments, Index first, Index limit, Index state, Index place,
                  const std::uint8_t* links, const float* numbers);
  // Indexes what was added. Copies of the graph share that work, and can take more atoms and actions.
  void index();
  // A group for each object, with its messages from all tables. The tables' rows are numbered one table after another,
  // from 1. Row 0 fills up the sums that have fewer terms than others.
  Grouping inboxes() const;

  bool is_for(const Architecture& architecture) const { return architecture_ == &architecture; }
  int arity(int relation) const;
  int schema_arity(int schema) const;
  Size objects() const { return Size(state_of.size()); }
  Size states() const { return Size(state_places.size()); }

  Indices state_places, state_of, noise_rows;
  Members everyone, readers;
  Marks features;
  std::vector<ObjectNumbers> object_numbers;  // By unary quantity.
  std::vector<std::shared_ptr<const Table>> tables;
  std::vector<float> degrees;
  std::vector<Actions> actions;  // By schema.

 private:
  void append(Indices& to, const Index* arguments, int arity, Index first, Index limit) const;

  const Architecture* architecture_;
  std::vector<Indices> unindexed_;          // By relation.
  std::vector<Numbers> unindexed_numbers_;  // By valued relation, from the last.
  std::vector<bool> has_feature_;
};

}  // namespace gnnattn
