// Twins and the orbits of actions, as planning/symmetry.py defines them.
#pragma once

#include "facts.h"

namespace engine {

// Each object's class, named by one of the objects.
struct Twins {
  std::vector<Id> classes;
  std::vector<char> has_twin;
  bool any = false;

  explicit Twins(std::vector<Id> given) : classes(std::move(given)), has_twin(classes.size()) {
    std::vector<Id> sizes(classes.size());
    for (Id name : classes) ++sizes[name];
    for (size_t object = 0; object < classes.size(); ++object) any |= has_twin[object] = sizes[classes[object]] > 1;
  }

  // Flags the objects that come after as many of their twins as any action could need.
  std::vector<char> spare(const std::vector<Id>& needed) const {
    std::vector<Id> seen(classes.size());
    std::vector<char> flags(classes.size());
    for (size_t object = 0; object < flags.size(); ++object) flags[object] = seen[classes[object]]++ >= needed[object];
    return flags;
  }

  // Writes a row that is the same for two actions exactly when a permutation of twins maps one to the other: each
  // argument becomes its class, or if it is a repeat, a mark of its first column. Returns whether any has a twin.
  bool orbit(const std::vector<Id>& action, std::vector<Id>& row) const {
    bool shared = false;
    row = action;
    for (size_t column = 1; column < action.size() && action[column] != kNone; ++column) {
      size_t first = 1;
      while (action[first] != action[column]) ++first;
      row[column] = first == column ? classes[action[column]] : kNone - static_cast<Id>(first);
      shared |= has_twin[action[column]];
    }
    return shared;
  }
};

// Splits the classes by the atoms of the first symbols. A hash of an object's atoms proposes its first twin, and
// look-ups prove it: the two fill equally many places, and the first can stand in for the other in each.
inline std::vector<Id> refine(const Twins& twins, const Facts& facts, Id num_symbols = std::numeric_limits<Id>::max()) {
  const RowSet& atoms = facts.atoms;
  const auto for_places = [&](auto visit) {
    for (Id atom : facts.held()) {
      const Id* row = atoms.row(atom);
      if (row[0] >= num_symbols) continue;
      for (size_t column = 1; column < atoms.width() && row[column] != kNone; ++column) {
        if (twins.has_twin[row[column]]) visit(atom, column, row[column]);
      }
    }
  };
  const Id count = static_cast<Id>(twins.classes.size());
  std::vector<Key> hashes(count);
  std::vector<size_t> places(count);
  for_places([&](Id atom, size_t column, Id object) {
    hashes[object] += scramble(atoms.key(atom) - atoms.key_part(column, object + 1));
    ++places[object];
  });

  std::vector<Id> refined(count), firsts;
  Numbering groups;
  for (Id object = 0; object < count; ++object) {
    refined[object] = object;
    if (!twins.has_twin[object]) continue;
    const Key key = hashes[object] + scramble(twins.classes[object]);
    const Id group = groups.find(key, [&](Id id) {
      return twins.classes[firsts[id]] == twins.classes[object] && places[firsts[id]] == places[object];
    });
    if (group != kNone) {
      refined[object] = firsts[group];
    } else {
      groups.add(key);
      firsts.push_back(object);
    }
  }

  std::vector<Id> row;
  for_places([&](Id atom, size_t column, Id object) {
    if (refined[object] == object) return;
    row.assign(atoms.row(atom), atoms.row(atom) + atoms.width());
    row[column] = refined[object];
    if (!facts.holds(atoms.find(row.data()))) refined[object] = object;
  });
  return refined;
}

}  // namespace engine
