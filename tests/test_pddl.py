"""The reader: what it tolerates, what it refuses and where it says the fault is."""

import codecs
import dataclasses
import gzip
import pickle
import random
import re

import pytest
from numeric_cases import FULL, TANKS

from gnnattn import pddl
from gnnattn.pddl import And, Atom, Parameter, text, writer
from gnnattn.runtime.errors import InputError

DOMAIN = """\
; a gardener waters plants (one can at a time
(define (domain garden)
  (:requirements :strips)
  (:types bed plant - object fern - plant)
  (:constants well - bed)
  (:predicates (at ?b - bed) (path ?a ?b - bed) (grows ?p - plant ?b - bed) (wet ?p - plant) (full))
  (:functions (total-cost) (metres ?a ?b - bed) - number)
  (:action go :parameters (?a ?b - bed)
    :precondition (and (at ?a) (path ?a ?b))
    :effect (and (at ?b) (not (at ?a)) (increase (total-cost) (metres ?a ?b))))
  (:action fill :parameters () :precondition (at well) :effect (full))
  (:action water :parameters (?p - plant ?b - bed)
    :precondition (and (at ?b) (grows ?p ?b) (full))
    :effect (and (wet ?p) (not (full)) (increase (total-cost) 2))))
"""
PROBLEM = """\
(define (problem noon) (:domain garden)
  (:objects north - bed
            rose - plant holly - fern)
  (:init (at well) (path well north) (path north well)
         (grows rose north) (grows holly well)
         (= (metres well north) 3) (= (metres north well) 4))
  (:goal (and (wet rose)))
  (:metric minimize (total-cost)))
"""


def load(old="", new=""):
    """The task, with one edit to whichever file has `old`."""
    assert not old or (old in DOMAIN) != (old in PROBLEM)
    domain = pddl.parse_domain(DOMAIN.replace(old, new, 1), "d.pddl")
    return domain, pddl.parse_problem(PROBLEM.replace(old, new, 1), domain, "p.pddl")


def test_records():
    domain, problem = load()
    assert domain.types["fern"] == {"fern", "plant", "object"}
    assert list(domain.functions) == ["metres"]
    assert [schema.cost for schema in domain.schemas] == [(Atom("metres", ("?a", "?b")),), (), (2,)]
    assert pddl.static_predicates(domain) == {"path", "grows"}
    assert list(problem.objects.items()) == [("well", "bed"), ("north", "bed"), ("rose", "plant"), ("holly", "fern")]
    assert len(problem.init) == 5 and problem.values[Atom("metres", ("north", "well"))] == 4
    assert (problem.goal, problem.negative_goal, problem.metric) == ((Atom("wet", ("rose",)),), (), True)
    assert pickle.loads(pickle.dumps((domain, problem))) == (domain, problem)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_encodings_and_line_ends_keep_meaning_and_lines(tmp_path, encoding, mark, newline):
    path = tmp_path / "d.pddl"
    source = mark + DOMAIN.replace("gardener", "jardinière →").upper().replace("\n", newline)
    path.write_bytes(source.encode(encoding))
    assert pddl.is_domain_file(path)
    assert dataclasses.replace(pddl.read_domain(path), source="d.pddl") == load()[0]
    path.write_bytes(source.replace("(WET ?P)", "(DAMP ?P)").encode(encoding))
    with pytest.raises(InputError, match="d.pddl:14: undefined predicate damp"):
        pddl.read_domain(path)


def test_legacy_bytes_pass_in_comments_and_are_never_guessed_at_in_names(tmp_path):
    path = tmp_path / "p.pddl"
    body = PROBLEM.replace("rose", "rosé").replace("é", "e\u0301", 1).encode()
    path.write_bytes(codecs.BOM_UTF8 + b"; wait\x85 (for it\xe9\n" + body + b"\x1a")
    assert pddl.read_problem(path, load()[0]).goal == (Atom("wet", ("rosé",)),)
    path.write_bytes(PROBLEM.replace("rose", "rosé").encode("latin-1"))
    with pytest.raises(InputError, match="p.pddl:3: .*save it as UTF-8"):
        pddl.read_problem(path, load()[0])


