// Tests without parameters, in which all that is static has been worked out.
#pragma once

#include <array>
#include <map>

#include "engine.h"

namespace engine {

// An expression in postfix order. The operand of a kTerm is a fluent term's number.
using Postfix = std::vector<std::pair<Expression::Kind, double>>;

inline void append_ground(Engine& engine, const Expression& expression, const Id* arguments, Postfix& out) {
  Values& values = engine.world.values;
  if (expression.kind == Expression::kTerm && engine.definition.functions[expression.function].fluent) {
    out.emplace_back(Expression::kTerm, values.insert(expression, arguments));
  } else if (expression.operands.empty()) {
    const double number = values.evaluate(expression, arguments);
    out.emplace_back(Expression::kNumber, std::isnan(number) ? INFINITY : number);  // Unlike NaN, it can be sorted.
  } else {
    for (const Expression& operand : expression.operands) append_ground(engine, operand, arguments, out);
    out.emplace_back(expression.kind, 0);
  }
}

// Computes with any kind of number.
template <class Number, class Leaf, class Operate>
Number fold(const Postfix& steps, std::vector<Number>& stack, Leaf leaf, Operate operate) {
  stack.clear();
  for (const auto& [kind, operand] : steps) {
    if (kind == Expression::kNumber || kind == Expression::kTerm) {
      stack.push_back(leaf(kind == Expression::kTerm ? static_cast<Id>(operand) : kNone, operand));
    } else {
      stack.end()[-2] = operate(kind, stack.end()[-2], stack.back());
      stack.pop_back();
    }
  }
  return stack.back();
}

inline double evaluate(const Postfix& steps, const Values& values, std::vector<double>& stack) {
  const auto leaf = [&](Id term, double number) {
    return term != kNone ? values[term] : std::isinf(number) ? kUndefined : number;
  };
  return fold(steps, stack, leaf, operate);
}

// An expression's value, if it has no fluent term, and its slope in one term, if that is the same everywhere.
struct Linear {
  double constant, slope;
};

inline Linear linear_in(const Postfix& steps, Id variable) {
  std::vector<Linear> stack;
  const auto leaf = [&](Id term, double number) {
    return term == kNone ? Linear{number, 0} : Linear{kUndefined, term == variable ? 1.0 : 0.0};
  };
  return fold(steps, stack, leaf, [](Expression::Kind kind, Linear a, Linear b) {
    const double constant = operate(kind, a.constant, b.constant);
    if (a.slope == 0 && b.slope == 0) return Linear{constant, 0};
    if (kind == Expression::kAdd || kind == Expression::kSubtract)
      return Linear{constant, operate(kind, a.slope, b.slope)};
    const bool is_scaled = kind == Expression::kMultiply && a.slope == 0;
    return Linear{constant, is_scaled ? operate(kind, a.constant, b.slope) : operate(kind, a.slope, b.constant)};
  });
}

struct GroundTest {
  Test::Kind kind;
  bool positive;
  Postfix left, right;

  bool operator<(const GroundTest& other) const {
    return std::tie(kind, positive, left, right) < std::tie(other.kind, other.positive, other.left, other.right);
  }

  void assign(Engine& engine, const Literal& literal, const Id* arguments, bool negated) {
    kind = literal.test->kind, positive = literal.positive != negated;
    left.clear(), right.clear();
    append_ground(engine, literal.test->left, arguments, left);
    append_ground(engine, literal.test->right, arguments, right);
  }

  Sides sides(const Values& values, std::vector<double>& stack) const {
    return {kind, tidy(evaluate(left, values, stack)), tidy(evaluate(right, values, stack))};
  }

  // Each fluent term, with the slope of left − right in it, or NaN.
  std::map<Id, double> slopes() const {
    std::map<Id, double> found;
    for (const Postfix* side : {&left, &right}) {
      for (const auto& [step, operand] : *side) {
        const Id term = static_cast<Id>(step == Expression::kTerm ? operand : kNone);
        if (term != kNone) found[term] = linear_in(left, term).slope - linear_in(right, term).slope;
      }
    }
    return found;
  }

  // For one that does not hold: +1 if left − right must rise, −1 if it must fall, and 0 if either may do.
  int wanted_change(double difference) const {
    if (std::isnan(difference)) return 0;
    if (kind == Test::kEqual || kind == Test::kUnequal) return (difference < 0) - (difference > 0);
    return (kind == Test::kAtLeast || kind == Test::kGreater) == positive ? 1 : -1;
  }
};

}  // namespace engine
