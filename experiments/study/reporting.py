"""`report`: from sweeps, runs and evaluations to tables, plots and TensorBoard logs.

Runs that differ only in their seed are one variant. A work folder gets its coverage from a table that `evaluate` wrote
into it, and a lone run has no quality unless optimal costs are known. Tables of `evaluate` or `suite` are named after
their files, and their costs, evaluations and seconds are summed over the tasks that all solve.
"""

from __future__ import annotations

import importlib.util
import os
import pathlib
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence

from matplotlib.figure import Figure

from gnnattn.analysis import figures
from gnnattn.experiments.study import backends, differences, evaluations, plots, tables
from gnnattn.experiments.study import rows as rows_lib
from gnnattn.experiments.study.differences import Difference
from gnnattn.experiments.study.rows import DONE, Row, split
from gnnattn.runtime import csv_files, files, globs
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.tables import latex, markdown, markdown_text
from gnnattn.runtime.workdir import WorkFolder

_ALL = "all"
_MARK = "<!-- Made by gnnattn report. -->\n"
_OWN = ("report.md", "tables", "plots", "tensorboard")


def report(
    results: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    baseline: str | None = None,
    format: str = "png",
    cpu_time: bool = False,
    tensorboard: bool = False,
    measure: str | None = None,
    margin: float = 5.0,
) -> pathlib.Path:
    """Writes tables in Markdown, LaTeX and CSV, and plots, for all the variants and for each group of them.

    Args:
      results: sweeps' tables or folders, work folders of `train`, tables of `evaluate`, or folders of those. Globs are
        expanded. Tables of `evaluate` are set side by side.
      output: a folder. The files of an earlier report in it are overwritten.
      baseline: the variant that others are compared with, where it is present, or the table that comes first.
      format: `png`, `pdf` or `svg`, for the plots.
      cpu_time: show training time in CPU seconds, which other work on the machine disturbs less.
      tensorboard: also write logs for TensorBoard. Needs tensorboardX.
      measure: what the differences are of: `progress`, `quality`, `coverage` or `validation_progress`. By default
        the first of these that the runs have.
      margin: the points of that, of 100, within which a variant counts as being as good as another.

    Returns:
      The path of report.md, which has every table and plot.
    """
    figures.check_format(format)
    if not margin >= 0:
        raise InputError(f"margin={margin}: must be at least 0")
    if tensorboard and not importlib.util.find_spec("tensorboardX"):
        raise InputError("logs for TensorBoard need tensorboardX: pip install tensorboardX")
    folder = pathlib.Path(output)
    _check_folder(folder)
    paths = list(dict.fromkeys(pathlib.Path(path) for _, matches in globs.expand(results) for path in matches))
    if not paths:
        raise InputError("results: give at least one table or folder")
    tests = {path: _evaluation_tables(path) for path in paths}
    compared = evaluations.read(list({table.resolve(): table for own in tests.values() for table in own}.values()))
    rows = _gather([path for path in paths if not tests[path]])
    rows_lib.add_quality(rows)
    measure = _measure(rows, measure)
    names = [*split(rows, "variant"), *compared]
    if baseline is not None and baseline not in names:
        raise InputError(f"baseline={baseline}: no such variant or table; there are: {', '.join(names)}")

    files.write_atomically(folder / "report.md", _MARK)
    page = [f"{_MARK}# Report"]
    if compared:
        compared = dict(sorted(compared.items(), key=lambda item: item[0] != baseline))
        page += _write_evaluations(folder / "tables", f"{_ALL}.evaluations" if rows else _ALL, compared)
    if rows:
        rows.sort(key=lambda row: row["variant"] != baseline)
        groups = _groups(rows)
        if measure and (found := differences.compare(groups or {_ALL: rows}, measure, margin)):
            page += _write_differences(folder, found, format, margin)
        page += _write_runs(folder, rows, groups, format, cpu_time)
    if tensorboard:
        _write_tensorboard(folder / "tensorboard", rows)
    files.write_atomically(folder / "report.md", "\n\n".join(page) + "\n")
    return folder / "report.md"