@pytest.mark.parametrize(
    "old, new",
    [
        ("(:requirements :strips)", ""),
        (":strips", ":adl :fluents :domain-axioms"),
        ("(define (domain", '(in-package "PDDL")\n(define (domain'),
        ("fern - plant)", "fern - plant object plant)"),
        ("bed plant - object fern - plant", "fern -plant) (:types bed"),
        ("(and (at ?a) (path ?a ?b))", "(and (and (at?a))\u00a0(path\t?a?b) ())"),
        ("(?p - plant ?b - bed)", "(?p -plant) :vars (?b - bed)"),
        ("fill :parameters ()", "fill"),
        ("fern - plant", "fern \u2013 plant"),
        ("holly - fern", "holly \u2014fern"),
        ("(?a ?b - bed)", "(?a, ?b \u2212 bed)"),
        ("(at ?a) (path ?a ?b)", "\uff08at \uff1fa\uff09 (path ?a,?b)"),
        (":strips", ":strips, :typing"),
        ("(wet ?p - plant)", "(wet ?p - plant) (wet ?q - plant)"),
        ("(total-cost) (metres ?a ?b - bed) - number", "(metres ?a ?b - bed)"),
        ("north - bed", "well north - bed - fern"),
        ("north - bed", "north - bed well - object"),
        ("(:init (at well)", "(:init (at well) (at well) (not (full)) (= well well)) (:init (= (total-cost) 0.0)"),
        ("(:goal (and (wet rose)))", "(:length (:serial 3)) (:goal (wet rose)) (:requirements :typing)"),
    ],
)
def test_other_spellings_mean_the_same(old, new):
    assert load(old, new) == load()


def test_sections_come_in_any_order():
    lines = DOMAIN.rstrip()[:-1].splitlines()
    assert pddl.parse_domain("\n".join(lines[:2] + lines[7:] + lines[6:1:-1]) + ")", "d.pddl") == load()[0]


def test_types_with_several_parents_and_either():
    domain, _ = load("fern - plant", "fern - plant fern - green moss - (either green bed)")
    assert domain.types["fern"] == {"fern", "plant", "green", "object"}
    assert domain.types["moss"] == {"moss", "green", "bed", "object"}
    assert load("(wet ?p - plant)", "(wet ?p - (either bed plant))")[0].predicates["wet"][0].types == ("bed", "plant")


def test_actions_that_share_a_name_are_both_kept():
    assert [schema.name for schema in load("fill", "go")[0].schemas] == ["go", "go", "water"]


def test_a_problem_may_declare_an_object_that_actions_name():
    domain, problem = load(":precondition (at well)", ":precondition (at north)")
    assert list(domain.constants) == ["well", "north"] and problem.objects["north"] == "bed"


def test_a_variable_that_hides_another_is_not_confused_with_it():
    domain, _ = load("(wet ?p) (not", "(when (wet ?p) (forall (?p - fern) (wet ?p))) (not")
    effect = domain.schemas[2].effects[0]
    (inner,) = effect.atom.args
    assert inner != "?p" and effect.parameters == (Parameter(inner, ("fern",)),)
    assert effect.condition == And((Atom("wet", ("?p",)),))


def test_names_may_start_or_end_with_a_dash():
    _, problem = load("north - bed", "-2 north -1.5 -1a cl- - bed")
    assert [name for name, kind in problem.objects.items() if kind == "bed"][1:] == [
        "-2",
        "north",
        "-1.5",
        "-1a",
        "cl-",
    ]


@pytest.mark.parametrize("before, after", [("nothing- fern nada- bed", ""), ("", "nothing- fern")])
def test_a_glued_dash_that_nothing_uses_gives_two_objects_as_in_other_planners(before, after):
    _, usual = load("holly - fern", "holly - fern")
    _, problem = load("holly - fern", f"{before} holly - fern {after}")
    assert problem.objects.keys() - usual.objects.keys() == {*before.split(), *after.split()}
    assert (problem.objects["holly"], problem.init) == ("fern", usual.init)


def test_a_dash_within_a_name_is_blamed_only_before_a_type():
    with pytest.raises(InputError, match="undefined object holly$"):
        load("holly - fern", "holly-bush - fern")


