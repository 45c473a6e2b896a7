"""From a file to nested lists of lower-case words, and from a place in those lists back to a line."""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
import json
import os
import re
import unicodedata
from collections.abc import Iterator
from typing import TypeAlias

from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

MAX_BYTES = 128 * 2**20
MAX_NESTING = 100
DASHES = "\u2010-\u2015\u2043\u2212\ufe58\ufe63"  # What typesetting makes of `-`, for a pattern's [...].

Node: TypeAlias = list["str | Node"]

_TOKEN = re.compile(r"[()]|\??[^\s()?]+|\?")
# Most of a large file is runs of flat lists without variables. Such a run is one piece, and is split in bulk.
_VALUE = re.compile(r"\(=\s*+\(([^()?]*+)\)\s*+([^\s()?]++)\s*+\)\s*+")  # So is a run of these.
_VALUES = r"(?:\(=\s*+\([^()?]*+\)\s*+[^\s()?]++\s*+\)\s*+)++"
_PIECE = re.compile(rf"((?:\([^()?]*+\)\s*+)++)|({_VALUES})|{_TOKEN.pattern}")
_COMMENT = re.compile(r";[^\n]*")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1b\x7f\ufffd]")
_INVISIBLE = re.compile("[\ufeff\u200b-\u200f\u202a-\u202e\u2060\u00ad]")
_FULL_WIDTH = {ord(mark) + 0xFEE0: mark for mark in "();:?,-"}  # As East Asian keyboards type them.
_TYPESET_DASH = re.compile(rf"(?<![^\s()])[{DASHES}]|[{DASHES}](?![^\s()])")
_HARMLESS_COMMA = re.compile(r"[?:][^\s(),?:]++\s*+,")  # After a variable or a requirement.
_WORD_WITH_COMMA = re.compile(r"[^\s(),]{0,80},[^\s()]*")


class Fault(Exception):
    """A mistake in item `index` of `node`, or in the whole list. `Document.blamed` adds the file and line."""

    def __init__(self, cause: str, node: Node, index: int | None = None) -> None:
        super().__init__(cause)
        self.node = node
        self.index = index