def _write_evaluations(folder: pathlib.Path, stem: str, compared: Mapping[str, evaluations.Results]) -> list[str]:
    page = ["## Evaluations", evaluations.LEGEND, *backends.of_evaluations(compared)]
    parts = {stem: ("Measure", evaluations.summary(compared)), f"{stem}.tasks": ("Task", evaluations.by_task(compared))}
    for name, (title, lines) in parts.items():
        head = [title, *compared]
        texts = [list(map(evaluations.text, line)) for line in lines]
        page.append(markdown(head, texts))
        files.write_atomically(folder / f"{name}.md", page[-1] + "\n")
        files.write_atomically(folder / f"{name}.tex", latex(head, texts) + "\n")
        columns = [title.lower() + "_" * (title.lower() in compared), *compared]
        csv_files.write(folder / f"{name}.csv", columns, (dict(zip(columns, line)) for line in lines))
    return page


def _measure(rows: Sequence[Row], wanted: str | None) -> str | None:
    present = [name for name in differences.MEASURES if any(name in row for row in rows)]
    if wanted and wanted not in present:
        raise InputError(f"measure={wanted}: these runs have {', '.join(present) or 'nothing to take differences of'}")
    return wanted or next(iter(present), None)


def _groups(rows: Sequence[Row]) -> dict[str, list[Row]]:
    names = sorted(dict.fromkeys(name for row in rows for name in row["groups"]), key=globs.natural)
    return {name: [row for row in rows if name in row["groups"]] for name in names}


def _write_runs(
    folder: pathlib.Path, rows: Sequence[Row], groups: Mapping[str, Sequence[Row]], format: str, cpu_time: bool
) -> list[str]:
    clock = "train_cpu_seconds" if cpu_time else "train_seconds"
    held_out = "test_error" if any("test_error" in row for row in rows) else "validation_error"
    columns = ("train_error", held_out, "validation_progress", "progress", "coverage", "quality", clock)
    parts = [(_ALL, rows), *groups.items()]
    page = [tables.LEGEND]
    for stem, (name, own) in zip(_stems([name for name, _ in parts]), parts):
        page.append(f"## {markdown_text(name)}")
        page += backends.of_runs(own)
        page += _write_tables(folder / "tables", stem, own, columns)
        for kind, figure in _figures(own, columns, overview=own is rows, by_domain=own is not rows or not groups):
            page.append(_write_figure(folder, stem, kind, figure, format))
    if failures := [_failure(row) for row in rows if row["status"] != DONE]:
        page += ["## Failed runs", "\n".join(failures)]
    return page


def _failure(row: Row) -> str:
    text = f"{row['variant']} on {row['domain']}, seed {row['seed']}: {row['status']} {row.get('detail', '')}"
    return f"- {markdown_text(text).strip()}"


def _check_folder(folder: pathlib.Path) -> None:
    page = folder / "report.md"
    ours = page.is_file() and page.read_bytes().startswith(_MARK.encode())
    if not ours and (taken := [name for name in _OWN if os.path.lexists(folder / name)]):
        raise InputError(f"output={folder}: {taken[0]} is there, and is not from a report; choose another folder")


def _evaluation_tables(path: pathlib.Path) -> list[pathlib.Path]:
    """The path if it is a table of `evaluate`, or those in it if it is a folder without runs."""
    if not path.is_dir():
        return [path] if evaluations.is_table(path) else []
    if any(WorkFolder(folder).is_run for folder in (path, *path.glob("*"))):
        return []
    inside = sorted(path.glob("*.csv"), key=lambda table: globs.natural(table.name))
    is_sweep = (path / rows_lib.FILE_NAME).exists() and not evaluations.is_table(path / rows_lib.FILE_NAME)
    return [] if is_sweep else list(filter(evaluations.is_table, inside))


def _gather(paths: Sequence[pathlib.Path]) -> list[Row]:
    found = []
    folders = []
    for path in paths:
        if WorkFolder(path).is_run:
            folders.append(path)
        elif inner := [folder for folder in sorted(path.glob("*")) if WorkFolder(folder).is_run]:
            folders += inner
        elif path.is_dir() and not (path / rows_lib.FILE_NAME).exists():
            raise InputError(f"{path}: this folder holds neither tables of a sweep or of `evaluate`, nor runs")
        else:
            found += [(path, row) for row in _read_table(path / rows_lib.FILE_NAME if path.is_dir() else path)]
    if folders := list({folder.resolve(): folder for folder in folders}.values()):
        from gnnattn.experiments.study import runs  # It loads JAX, which a table does not need.

        found += zip(folders, runs.read(folders))
    places: dict[tuple[str, ...], pathlib.Path] = {}
    for path, row in found:
        if (key := (row["variant"], row["domain"], row["seed"])) in places:
            raise InputError(f"{path}: {key[0]} on {key[1]} with seed {key[2]} is also in {places[key]}")
        places[key] = path
    return [row for _, row in found]