def test_the_rules_of_an_undeclared_predicate_may_differ_in_type():
    domain, _ = load("(:action fill", "(:derived (ok ?x - bed) ()) (:derived (ok ?y - fern) ()) (:action fill")
    assert domain.predicates["ok"] == (Parameter("?x", ("bed", "fern")),)


def test_total_time_is_the_number_of_steps():
    assert not load("minimize (total-cost)", "minimize (total-time)")[1].metric


@pytest.mark.parametrize(
    "goal, true, false",
    [
        ("()", "", ""),
        ("(and (path north north) (not (full)))", "(path north north)", "(full)"),
        ("(forall (?p - plant) (wet ?p))", "(wet rose)(wet holly)", ""),
        ("(forall (?p - plant) (imply (grows ?p well) (wet ?p)))", "(wet holly)", ""),
        ("(forall (?p - plant) (or (= ?p holly) (wet ?p)))", "(wet rose)", ""),
        ("(not (exists (?p - plant) (wet ?p)))", "", "(wet rose)(wet holly)"),
        ("(exists (?b - bed) (and (grows rose ?b) (at ?b)))", "(at north)", ""),
        ("(or (full) (wet rose) (path well north))", "", ""),
    ],
)
def test_goals_are_grounded(goal, true, false):
    _, problem = load("(and (wet rose))", goal)
    assert ["".join(map(str, atoms)) for atoms in (problem.goal, problem.negative_goal)] == [true, false]
    assert problem.goal_choice is None


