// Fractions of any size, over Python's integers. `fractions.Fraction` does the same, but takes several times as long.
#pragma once

#include <pybind11/pybind11.h>

namespace engine {

namespace py = pybind11;

// In lowest terms, with a positive denominator.
struct Large {
  py::object numerator, denominator;
};

// The result of a call of Python's C interface.
inline py::object checked(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

inline bool is_one(const py::object& x) {
  int overflow;
  return PyLong_AsLongLongAndOverflow(x.ptr(), &overflow) == 1;
}

inline py::object gcd(const py::object& a, const py::object& b) {
  static const py::handle function = py::object(py::module_::import("math").attr("gcd")).release();
  if (is_one(b)) return b;
  PyObject* arguments[] = {a.ptr(), b.ptr()};
  return checked(PyObject_Vectorcall(function.ptr(), arguments, 2, nullptr));
}

inline py::object without(const py::object& x, const py::object& factor) {
  return is_one(factor) ? x : checked(PyNumber_FloorDivide(x.ptr(), factor.ptr()));
}

// These two keep the operands of `gcd` short (Knuth, TAOCP 4.5.1).
inline Large operator+(const Large& a, const Large& b) {
  const py::object shared = gcd(a.denominator, b.denominator);
  const py::object rest_of_a = without(a.denominator, shared);
  const py::object numerator = a.numerator * without(b.denominator, shared) + b.numerator * rest_of_a;
  const py::object common = gcd(numerator, shared);
  return {without(numerator, common), rest_of_a * without(b.denominator, common)};
}

inline Large operator*(const Large& a, const Large& b) {
  const py::object first = gcd(a.numerator, b.denominator);
  const py::object second = gcd(b.numerator, a.denominator);
  return {without(a.numerator, first) * without(b.numerator, second),
          without(a.denominator, second) * without(b.denominator, first)};
}

}  // namespace engine
