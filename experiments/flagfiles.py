"""Reading flag files. absl reads them in the locale's encoding, and so fails on what Windows editors write."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gnnattn.runtime.errors import InputError

_DIRECTIVES = ("--flagfile", "-flagfile")
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")  # A byte that cannot be decoded becomes one of these surrogates.


class Expansion(NamedTuple):
    """A command's words, with each flag file's lines in its place, and those files."""

    words: list[str]
    files: list[str]


def expand(words: Sequence[str], within: Sequence[str] = ()) -> Expansion:
    """Follows absl's rules. `within` has the real paths of the files that the words come from."""
    expansion = Expansion([], [])
    rest = iter(words)
    for word in rest:
        flag, equals, value = word.partition("=")
        if word == "--":
            expansion.words.extend([word, *rest])
        elif flag in _DIRECTIVES:
            path = os.path.expanduser(value.strip() if equals else next(rest, ""))
            if not (path or equals):
                raise InputError("--flagfile needs the name of a file")
            if path and os.path.realpath(path) not in within:
                inner = expand(list(_lines(path)), [*within, os.path.realpath(path)])
                expansion.words.extend(inner.words)
                expansion.files.extend([path, *inner.files])
        else:
            expansion.words.append(word)
    return expansion


def _lines(path: str) -> Iterator[str]:
    """Those that are neither blank nor comments."""
    for number, line in enumerate(re.split("\r\n|\r|\n", _text(path)), 1):
        line = line.removeprefix("\ufeff").strip()  # Files that were joined have a byte-order mark inside.
        if not line or line.startswith(("#", "//")):
            continue
        if _NOT_TEXT.search(line):
            raise InputError(f"{path}:{number}: this line is not UTF-8 text; save the flag file in that encoding")
        yield line


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        raise InputError(f"{path}: cannot read this flag file: {error.strerror}") from None
    encoding = json.detect_encoding(data)  # UTF-8, -16 or -32: like JSON, flags start in ASCII.
    try:
        return data.decode(encoding, errors="surrogateescape")
    except UnicodeError:
        raise InputError(f"{path}: this flag file is not text in a known encoding; save it as UTF-8") from None
