"""Reading PDDL as people write it, and writing it as engines need it. docs/pddl.md gives the fragment."""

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
