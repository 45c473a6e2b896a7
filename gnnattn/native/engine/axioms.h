// Derived atoms, by semi-naive evaluation of stratified rules.
#pragma once

#include "join.h"

namespace engine {

// Writes the arguments of a rule that make one of its literals this atom, if there are such.
inline bool unify(const Rule& rule, const Literal& literal, const Id* atom, std::vector<Id>& arguments) {
  if (literal.symbol != atom[0]) return false;
  arguments.assign(rule.body.parameters.size(), kNone);
  for (size_t slot = 0; slot < literal.terms.size(); ++slot) {
    const Id term = literal.terms[slot], value = value_of(term, arguments.data()), object = atom[slot + 1];
    if (value == object) continue;
    if (value != kNone || !rule.body.parameters[term].admits[object]) return false;
    arguments[term] = object;
  }
  return true;
}

// Makes a stratum's atoms hold.
inline void derive(const Stratum& stratum, Facts& fluents, Join& join, Watch& watch) {
  std::vector<Id> given;
  const auto fire = [&](const Rule& rule) {
    Query query{given.data(), given.size()};
    query.head = &rule.head;
    join.run(rule.body, query, watch, [&](const Id* arguments) {
      const Id atom = fluents.insert(rule.head, arguments);
      fluents.make_room();
      fluents.hold(atom);
    });
  };
  size_t done = fluents.held().size();
  for (const Rule& rule : stratum.rules) {
    if (rule.recursive.empty()) fire(rule);
  }
  for (; stratum.is_recursive && done < fluents.held().size(); ++done) {
    watch.tick(stratum.rules.size());
    for (const Rule& rule : stratum.rules) {
      for (size_t place : rule.recursive) {
        if (unify(rule, rule.literals()[place], fluents.atoms.row(fluents.held()[done]), given)) fire(rule);
      }
    }
  }
}

}  // namespace engine
