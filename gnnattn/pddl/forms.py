"""The small forms that domains and problems share: the `define` frame, names, numbers and typed lists."""

from __future__ import annotations

import collections
import functools
import itertools
import logging
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping

from gnnattn.pddl import rationals
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import Parameter
from gnnattn.pddl.text import DASHES, Document, Fault, Node, show

_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?0*[0-9]{1,3})?")
_LONGEST_NUMBER = 2000  # In characters.
_FOREIGN_COMMENT = re.compile(r"//.*|/\*.*|#+|%+")
_NOT_A_NAME = re.compile(r"--+|:.*|\.\.\.+|\u2026")
_NOT_A_DASH = re.compile(r".+[-:]|(?!-$)[\W_\u30fc]+|\xe2\u20ac.")  # The last is a dash whose UTF-8 was misread.
_DASH_ADVICE = "a type needs a dash with a space on each side"
_MAX_SUGGESTED = 2000  # Names to search for one like a misspelt one.
_UNSUPPORTED_SECTIONS = {
    ":durative-action": "durative actions",
    ":process": "processes",
    ":event": "events",
    ":constraints": "constraints",
    ":safety": "safety constraints",
    ":axiom": "PDDL 1.2 axioms (write them with :derived)",
    ":timeless": "timeless facts (put them in :init)",
    ":extends": "domain extensions",
    ":situation": "named situations",
    ":domain-variables": "PDDL 1.2 variables (declare them in :functions)",
    ":task": "hierarchical tasks",
    ":method": "hierarchical tasks",
    ":htn": "hierarchical tasks",
    ":goal-reward": "rewards",
}


def unsupported(feature: str, node: Node, index: int | None = None) -> Fault:
    return Fault(f"{feature} are not supported: {show(node if index is None else node[index])}", node, index)


def undefined(
    what: str, word: str, known: Collection[str], node: Node, index: int | None = None, types: Collection[str] = ()
) -> Fault:
    """An unknown name, with the likely cause if a declared one shows it: a slip, or one of `types` glued to it."""
    hint = ""
    name = re.escape(word)
    glue = f"[-:{DASHES}]"
    kinds = "|".join(map(re.escape, types))
    pattern = f"{name}{glue}.+|.+{glue}{name}" if what == "type" else f"{name}{glue}({kinds})?"
    if glued := next(filter(re.compile(pattern).fullmatch, known), None):
        hint = f"; {show(glued)} is one name, and {_DASH_ADVICE}"
    elif meant := similar(word, known):
        hint = f"; did you mean {show(meant)}?"
    if odd := [character for character in word if not character.isascii() and not character.isalnum()]:
        hint = f" (it has the character {unicodedata.name(odd[0], ascii(odd[0])).lower()}){hint}"
    return Fault(f"undefined {what} {show(word)}{hint}", node, index)


def similar(word: str, known: Collection[str]) -> str | None:
    """The name that a word may be a slip for."""
    import difflib  # Only a faulty file needs it.

    matches = difflib.get_close_matches(word[:80], list(itertools.islice(known, _MAX_SUGGESTED)), 1, 0.8)
    return matches[0] if matches else None


def head(item: str | Node) -> str:
    """The first word of a list, or "" if there is none."""
    return item[0] if isinstance(item, list) and item and isinstance(item[0], str) else ""


def child(node: Node, index: int, what: str) -> Node:
    """Item `index`, which must be a list."""
    item = node[index] if index < len(node) else None
    if not isinstance(item, list):
        raise _expected(f"{what} in parentheses", node, index)
    return item


def name(node: Node, index: int, what: str) -> str:
    """Item `index`, which must be a name."""
    item = node[index] if index < len(node) else None
    if not isinstance(item, str) or item[0] in "?:" or item == "-":
        raise _expected(what, node, index)
    return item


def number(item: str | Node) -> Number | None:
    """The number that `item` spells, if any, and if it is below 10¹⁰⁰ and has at most a few thousand digits."""
    if not isinstance(item, str) or len(item) > _LONGEST_NUMBER or not _NUMBER.fullmatch(item):
        return None
    if abs(float(item)) >= 1e100:
        return None
    return int(item) if item.isdigit() else rationals.from_text(item)


