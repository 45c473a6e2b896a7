// The values of function terms, and arithmetic on them. NaN stands for no value.
#pragma once

#include <cmath>

#include "rows.h"
#include "schema.h"
#include "states.h"

namespace engine {

constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

// Keeps nine decimals, so that 0.1 + 0.2 is 0.3 and sums do not depend on their order.
inline double tidy(double x) {
  if (!std::isfinite(x)) return kUndefined;
  return (std::abs(x) < 1e6 ? std::nearbyint(x * 1e9) / 1e9 : x) + 0.0;
}

inline double operate(Expression::Kind kind, double left, double right) {
  const double result = kind == Expression::kAdd        ? left + right
                        : kind == Expression::kSubtract ? left - right
                        : kind == Expression::kMultiply ? left * right
                                                        : left / right;
  return std::isfinite(result) ? result : kUndefined;
}

inline double updated(Update::Kind kind, double old, double amount) {
  constexpr Expression::Kind kOperations[] = {Expression::kAdd, Expression::kSubtract, Expression::kNumber,
                                              Expression::kMultiply, Expression::kDivide};
  return tidy(kind == Update::kAssign ? amount : operate(kOperations[kind], old, amount));
}

// The two sides of a test.
struct Sides {
  Test::Kind kind;
  double left, right;

  bool holds() const {
    const bool results[] = {
        left<right, left <= right, left == right, left<right || left> right, left >= right, left> right};
    return results[kind];
  }

  double difference() const { return tidy(left - right); }

  double margin() const {
    const double d = difference(), results[] = {-d, -d, -std::abs(d), std::abs(d), d, d};
    return results[kind] + 0.0;
  }
};

// Numbers the terms, and has their values in the state that was loaded last.
class Values {
 public:
  explicit Values(size_t width) : terms(width), row_(width) {}

  RowSet terms;

  double operator[](Id term) const { return static_cast<size_t>(term) < values_.size() ? values_[term] : kUndefined; }

  void set(Id term, double value) {
    values_.resize(terms.size(), kUndefined);
    values_[term] = value;
  }

  void load(const StateSet& states, Id state) {
    if (state == loaded_) return;
    loaded_ = kNone;
    for (Id term : own_) values_[term] = kUndefined;
    own_.clear();
    states.for_values(state, [&](Id term, double value) { set(term, value), own_.push_back(term); });
    loaded_ = state;
  }

  Id find(const Expression& term, const Id* arguments) { return terms.find(ground(term, arguments)); }
  Id insert(const Expression& term, const Id* arguments) { return terms.insert(ground(term, arguments)); }

  double evaluate(const Expression& expression, const Id* arguments) {
    if (expression.kind == Expression::kNumber) return expression.number;
    if (expression.kind == Expression::kTerm) return (*this)[find(expression, arguments)];
    const auto& operands = expression.operands;
    return operate(expression.kind, evaluate(operands[0], arguments), evaluate(operands[1], arguments));
  }

  Sides sides(const Test& test, const Id* arguments) {
    return {test.kind, tidy(evaluate(test.left, arguments)), tidy(evaluate(test.right, arguments))};
  }

 private:
  const Id* ground(const Expression& term, const Id* arguments) {
    row_[0] = term.function;
    for (size_t slot = 0; slot + 1 < row_.size(); ++slot) {
      row_[slot + 1] = slot < term.terms.size() ? value_of(term.terms[slot], arguments) : kNone;
    }
    return row_.data();
  }

  std::vector<double> values_;
  std::vector<Id> own_, row_;
  Id loaded_ = kNone;
};

}  // namespace engine
