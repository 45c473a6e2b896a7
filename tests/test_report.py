"""`gnnattn report`: its statistics against SciPy's, its tables and plots, and the study's page against its rows."""

import math
import re
import shutil
import struct

import jobs
import numpy as np
import pytest
from jobs import ROOT, call, expect, rows
from scipy import stats

import gnnattn
from gnnattn.experiments.study import differences, plots, reporting, statistics, tables
from gnnattn.experiments.study import rows as rows_lib

blocks = jobs.blocks
V1 = ROOT / "tests/fixtures/v1"
HEAD = "variant,domain,seed,test_error\n"


def cells(table):
    """The cells of the Markdown tables in a text, without their rules."""
    lines = [line for line in table.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def runs(variant="a", domain="d", **columns):
    names = {"variant": variant, "domain": domain, "status": "done"}
    return [{**names, "seed": seed, **dict(zip(columns, values))} for seed, values in enumerate(zip(*columns.values()))]


def test_an_interval_is_students_and_over_two_domains_welchs():
    rng = np.random.default_rng(0)
    for _ in range(10):
        a, b = rng.normal(size=rng.integers(2, 6)), rng.normal(rng.normal(0, 3), 2, size=rng.integers(2, 6))
        one = statistics.estimate(runs(x=a), "x")
        assert one.mean + one.half_width() == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval().high)
        # The mean of two domains is half the difference between one and the other's negative.
        both = statistics.estimate(runs(x=a) + runs(domain="e", x=-b), "x")
        welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval(0.99)
        assert 2 * (both.mean + both.half_width(0.99)) == pytest.approx(welch.high)
    assert math.isnan(statistics.estimate(runs(x=[1]), "x").half_width())


def level(samples, confidence=0.95):
    """The share of [trials, domains, seeds] with a true mean of zero whose interval covers that."""
    means, variances = samples.mean(axis=(1, 2)).tolist(), samples.var(axis=2, ddof=1).tolist()
    seeds = (samples.shape[2],) * samples.shape[1]
    found = (statistics.Estimate(mean, own, seeds) for mean, own in zip(means, variances))
    return np.mean([abs(one.mean) <= one.half_width(confidence) + 1e-9 for one in found])


@pytest.mark.parametrize("seeds", [3, 6, 20])
def test_the_level_holds_when_the_domains_differ_in_spread(seeds):
    noise = np.random.default_rng(0).normal(size=(4000, 4, seeds)) * np.array([1, 3, 3, 9])[:, None]
    assert 0.93 < level(noise) < 0.965


def test_a_table_marks_a_mean_that_lacks_a_domain():
    errors = {("a", "d"): [1, 1.2], ("a", "e"): [3, 3], ("c", "d"): [50, 50]}
    found = [row for names, own in errors.items() for row in runs(*names, test_error=own, parameters=[1500, 1500])]
    found.append({"variant": "c", "domain": "e", "seed": 0, "status": "crashed"})
    assert cells(tables.compare(found, ["test_error", "coverage"]).markdown()) == [
        ["Variant", "Parameters", "Runs", "Test error"],
        ["a", "1,500", "4", "2.05 ± 0.64"],
        ["c", "1,500", "2 of 3", "50.0 ± 0.0 †"],
    ]


def test_a_shares_interval_stays_within_what_is_possible():
    assert " 97 (82 to 100) |" in tables.compare(runs(coverage=[1, 1, 0.9]), ["coverage"]).markdown()


def test_a_difference_is_paired_by_seed_and_only_its_family_widens_it():
    a, b = np.array([0.1, 0.9, 0.5, 0.3]), np.array([0.21, 0.98, 0.62])
    found = runs("a", progress=a) + runs("b", progress=b)[::-1]
    found += runs("one seed", progress=[1]) + runs("elsewhere", "e", progress=b)
    found += runs("other problems", progress=b, test_objects=[[7]] * 3)
    together = differences.compare(dict.fromkeys(["q1", "q2.x", "q2.y"], found), "progress", 5)
    assert [(one.variant, one.baseline, one.seeds, one.verdict) for one in together] == [("b", "a", 3, "better")] * 3
    for one, confidence in zip(together, (0.95, 0.975, 0.975)):
        assert (one.low, one.high) == pytest.approx(
            stats.ttest_rel(100 * b, 100 * a[:3]).confidence_interval(confidence)
        )


