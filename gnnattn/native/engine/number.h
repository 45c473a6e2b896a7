// Exact rational numbers. Those that fit in two 64-bit integers are computed here, and larger ones by Python.
#pragma once

#include <pybind11/pybind11.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>

namespace engine {

namespace py = pybind11;

constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

// A function of pddl/rationals.py, which defines what the two languages must agree on.
inline py::object from_rationals(const char* name) { return py::module_::import("gnnattn.pddl.rationals").attr(name); }

// A rational number, or no value. Arithmetic leaves common factors in until they are in the way, since finding them
// takes longer than all else.
class Number {
 public:
  Number() = default;  // No value.
  explicit Number(int64_t numerator, int64_t denominator = 1) : numerator_(numerator), denominator_(denominator) {}

  // From an int or a Fraction.
  static Number of(py::handle given) {
    int high_numerator = 0, high_denominator = 0;
    const int64_t numerator = PyLong_AsLongLongAndOverflow(given.attr("numerator").ptr(), &high_numerator);
    const int64_t denominator = PyLong_AsLongLongAndOverflow(given.attr("denominator").ptr(), &high_denominator);
    if (PyErr_Occurred()) throw py::error_already_set();
    if (!high_numerator && !high_denominator && fits(numerator)) return Number(numerator, denominator);
    Number large(high_numerator ? high_numerator : numerator, kLarge);
    large.large_ = py::reinterpret_borrow<py::object>(given);
    return large;
  }

  bool has_value() const { return denominator_ != 0; }
  bool is_large() const { return denominator_ == kLarge; }
  bool is_zero() const { return has_value() && !numerator_; }
  int sign() const { return (numerator_ > 0) - (numerator_ < 0); }  // 0 without a value.

  // These two are for a number that is not large.
  int64_t numerator() const { return numerator_; }
  int64_t denominator() const { return denominator_; }

  // In lowest terms.
  Number reduced() const {
    if (denominator_ <= 1) return *this;
    const int64_t common = std::gcd(numerator_ % denominator_, denominator_);
    return Number(numerator_ / common, denominator_ / common);
  }

  // An int or a Fraction. It must have a value.
  py::object to_python() const {
    if (is_large()) return large_;
    if (denominator_ == 1) return py::int_(numerator_);
    static const py::handle fraction = from_rationals("Fraction").release();
    return fraction(numerator_, denominator_);
  }

  // The nearest finite double, or NaN without a value.
  double to_double() const {
    if (denominator_ == 1) return static_cast<double>(numerator_);
    if (!has_value()) return kUndefined;
    if (is_large() || size() >= kWholeDoubles) return rounded();
    return static_cast<double>(numerator_) / static_cast<double>(denominator_);
  }

  // `rationals.fingerprint`, of a number in lowest terms.
  uint64_t fingerprint() const {
    if (is_large()) {
      static const py::handle of_large = from_rationals("fingerprint").release();
      return of_large(large_).cast<uint64_t>();
    }
    const double nearest = to_double();
    uint64_t bits;
    std::memcpy(&bits, &nearest, sizeof bits);
    return size() < kWholeDoubles ? bits : bits + size() % kPrime;
  }

  // Whether the numerator or the denominator has more than so many bits, which must be at least 64.
  bool is_longer_than(int64_t bits) const {
    if (!is_large()) return false;
    static const py::handle length = from_rationals("bit_length").release();
    return length(large_).cast<int64_t>() > bits;
  }

  // Both must have a value.
  bool equals(const Number& other) const {
    if (is_large() || other.is_large()) return is_large() && other.is_large() && large_.equal(other.large_);
    return Wide{numerator_} * other.denominator_ == Wide{other.numerator_} * denominator_;
  }

  friend Number operator+(const Number& a, const Number& b) { return sum(a, b, 1); }
  friend Number operator-(const Number& a, const Number& b) { return sum(a, b, -1); }

