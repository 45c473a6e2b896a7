"""Writing CSV files. None is a blank, and text that a spreadsheet would run as a formula gets a leading `'`."""

from __future__ import annotations

import contextlib
import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from gnnattn.runtime import files, streams

Row = Mapping[str, object]


def write(path: files.PathLike, columns: Sequence[str], rows: Iterable[Row]) -> None:
    table = [columns, *([row.get(column) for column in columns] for row in rows)]
    files.write_atomically(path, "".join(map(_line, table)))


@contextlib.contextmanager
def growing(path: files.PathLike, columns: Sequence[str]) -> Iterator[Callable[[Row], None]]:
    """Gives a function that adds a row to a table. A file is rewritten each time, and a stream gets each line once."""
    if streams.is_stream(path):
        with streams.adding_to(path) as add:
            add(_line(columns))
            yield lambda row: add(_line(map(row.get, columns)))
        return
    rows: list[Row] = []

    def rewrite(row: Row) -> None:
        rows.append(row)
        write(path, columns, rows)

    yield rewrite


def _line(values: Iterable[object]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, values))  # Told to end lines with \n alone, it would not quote a \r.
    return text.getvalue().removesuffix("\r\n") + "\n"


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value
    return value
