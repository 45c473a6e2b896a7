// Reads and checks a `Program` of planning/program.py.
#pragma once

#include "boundary.h"

namespace engine {

// Reads formulas over some number of parameters.
class Reader {
 public:
  Reader(const Definition& definition, size_t num_parameters) : definition_(definition), parameters_(num_parameters) {}

  Expression expression(py::handle given) const {
    Expression read;
    if (py::hasattr(given, "denominator")) {
      read.number = Number::of(given);
    } else if (py::hasattr(given, "function")) {
      read.kind = Expression::kTerm, read.function = given.attr("function").cast<Id>(), read.terms = terms(given);
      read_symbol(definition_.functions, read.function, read.terms.size());
    } else {
      read.kind = Expression::Kind(Expression::kAdd + place_of(given, {"+", "-", "*", "/"}));
      read.operands = {expression(given.attr("left")), expression(given.attr("right"))};
    }
    return read;
  }

  Literal literal(py::handle given) const {
    Literal read{given.attr("symbol").cast<Id>(), terms(given), given.attr("positive").cast<bool>(), false, {}};
    if (read.symbol == kEquality) {
      require(read.terms.size() == 2, "equality takes two terms");
    } else {
      read.fluent = read_symbol(definition_.predicates, read.symbol, read.terms.size()).fluent;
    }
    return read;
  }

  Case tests(py::handle given) const {
    Case read;
    for (py::handle item : given) {
      const auto kind = Test::Kind(place_of(item, {"<", "<=", "=", "!=", ">=", ">"}));
      const Test test{kind, expression(item.attr("left")), expression(item.attr("right"))};
      read.push_back({kTest, {}, item.attr("positive").cast<bool>(), false, std::make_shared<Test>(test)});
      note_terms(test.left, read.back()), note_terms(test.right, read.back());
    }
    return read;
  }

  Update update(py::handle given) const {
    const auto kind = Update::Kind(place_of(given, {"increase", "decrease", "assign", "scale-up", "scale-down"}));
    const Update read{kind, expression(given.attr("term")), expression(given.attr("value"))};
    require(read.term.kind == Expression::kTerm, "an update must be of a term");
    return read;
  }

 private:
  static int place_of(py::handle given, std::initializer_list<const char*> operators) {
    const auto found = std::find(operators.begin(), operators.end(), given.attr("operator").cast<std::string>());
    require(found != operators.end(), "unknown operator");
    return static_cast<int>(found - operators.begin());
  }

  std::vector<Id> terms(py::handle given) const {
    std::vector<Id> read;
    for (py::handle item : given.attr("terms")) {
      const Id term = item.cast<Id>();
      read.push_back(term >= 0 ? read_id(term, parameters_, "parameter")
                               : ~read_id(~term, definition_.num_objects, "object"));
    }
    return read;
  }

  void note_terms(const Expression& expression, Literal& test) const {
    test.fluent |= expression.kind == Expression::kTerm && definition_.functions[expression.function].fluent;
    for (Id term : expression.terms) {
      if (term >= 0 && !std::count(test.terms.begin(), test.terms.end(), term)) test.terms.push_back(term);
    }
    for (const Expression& operand : expression.operands) note_terms(operand, test);
  }