def test_a_verdict_needs_the_whole_interval_and_an_open_one_says_how_many_more_seeds():
    cases = {(-5, 4): "as good", (1, 6): "better", (-9, -1): "worse", (-6, 1): "not decided"}
    assert {ends: differences.verdict(*ends, 5) for ends in cases} == cases
    found = runs("a", progress=[0.5] * 3) + runs("b", progress=[0.4, 0.5, 0.6])
    (one,) = differences.compare({"q": found}, "progress", 5)
    needed = next(n for n in range(3, 99) if stats.t.ppf(0.975, n - 1) * 10 / math.sqrt(n) <= 5)
    assert (one.verdict, one.seeds + one.more_seeds) == ("not decided", needed)
    (panel,) = plots.forest([one], 5).axes
    assert panel.collections[0].get_segments()[0][:, 0] == pytest.approx([one.low, one.high])


def test_quality_is_the_best_known_cost_over_the_cost():
    lists = {"test_objects": [[3, 4, 5]] * 2, "test_optimal": [[4, math.nan, 0]] * 2}
    found = runs(**lists, test_costs=[[5, 10, 0], [math.inf, 20, 0]])
    rows_lib.add_quality(found)
    assert [row["quality"] for row in found] == pytest.approx([(0.8 + 1 + 1) / 3, (0 + 0.5 + 1) / 3])


def test_a_lone_run_has_a_quality_only_against_known_costs():
    for optimal, expected in (([math.nan] * 3, None), ([4, math.nan, 1], None), ([4, 10, math.nan], 0.6)):
        (lone,) = runs(test_objects=[[3, 4, 5]], test_optimal=[optimal], test_costs=[[5, 10, math.inf]])
        rows_lib.add_quality([lone])
        assert lone.get("quality") == pytest.approx(expected)


def test_tables_of_evaluate_are_set_side_by_side(tmp_path):
    head = "problem,objects,status,plan_length,plan_cost,evaluations,seconds,detail\n"
    results = {
        "trained": ["t/a.pddl,3,solved,2,1234567.5,5,1,", "t/b.pddl,3,solved,4,4,6,1,", "t/c.pddl,3,solved,9,9,1,1,"],
        "un|trained": [
            "/x/t/b.pddl,3,solved,7,7,60,2,",
            "/x/t/a.pddl,3,solved,3,3,50,2,",
            "/x/t/c.pddl,3,stuck,,,9,1,",
        ],
    }
    for name, lines in results.items():
        (tmp_path / f"{name}.csv").write_text(head + "\n".join(lines))
    gnnattn.report(tmp_path, tmp_path / "out", baseline="un|trained")
    assert cells((tmp_path / "out/tables/all.md").read_text()) == [
        ["Measure", r"un\|trained", "trained"],
        ["Tasks", "3", "3"],
        ["Solved", "2", "3"],
        ["stuck", "1", "0"],
        ["Solved by all", "2", "2"],
        ["Total cost", "10", "1234571.5"],
        ["Total evaluations", "110", "11"],
        ["Total seconds", "4", "2"],
    ]
    assert {"task": "c.pddl", "un|trained": "stuck", "trained": "9"} in rows(tmp_path / "out/tables/all.tasks.csv")


def test_the_plots_have_labels_and_draw_the_means():
    found = runs(
        test_objects=[[3, 3, 5]] * 2,
        test_costs=[[1, math.inf, 1], [1, 1, math.inf]],
        curve_steps=[[10, 20]] * 2,
        curve_errors=[[4, 2], [2, 1]],
        sample_optimal=[[1, 2]] * 2,
        sample_values=[[1.5, 1e9], [0.5, 2]],
        quality=[0.5, 0.7],
        train_seconds=[3, 5],
    )
    panels = {name: figure.axes[0] for name, figure in plots.by_domain(found, "train_seconds")}
    assert all(panel.get_xlabel() and panel.get_ylabel() and panel.figure.legends for panel in panels.values())
    assert {name: panel.lines[name == "values"].get_xydata().tolist() for name, panel in panels.items()} == {
        "learning": [[10, 3], [20, 1.5]],
        "coverage": [[3, 75], [5, 50]],
        "values": [[1, 1.5], [1, 0.5], [2, 2]],
        "quality": [[4, 0.6]],
    }
    assert "1 of 4 are off the scale" in panels["values"].get_title()