def expect_operands(node: Node, count: int) -> None:
    if len(node) != count + 1:
        raise Fault(f"{head(node)} takes {count} operand{'s' * (count != 1)}, found {len(node) - 1}", node)


def _expected(what: str, node: Node, index: int) -> Fault:
    word = show(node[index]) if index < len(node) else "nothing"
    hint = "; a comment starts with ;" if _FOREIGN_COMMENT.fullmatch(word) else ""
    return Fault(f"expected {what}, found {word}{hint}", node, index)


def definition(document: Document, kind: str, known: Collection[str]) -> tuple[str, Node, dict[str, list[Node]]]:
    """The name, the list and the sections by keyword of the file's one `(define (kind name) ...)`."""
    root = document.root
    start = next((i for i, item in enumerate(root) if head(item) != "in-package"), len(root))
    if start < len(root) and head(root[start]) != "define":
        raise _expected(f"(define ({kind} ...) ...)", root, start)
    if start == len(root):
        _check_end(document, start, kind)
        raise Fault(f"the file is empty: expected a {kind}", root)
    define = child(root, start, "define")
    title = child(define, 1, f"{kind} and its name")
    if head(title) != kind:
        found = f"a {head(title)}" if head(title) in ("domain", "problem") else show(title)
        raise Fault(f"expected a {kind}, found {found}", title)
    expect_operands(title, 1)
    sections = collections.defaultdict(list)
    for index in range(2, len(define)):
        section = define[index]
        keyword = head(section)
        if isinstance(section, str):
            raise Fault(f"{show(section)} is outside any section; is there a ) too many before it?", define, index)
        if keyword in _UNSUPPORTED_SECTIONS:
            raise unsupported(_UNSUPPORTED_SECTIONS[keyword], section)
        if keyword not in known:
            hint = "" if keyword.startswith(":") else "; is there a ) too many before it?"
            raise Fault(f"{show(section)} is not a section of a {kind}{hint}", section)
        sections[keyword].append(section)
    _check_end(document, start, kind)  # After the sections, which show better where an extra `)` is.
    for section in sections[":requirements"]:  # Features are judged by their use, so only the form matters.
        for index, item in enumerate(section):
            if not isinstance(item, str):
                raise _expected("a requirement such as :strips", section, index)
    return name(title, 1, f"the {kind}'s name"), define, sections


def _check_end(document: Document, start: int, kind: str) -> None:
    root = document.root
    if start + 1 < len(root):
        raise Fault(f"text after the end of the {kind}: {show(root[start + 1])}", root, start + 1)
    if document.stray is not None:
        raise document.stray


def types_of_variables(node: Node) -> Iterator[tuple[str, Node, int]]:
    """Each type that follows a variable at any depth, as in `?x - type`, with its place."""
    for index, item in enumerate(node):
        if isinstance(item, list):
            yield from types_of_variables(item)
        elif index and item[0] == "-" and node[index - 1][:1] == "?":
            if item[1:2].isalpha():
                yield item[1:], node, index
            elif item == "-" and index + 1 < len(node) and head(node[index + 1]) != "fluent":
                yield from ((kind, node, index + 1) for kind in _types(node, index + 1))