  const Definition& definition_;
  const size_t parameters_;
};

inline Condition read_condition(const Definition& definition, py::handle given) {
  Condition condition;
  for (py::handle objects : given.attr("parameters")) {
    Parameter& parameter = condition.parameters.emplace_back();
    parameter.objects = read_ids(objects.cast<Integers>(), definition.num_objects, "object");
    parameter.admits.resize(definition.num_objects);
    for (Id object : parameter.objects) parameter.admits[object] = true;
  }
  const Reader reader(definition, condition.parameters.size());
  for (py::handle item : given.attr("cases")) {
    Case& own = condition.cases.emplace_back();
    for (py::handle literal : item.attr("literals")) own.push_back(reader.literal(literal));
    for (Literal& test : reader.tests(item.attr("tests"))) own.push_back(std::move(test));
  }
  return condition;
}

inline Effect read_effect(const Definition& definition, py::handle given) {
  Effect effect{read_condition(definition, given.attr("condition")), {}, {}, {}};
  const Reader reader(definition, effect.condition.parameters.size());
  for (py::handle item : given.attr("literals")) {
    const Literal literal = reader.literal(item);
    require(literal.fluent, "an effect must be fluent");
    (literal.positive ? effect.adds : effect.deletes).push_back(literal);
  }
  for (py::handle item : given.attr("updates")) effect.updates.push_back(reader.update(item));
  return effect;
}

inline Schema read_schema(const Definition& definition, py::handle given) {
  Schema schema;
  schema.precondition = read_condition(definition, given.attr("precondition"));
  const Reader reader(definition, schema.arity());
  schema.comparisons = reader.tests(given.attr("comparisons"));
  schema.cost = reader.expression(given.attr("cost"));
  for (py::handle item : given.attr("effects")) {
    const Effect& effect = schema.conditional.emplace_back(read_effect(definition, item));
    require(effect.condition.parameters.size() >= schema.arity(), "an effect lacks the action's parameters");
    schema.has_updates |= !effect.updates.empty();
  }
  require(!schema.conditional.empty() && schema.conditional[0].condition.parameters.size() == schema.arity(),
          "the first effect must be unconditional");
  schema.always = std::move(schema.conditional[0]);
  schema.conditional.erase(schema.conditional.begin());
  return schema;
}

inline Stratum read_stratum(const Definition& definition, py::handle given) {
  Stratum stratum{{}, Stage(read_id(given.attr("stage").cast<Id>(), kForGoal + 1, "stage"))};
  std::vector<char> is_own(definition.predicates.size());
  for (py::handle item : given.attr("rules")) {
    Condition body = read_condition(definition, item.attr("body"));
    const Literal head = Reader(definition, body.parameters.size()).literal(item.attr("head"));
    require(body.cases.size() == 1 && head.binds() && head.fluent, "a rule must have one case, and a fluent head");
    is_own[head.symbol] = true;
    stratum.rules.push_back({head, std::move(body), {}});
  }
  for (Rule& rule : stratum.rules) {
    for (size_t place = 0; place < rule.literals().size(); ++place) {
      const Literal& literal = rule.literals()[place];
      if (literal.binds() && is_own[literal.symbol]) rule.recursive.push_back(place), stratum.is_recursive = true;
    }
  }
  return stratum;
}

inline TermTable read_terms(const Definition& definition, py::handle terms, py::handle numbers) {
  const Integers rows = terms.cast<Integers>();
  require(width_of(rows) == definition.term_width, "a table has the wrong width");
  TermTable table{read_rows_of(definition.functions, definition.num_objects, rows, [](auto&) {}), {}};
  for (py::handle number : numbers) table.numbers.push_back(Number::of(number));
  require(table.numbers.size() == static_cast<size_t>(rows.shape(0)), "expected a number for each term");
  return table;
}

inline Definition read_definition(py::handle program) {
  const auto table = [&](const char* name) { return program.attr(name).cast<Integers>(); };
  Definition definition{};
  definition.twins_needed = read_ids(table("twins_needed"), kMaxId, "number of twins");
  definition.num_objects = definition.twins_needed.size();
  definition.static_width = width_of(table("statics"));
  definition.fluent_width = definition.visible_width = width_of(table("init"));
  definition.term_width = width_of(table("terms"));
  definition.max_bits = from_rationals("MAX_STATE_BITS").cast<int64_t>();
  definition.visible = program.attr("visible").cast<Id>();
  const auto symbol_of = [](py::handle item) {
    return Symbol{item.attr("arity").cast<size_t>(), item.attr("fluent").cast<bool>()};
  };
  for (py::handle item : program.attr("predicates")) {
    const Symbol symbol = definition.predicates.emplace_back(symbol_of(item));
    const bool is_visible = static_cast<Id>(definition.predicates.size()) <= definition.visible;
    require(symbol.arity < (is_visible ? definition.visible_width : kMaxId) && symbol.arity < definition.static_width,
            "an atom is wider than its table");
    if (symbol.fluent) definition.fluent_width = std::max(definition.fluent_width, symbol.arity + 1);
  }
  for (py::handle item : program.attr("functions")) {
    require(definition.functions.emplace_back(symbol_of(item)).arity < definition.term_width, "a term is too wide");
  }
  definition.choice = program.attr("choice").cast<Id>();
  require(definition.choice == kNone || read_symbol(definition.predicates, definition.choice, 0).fluent,
          "the goal's choice must be derived");
  definition.action_width = 2;
  for (py::handle item : program.attr("schemas")) {
    const Schema& schema = definition.schemas.emplace_back(read_schema(definition, item));
    definition.action_width = std::max(definition.action_width, 1 + schema.arity());
  }
  for (py::handle item : program.attr("strata")) definition.strata.push_back(read_stratum(definition, item));
  return definition;
}

}  // namespace engine