def _read_table(path: pathlib.Path) -> list[Row]:
    if not (rows := rows_lib.read(path)):
        raise InputError(f"{path}: this table has no rows")
    for row in rows:
        folder = path.parent.joinpath("runs", row["variant"], row["domain"], f"seed-{row['seed']}")
        row["folder"] = folder if os.path.isfile(WorkFolder(folder).metrics) else None
    return rows


def _stems(names: Sequence[str]) -> list[str]:
    """Distinct, harmless file names."""
    stems: list[str] = []
    for name in names:
        stem = re.sub(r"[^A-Za-z0-9+-]", "_", name)[:80]
        while stem.lower() in map(str.lower, stems):
            stem += "_"
        stems.append(stem)
    return stems


def _write_differences(folder: pathlib.Path, found: Sequence[Difference], format: str, margin: float) -> list[str]:
    csv_files.write(folder / "tables" / f"{_ALL}.differences.csv", Difference._fields, (one._asdict() for one in found))
    link = _write_figure(folder, _ALL, "differences", plots.forest(found, margin), format)
    return ["## Differences", differences.legend(found[0].measure, margin), differences.markdown(found), link]


def _write_figure(folder: pathlib.Path, stem: str, kind: str, figure: Figure, format: str) -> str:
    """Returns its link."""
    figures.save(figure, folder / "plots" / f"{stem}-{kind}.{format}")
    link = f"[{kind}](plots/{stem}-{kind}.{format})"
    return link if format == "pdf" else f"!{link}"


def _write_tables(folder: pathlib.Path, stem: str, rows: Sequence[Row], columns: Sequence[str]) -> Iterator[str]:
    suffixes = ["", ".domains"] if len(split(rows, "domain")) > 1 else [""]
    for suffix in suffixes:
        table = tables.compare(rows, columns, by_domain=bool(suffix))
        files.write_atomically(folder / f"{stem}{suffix}.md", table.markdown() + "\n")
        files.write_atomically(folder / f"{stem}{suffix}.tex", table.latex() + "\n")
        csv_files.write(folder / f"{stem}{suffix}.csv", list(table.records()[0]), table.records())
        yield table.markdown()


def _figures(
    rows: Sequence[Row], columns: Sequence[str], *, overview: bool, by_domain: bool
) -> Iterator[tuple[str, Figure]]:
    """More variants than there are colours go on several pages, each with the first variant."""
    if overview and (table := tables.compare(rows, columns)).columns:
        yield "overview", plots.overview(table)
    if not by_domain:
        return
    first, *others = split(rows, "variant")
    room = figures.STYLES - 1
    for page, start in enumerate(range(0, len(others) or 1, room), 1):
        variants = {first, *others[start : start + room]}
        shown = [row for row in rows if row["status"] == DONE and row["variant"] in variants]
        for kind, figure in plots.by_domain(shown, columns[-1]):
            yield f"{kind}{page}" if page > 1 else kind, figure


def _write_tensorboard(folder: pathlib.Path, rows: Sequence[Row]) -> None:
    """A run's whole metrics if its folder is at hand, or else its curve; and its results, at the last step."""
    import tensorboardX

    shutil.rmtree(folder, ignore_errors=True)
    names = [f"{row['variant']}+{row['domain']}+{row['seed']}" for row in rows]
    for stem, row in zip(_stems(names), rows):
        curve = [{"step": s, "error": e} for s, e in zip(row.get("curve_steps", ()), row.get("curve_errors", ()))]
        lines = rows_lib.metrics(row["folder"]) if row["folder"] and row["status"] == DONE else curve
        results = {f"result/{name}": row[name] for name in tables.MEASURES if name in row}
        writer = tensorboardX.FileWriter(str(folder / stem))
        for line in [*lines, {"step": row.get("steps", 0), **results}]:
            for name in line.keys() - {"step"}:
                writer.add_summary(tensorboardX.summary.scalar(name, line[name]), int(line["step"]))
        writer.close()
