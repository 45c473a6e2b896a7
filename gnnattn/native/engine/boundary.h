// From Python's values to checked C++ ones, and back. A bad index is an IndexError, and a bad shape a ValueError.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <memory>
#include <string>

#include "engine.h"

namespace engine {

using Integers = py::array_t<int64_t, py::array::c_style | py::array::forcecast>;
using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;

constexpr size_t kMaxId = std::numeric_limits<Id>::max();

inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

[[noreturn]] inline void refuse(int64_t value, const char* kind) {
  throw py::index_error(std::string("no such ") + kind + ": " + std::to_string(value));
}

inline Id read_id(int64_t value, size_t count, const char* kind) {
  if (static_cast<uint64_t>(value) >= count) refuse(value, kind);
  return static_cast<Id>(value);
}

inline std::vector<Id> read_ids(const Integers& values, size_t count, const char* kind) {
  require(values.ndim() == 1, "expected a list of integers");
  std::vector<Id> ids(values.size());
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = read_id(values.data()[i], count, kind);
  return ids;
}

inline Twins read_twins(const Integers& classes, size_t num_objects) {
  require(static_cast<size_t>(classes.size()) == num_objects, "expected a class for each object");
  return Twins(read_ids(classes, num_objects, "class"));
}

inline size_t width_of(const Integers& rows) {
  require(rows.ndim() == 2 && rows.shape(1) > 0, "expected a table of rows");
  return rows.shape(1);
}

inline std::vector<Id> read_rows(const Integers& table, size_t num_symbols, size_t num_objects) {
  const size_t width = width_of(table);
  const int64_t* entries = table.data();
  std::vector<Id> rows(table.size(), kNone);
  for (size_t start = 0; start < rows.size(); start += width) {
    rows[start] = read_id(entries[start], num_symbols, "symbol");
    size_t i = start + 1;
    for (; i < start + width && entries[i] != kNone; ++i) rows[i] = read_id(entries[i], num_objects, "object");
    for (; i < start + width; ++i) require(entries[i] == kNone, "a row has an object after its padding");
  }
  return rows;
}

inline const Symbol& read_symbol(const std::vector<Symbol>& symbols, int64_t id, size_t arity) {
  const Symbol& symbol = symbols[read_id(id, symbols.size(), "symbol")];
  require(arity == symbol.arity, "an atom has the wrong number of arguments");
  return symbol;
}

// `check` is given each row's symbol.
template <class Check>
std::vector<Id> read_rows_of(const std::vector<Symbol>& symbols, size_t num_objects, const Integers& table,
                             Check check) {
  const size_t width = width_of(table);
  std::vector<Id> rows = read_rows(table, symbols.size(), num_objects);
  for (auto row = rows.begin(); row != rows.end(); row += width) {
    check(read_symbol(symbols, *row, std::find(row, row + width, kNone) - row - 1));
  }
  return rows;
}

inline std::vector<Id> read_atoms(const Definition& definition, const Integers& table, bool fluent) {
  const size_t width = fluent ? definition.visible_width : definition.static_width;
  require(width_of(table) == width, "a table has the wrong width");
  return read_rows_of(definition.predicates, definition.num_objects, table, [&](const Symbol& symbol) {
    require(symbol.fluent == fluent, "static and fluent atoms are mixed");
  });
}

// An array that takes over the vector's memory. It has rows of `width` entries, or one axis if that is 0.
template <class T>
py::array to_array(std::vector<T>&& values, size_t width = 0) {
  auto owned = std::make_unique<std::vector<T>>(std::move(values));
  const py::capsule owner(owned.get(), [](void* vector) { delete static_cast<std::vector<T>*>(vector); });
  const std::vector<T>& kept = *owned.release();
  const auto shape = width ? std::vector<size_t>{kept.size() / width, width} : std::vector<size_t>{kept.size()};
  return py::array(py::dtype::of<T>(), shape, kept.data(), owner);
}

}  // namespace engine