  friend Number operator*(const Number& a, const Number& b) {
    if (!a.is_small() || !b.is_small()) return by_python(PyNumber_Multiply, a, b);
    return ratio(Wide{a.numerator_} * b.numerator_, Wide{a.denominator_} * b.denominator_);
  }

  friend Number operator/(const Number& a, const Number& b) {
    if (!b.sign()) return {};
    if (!b.is_large()) return a * Number(b.sign() * b.denominator_, std::abs(b.numerator_));
    static const py::handle divide = from_rationals("divide").release();
    return a.has_value() ? of(divide(a.to_python(), b.large_)) : Number();
  }

 private:
  using Wide = __int128;
  static constexpr int64_t kLarge = -1;  // As a denominator. The numerator then has only the sign.
  static constexpr uint64_t kWholeDoubles = uint64_t{1} << 53, kPrime = (uint64_t{1} << 61) - 1;

  static bool fits(Wide x) { return x == static_cast<int64_t>(x) && x != std::numeric_limits<int64_t>::min(); }
  bool is_small() const { return denominator_ > 0; }
  uint64_t size() const { return static_cast<uint64_t>(std::abs(numerator_)) + static_cast<uint64_t>(denominator_); }

  // a + sign · b.
  static Number sum(const Number& a, const Number& b, int sign) {
    if (!a.is_small() || !b.is_small()) return by_python(sign > 0 ? PyNumber_Add : PyNumber_Subtract, a, b);
    const int64_t added = sign * b.numerator_;
    if (a.denominator_ == b.denominator_) return ratio(Wide{a.numerator_} + added, a.denominator_);
    const Wide numerator = Wide{a.numerator_} * b.denominator_ + Wide{added} * a.denominator_;
    return ratio(numerator, Wide{a.denominator_} * b.denominator_);
  }

  static Number ratio(Wide numerator, Wide denominator) {
    if (!fits(numerator) || !fits(denominator)) return wide_ratio(numerator, denominator);
    return Number(static_cast<int64_t>(numerator), static_cast<int64_t>(denominator));
  }

  [[gnu::noinline]] static Number wide_ratio(Wide numerator, Wide denominator) {
    Wide common = denominator;
    for (Wide rest = numerator < 0 ? -numerator : numerator; rest;) {  // Euclid's algorithm.
      common %= rest;
      std::swap(common, rest);
    }
    numerator /= common;
    denominator /= common;
    if (fits(numerator) && fits(denominator)) return ratio(numerator, denominator);
    static const py::handle divide = from_rationals("divide").release();
    return of(divide(wide_to_python(numerator), wide_to_python(denominator)));
  }

  static py::object wide_to_python(Wide x) {
    return (py::int_(static_cast<int64_t>(x >> 64)) << py::int_(64)) + py::int_(static_cast<uint64_t>(x));
  }

  [[gnu::noinline]] static Number by_python(binaryfunc operation, const Number& a, const Number& b) {
    if (!a.has_value() || !b.has_value()) return {};
    const auto result = py::reinterpret_steal<py::object>(operation(a.to_python().ptr(), b.to_python().ptr()));
    if (!result) throw py::error_already_set();
    return of(result);
  }

  // The quotient has at least 63 bits, and its last says whether any follow, so it is rounded only once.
  [[gnu::noinline]] double rounded() const {
    if (is_large()) {
      static const py::handle to_float = from_rationals("to_float").release();
      return to_float(large_).cast<double>();
    }
    if (!numerator_) return 0;
    const int shift = 62 + __builtin_clzll(std::abs(numerator_));
    const Wide scaled = Wide{std::abs(numerator_)} << shift;
    const Wide quotient = scaled / denominator_ | (scaled % denominator_ != 0);
    return sign() * std::ldexp(static_cast<double>(quotient), -shift);
  }

  int64_t numerator_ = 0, denominator_ = 0;
  py::object large_;
};

}  // namespace engine
