// The values of function terms, and arithmetic on them.
#pragma once

#include "codes.h"
#include "rows.h"
#include "schema.h"
#include "states.h"

namespace engine {

inline Number operate(Expression::Kind kind, const Number& left, const Number& right) {
  if (kind == Expression::kAdd) return left + right;
  if (kind == Expression::kSubtract) return left - right;
  if (kind == Expression::kMultiply) return left * right;
  return left / right;
}

inline Number updated(Update::Kind kind, const Number& old, const Number& amount) {
  if (kind == Update::kIncrease) return old + amount;
  if (kind == Update::kDecrease) return old - amount;
  if (kind == Update::kScaleUp) return old * amount;
  if (kind == Update::kScaleDown) return old / amount;
  return amount;
}

// A test in one state.
struct Comparison {
  Test::Kind kind;
  Number difference;  // left − right.

  bool holds() const {
    // For each kind of test, whether it holds if the difference is negative, zero or positive.
    static constexpr bool kTruth[][3] = {{1, 0, 0}, {1, 1, 0}, {0, 1, 0}, {1, 0, 1}, {0, 1, 1}, {0, 0, 1}};
    return difference.has_value() && kTruth[kind][1 + difference.sign()];
  }

  // NaN without a value.
  double margin() const {
    const double d = difference.to_double();
    const double margins[] = {-d, -d, -std::abs(d), std::abs(d), d, d};
    return margins[kind] + 0.0;
  }
};

// Numbers the terms, and has their values in the state that was loaded last.
class Values {
 public:
  explicit Values(size_t width) : terms(width), row_(width) {}

  RowSet terms;
  Codes codes;

  const Number& operator[](Id term) const { return static_cast<size_t>(term) < values_.size() ? values_[term] : none_; }

  void set(Id term, Number value) {
    if (static_cast<size_t>(term) >= values_.size()) values_.resize(terms.size());
    values_[term] = std::move(value);
  }

  // Most values are those of the state before, and are left as they are.
  void load(const StateSet& states, Id state) {
    if (state == loaded_) return;
    loaded_ = kNone;
    size_t place = 0;
    states.for_values(state, [&](Id term, Code code) {
      if (place == own_.size() || own_[place] != std::pair(term, code)) replace(place, term, code);
      ++place;
    });
    unload_from(place);
    loaded_ = state;
  }

  Id find(const Expression& term, const Id* arguments) { return terms.find(ground(term, arguments)); }
  Id insert(const Expression& term, const Id* arguments) { return terms.insert(ground(term, arguments)); }

  Number evaluate(const Expression& expression, const Id* arguments) {
    if (expression.operands.empty()) return leaf(expression, arguments);
    return combine(expression.kind, expression.operands[0], expression.operands[1], arguments);
  }

  Comparison compare(const Test& test, const Id* arguments) {
    return {test.kind, combine(Expression::kSubtract, test.left, test.right, arguments)};
  }

 private:
  // Gives a place in `own_` another value or term.
  void replace(size_t place, Id term, Code code) {
    if (place < own_.size() && own_[place].first != term) unload_from(place);
    set(term, codes.decode(code));
    if (place == own_.size()) own_.emplace_back();
    own_[place] = {term, code};
  }

  void unload_from(size_t place) {
    for (; own_.size() > place; own_.pop_back()) values_[own_.back().first] = Number();
  }

  const Number& leaf(const Expression& expression, const Id* arguments) {
    return expression.kind == Expression::kNumber ? expression.number : (*this)[find(expression, arguments)];
  }

  // Most operands are leaves, which need no copy.
  Number combine(Expression::Kind kind, const Expression& left, const Expression& right, const Id* arguments) {
    if (left.operands.empty() && right.operands.empty()) {
      return operate(kind, leaf(left, arguments), leaf(right, arguments));
    }
    return operate(kind, evaluate(left, arguments), evaluate(right, arguments));
  }

  const Id* ground(const Expression& term, const Id* arguments) {
    row_[0] = term.function;
    for (size_t slot = 0; slot + 1 < row_.size(); ++slot) {
      row_[slot + 1] = slot < term.terms.size() ? value_of(term.terms[slot], arguments) : kNone;
    }
    return row_.data();
  }

  std::vector<Number> values_;
  const Number none_;
  std::vector<std::pair<Id, Code>> own_;  // The loaded terms in rising order, with their values.
  std::vector<Id> row_;
  Id loaded_ = kNone;
};

}  // namespace engine
