"""The bundled families: solvable, small when small, repeatable, and safe to write twice."""

import collections
import math

import pytest
from unified_planning.io import PDDLReader

from gnnattn import generators, pddl
from gnnattn.runtime.errors import InputError
from gnnattn.teaching import sources


def task(family, size, seed):
    domain = pddl.parse_domain(generators.domain_text(family))
    return domain, pddl.parse_problem(generators.problem_text(family, size, seed), domain)


@pytest.mark.parametrize("family", generators.FAMILIES)
def test_small_problems_need_a_plan_and_have_one(family):
    for size, seed in [(6, 0), (5, 0), *((size, seed) for size in (2, 3, 4) for seed in range(4))]:
        labelled = sources.label_problem(*task(family, size, seed), sources.LabelOptions())
        assert 0 < labelled.initial_cost < math.inf and labelled.status == "expanded" and labelled.states < 20_000


@pytest.mark.parametrize("family", generators.FAMILIES)
def test_seeds_repeat_and_differ(family):
    assert task(family, 60, 1) == task(family, 60, 1)
    assert len({task(family, 60, seed)[1].init for seed in range(4)}) > 1


@pytest.mark.parametrize("family", generators.FAMILIES)
def test_unified_planning_reads_them(family):
    read = PDDLReader().parse_problem_string(generators.domain_text(family), generators.problem_text(family, 3, 0))
    assert len(read.all_objects) == len(task(family, 3, 0)[1].objects)


def test_block_towers_are_uniform():
    starts = collections.Counter(
        generators.problem_text("blocks", 3, seed).split(":init")[1].split(":goal")[0] for seed in range(2600)
    )
    assert len(starts) == 13 and all(150 < count < 250 for count in starts.values())


def test_generate_extends_a_set_but_never_overwrites(tmp_path):
    folder = tmp_path / "new" / "set"
    paths = generators.generate("blocks", [5, 12], 1, folder)
    assert [path.name for path in paths] == ["blocks-005-0.pddl", "blocks-012-0.pddl"]
    assert pddl.is_domain_file(folder / "domain.pddl")
    assert generators.generate("blocks", [5, 12], 2, folder) == pddl.find_problems(folder)
    before = {path: path.read_text() for path in folder.iterdir()}
    with pytest.raises(InputError, match="blocks-005-0.pddl: exists with different content"):
        generators.generate("blocks", [4, 5], 2, folder, seed=1)
    assert {path: path.read_text() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    "family, sizes, count, cause",
    [
        ("bricks", [3], 1, "unknown family 'bricks'; choose from blocks"),
        ("blocks", [], 1, "sizes"),
        ("blocks", [3, 1], 1, "sizes"),
        ("blocks", [10**9], 1, "sizes"),
        ("blocks", [2.5], 1, "sizes"),
        ("blocks", [3], 0, "count"),
    ],
)
def test_bad_settings_write_nothing(tmp_path, family, sizes, count, cause):
    with pytest.raises(InputError, match=cause):
        generators.generate(family, sizes, count, tmp_path)
    assert not list(tmp_path.iterdir())
