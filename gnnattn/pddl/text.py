"""From a file to nested lists of lower-case words, and from a place in those lists back to a line."""

from __future__ import annotations

import codecs
import contextlib
import functools
import os
import re
from collections.abc import Iterator
from typing import TypeAlias

from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

MAX_BYTES = 128 * 2**20
MAX_NESTING = 100

Node: TypeAlias = list["str | Node"]

_TOKEN = re.compile(r"[()]|\??[^\s()?]+|\?")
_BOUNDARY = re.compile(r"[\s()]")
_COMMENT = re.compile(r";[^\n]*")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")
_INVISIBLE = re.compile("[\ufeff\u200b-\u200f\u2060\u00ad]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_MARKS = (  # UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_ZERO_BYTES = {"x000": "utf-32-le", "000x": "utf-32-be", "x0": "utf-16-le", "0x": "utf-16-be"}
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


class Fault(Exception):
    """A mistake in item `index` of `node`, or in the whole list. `Document.blamed` adds the file and line."""

    def __init__(self, cause: str, node: Node, index: int | None = None) -> None:
        super().__init__(cause)
        self.node, self.index = node, index


def read_text(path: PathLike) -> str:
    """The text of a file, whatever its encoding."""
    try:
        with open(path, "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_BYTES
            data = b"" if too_large else file.read(MAX_BYTES + 1)  # A pipe does not tell its size.
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read: {getattr(error, 'strerror', None) or error}") from None
    if too_large or len(data) > MAX_BYTES:
        raise _too_large(str(path))
    if data.startswith(_ARCHIVES):
        raise InputError(f"{path}:1: this is a compressed file; unpack it first")
    return decode(data)


def decode(data: bytes) -> str:
    """Decodes UTF-8, -16 or -32. Bytes that are not UTF-8 are taken one by one as Latin-1, since files mix the two."""
    zeros = "".join("x" if byte else "0" for byte in data[:4])  # PDDL starts with an ASCII character.
    wide = [encoding for mark, encoding in _MARKS if data.startswith(mark)]
    wide += [encoding for pattern, encoding in _ZERO_BYTES.items() if zeros.startswith(pattern)]
    if wide:
        return data.decode(wide[0], errors="replace")
    text = data.decode(errors="surrogateescape")
    return text if text.isascii() else _STRAY_BYTE.sub(lambda match: chr(ord(match[0]) - 0xDC00), text)


def clean(text: str) -> str:
    """Drops comments, case and invisible marks, and keeps every word on its line."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = _COMMENT.sub("", text).lower().rstrip("\x1a\n")  # DOS editors end a file with Ctrl-Z.
    return text if text.isascii() else _INVISIBLE.sub("", text)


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
        if control := _CONTROL.search(self._text):
            line = self._text.count("\n", 0, control.start()) + 1
            raise InputError(f"{source}:{line}: not a text file: it has the control character {control[0]!r}")
        self.root: Node = []
        self.stray: int | None = None  # The token number of the first `)` that closes nothing.
        self._build()

    def _chunks(self) -> Iterator[list[str]]:
        """Tokens, a megabyte at a time, so that a file nested too deeply is refused before all of it is split."""
        start = 0
        while start < len(self._text):
            boundary = _BOUNDARY.search(self._text, start + 2**20)
            end = boundary.start() if boundary else len(self._text)
            yield _TOKEN.findall(self._text, start, end)
            start = end

    def _build(self) -> None:
        current, count = self.root, 0
        outer: list[Node] = []
        for chunk in self._chunks():
            for number, token in enumerate(chunk, count):
                if token == "(":
                    if len(outer) == MAX_NESTING:
                        raise self.error(number, f"parentheses are nested deeper than the limit of {MAX_NESTING}")
                    child: Node = []
                    current.append(child)
                    outer.append(current)
                    current = child
                elif token != ")":
                    current.append(token)
                elif outer:
                    current = outer.pop()
                else:
                    self.stray = number  # Reported by the caller, who may know of an earlier cause.
                    return
            count += len(chunk)
        if outer:
            culprit = _swallower(outer[1] if len(outer) > 1 else current) or current
            words = " ".join(show(word) for word in culprit[:2] if isinstance(word, str))
            raise self.error(self._number(culprit), f"unbalanced parenthesis: ({words} ... is never closed")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a `Fault` into an `InputError` that gives the file and line."""
        try:
            yield
        except Fault as fault:
            raise InputError(f"{self.place(fault.node, fault.index)}: {fault}") from None

    def place(self, node: Node, index: int | None = None) -> str:
        """`FILE:LINE` of a list, or of one of its items."""
        return f"{self.source}:{self._line(self._number(node, index))}"

    def error(self, token_number: int, cause: str) -> InputError:
        return InputError(f"{self.source}:{self._line(token_number)}: {cause}")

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
        for match in matches if len(lines) <= token_number else ():
            line, offset = lines[-1] if lines else (1, 0)
            lines.append((line + self._text.count("\n", offset, match.start()), match.start()))
            if len(lines) > token_number:
                break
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
