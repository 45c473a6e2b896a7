"""Fast Downward under limits on memory, and its log as a plan file."""

import subprocess
import sys

import pytest

import gnnattn
from gnnattn import pddl
from gnnattn.planning import downward
from gnnattn.plans import validation
from gnnattn.solving import fallback

pytestmark = pytest.mark.skipif(not downward.driver() or sys.platform != "linux", reason="needs Fast Downward on Linux")


def test_it_plans_under_a_hard_limit_on_the_address_space(tmp_path):
    (problem,) = gnnattn.generate("blocks", [3], 1, tmp_path)
    program = """import resource, sys
from gnnattn import pddl
from gnnattn.planning import downward
resource.setrlimit(resource.RLIMIT_AS, (2_000_000_000,) * 2)
domain = pddl.read_domain(sys.argv[1])
print(downward.find_plan(domain, pddl.read_problem(sys.argv[2], domain), max_evaluations=1000).status)"""
    command = [sys.executable, "-c", program, tmp_path / "domain.pddl", problem]
    assert subprocess.check_output(command, text=True).strip() == "solved"


def test_the_fallback_keeps_the_planner_within_the_memory_limit(tmp_path):
    """It has 216,000 ground actions, which take the planner some hundreds of megabytes."""
    (tmp_path / "domain.pddl").write_text("""(define (domain d) (:predicates (p ?a ?b ?c))
        (:action set :parameters (?a ?b ?c) :effect (p ?a ?b ?c)))""")
    objects = " ".join(f"o{i}" for i in range(60))
    (tmp_path / "p.pddl").write_text(f"(define (problem p) (:objects {objects}) (:goal (p o1 o2 o3)))")
    solution = fallback.lama(tmp_path / "domain.pddl", tmp_path / "p.pddl", seconds=300, megabytes=100)
    assert solution.status == "memory_limit"


def test_its_whole_log_is_a_plan_file(tmp_path):
    (path,) = gnnattn.generate("gripper", [2], 1, tmp_path)
    command = [sys.executable, downward.driver(), "domain.pddl", path, "--search", "astar(blind())"]
    (tmp_path / "log").write_bytes(subprocess.check_output(command, cwd=tmp_path))
    domain = pddl.read_domain(tmp_path / "domain.pddl")
    log, plan = (
        validation.validate(domain, pddl.read_problem(path, domain), tmp_path / n) for n in ("log", "sas_plan")
    )
    assert log.replay.valid and log.replay == plan.replay