def typed_list(
    node: Node, start: int, types: Collection[str] | None, default: str = "object", document: Document | None = None
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The index and types of each entry of `a b - t c - (either u v) d`.

    Args:
      types: if given, the types that there are.
      document: if given, `name- type` passes for two names where the rest of this file does not use them.
    """
    pending: list[int] = []
    index = start
    while index < len(node):
        item = node[index]
        is_odd = isinstance(item, str) and not (item.isascii() and item[0].isalpha() and item[-1].isalnum())
        if is_odd and not (document and types and _is_harmless_slip(node, index, pending, types, document)):
            _check_separator(node, index, types)
        if isinstance(item, str) and item[0] == "-" and _starts_type(item, types):
            index += item == "-"
            found = _types(node, index) if item == "-" else (item[1:],)
            for type_name in found:
                if types is not None and type_name not in types:
                    if item != "-":
                        cause = f"undefined type {show(type_name)}; a dash before a letter starts a type, not a name"
                        raise Fault(cause, node, index)
                    raise undefined("type", type_name, types, node, index)
            yield from ((entry, found) for entry in pending)  # Generators write `- type` after no names at all.
            pending = []
        else:
            pending.append(index)
        index += 1
    yield from ((entry, (default,)) for entry in pending)


def _starts_type(word: str, types: Collection[str] | None) -> bool:
    """Whether a word that starts with a dash is `-` or `-type`, and not a name such as `-1`."""
    return word == "-" or word[1].isalpha() or (number(word) is None if types is None else word[1:] in types)


def _is_harmless_slip(node: Node, index: int, pending: list[int], types: Collection[str], document: Document) -> bool:
    """Whether this is `name- type`, and the file uses none of the names that the type was perhaps meant for."""
    word = str(node[index])
    following = node[index + 1] if index + 1 < len(node) else "-"
    is_type = isinstance(following, str) and following in types
    if not (is_type and word[0].isalnum() and word.endswith("-")) or any(node[i] == following for i in pending):
        return False
    of_earlier_slips = {i + 1 for i in pending if str(node[i]).endswith("-")}
    names_before = [str(node[i]) for i in pending if i not in of_earlier_slips]
    if document.count(word[:-1]) or any(document.count(name) > 1 for name in names_before):
        return False
    _warn_of_slip(f"{show(word)} {show(following)}")
    return True


@functools.cache  # A generator makes the same slip in every problem.
def _warn_of_slip(words: str) -> None:
    logging.getLogger("gnnattn").warning(f"{words} is read as two names, as other planners read it: {_DASH_ADVICE}")


def _check_separator(node: Node, index: int, types: Collection[str] | None) -> None:
    """Refuses what people write for the dash of a typed list, or in it, and what would otherwise pass for names."""
    word = str(node[index])
    following = node[index + 1] if index + 1 < len(node) else "-"
    if _FOREIGN_COMMENT.fullmatch(word) or _NOT_A_NAME.fullmatch(word):
        raise _expected("a name, or one dash before a type", node, index)
    is_type = head(following) == "either" or (following != "-" if types is None else str(following) in types)
    if is_type and _NOT_A_DASH.fullmatch(word):
        raise Fault(f"{show(word)} {show(following)}: {_DASH_ADVICE}", node, index)
    if types and not word.isascii() and any(word[m.end() :] in types for m in re.finditer(f"[{DASHES}]", word[:200])):
        raise Fault(f"{show(word)} is one name, and {_DASH_ADVICE}", node, index)


def _types(node: Node, index: int) -> tuple[str, ...]:
    item = node[index] if index < len(node) else ""
    if isinstance(item, list) and head(item) == "either" and len(item) > 1:
        return tuple(dict.fromkeys(name(item, i, "a type") for i in range(1, len(item))))
    if head(item) == "fluent":
        raise unsupported("PDDL 1.2 fluents (declare them in :functions)", node, index)
    return (name(node, index, "a type after -"),)


def parameters(node: Node, start: int, types: Collection[str], *, distinct: bool = True) -> tuple[Parameter, ...]:
    """Typed variables. In a predicate's declaration their names mean nothing, so they need not be `distinct`."""
    found = []
    seen = set()
    for index, variable_types in typed_list(node, start, types):
        variable = node[index]
        if not isinstance(variable, str) or variable[0] != "?" or variable == "?":
            raise _expected("a variable such as ?x", node, index)
        if distinct and variable in seen:
            raise Fault(f"variable {show(variable)} declared twice", node, index)
        seen.add(variable)
        found.append(Parameter(variable, variable_types))
    return tuple(found)


def objects(
    document: Document, sections: list[Node], types: Mapping[str, object], what: str
) -> Iterator[tuple[str, str, Node, int]]:
    """The name, type and place of each object or constant."""
    seen = set()
    for section in sections:
        for index, found in typed_list(section, 1, types, document=document):
            item = name(section, index, "a name")
            if item in seen:
                raise Fault(f"{what} {show(item)} declared twice", section, index)
            if len(found) > 1:
                raise Fault(f"{what} {show(item)} must have one type, not (either ...)", section, index)
            seen.add(item)
            yield item, found[0], section, index
