"""Matches a model's inputs to the table's columns, and its levels to their cells."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.errors import InputError, Option
from auditor.api.formats import format_names
from auditor.api.model_inputs import ModelInputs

# The level that a blank becomes once Python has written it as text.
_BLANK_LEVELS = ("", "nan", "<NA>", "None")
# The cells that pandas reads as blank.
_BLANK_CELLS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")


class InputMatcher:
    """Finds the columns for one model. Call `find`, `require` or `unnamed` first."""

    def __init__(self, model: str, inputs: ModelInputs, note: Callable[[str], None]) -> None:
        self._model, self._inputs, self._note = model, inputs, note
        self.by_position = False
        self.columns: dict[str, str] = {}
        """The column for each input that is one."""
        self.indicators: dict[str, Mask] = {}
        """The inputs that one-hot coding made of a column, such as "sex_F"."""
        self._coded: list[str] = []

    @property
    def used(self) -> tuple[str, ...]:
        """Every column that the model reads."""
        return tuple(dict.fromkeys([*self.columns.values(), *self._coded]))

    def find(self, names: Sequence[str] | None, count: int | None) -> list[str]:
        """The model's inputs in its order: its own `names`, or else `count` covariates."""
        if names:
            self.require(names)
        return list(names or self.unnamed(count))

    def unnamed(self, count: int | None) -> tuple[str, ...]:
        """The columns for a model that at most says how many it takes."""
        order = self._inputs.order
        if not order or count not in (None, len(order)):
            raise InputError(
                f'The model "{self._model}" takes {count or "some"} inputs and does not name them. '
                f"There are {len(order)} covariates ({format_names(order) or 'none'}). List its "
                "inputs, in its order, with --covariate."
            )
        self._note(
            f'"{self._model}" does not name its inputs, so it was given the covariates in this '
            f"order: {format_names(order, most=60)}."
        )
        self.by_position, self.columns = True, {name: name for name in order}
        return order

    def require(self, names: Sequence[str]) -> None:
        """Finds these inputs, which are all that the model takes, or says which are absent."""
        columns = self._inputs.columns
        found = _match(names, columns, _as_identifier)
        self.columns = {name: columns[at] for name, at in zip(names, found, strict=True) if at >= 0}
        # One-hot coding replaces a column, so "glucose_24" beside "glucose" is no indicator.
        unused = set(columns) - set(self.columns.values())
        for column in sorted(unused, key=lambda name: (-len(name), name)):
            self._find_indicators(column, self._absent(names))
        if absent := self._absent(names):
            close = difflib.get_close_matches(absent[0], unused, n=1)
            hint = f' Is "{absent[0]}" the column "{close[0]}"?' if close else ""
            raise InputError(
                f'The model "{self._model}" takes {len(names)} inputs, and the table lacks '
                f"{len(absent)} of them: {format_names(absent)}. Inputs are matched by name.{hint}"
            )

    def numbers(self, name: str) -> Floats:
        if name in self.indicators:
            return self.indicators[name].astype(float)
        try:
            return self._inputs.numbers(self.columns[name])
        except InputError:
            raise InputError(
                f'The model "{self._model}" takes "{name}" as a number, and the column holds '
                "text. Give the table as it was coded for training."
            ) from None

    def text(self, name: str) -> pd.Series:
        return self._inputs.text(self.columns[name])

    def positions(self, name: str, levels: Sequence[object]) -> Ints:
        """Where each cell is among the model's own `levels`, or -1. A blank may be a level."""
        return _positions(self.text(name), [str(level) for level in levels])

    def codes(self, name: str, levels: Sequence[object]) -> Floats:
        """Positions in `levels` for a model that takes any other level, or a blank, as NaN."""
        text = self.text(name)
        codes = np.where(text.isna(), -1, self.positions(name, levels))
        unknown = int(((codes < 0) & ~_is_blank(text)).sum())
        if unknown and (codes < 0).all():
            raise InputError(
                f'The model "{self._model}" knows none of the levels of "{name}". It has '
                f"{format_names(map(str, levels))}."
            )
        if unknown:
            self._note(
                f'{unknown:,} rows have a level of "{name}" that "{self._model}" does not know, '
                "and were given to it as missing."
            )
        return np.where(codes < 0, np.nan, codes)

    def check_cuts(self, table: Floats, cuts: Mapping[int, Floats]) -> None:
        """For trees, which split each column of `table` at its `cuts`: were unnamed inputs given in
        their own order? A column of 0 and 1 cannot be one that they cut at many fractions."""
        if not self.by_position:
            return
        for at, own in cuts.items():
            fractions = np.unique(own[own.round(3) % 0.5 > 0])
            if len(fractions) > 2 and set(np.unique(table[:, at]).tolist()) == {0, 1}:
                raise InputError(
                    f'The model "{self._model}" does not name its inputs. It takes a measurement '
                    f'in place {at + 1}, and "{self._inputs.order[at]}" holds only 0 and 1.',
                    Option("covariate", self._inputs.order, ordered=True),
                )

    def _absent(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self.columns and name not in self.indicators]

    def _find_indicators(self, column: str, names: list[str]) -> None:
        """Names such as COLUMN_LEVEL are indicators only if they account for the column."""
        stems = (f"{column}_", re.sub(r"\s", "_", column) + "_")
        own = [name for name in names if name.startswith(stems)]
        if not own:
            return
        text = self._inputs.text(column)
        codes = _positions(text, [name[len(column) + 1 :] for name in own])
        others = text[(codes < 0) & ~_is_blank(text)]
        # One level is often dropped as the reference, and a new site may bring a few more.
        if others.nunique() > 1:
            in_words = pd.to_numeric(others.drop_duplicates(), errors="coerce").isna().all()
            if (codes < 0).all() or not (in_words or len(others) < len(text) / 2):
                return
        self._coded.append(column)
        self.indicators |= {name: codes == code for code, name in enumerate(own)}
        if unseen := len(own) - len(np.unique(codes[codes >= 0])):
            self._note(
                f'No row has {unseen} of the {len(own)} levels of "{column}" that "{self._model}" '
                "takes."
            )