@pytest.mark.parametrize(
    "goal, required, shown, shown_negative, named",
    [
        ("(and (full) (or (wet rose) (not (at well))))", "(full)", "(full)(wet rose)", "(at well)", {"rose", "well"}),
        ("(exists (?p - plant) (wet ?p))", "", "(wet rose)(wet holly)", "", set()),
        (
            "(or (full) (and (path well well) (wet rose)) (at north))",
            "",
            "(full)(at north)",
            "",
            {"well", "rose", "north"},
        ),
        (f"(exists (?p - fern {' '.join(f'?x{i}' for i in range(30))}) (wet ?p))", "", "(wet holly)", "", set()),
        ("(= rose holly)", "", "", "", set()),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_a_goal_with_a_choice_shows_the_atoms_of_every_way(goal, required, shown, shown_negative, named):
    _, problem = load("(and (wet rose))", goal)
    groups = problem.goal, problem.shown_goal, problem.shown_negative_goal
    assert ["".join(map(str, atoms)) for atoms in groups] == [required, shown, shown_negative]
    assert problem.goal_choice.named == named


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("2))))", "2)))", "d.pddl:2: unbalanced parenthesis"),
        (":effect (full))", ":effect (full)", "d.pddl:11: unbalanced parenthesis: (:action fill"),
        ("2))))", "2))))\n)", "d.pddl:15: unbalanced parenthesis"),
        (":effect (full))", ":effect (full)))", "d.pddl:12: text after the end of the domain: (:action water"),
        ("(and (at ?a) (path ?a ?b))", "(and (at ?a) (path ?a ?b)))", "d.pddl:10: :effect is outside any section"),
        ("(domain garden)", "(problem garden)", "d.pddl:2: expected a domain, found a problem"),
        ("(path ?a ?b))", "(trail ?a ?b))", "d.pddl:9: undefined predicate trail"),
        ("(path ?a ?b))", "(path ?a\n?c))", "d.pddl:10: undefined variable ?c"),
        ("(path ?a ?b))", "(path ?a b))", "d.pddl:9: undefined object b"),
        ("(path ?a ?b))", "(path ?a))", "d.pddl:9: wrong number of arguments for path"),
        ("(path ?a ?b))", "(> (metres ?a ?b) ?a))", "d.pddl:9: expected a number or a function term, found ?a"),
        ("(path ?a ?b))", "(= (metres ?a ?b) 1 2))", "d.pddl:9: = takes 2 operands"),
        ("(path ?a ?b))", "(< (/ 1) 2))", "d.pddl:9: / takes 2 operands"),
        ("(path ?a ?b))", "(< (full) 2))", "d.pddl:9: full is a predicate, not a function"),
        ("(path ?a ?b))", "(metres ?a ?b))", "d.pddl:9: metres is a function, not a predicate"),
        ("(path ?a ?b))", "(increase (metres ?a ?b) 1))", "d.pddl:9: (increase ...) is not allowed here"),
        ("(path ?a ?b))", "(preference p (full)))", "d.pddl:9: preferences"),
        ("(?a ?b - bed)", "(?a ?a - bed)", "d.pddl:8: variable ?a declared twice"),
        ("bed plant - object", "bed - object plant - fern", "d.pddl:4: fern cannot be a kind of plant"),
        ("(wet ?p - plant)", "(wet ?p - plant) (wet)", "d.pddl:6: predicate wet declared twice"),
        ("- number", "- bed", "d.pddl:7: object fluents"),
        (":effect (full)", ":effect (full) :effect ()", "d.pddl:11: action fill has :effect twice"),
        (":effect (full)", ":effects (full)", "d.pddl:11: expected :parameters, :precondition or :effect"),
        (":effect (full)", ":effect (or (full))", "d.pddl:11: (or ...) is not allowed here"),
        (":effect (full)", ":effect (oneof (full) ())", "d.pddl:11: probabilistic and nondeterministic"),
        ("(total-cost) 2", "(total-cost) nan", "d.pddl:14: expected a number or a function term"),
        ("(:action fill", "(:durative-action fill", "d.pddl:11: durative actions"),
        ("(:action fill", "(:derived (dry) (not (dry))) (:action fill", "d.pddl:11: unstratified axioms"),
        (
            "(:action fill",
            "(:derived (ok ?x) (forall (?y) (imply (ok ?y) (full)))) (:action fill",
            "d.pddl:11: unstratified axioms",
        ),
        ("(:action fill", "(:derived (full) (at well)) (:action fill", "d.pddl:11: derived predicate full cannot"),
        ("(:action fill", "(:derived (path ?a ?b) (full)) (:action fill", "p.pddl:4: derived predicate path cannot"),
        ("(:goal (and (wet rose)))", "", "p.pddl:1: no :goal section"),
        ("(:goal (and (wet rose)))", "(:goal (full)) (:goal ())", "p.pddl:7: more than one :goal"),
        ("(:goal (and (wet rose)))", "(:goal (full) (wet rose))", "p.pddl:7: :goal takes 1 operand"),
        ("(?a ?b - bed)", "(?a ?b - bde)", "d.pddl:8: undefined type bde (it is not in :types, and no object of p"),
        ("(?a ?b - bed)", "(?a ?b - beds)", "d.pddl:8: undefined type beds; did you mean bed?"),
        ("(grows rose north)", "(= (full) 1)", "p.pddl:5: full is a predicate, not a function"),
        ("north) 3", "north) (/ 1 0)", "p.pddl:6: expected a number, found (/ 1 0)"),
        ("north) 3", "north) 1e-999999999", "p.pddl:6: expected a number"),
        ("holly - fern", "holly - tree", "p.pddl:3: undefined type tree"),
        ("holly - fern", "rose - fern", "p.pddl:3: object rose declared twice"),
        ("holly - fern", "well - fern", "p.pddl:3: object well declared twice"),
        ("holly - fern", "holly, ivy - fern", "p.pddl:3: holly, has a comma"),
        ("(grows rose north)", "(grows north rose)", "p.pddl:5: wrong argument types of grows"),
        ("(grows rose north)", "(grows rose north north)", "p.pddl:5: wrong number of arguments"),
        ("(grows rose north)", "(grows rose)", "p.pddl:5: wrong number of arguments"),
        ("(grows rose north)", "(and (full))", "p.pddl:5: (and ...) is not allowed in :init"),
        ("(grows rose north)", "(not (at well))", "p.pddl:5: (at well) is both true and false"),
        ("(grows rose north)", "(at 10 (full))", "p.pddl:5: timed initial literals"),
        ("(grows rose north)", "(= (metres well north) 1)", "p.pddl:6: (metres well north) has two values"),
        ("(grows rose north)", "\0", "p.pddl:5: not a text file"),
        ("(wet rose)", "(wet tulip)", "p.pddl:7: undefined object tulip"),
        ("(wet rose)", "(wet north)", "p.pddl:7: wrong argument types of wet"),
        ("(grows rose north)", "(grows rose, north)", "p.pddl:5: rose, has a comma"),
        ("(grows rose north)", "(grows rose north) full", "p.pddl:5: expected an atom in parentheses, found full"),
        ("(grows rose north)", "(grows rose north) ()", "p.pddl:5: expected a predicate"),
        ("(grows rose north)", "(grows rose north) // bed", "p.pddl:5: expected an atom in parentheses, found //; a c"),
        ("(grows rose north)", "(= (total_cost) 0)", "p.pddl:5: undefined function total_cost; did you mean total-c"),
        ("(total-cost) 2", "(total-cost) (+ 1,5 2)", "d.pddl:14: 1,5 has a comma"),
        ("(total-cost) 2", "(effort) 2", "d.pddl:14: undefined function effort"),
        ("(?p - plant ?b", "(?p-plant ?b", "d.pddl:13: undefined variable ?p; ?p-plant is one name"),
        ("(?p - plant ?b", "(?p: plant ?b", "d.pddl:12: ?p: plant: a type needs a dash"),
        ("holly - fern", "holly-fern", "p.pddl:5: undefined object holly; holly-fern is one name"),
        ("holly - fern", "holly- fern", "p.pddl:3: holly- fern: a type needs a dash"),
        ("holly - fern", "holly -fren", "p.pddl:3: undefined type fren"),
        ("holly - fern", "holly - fern # shade", "p.pddl:3: expected a name, or one dash before a type, found #; a c"),
        ("holly - fern", "f1 ... f9 holly - fern", "p.pddl:3: expected a name, or one dash before a type, found ..."),
        ("fern - plant", "fern- plant", "d.pddl:4: fern- plant: a type needs a dash"),
        ("holly - fern", "holly\u2014fern", "p.pddl:3: holly\u2014fern is one name"),
        ("holly - fern", "holly \u2500 fern", "p.pddl:3: \u2500 fern: a type needs a dash"),
        ("fern - plant", "fern \xe2\u20ac\u201c plant", "d.pddl:4: \xe2\u20ac\u201c plant: a type needs a dash"),
        ("fern - plant", "fern -> plant", "d.pddl:4: -> plant: a type needs a dash"),
        ("fern - plant", "fern -- plant", "d.pddl:4: expected a name, or one dash before a type, found --"),
        (
            "(wet rose)",
            "(wet\u2013ish rose)",
            "p.pddl:7: undefined predicate wet\u2013ish (it has the character en dash)",
        ),
        ("(wet rose)", f"(forall ({' '.join(f'?x{i}' for i in range(30))}) (full))", "p.pddl:7: the goal grounds to"),
        ("(wet rose)", "(" * 100_000, "p.pddl:7: parentheses are nested deeper"),
        ("minimize", "minimise", "p.pddl:8: expected minimize or maximize"),
        ("minimize (total-cost)", "minimize (/ total-cost 0)", "p.pddl:8: the metric has no value"),
        ("minimize (total-cost)", "minimize (metres well well)", "p.pddl:8: the metric has no value"),
        ("minimize (total-cost)", "minimize (is-violated p)", "p.pddl:8: preferences"),
        ("(wet rose)", "(< (total-cost) 9)", "p.pddl:7: a goal cannot bound (total-cost)"),
        ("(wet rose)", "(< (metres rose well) 9)", "p.pddl:7: wrong argument types of metres"),
        ("(metres well north) 3", "(metres well) 3", "p.pddl:6: wrong number of arguments for metres"),
        ("(metres well north) 3", "(metres well rose) 3", "p.pddl:6: wrong argument types of metres"),
        ("north) 3", "north) inf", "p.pddl:6: expected a number, found inf"),
        ("(:metric", "(:constraints (always (full))) (:metric", "p.pddl:8: constraints"),
    ],
    ids=lambda value: value[:40],
)
def test_faults_give_file_line_and_cause(old, new, message):
    with pytest.raises(InputError, match="^" + re.escape(message)):
        load(old, new)


