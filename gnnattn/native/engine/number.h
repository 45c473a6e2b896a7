// Exact rational numbers. Those that fit in two 64-bit integers are computed here, and larger ones in large.h.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>

#include "large.h"

namespace engine {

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
  static Number of(py::handle given) { return of(Large{given.attr("numerator"), given.attr("denominator")}); }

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
    const Large parts = to_large();
    return is_one(parts.denominator) ? parts.numerator : from_rationals("Fraction")(parts.numerator, parts.denominator);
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
    const double nearest = to_double();
    uint64_t bits;
    std::memcpy(&bits, &nearest, sizeof bits);
    if (is_large()) return bits + large_residue();
    return size() < kWholeDoubles ? bits : bits + size() % kPrime;
  }

  // Whether the numerator or the denominator has more than so many bits, which must be at least 64.
  bool is_longer_than(int64_t bits) const {
    if (!is_large()) return false;
    const Large parts = to_large();
    static const py::handle length = py::object(py::type::of(parts.numerator).attr("bit_length")).release();
    const auto is_longer = [&](const py::object& x) {
      return checked(PyObject_CallOneArg(length.ptr(), x.ptr())).cast<int64_t>() > bits;
    };
    return is_longer(parts.numerator) || is_longer(parts.denominator);
  }

  // Both must have a value.
  bool equals(const Number& other) const {
    if (is_large() || other.is_large()) return is_large() && other.is_large() && large_.equal(other.large_);
    return Wide{numerator_} * other.denominator_ == Wide{other.numerator_} * denominator_;
  }

  friend Number operator+(const Number& a, const Number& b) { return sum(a, b, 1); }
  friend Number operator-(const Number& a, const Number& b) { return sum(a, b, -1); }

  friend Number operator*(const Number& a, const Number& b) {
    if (!a.is_small() || !b.is_small()) return large_product(a, b);
    return ratio(Wide{a.numerator_} * b.numerator_, Wide{a.denominator_} * b.denominator_);
  }

  friend Number operator/(const Number& a, const Number& b) {
    if (!b.sign()) return {};
    if (!b.is_large()) return a * Number(b.sign() * b.denominator_, std::abs(b.numerator_));
    const Large parts = b.to_large();
    const py::int_ sign(b.sign());
    return a * of(Large{sign * parts.denominator, sign * parts.numerator});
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
    if (!a.is_small() || !b.is_small()) return large_sum(a, b, sign);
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
    return of(Large{wide_to_python(numerator), wide_to_python(denominator)});
  }

  static py::object wide_to_python(Wide x) {
    return (py::int_(static_cast<int64_t>(x >> 64)) << py::int_(64)) + py::int_(static_cast<uint64_t>(x));
  }

  static Number of(const Large& parts) {
    int high_numerator = 0, high_denominator = 0;
    const int64_t numerator = PyLong_AsLongLongAndOverflow(parts.numerator.ptr(), &high_numerator);
    const int64_t denominator = PyLong_AsLongLongAndOverflow(parts.denominator.ptr(), &high_denominator);
    if (PyErr_Occurred()) throw py::error_already_set();
    if (!high_numerator && !high_denominator && fits(numerator)) return Number(numerator, denominator);
    Number large(high_numerator ? high_numerator : numerator, kLarge);
    large.large_ = checked(PyTuple_Pack(2, parts.numerator.ptr(), parts.denominator.ptr()));
    return large;
  }

  Large to_large() const {
    const auto part = [&](int i) { return py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(large_.ptr(), i)); };
    if (is_large()) return {part(0), part(1)};
    const Number lowest = reduced();
    return {py::int_(lowest.numerator_), py::int_(lowest.denominator_)};
  }

  [[gnu::noinline]] static Number large_sum(const Number& a, const Number& b, int sign) {
    if (!a.has_value() || !b.has_value()) return {};
    if (b.is_zero()) return a;
    Large added = b.to_large();
    if (sign < 0) added.numerator = -added.numerator;
    return of(a.to_large() + added);
  }

  [[gnu::noinline]] static Number large_product(const Number& a, const Number& b) {
    return a.has_value() && b.has_value() ? of(a.to_large() * b.to_large()) : Number();
  }

  [[gnu::noinline]] uint64_t large_residue() const {
    const Large parts = to_large();
    const py::object size = sign() > 0 ? parts.denominator + parts.numerator : parts.denominator - parts.numerator;
    return checked(PyNumber_Remainder(size.ptr(), py::int_(kPrime).ptr())).cast<uint64_t>();
  }

  double large_to_double() const {
    const Large parts = to_large();
    PyObject* quotient = PyNumber_TrueDivide(parts.numerator.ptr(), parts.denominator.ptr());
    if (quotient || !PyErr_ExceptionMatches(PyExc_OverflowError)) return checked(quotient).cast<double>();
    PyErr_Clear();
    return sign() * std::numeric_limits<double>::max();
  }

  // The quotient has at least 63 bits, and its last says whether any follow, so it is rounded only once.
  [[gnu::noinline]] double rounded() const {
    if (is_large()) return large_to_double();
    if (!numerator_) return 0;
    const int shift = 62 + __builtin_clzll(std::abs(numerator_));
    const Wide scaled = Wide{std::abs(numerator_)} << shift;
    const Wide quotient = scaled / denominator_ | (scaled % denominator_ != 0);
    return sign() * std::ldexp(static_cast<double>(quotient), -shift);
  }

  int64_t numerator_ = 0, denominator_ = 0;
  py::object large_;  // The two fields of a `Large`, as a tuple.
};

}  // namespace engine