def _is_blank(text: pd.Series) -> Mask:
    return text.fillna("").isin(_BLANK_CELLS).to_numpy(dtype=bool)


def _positions(text: pd.Series, levels: list[str]) -> Ints:
    codes, words = pd.factorize(text)
    positions: Ints = np.array([*_match(list(words), levels, _as_level), -1])[codes]
    for level in _BLANK_LEVELS:
        # "None" is a level like any other where the table spells it out.
        if level in levels and not (level == "None" and level in words):
            return np.where((positions < 0) & _is_blank(text), levels.index(level), positions)
    return positions


def _match(words: Sequence[str], known: Sequence[str], key: Callable[[str], object]) -> list[int]:
    """Each word's position in `known`, or -1. One that is left over may be found by its key."""
    exact = {word: position for position, word in enumerate(known)}
    taken = set(words)
    spare = [(key(word), position) for word, position in exact.items() if word not in taken]
    uses = Counter(each for each, _ in spare)
    near = {each: position for each, position in spare if uses[each] == 1}
    return [exact[word] if word in exact else near.get(key(word), -1) for word in words]


def _as_identifier(name: str) -> str:
    """Exporters write "blood pressure" as "blood_pressure", and "24h" as "_24h"."""
    return re.sub(r"\W", "_", unicodedata.normalize("NFC", name.strip())).lstrip("_")


def _as_level(word: str) -> object:
    """The same for "7.0" and "7", and for "TRUE" and " True"."""
    try:
        return float(word)
    except ValueError:
        return re.sub(r"\s", "_", unicodedata.normalize("NFC", word.strip())).casefold()