def test_the_deepest_nesting_allowed_can_be_written_and_pickled():
    depth = text.MAX_NESTING - 4
    task = load("(path ?a ?b))", "(imply " * depth + "(full)" + " (at ?a))" * depth + ")")
    assert pddl.engine_text(*pickle.loads(pickle.dumps(task)))


def test_lines_are_right_far_into_a_large_file():
    with pytest.raises(InputError, match="p.pddl:30005: undefined object tulip"):
        load("(grows rose north)", f"(grows rose north){' ' * 30}\n" * 30_000 + "(wet tulip)")


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "empty").write_text("; nothing\n")
    (tmp_path / "packed").write_bytes(gzip.compress(DOMAIN.encode()))
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(text.MAX_BYTES + 1)
    causes = {"empty": "is empty", "packed": "compressed", "huge": "limit", "absent": "cannot read", "": "cannot read"}
    for name, cause in causes.items():
        assert not pddl.is_domain_file(tmp_path / name)
        with pytest.raises(InputError, match=f"^{re.escape(str(tmp_path / name))}.*{cause}"):
            pddl.read_domain(tmp_path / name)


def test_find_problems(tmp_path):
    folder = tmp_path / "set [1], old"
    (folder / "more").mkdir(parents=True)
    (folder / "d.pddl").write_text("; licence\n" * 1000 + DOMAIN)
    (folder / "more" / "loop").symlink_to(folder)
    for name in ("p10.pddl", "p2.PDDL", "more/q.pddl", "notes.txt", "._p2.pddl"):
        (folder / name).write_text(PROBLEM)

    def found(spec):
        return [path.name for path in pddl.find_problems(spec)]

    assert found(folder) == found(str(folder)) == ["q.pddl", "p2.PDDL", "p10.pddl"]
    assert found(f"{folder}/p10.pddl, {tmp_path}/*/p*,") == ["p10.pddl", "p2.PDDL"]
    assert found([folder / "notes.txt", f"{folder}/**/q*"]) == ["notes.txt", "q.pddl"]
    (tmp_path / "bare").mkdir()
    for spec, cause in [
        ([folder, tmp_path / "absent"], "absent: no such file"),
        (f"{tmp_path}/x*", "matches no file"),
        (tmp_path / "bare", "no .pddl files"),
        (folder / "d.pddl", "only domains"),
        ("", "no problem files"),
    ]:
        with pytest.raises(InputError, match=cause):
            pddl.find_problems(spec)


