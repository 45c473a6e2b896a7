// The records of planning/program.py, over numbered symbols and objects.
#pragma once

#include <memory>

#include "keys.h"
#include "number.h"

namespace engine {

constexpr Id kEquality = -1, kTest = -2;  // In place of a symbol.

struct Symbol {  // A predicate or a function.
  size_t arity;
  bool fluent;
};

// A term is a parameter's position, or the complement of a constant. An unbound parameter's argument is kNone.
inline Id value_of(Id term, const Id* arguments) { return term >= 0 ? arguments[term] : ~term; }

struct Expression {
  enum Kind { kNumber, kTerm, kAdd, kSubtract, kMultiply, kDivide } kind = kNumber;
  Number number;
  Id function = kNone;
  std::vector<Id> terms;
  std::vector<Expression> operands;  // None or two.
};

struct Test {
  enum Kind { kLess, kAtMost, kEqual, kUnequal, kAtLeast, kGreater } kind;
  Expression left, right;
};

// An atom, an equality, or a test, whose terms are then its parameters in the order in which they first occur.
struct Literal {
  Id symbol;
  std::vector<Id> terms;
  bool positive;
  bool fluent;
  std::shared_ptr<const Test> test;

  // Whether the atoms that hold can supply values for its parameters.
  bool binds() const { return positive && symbol >= 0; }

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

using Case = std::vector<Literal>;

struct Condition {
  std::vector<Parameter> parameters;
  std::vector<Case> cases;
};

struct Update {
  enum Kind { kIncrease, kDecrease, kAssign, kScaleUp, kScaleDown } kind;
  Expression term, value;

  static bool is_additive(Kind kind) { return kind == kIncrease || kind == kDecrease; }
};

struct Effect {
  Condition condition;
  std::vector<Literal> deletes, adds;
  std::vector<Update> updates;
};

struct Schema {
  Condition precondition;
  Case comparisons;
  Effect always;
  std::vector<Effect> conditional;
  Expression cost;
  bool has_updates = false;

  size_t arity() const { return precondition.parameters.size(); }
};

struct Rule {
  Literal head;
  Condition body;
  std::vector<size_t> recursive;  // The places in the body of the atoms of its own stratum.

  const Case& literals() const { return body.cases[0]; }
};

enum Stage { kFixed, kForActions, kForGoal };

struct Stratum {
  std::vector<Rule> rules;
  Stage stage;
  bool is_recursive = false;
};

// Function terms, with a number for each.
struct TermTable {
  std::vector<Id> rows;
  std::vector<Number> numbers;
};

struct Definition {
  size_t num_objects;
  std::vector<Symbol> predicates, functions;
  Id visible, choice;
  std::vector<Schema> schemas;
  std::vector<Stratum> strata;
  std::vector<Id> twins_needed;
  int64_t max_bits;                                                            // Of a value in a state.
  size_t static_width, fluent_width, visible_width, action_width, term_width;  // Of rows.
};

}  // namespace engine
