// Action schemas, over numbered symbols and objects.
#pragma once

#include "keys.h"

namespace strips {

constexpr Id kEquality = -1;  // In place of a symbol.

struct Symbol {  // A predicate or a cost function.
  size_t arity;
  bool fluent;
};

// A term is a parameter's position, or the complement of a constant. An unbound parameter's argument is kNone.
inline Id value_of(Id term, const Id* arguments) { return term >= 0 ? arguments[term] : ~term; }

struct Literal {
  Id symbol;
  std::vector<Id> terms;
  bool positive;
  bool fluent;

  // Whether the atoms that hold can supply values for its parameters.
  bool binds() const { return positive && symbol != kEquality; }

  bool is_bound(const Id* arguments) const {
    for (Id term : terms) {
      if (value_of(term, arguments) == kNone) return false;
    }
    return true;
  }
};

struct Parameter {
  std::vector<Id> objects;   // Those of its type.
  std::vector<char> admits;  // The same, as a flag for each object.
};

struct Schema {
  std::vector<Parameter> parameters;
  std::vector<Literal> preconditions;
  std::vector<Literal> deletes, adds;
  std::vector<Literal> costs;  // Function terms to sum. They are preconditions too, as each must have a value.
};

}  // namespace strips