def mutate(source, rng):
    """Edits that mostly keep parentheses balanced, so that they reach the checks behind the tokenizer."""
    spare = "( ) () - -bed ? ?z and or not forall exists imply when either object :vars :derived ; \0 é"
    spare += " = + * / < assign 0 1e999 -1"
    tokens = re.findall(r"[()]|[^\s()]+", source.split("at a time")[-1])
    for _ in range(rng.randint(1, 3)):
        start = end = rng.choice([i for i, token in enumerate(tokens) if token != ")"] or [0])
        depth = 0
        while end < len(tokens) and (end == start or depth > 0):
            depth += (tokens[end] == "(") - (tokens[end] == ")")
            end += 1
        item, word = tokens[start:end], rng.choice([rng.choice(tokens or ["x"]), rng.choice(spare.split())])
        edits = [[], [word], item * 2, [word, *item], ["(", word, *item, ")"], ["(forall (?a - bed)", *item, ")"]]
        tokens[start:end] = rng.choice(edits)
    return " ".join(tokens)


def test_fuzz(rounds=2500):
    rng, accepted = random.Random(0), 0
    rich = DOMAIN.replace(
        "(:action fill",
        "(:derived (dry ?b - (either bed plant)) (exists (?p) (imply (grows ?p ?b) (not (wet ?p)))))"
        "(:action rain :effect (forall (?p - plant) (when (or (dry ?p) (= ?p well)) (wet ?p)))) (:action fill",
    )
    for _ in range(rounds):
        texts = [rich, PROBLEM] if rng.random() < 0.7 else [TANKS, FULL]
        which = rng.randrange(2)
        texts[which] = mutate(texts[which], rng)
        try:
            domain = pddl.parse_domain(texts[0], "d")
            problem = pddl.parse_problem(texts[1], domain, "p")
        except InputError as error:
            assert re.match(r"[dp]:\d+: \S", str(error)), texts
            continue
        assert not writer.is_classical(domain, problem) or pddl.engine_text(domain, problem)
        accepted += 1
    assert accepted > rounds // 50
