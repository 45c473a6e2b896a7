"""Reading PDDL as people write it, and writing it as engines need it. docs/pddl.md gives the fragment.

These forms are tolerated:

- UTF-8, -16 or -32, any line ends and case, and typeset dashes, spaces and brackets. Comments may hold any bytes.
- `(at?x)`, `?x -type` and `(?a, ?b)`, as if spaced. `1st` and `-1` are names. `none- cup` is two names, as in Fast
  Downward, if nothing uses `none` or the names before it; it gets a warning.
- Missing or wrong `:requirements`: features are judged by their use.
- Sections in any order, repeated or missing. `:goal` is needed; it, `:domain` and `:metric` may come once.
- `(in-package ...)` and `:length`; and in `:init`, repeats, `(not ...)` and `(= a a)`. They have no effect.
- A fraction in `:init`, as in `(= (share) (/ 1 3))`, and `fuel` for `(fuel)`.
- A value for a function that nothing declares or uses, with one note for the domain. A name like that of a used
  function which has no value is refused as a slip.
- A problem that names another domain, if it fits, with one note for the domain.
- `:vars`, as more parameters, which appear in plans.
- A type that `:types` omits, if both a variable and an object have it. One that is declared twice, or only as a parent,
  has all the parents given.
- An undeclared derived predicate or `total-cost`. That starts at 0 unless `:init` says otherwise.
- Actions with one name. A plan is then read in the cheapest way that reaches the goal.
- A constant repeated in `:objects`, as one object of the narrower type.
- An action that names an undeclared object, as a constant that every problem must declare.

The types of arguments are checked in `:init` and `:goal`. In actions and rules, a variable ranges over its own type.
Parameters that nothing reads get one object each, if they would multiply a schema's actions by more than 100; a plan
file may give them any.

The limits are 128 MiB for a file, 100 nested parentheses, and for a number 10¹⁰⁰, 2,000 characters and an exponent of
three digits. An expanded goal may have 2,000,000 atoms, and one action's cost as many combinations of values. A larger
choice in a goal is shown atom by atom, and the limit applies to those.
"""

from gnnattn.pddl.analysis import static_predicates
from gnnattn.pddl.domains import parse_domain, read_domain
from gnnattn.pddl.finding import find_problems, is_domain_file
from gnnattn.pddl.problems import parse_problem, read_problem
from gnnattn.pddl.syntax import (
    And,
    Atom,
    Axiom,
    Comparison,
    Domain,
    Effect,
    Exists,
    Expression,
    Forall,
    Formula,
    Not,
    Operation,
    Or,
    Parameter,
    Problem,
    Schema,
    Update,
)
from gnnattn.pddl.writer import engine_text

__all__ = [
    "And",
    "Atom",
    "Axiom",
    "Comparison",
    "Domain",
    "Effect",
    "Exists",
    "Expression",
    "Forall",
    "Formula",
    "Not",
    "Operation",
    "Or",
    "Parameter",
    "Problem",
    "Schema",
    "Update",
    "engine_text",
    "find_problems",
    "is_domain_file",
    "parse_domain",
    "parse_problem",
    "read_domain",
    "read_problem",
    "static_predicates",
]
