"""Reads and writes a filter's text, such as "age >= 18". It is parsed, and never evaluated."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from auditor.api import InputError
from auditor.engine.data.role_rules import no_such_column

Operator = Literal["==", "!=", "<", "<=", ">", ">="]
BLANK = "blank"
"""The value that stands for an empty cell."""

_SETS: dict[str, Operator] = {"in": "==", "not in": "!="}
_OPERATORS: dict[str, Operator] = {
    **dict.fromkeys(("==", "=", "is"), "=="),
    **dict.fromkeys(("!=", "<>", "≠", "is not"), "!="),
    **{"<=": "<=", "≤": "<=", ">=": ">=", "≥": ">=", "<": "<", ">": ">"},
    **_SETS,
}
_OPERATOR = re.compile(
    r"==|!=|<>|<=|>=|[=≠≤≥<>]|(?<=[\s\"'`])(?:is\s+not|is|not\s+in|in)(?![^\s(\[{\"'])",
    re.IGNORECASE,
)
# A quote inside quotes is written twice.
_QUOTED = r""""(?:[^"]|"")*"|'(?:[^']|'')*'|`(?:[^`]|``)*`"""
_ITEM = re.compile(rf"\s*((?:{_QUOTED})(?=\s*(?:,|\Z))|[^,]*)\s*(?:,|\Z)")
_OR_BLANK = re.compile(rf"\s+or\s+{BLANK}\Z", re.IGNORECASE)
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_PLAIN = re.compile(r"[\w.:/+-]+(?: [\w.:/+-]+)*")
_EXAMPLES = '"age >= 18", "site in A, B" or "bmi is not blank"'


@dataclass(frozen=True)
class Condition:
    """With "==" a row must have one of the `values`, and with "!=" none. The others take one."""

    column: str
    operator: Operator
    values: tuple[str, ...] = ()
    keeps_blanks: bool = False
    """A blank cell meets no comparison, so its row is otherwise left out."""
    bracketed: tuple[str, ...] = ()
    """The `values` with the brackets around them, which may belong to levels such as "[0-10)"."""

    @property
    def text(self) -> str:
        """As `parse_condition` reads it."""
        column, values = _written(self.column), ", ".join(map(_written, self.values))
        if not values:
            return f"{column} is {'' if self.keeps_blanks else 'not '}{BLANK}"
        operator: str = self.operator
        if len(self.values) > 1:
            operator = "in" if operator == "==" else "not in"
        return f"{column} {operator} {values}" + (f" or {BLANK}" if self.keeps_blanks else "")


def parse_condition(text: str, columns: Collection[str]) -> Condition:
    """A name may hold spaces or signs, so the longest column that an operator follows is taken."""
    signs = list(_OPERATOR.finditer(text))
    if not signs or not text[: signs[-1].start()].strip():
        raise _malformed(text, "Write a column, a comparison and a value")
    names = [text[: sign.start()].strip() for sign in signs]
    names = [name if name in columns else _unquoted(name) for name in names]
    known = [at for at, name in enumerate(names) if name in columns]
    if not known:
        problem = no_such_column(next(filter(None, names), ""), list(columns))
        raise InputError(f'The filter "{text}" cannot be applied. {problem}')
    column, sign = names[known[-1]], signs[known[-1]]
    word = " ".join(sign[0].lower().split())
    operator = _OPERATORS[word]
    rest, or_blank = _OR_BLANK.subn("", text[sign.end() :].strip())

    items, bracketed = [rest], list[str]()
    if word in _SETS:
        items = _items(rest)
        if rest and rest[-1] == _BRACKETS.get(rest[0]):
            items, bracketed = _items(rest[1:-1]), items
    if not items or not all(items):
        raise _malformed(text, "It lacks a value")
    values = [item for item in items if item.lower() != BLANK and _unquoted(item)]
    names_blank = len(values) < len(items)
    if names_blank and operator not in ("==", "!="):
        raise _malformed(text, "A blank is neither more nor less than a value")
    keeps_blanks = bool(or_blank) or (names_blank and operator == "==")
    return Condition(column, operator, tuple(map(_unquoted, values)), keeps_blanks, (*bracketed,))


def _items(text: str) -> list[str]:
    return [item for match in _ITEM.finditer(text) if (item := match[1].strip())]


def _unquoted(text: str) -> str:
    return text[1:-1].replace(2 * text[0], text[0]) if re.fullmatch(_QUOTED, text) else text


def _written(name: str) -> str:
    special = _OPERATOR.search(f" {name}") or BLANK in name.lower()
    return name if _PLAIN.fullmatch(name) and not special else "'" + name.replace("'", "''") + "'"


def _malformed(text: str, problem: str) -> InputError:
    return InputError(f'Cannot read the filter "{text}". {problem}, as in {_EXAMPLES}.')
