"""Plan files as planners print them and people paste them, and the verdict on each."""

import pytest

from gnnattn import pddl
from gnnattn.plans import validation
from gnnattn.runtime.errors import InputError

DOMAIN = pddl.parse_domain("""(define (domain pond) (:types net fish)
  (:predicates (mended ?n - net) (seen ?f - fish) (caught ?f - fish) (calm) (ready ?n - net))
  (:derived (ready ?n - net) (mended ?n))
  (:action mend :parameters (?n - net) :effect (mended ?n))
  (:action tear :parameters (?n - net) :effect (not (mended ?n)))
  (:action search :parameters (?f - fish) :effect (seen ?f))
  (:action wait :effect (calm))
  (:action catch :parameters (?f - fish ?n - net) :precondition (and (seen ?f) (ready ?n)) :effect (caught ?f)))""")
PROBLEM = pddl.parse_problem(
    "(define (problem dawn) (:objects old-net - net pike - fish) (:goal (and (caught pike) (calm))))", DOMAIN
)
STEPS = ["(mend old-net)", "(search pike)", "(catch pike old-net)", "(wait)"]
PLAN = "\n".join(STEPS) + "\n"
FORMS = {
    "IPC": PLAN + "; cost = 4 (unit cost)\n",
    "one line": " ".join(STEPS),
    "Windows": "\ufeff( MEND Old-Net )\r\n\r\n(search pike)\r\n(catch pike old-net )\r\n(wait )",
    "bare": "mend old-net\nsearch pike\ncatch pike old-net\nwait\nCost: 4",
    "split": "(mend\n  old-net) (search pike)\n(catch pike ; the big one\n\n old-net\n)\n(wait)",
    "times out of order": "10: (wait)\n1e-3: (mend old-net) [1.000]\n2.5:\n(search pike)[1]\n9: (catch pike old-net)",
    "fence": f"Here is the plan (as asked):\n\n```pddl\n{PLAN}```\nIt will catch the pike.\nPlan cost: 4",
    "list": "# Plan\n1. `(mend old-net)`\n2. **(search pike)**\n- (catch pike, old-net)\n* wait",
    "coloured": f"\x1b[1;32mSolved\x1b[0m\n\x1b[1m{PLAN}\x1b[0m",
    "Python": str(STEPS),
    "FF": """ff: parsing domain file
domain 'POND' defined
 ... done.
Cueing down from goal distance:    4 into depth [1]
                                   3            [1]
                                   0
ff: found legal plan as follows

step    0: MEND OLD-NET
        1: SEARCH PIKE
        2: CATCH PIKE OLD-NET
        3: WAIT
        4: REACH-GOAL

time spent:    0.00 seconds instantiating 4 easy, 0 hard action templates
               0.00 seconds total time""",
    "LPG": """Plan computed:
   Time: (ACTION) [action Duration; action Cost]
 0.0000: (MEND OLD-NET) [D:1.00; C:1.00]
 0.0000: (SEARCH PIKE) [D:1.00; C:1.00]
 1.0000: (CATCH PIKE OLD-NET) [D:1.00; C:1.00]
 1.0000: (WAIT) [1])

Solution number: 1
Search time:     0.00""",
    "Madagascar": """Horizon 5: 30 variables
PLAN FOUND: 2 steps
STEP 0: mend(old-net) search(pike) catch(pike,old-net)
STEP 1.0: wait()
4 actions in the plan.
  t val conflicts decisions
  0   0         0         0""",
    "unified-planning": """status: SOLVED_SATISFICING
engine: Fast Downward
plan: SequentialPlan:
    mend(old-net)
    search(pike)
    catch(pike, old-net)
    wait""",
    "unified-planning's list": "[mend(old-net), search(pike), catch(pike, old-net), wait]",
    "unified-planning's repr": "SequentialPlan([mend(old-net), search(pike), catch(pike, old-net), wait])",
    "Fast Downward": """INFO     search time limit: None
Parsing... [0.000s CPU, 0.001s wall-clock]
[t=0.001s, 9884 KB] Solution found!
mend old-net (1)
search pike (1)
catch pike old-net (1)
wait  (1)
[t=0.001s, 9884 KB] Plan length: 4 step(s).
search exit code: 0""",
}


@pytest.fixture
def judged(tmp_path):
    def judge(text):
        (tmp_path / "plan").write_bytes(text if isinstance(text, bytes) else text.encode())
        return validation.validate(DOMAIN, PROBLEM, tmp_path / "plan")

    return judge


@pytest.mark.parametrize("form", FORMS)
def test_a_plan_is_read_in_every_form(judged, form):
    replay, _ = judged(FORMS[form])
    assert replay.valid and list(map(str, replay.steps)) == STEPS


@pytest.mark.parametrize("form", ["IPC", "bare", "split", "fence", "FF", "LPG", "Madagascar", "Fast Downward"])
def test_a_wrong_name_is_blamed_in_every_form(judged, form):
    replay, _ = judged(FORMS[form].lower().replace("search pike", "search pkie").replace("search(pike", "search(pkie"))
    assert "step 2, (search pkie), does not apply: argument 1, pkie, is not an object" in str(replay.flaw)


@pytest.mark.parametrize(
    "text, line",
    [
        ("No plan was found.", 1),
        ("(mend old-net)\n(search pike", 2),
        (PLAN + "(wait", 5),
        ("(mend old-net\n(search pike)", 1),
        ("catch(pike, old-net", 1),
        ("(mend old-net) and so on", 1),
        ("(mend old-net)\nand then\n(search pike)", 2),
        (f"{PLAN}Another plan:\n{PLAN}", 5),
        ("(mend old-net)\n(search pike)\n(wait)\nAnd last, catch the pike.", 4),
        ("First mend the old-net.\n(search pike)\n(catch pike old-net)", 1),
        ("(nothing to do here)", 1),
        ("(define (problem dawn) (:objects pike))", 1),
        (b"\x1f\x8b\x08\x00 packed", 1),
    ],
)
def test_what_cannot_be_read_is_an_error_and_no_verdict(judged, text, line):
    with pytest.raises(InputError, match=f"plan:{line}: "):
        judged(text)


@pytest.mark.parametrize(
    "step, message",
    [
        ("(catch pike pike)", "argument 2, pike, has type fish, not net"),
        ("(catch pike)", "wrong number of arguments: expected 2, found 1"),
        ("(cacth pike old-net)", "no action of that name"),
        ("cacth pike old-net", "no action of that name"),
    ],
)
def test_a_bad_last_step_is_not_passed_over(judged, step, message):
    replay, place = judged(PLAN + step)
    assert place.endswith("plan:5") and message in str(replay.flaw)


@pytest.mark.parametrize(
    "text, atom",
    [
        ("0: (mend old-net)\n1: (search pike)\n1: (catch pike old-net)", "(seen pike)"),
        ("0: (search pike)\n1: (mend old-net)\n1: (catch pike old-net)", "(mended old-net)"),
        ("0: (search pike)\n0: (mend old-net)\n1: (catch pike old-net)\n1.0: (tear old-net)", "(mended old-net)"),
        ("0: (tear old-net)\n0: (mend old-net)\n0: (search pike)\n1: (catch pike old-net)", "(mended old-net)"),
    ],
)
def test_steps_of_one_time_must_not_interfere(judged, text, atom):
    flaw = judged(text + "\n9: (wait)").replay.flaw
    assert (flaw.cause, str(flaw.missing)) == ("interference", atom)
