// Tests without parameters, in which all that is static has been worked out.
#pragma once

#include <array>
#include <map>

#include "engine.h"

namespace engine {

// An expression in postfix order. The operand of a kTerm is a fluent term's number, and that of a kNumber its code.
using Postfix = std::vector<std::pair<Expression::Kind, Code>>;

inline void append_ground(Engine& engine, const Expression& expression, const Id* arguments, Postfix& out) {
  Values& values = engine.world.values;
  if (expression.kind == Expression::kTerm && engine.definition.functions[expression.function].fluent) {
    out.emplace_back(Expression::kTerm, values.insert(expression, arguments));
  } else if (!expression.operands.empty()) {
    for (const Expression& operand : expression.operands) append_ground(engine, operand, arguments, out);
    out.emplace_back(expression.kind, 0);
  } else if (const Number number = values.evaluate(expression, arguments); number.has_value()) {
    out.emplace_back(Expression::kNumber, values.codes.encode_for_good(number));
  } else {
    out.emplace_back(Expression::kTerm, static_cast<Code>(kNone));  // That term never has a value.
  }
}

// Computes with any kind of value.
template <class Value, class OfTerm, class OfNumber, class Operate>
Value fold(const Postfix& steps, std::vector<Value>& stack, OfTerm of_term, OfNumber of_number, Operate operate) {
  stack.clear();
  for (const auto& [kind, operand] : steps) {
    if (kind == Expression::kTerm) {
      stack.push_back(of_term(static_cast<Id>(operand)));
    } else if (kind == Expression::kNumber) {
      stack.push_back(of_number(operand));
    } else {
      stack.end()[-2] = operate(kind, stack.end()[-2], stack.back());
      stack.pop_back();
    }
  }
  return std::move(stack.back());
}

inline Number evaluate(const Postfix& steps, const Values& values, std::vector<Number>& stack) {
  const auto of_term = [&](Id term) { return values[term]; };
  const auto of_number = [&](Code code) { return values.codes.decode(code); };
  if (steps.size() == 1) {
    const auto& [kind, operand] = steps[0];
    return kind == Expression::kTerm ? of_term(static_cast<Id>(operand)) : of_number(operand);
  }
  return fold(steps, stack, of_term, of_number, operate);
}

// An expression's value, if it has no fluent term, and its slope in one term, if that is the same everywhere.
struct Linear {
  Number constant, slope;
};

inline Linear operate_on_linear(Expression::Kind kind, const Linear& a, const Linear& b) {
  const Number constant = operate(kind, a.constant, b.constant);
  if (a.slope.is_zero() && b.slope.is_zero()) return {constant, Number(0)};
  if (kind == Expression::kAdd || kind == Expression::kSubtract) return {constant, operate(kind, a.slope, b.slope)};
  if (kind == Expression::kMultiply && a.slope.is_zero()) return {constant, a.constant * b.slope};
  return {constant, operate(kind, a.slope, b.constant)};
}

inline Linear linear_in(const Postfix& steps, Id variable, const Codes& codes) {
  std::vector<Linear> stack;
  const auto of_term = [&](Id term) { return Linear{Number(), Number(term == variable)}; };
  const auto of_number = [&](Code code) { return Linear{codes.decode(code), Number(0)}; };
  return fold(steps, stack, of_term, of_number, operate_on_linear);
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

  Comparison compare(const Values& values, std::vector<Number>& stack) const {
    return {kind, evaluate(left, values, stack) - evaluate(right, values, stack)};
  }

  // Each fluent term, with the slope of left − right in it. That has no value unless it is the same everywhere.
  std::map<Id, Number> slopes(const Codes& codes) const {
    std::map<Id, Number> found;
    for (const Postfix* side : {&left, &right}) {
      for (const auto& [step, operand] : *side) {
        const Id term = step == Expression::kTerm ? static_cast<Id>(operand) : kNone;
        if (term != kNone) found[term] = linear_in(left, term, codes).slope - linear_in(right, term, codes).slope;
      }
    }
    return found;
  }

  // For one that does not hold: +1 if left − right must rise, −1 if it must fall, and 0 if either may do.
  int wanted_change(const Number& difference) const {
    if (!difference.has_value()) return 0;
    if (kind == Test::kEqual || kind == Test::kUnequal) return -difference.sign();
    return (kind == Test::kAtLeast || kind == Test::kGreater) == positive ? 1 : -1;
  }
};

}  // namespace engine
