"""CSV files. None is a blank, and text that a spreadsheet would run as a formula gets a leading `'`."""

from __future__ import annotations

import contextlib
import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from gnnattn.runtime import files, streams
from gnnattn.runtime.errors import InputError

Row = Mapping[str, object]


class Adder(Protocol):
    def __call__(self, row: Row, place: int | None = None, /) -> None:
        """Adds a row. Rows may come in any order, if each has its place, from 0."""


def header(path: files.PathLike) -> list[str]:
    """The names of a table's columns."""
    with _reading(path) as reader:
        return list(reader.fieldnames or ())


def read(path: files.PathLike) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row of a table, after its place as `FILE:LINE`."""
    with _reading(path) as reader:
        for row in reader:
            place = f"{path}:{reader.line_num}"
            if None in row or None in row.values():
                raise InputError(f"{place}: this row is cut short, or does not match the header")
            yield place, row


@contextlib.contextmanager
def _reading(path: files.PathLike) -> Iterator[csv.DictReader[str]]:
    try:
        with open(path, newline="", encoding="utf-8-sig", errors="replace") as file:
            yield csv.DictReader(file)
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from None
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV file: {error}") from None


def text(columns: Sequence[str], rows: Iterable[Row]) -> str:
    table = [columns, *([row.get(column) for column in columns] for row in rows)]
    return "".join(map(_line, table))


def write(path: files.PathLike, columns: Sequence[str], rows: Iterable[Row]) -> None:
    files.write_atomically(path, text(columns, rows))


def growing(path: files.PathLike, columns: Sequence[str]) -> contextlib.AbstractContextManager[Adder]:
    """Gives a function that adds a row to a table. A file is rewritten each time, and a stream gets each line once."""
    return _growing_stream(path, columns) if streams.is_stream(path) else _growing_file(path, columns)


@contextlib.contextmanager
def _growing_file(path: files.PathLike, columns: Sequence[str]) -> Iterator[Adder]:
    rows: dict[int, Row] = {}

    def add(row: Row, place: int | None = None) -> None:
        rows[len(rows) if place is None else place] = row
        write(path, columns, [rows[place] for place in sorted(rows)])

    yield add


@contextlib.contextmanager
def _growing_stream(path: files.PathLike, columns: Sequence[str]) -> Iterator[Adder]:
    """A row waits for those before it, or for the end."""
    waiting: dict[int, str] = {}
    written = 0

    def add(row: Row, place: int | None = None) -> None:
        nonlocal written
        waiting[written if place is None else place] = _line(map(row.get, columns))
        while written in waiting:
            emit(waiting.pop(written))
            written += 1

    with streams.adding_to(path) as emit:
        emit(_line(columns))
        try:
            yield add
        finally:
            for place in sorted(waiting):
                emit(waiting[place])


def _line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, values))  # Told to end lines with \n alone, it would not quote a \r.
    return line.getvalue().removesuffix("\r\n") + "\n"


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value
    return value