def test_more_variants_than_colours_go_on_pages():
    found = [row for i in range(9) for row in runs(f"v{i}", curve_steps=[[1, 2]], curve_errors=[[2, 1]])]
    pages = reporting._figures(found, ["train_seconds"], overview=False, by_domain=True)
    legends = {name: [text.get_text() for text in figure.legends[0].texts] for name, figure in pages}
    assert legends == {"learning": [f"v{i}" for i in range(7)], "learning2": ["v0", "v7", "v8"]}


def test_a_version_1_table_gives_a_whole_report(tmp_path):
    pytest.importorskip("tensorboardX")
    from tensorboardX.proto.event_pb2 import Event

    expect(call("report", f"--results={V1 / 'sweep'}", f"--output={tmp_path}", "--tensorboard"), 0, "| tiny ")
    stored, (record,) = rows(V1 / "sweep/results.csv"), rows(tmp_path / "tables/all.csv")
    assert float(record["test_error"]) == pytest.approx(np.mean([float(row["test_error"]) for row in stored]))
    links = re.findall(r"!\[(\w+)\]\((.+)\)", (tmp_path / "report.md").read_text(encoding="utf-8"))
    assert [kind for kind, _ in links] == ["overview", "learning", "coverage", "values", "quality"]
    assert all((tmp_path / path).read_bytes().startswith(b"\x89PNG") for _, path in links)

    (log,) = tmp_path.glob("tensorboard/tiny+blocks+1/*")
    data, scalars = log.read_bytes(), {}
    while data:  # A record is its length, a checksum, an event and another checksum.
        (length,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        scalars.update({(value.tag, event.step): value.simple_value for value in event.summary.value})
    assert scalars["result/test_error", 30] == pytest.approx(float(stored[1]["test_error"]))
    assert scalars["error", 30] == pytest.approx(float(stored[1]["curve_errors"].split()[-1]))


def test_work_folders_with_their_evaluations(blocks, tmp_path):
    run = shutil.copytree(blocks.run, tmp_path / "runs" / "one")
    shutil.copytree(V1 / "run", tmp_path / "runs" / "two")
    table = "problem,objects,status,plan_cost,seconds\np,5,solved,8,1\nq,9,stuck,,2\nr,,bad_input,,0\ns,9,solved,9,1\n"
    (run / "test.csv").write_text(table)
    gnnattn.report(tmp_path / "runs", tmp_path / "out", format="svg")
    one, two = rows(tmp_path / "out/tables/all.csv")
    assert one["variant"] == "attention width=8 rounds=2 steps=40 batch_size=8 validations=2"
    assert (
        two["variant"] == "default width=4 rounds=2 smaller_problems=0 steps=4 batch_size=4 soap_every=0 validations=1"
    )
    assert (int(one["parameters"]), one["coverage"], two["coverage"]) == (
        gnnattn.load_model(run).num_parameters,
        "0.5",
        "",
    )
    assert "quality" not in one and (tmp_path / "out/plots/all-coverage.svg").exists()


def test_names_stay_text(tmp_path):
    name = r"=$\bad{$ <b>|_x_ 5%"
    (tmp_path / "t.csv").write_text(f"variant,domain,seed,test_error,groups\na,d,0,1,../up\n{name},d,0,2,ALL\n")
    gnnattn.report(tmp_path / "t.csv", tmp_path / "out", baseline=name)
    folder = tmp_path / "out/tables"
    assert sorted(path.stem for path in folder.glob("*.md")) == ["ALL_", "___up", "all"]
    assert cells((folder / "all.md").read_text())[1][0] == r"=\$\\bad{\$ \<b\>\|\_x\_ 5%"
    latex = r"=\$\textbackslash{}bad\{\$ \ensuremath{<}b\ensuremath{>}\textbar{}\_x\_ 5\% "
    assert latex in (folder / "all.tex").read_text()
    assert rows(folder / "all.csv")[0]["variant"] == "'" + name


@pytest.mark.parametrize(
    "content, flags, text",
    [
        ("", [], "t.csv: not a sweep's table"),
        ("problem,status,plan_cost\np,solved,\n", [], "t.csv:2: p is solved, but has no plan_cost"),
        ("problem,status,plan_cost\np,stuck,\n./p,stuck,\n", [], "t.csv:3: a second result"),
        ("problem,status,plan_cost\np,solved\n", [], "t.csv:2: this row is cut short"),
        (HEAD, [], "t.csv: this table has no rows"),
        (HEAD + "a,d,0\n", [], "t.csv:2: this row is cut short"),
        (HEAD + "a,d,0,low\n", [], "t.csv:2: test_error is 'low'"),
        (HEAD + "a,d,0,1\na,d,0,2\n", [], "with seed 0 is also in"),
        (HEAD + "a,d,0,1\n", ["--baseline=b"], "--baseline=b"),
        (HEAD + "a,d,0,1\n", ["--margin=-1"], "--margin=-1"),
        (HEAD + "a,d,0,1\n", ["--measure=progress"], "--measure=progress"),
        (HEAD + "a,d,0,1\n", ["--format=bmp"], "--format=bmp"),
        (HEAD + "a,d,0,1\n", ["--results=nowhere"], "nowhere: no such file"),
        (HEAD + "a,d,0,1\n", ["--results=."], "holds neither"),
        (HEAD + "a,d,0,1\n", ["--output=."], "report.md is there"),
        ("variant,domain,seed,format_version\na,d,0,2\n", [], "version 2"),
        ("variant,domain,seed,curve_steps\na,d,0,1 2\n", [], "differ in length"),
        ("variant,domain,seed,steps\na,d,0,nan\n", [], "steps is"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, monkeypatch, content, flags, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(content)
    (tmp_path / "report.md").write_text("The user's own.")
    before = jobs.contents(tmp_path)
    expect(call("report", "--results=t.csv", "--output=out", *flags), 2, text)
    assert jobs.contents(tmp_path) == before


def study_differences(name, measure):
    found = rows_lib.read(ROOT / f"experiments/results/{name}.csv")
    rows_lib.add_quality(found)
    return differences.compare(reporting._groups(found), measure, 5)


@pytest.mark.slow
def test_the_studys_page_has_the_differences_and_the_levels_that_its_rows_give():
    found, page = rows_lib.read(ROOT / "experiments/results/study.csv"), (ROOT / "docs/study.md").read_text("utf-8")
    compared = differences.compare(reporting._groups(found), "progress", 5)
    again = study_differences("close-calls", "progress")
    shown = [one for one in compared if one.variant not in {other.variant for other in again}] + again
    for name in ("full-strength", "sharpness", "many-heads"):
        shown += study_differences(name, "quality")
    given = {line[4] for line in cells(differences.markdown(shown))[1:]}
    assert set(re.findall(r"[+-][\d.]+ \([+-][\d.]+ to [+-][\d.]+\)", page.partition("## Limits")[0])) == given
    assert differences.OPEN not in {one.verdict for one in shown if re.match(r"q\d", one.group)}

    # A seed's residuals in all the domains are drawn together, which keeps any correlation between them.
    variants = rows_lib.split(found, "variant")
    pairs = {(one.variant, one.baseline) for one in compared if one.seeds >= 10}
    samples = [np.array(differences.paired(variants[a], variants[b], "progress")).T for a, b in sorted(pairs)]
    residuals, rng = np.concatenate([sample - sample.mean(axis=0) for sample in samples]), np.random.default_rng(0)
    levels = [level(rng.choice(residuals, (4000, seeds)).transpose(0, 2, 1)) for seeds in (2, 3, 6, 10, 20)]
    assert ["Level, %", *(f"{100 * one:.0f}" for one in levels)] in cells(page), levels


def test_a_report_says_when_it_compares_times_across_back_ends(tmp_path):
    def report(*names):
        results = ",".join(str(tmp_path / name) for name in names)
        result = call("report", f"--results={results}", f"--output={tmp_path / 'out'}")
        expect(result, 0)
        assert ("back ends" in result.stdout) == ("back ends" in (tmp_path / "out/report.md").read_text())
        return result.stdout

    for name, backend in {"a": "native", "b": "native", "c": "jax"}.items():
        (tmp_path / name).write_text(
            f"problem,status,plan_cost,seconds,backend\np,solved,1,2,{backend}\nq,not_run,,,\n"
        )
    (tmp_path / "old").write_text("problem,status,plan_cost,seconds\np,solved,1,2\n")
    assert "back ends" not in report("a", "b")
    assert "(native: a, b; jax: c; not recorded: old). The seconds" in report("a", "b", "c", "old")

    lines = "variant,domain,seed,train_seconds,train_backend\nmax,d,0,1,native\nown,d,0,3,"
    (tmp_path / "mixed").write_text(f"{lines}jax\n")
    (tmp_path / "alike").write_text(f"{lines}native\n")
    assert "(native: max; jax: own). The training times" in report("mixed")
    assert "back ends" not in report("alike")
