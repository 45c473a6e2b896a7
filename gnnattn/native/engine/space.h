// Whole state spaces, and the distances in them.
#pragma once

#include <numeric>
#include <queue>

#include "engine.h"

namespace engine {

// The fields of `Expansion` in planning/successors.py.
struct Expansion {
  std::vector<int64_t> states;
  std::vector<Id> atoms;
  std::vector<int64_t> held_offsets{0};
  std::vector<Id> held;
  std::vector<int64_t> parent_offsets;
  std::vector<Id> parents;
  std::vector<double> costs;
};

struct Caps {
  double states, transitions;
  size_t repeats;                                                 // `Limits.repeats`.
  std::function<void(size_t states, size_t transitions)> passed;  // Throws.
};

// States as nodes in breadth-first order, with the cheapest edge to each of their successors.
struct Graph {
  std::vector<Id> states;
  std::vector<size_t> offsets{0};
  std::vector<Id> targets;
  std::vector<double> costs;
};

// Actions are applied as the join finds them, and never stored, so a cap acts inside a state of any size.
inline Graph explore(Engine& engine, Id start, const Caps& caps, Watch& watch) {
  Graph graph;
  std::vector<Id> nodes;          // Of each state.
  std::vector<size_t> edge_ends;  // For each node, one past the last edge to it.
  const auto node_of = [&](Id state) {
    if (static_cast<size_t>(state) >= nodes.size()) nodes.resize(2 * static_cast<size_t>(state) + 1, kNone);
    if (nodes[state] == kNone) {
      nodes[state] = static_cast<Id>(graph.states.size());
      graph.states.push_back(state);
      edge_ends.push_back(0);
    }
    return nodes[state];
  };
  size_t applied = 0;
  const auto check_caps = [&] {
    const size_t states = graph.states.size(), transitions = std::max(graph.targets.size(), applied / caps.repeats);
    if (states > caps.states || transitions > caps.transitions) caps.passed(states, transitions);
  };
  node_of(start);
  check_caps();
  for (size_t node = 0; node < graph.states.size(); ++node) {
    const Id source = graph.states[node];
    engine.for_applicable(source, nullptr, watch, [&](Id index, const Id* arguments) {
      watch.tick(engine.states().words(source).size());
      const Schema& schema = engine.definition.schemas[index];
      const Id target = node_of(engine.successor(source, schema, arguments, watch, true));
      const double cost = std::max(engine.signed_cost(source, schema, arguments, watch), 0.0);
      if (edge_ends[target] > graph.offsets.back()) {
        double& least = graph.costs[edge_ends[target] - 1];
        least = std::min(least, cost);
      } else {
        graph.targets.push_back(target);
        graph.costs.push_back(cost);
        edge_ends[target] = graph.targets.size();
      }
      ++applied;
      check_caps();
    });
    graph.offsets.push_back(graph.targets.size());
  }
  return graph;
}

inline void list_parents(const Graph& graph, const std::vector<Keyed>& order, Watch& watch, Expansion& result) {
  std::vector<Id> positions(order.size());
  for (size_t i = 0; i < order.size(); ++i) positions[order[i].id] = static_cast<Id>(i);
  std::vector<int64_t>& offsets = result.parent_offsets;
  offsets.resize(order.size() + 1);
  for (Id target : graph.targets) ++offsets[positions[target] + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<int64_t> ends = offsets;
  result.parents.resize(graph.targets.size());
  result.costs.resize(graph.targets.size());
  for (const Keyed& node : order) {
    for (size_t edge = graph.offsets[node.id]; edge < graph.offsets[node.id + 1]; ++edge) {
      watch.tick();
      const int64_t place = ends[positions[graph.targets[edge]]]++;
      result.parents[place] = positions[node.id];
      result.costs[place] = graph.costs[edge];
    }
  }
}

inline void list_atoms(Engine& engine, Watch& watch, Expansion& result) {
  const RowSet& atoms = engine.atoms();
  std::vector<Id> positions;
  std::vector<Keyed> used;
  size_t total = 0;
  for (int64_t state : result.states) {
    const WordSpan held = engine.visible_atoms(state, watch);
    positions.resize(atoms.size(), kNone);
    watch.tick(held.size());
    held.for_each([&](Id atom) {
      ++total;
      if (std::exchange(positions[atom], 0) == kNone) used.push_back({atoms.key(atom), atom});
    });
  }
  sort_by_key(used, watch);
  for (size_t i = 0; i < used.size(); ++i) {
    positions[used[i].id] = static_cast<Id>(i);
    const Id* row = atoms.row(used[i].id);
    result.atoms.insert(result.atoms.end(), row, row + engine.definition.visible_width);
  }
  result.held.reserve(total);
  AtomSet renumbered;
  for (int64_t state : result.states) {
    renumbered.clear();
    engine.visible_atoms(state, watch).for_each([&](Id atom) { renumbered.add(positions[atom]); });
    renumbered.span().for_each([&](Id position) { result.held.push_back(position); });
    watch.tick(result.held.size() - result.held_offsets.back());
    result.held_offsets.push_back(result.held.size());
  }
}

inline Expansion expand(Engine& engine, Id start, const Caps& caps, Watch& watch) {
  const Graph graph = explore(engine, start, caps, watch);
  std::vector<Keyed> order;
  for (Id state : graph.states) order.push_back({engine.states().key(state), static_cast<Id>(order.size())});
  sort_by_key(order, watch);
  Expansion result;
  for (const Keyed& node : order) result.states.push_back(graph.states[node.id]);
  list_parents(graph, order, watch, result);
  list_atoms(engine, watch, result);
  return result;
}

// The least cost from any of `sources` to each node. Node i's edges are `offsets[i]` to `offsets[i + 1]`.
inline std::vector<double> dijkstra(const std::vector<int64_t>& offsets, const std::vector<Id>& targets,
                                    const double* costs, const std::vector<Id>& sources, Watch& watch) {
  using Entry = std::pair<double, Id>;
  struct Further {
    bool operator()(const Entry& a, const Entry& b) const { return a.first > b.first; }
  };
  std::vector<double> distances(offsets.size() - 1, std::numeric_limits<double>::infinity());
  std::priority_queue<Entry, std::vector<Entry>, Further> open;
  for (Id source : sources) open.emplace(distances[source] = 0, source);
  while (!open.empty()) {
    const auto [distance, node] = open.top();
    open.pop();
    if (distance > distances[node]) continue;
    watch.tick(1 + offsets[node + 1] - offsets[node]);
    for (int64_t edge = offsets[node]; edge < offsets[node + 1]; ++edge) {
      const double further = distance + costs[edge];
      if (further < distances[targets[edge]]) open.emplace(distances[targets[edge]] = further, targets[edge]);
    }
  }
  return distances;
}

}  // namespace engine