def read_text(path: PathLike) -> str:
    """The text of a file of at most `MAX_BYTES`."""
    try:
        with open(path, "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_BYTES
            data = b"" if too_large else file.read(MAX_BYTES + 1)  # A pipe does not tell its size.
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read: {getattr(error, 'strerror', None) or error}") from None
    if too_large or len(data) > MAX_BYTES:
        raise _too_large(str(path))
    return decode(data)


def decode(data: bytes) -> str:
    """UTF-8, -16 or -32: like JSON, PDDL starts in ASCII. Other bytes become U+FFFD, which only comments may hold."""
    return data.decode(json.detect_encoding(data), errors="replace")


def clean(text: str) -> str:
    """Drops comments, case and what word processors add, and keeps every word on its line."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = _COMMENT.sub("", text)
    if not text.isascii():
        text = _COMMENT.sub("", _INVISIBLE.sub("", text).translate(_FULL_WIDTH))
        text = unicodedata.normalize("NFC", _TYPESET_DASH.sub("-", text))
    return text.lower().rstrip("\x1a\n")  # DOS editors end a file with Ctrl-Z.


def refuse_binary(text: str, source: str) -> None:
    """Raises an InputError at the first character of cleaned text that no text file has."""
    if match := _NOT_TEXT.search(text):
        what = "a byte that is not UTF-8" if match[0] == "\ufffd" else f"the control character {match[0]!r}"
        cause = f"not a text file in UTF-8: it has {what}; save it as UTF-8, or unpack it if it is compressed"
        line = text.count("\n", 0, match.start()) + 1
        raise InputError(f"{source}:{line}: {cause}")


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """Pauses the cycle collector. Reading makes no cycles, and it would go through the growing lists many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def show(item: str | Node) -> str:
    """The start of a word or list, short enough for a message."""
    if isinstance(item, str):
        return item if len(item) <= 80 else item[:77] + "..."
    words = [show(part) if isinstance(part, str) else "(...)" for part in item[:6]]
    return f"({' '.join(words)}{' ...' if len(item) > 6 else ''})"


class Document:
    """The lists of one file.

    They are plain lists of strings without positions, which keeps large files fast. A line is found only when it is
    asked for, by counting the tokens that come before the place.
    """

    def __init__(self, text: str, source: str) -> None:
        if len(text) > MAX_BYTES:
            raise _too_large(source)
        self.source = source
        self._text = clean(text)
        self._check_characters()
        self.root: Node = []
        self.stray: InputError | None = None  # For the first `)` that closes nothing.
        self._build()

    def _check_characters(self) -> None:
        refuse_binary(self._text, self.source)
        if "," in self._text:
            self._text = _HARMLESS_COMMA.sub(lambda match: match[0][:-1] + " ", self._text)
            comma = self._text.find(",")
            if comma >= 0 and (match := _WORD_WITH_COMMA.search(self._text, max(0, comma - 80))):
                advice = "separate items with spaces only, and write decimals with a point"
                raise self._error_at(comma, f"{show(match[0])} has a comma; {advice}")

    def _error_at(self, offset: int, cause: str) -> InputError:
        line = self._text.count("\n", 0, offset) + 1
        return InputError(f"{self.source}:{line}: {cause}")

    def _build(self) -> None:
        current = self.root
        outer: list[Node] = []
        for match in _PIECE.finditer(self._text):
            piece = match[0]
            if piece[0] == "(" and len(outer) == MAX_NESTING:
                raise self._error_at(match.start(), f"parentheses are nested deeper than the limit of {MAX_NESTING}")
            if match[1]:
                current += map(str.split, piece.replace("(", "").split(")")[:-1])  # type: ignore[arg-type]
            elif match[2]:
                current += [["=", term.split(), number] for term, number in _VALUE.findall(piece)]
            elif piece == "(":
                child: Node = []
                current.append(child)
                outer.append(current)
                current = child
            elif piece != ")":
                current.append(piece)
            elif outer:
                current = outer.pop()
            else:  # Reported by the caller, who may know of an earlier cause.
                self.stray = self._error_at(match.start(), "unbalanced parenthesis: this ) closes nothing")
                return
        if outer:
            culprit = _swallower(outer[1] if len(outer) > 1 else current) or current
            words = " ".join(show(word) for word in culprit[:2] if isinstance(word, str))
            raise InputError(f"{self.place(culprit)}: unbalanced parenthesis: ({words} ... is never closed")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a `Fault` into an `InputError` that gives the file and line."""
        try:
            yield
        except Fault as fault:
            raise InputError(f"{self.place(fault.node, fault.index)}: {fault}") from None

    def count(self, word: str) -> int:
        """How often a word stands in the file."""
        return len(re.findall(rf"(?<![^\s()]){re.escape(word)}(?![^\s()])", self._text))

    def place(self, node: Node, index: int | None = None) -> str:
        """`FILE:LINE` of a list, or of one of its items."""
        return f"{self.source}:{self._line(self._number(node, index))}"

    def _number(self, node: Node, index: int | None = None) -> int:
        start = self._spans[id(node)][0]
        if index is None:
            return max(start, 0)
        return start + 1 + sum(1 if isinstance(item, str) else self._spans[id(item)][1] for item in node[:index])

    @functools.cached_property
    def _spans(self) -> dict[int, tuple[int, int]]:
        """For each list, the number of its first token and how many tokens it has."""
        spans = {}

        def measure(node: Node, start: int) -> int:
            end = start + 1
            for item in node:
                end = end + 1 if isinstance(item, str) else measure(item, end)
            spans[id(node)] = (start, end + 1 - start)
            return end + 1

        measure(self.root, -1)
        return spans

    def _line(self, token_number: int) -> int:
        lines, matches = self._lines
        for match in itertools.islice(matches, max(0, token_number + 1 - len(lines))):
            line, offset = lines[-1] if lines else (1, 0)
            lines.append((line + self._text.count("\n", offset, match.start()), match.start()))
        return lines[min(token_number, len(lines) - 1)][0] if lines else 1

    @functools.cached_property
    def _lines(self) -> tuple[list[tuple[int, int]], Iterator[re.Match[str]]]:
        """The line and offset of the tokens met so far, and the tokens after them."""
        return [], _TOKEN.finditer(self._text)


def _swallower(definition: Node) -> Node | None:
    """The first section that holds another section: a `)` is missing there, however far off the file ends."""

    def is_section(item: str | Node) -> bool:
        return isinstance(item, list) and bool(item) and isinstance(item[0], str) and item[0].startswith(":")

    def holds_section(node: Node) -> bool:
        return any(is_section(item) or holds_section(item) for item in node if isinstance(item, list))

    return next((item for item in definition if isinstance(item, list) and holds_section(item)), None)


def _too_large(source: str) -> InputError:
    return InputError(f"{source}: larger than the limit of {MAX_BYTES // 2**20} MiB")
