"""A column as its distinct spellings, and which of those mean "missing"."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import Floats, Ints, Mask, Notation, Option, format_count

NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
LIST_AS_MISSING = Option("table.missing")

_SPREADSHEET_ERROR = r"#(?:N/A|NULL!|DIV/0!|VALUE!|REF!|NUM!|NAME\?)"
_MISSING = rf"(?i:\?+|n/a|n\.a\.?|<na>|{_SPREADSHEET_ERROR})|nan|NaN|NAN|NaT|NULL|null|\\N|\."
# Each of these can be a real level: North America, no treatment, a negative test.
_MISSING_AMONG_NUMBERS = r"(?i:nan?|none|null|missing|unknown|[-+]?inf(?:inity)?|[-–—]+)"
_YES_OR_NO = r"(?i:yes|no|y|n|true|false|0|1|m|f|male|female)"


def as_text(cells: pd.Series) -> pa.Array:
    """Any column as Arrow text, null where it is missing. Whole numbers have no decimals."""
    if pd.api.types.infer_dtype(cells) == "string":
        text = pa.array(cells, from_pandas=True)
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    if cells.dtype == object:  # Hashing would take True for 1, and fail on a list.
        return pa.array([_spell(value) for value in cells], pa.string())
    codes, distinct = pd.factorize(cells)
    values = distinct.to_numpy() if distinct.dtype.kind == "f" else distinct
    spelled = np.asarray(values) if values.dtype.kind in "iu" else list(map(_spell, values))
    return pa.array(spelled).cast(pa.string()).take(pa.array(codes, mask=codes < 0))


def _spell(value: object) -> str | None:
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else str(value).removesuffix(".0")
    return str(value)


def describe_marker(marker: str) -> str:
    where = "" if re.fullmatch(_MISSING, marker) else " among numbers"
    if marker.upper() == "NA":
        where += ", and beside yes and no or male and female"
    return f'"{marker}" was read as missing{where} (table.keep changes this).'


@dataclass(frozen=True)
class Spellings:
    """Row i is `texts[codes[i]]`, or missing if its code is -1. Masks run over `texts`."""

    name: str
    texts: pa.Array
    codes: Ints
    counts: Ints
    notation: Notation
    rows_read: pd.Index | None = None
    """Each row's position among the input's data rows, which filters leave gaps in."""

    @classmethod
    def of(cls, cells: pd.Series, notation: Notation) -> Self:
        encoded = pc.utf8_trim_whitespace(as_text(cells)).dictionary_encode()
        texts, codes = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
        counts = np.bincount(codes[codes >= 0], minlength=len(texts))
        return cls(str(cells.name), texts, codes, counts, notation, cells.index)

    @property
    def literal(self) -> Mask:
        """Spellings that the user wants taken as typed."""
        return self.among(self.notation.keep)

    def among(self, texts: Iterable[str]) -> Mask:
        found = pc.is_in(self.texts, pa.array(list(texts), self.texts.type))
        return np.asarray(found.to_numpy(zero_copy_only=False))

    def containing(self, pattern: str) -> Mask:
        found: Mask = pc.match_substring_regex(self.texts, pattern).to_numpy(zero_copy_only=False)
        return found

    def matching(self, pattern: str) -> Mask:
        return self.containing(f"^(?:{pattern})$")

    def listed(self, which: Mask) -> list[str]:
        return list(self.texts.filter(which).to_pylist())

    def rows(self, which: Mask) -> int:
        return int(self.counts[which].sum())

    def cells(self, which: Mask) -> str:
        return format_count(self.rows(which), "cell")

    def locate(self, which: Mask) -> str:
        """The first of these and its place. For error messages: it must not enter a report."""
        first = int(which.argmax())
        row = int((self.codes == first).argmax())
        if self.rows_read is not None and self.rows_read.dtype.kind == "i":
            row = self.rows_read[row]
        return f'"{self.texts[first].as_py()[:60]}" in data row {row + 1}'

    def numbers(self) -> Floats:
        """The value of each spelling; NaN if it is not a number."""
        valid = self.matching(NUMBER)
        numbers = np.full(len(valid), np.nan)
        numbers[valid] = self.texts.filter(valid).cast(pa.float64()).to_numpy()
        return numbers

    def spread(self, values: Floats) -> Floats:
        """One value for each spelling to one for each row."""
        return np.append(values, np.nan)[self.codes]

    def in_rows(self, which: Mask) -> Mask:
        """Whether each row has one of these spellings."""
        return np.append(which, False)[self.codes]

    def respelled(self, texts: Iterable[str]) -> Self:
        return replace(self, texts=pa.array(list(texts), pa.string()))

    def blank(self) -> Mask:
        """Spellings that mean missing in any column."""
        return self.matching("") | (self.matching(_MISSING) & ~self.literal)

    def doubtful(self) -> Mask:
        """Spellings that mean missing among numbers, and may be levels among words."""
        return self.matching(_MISSING_AMONG_NUMBERS) & ~self.literal

    def without(self, which: Mask) -> Self:
        """With these spellings made missing."""
        positions = np.append(np.where(which, -1, np.cumsum(~which) - 1), -1)
        return replace(
            self,
            texts=self.texts.filter(~which),
            codes=positions[self.codes],
            counts=self.counts[~which],
        )

    def without_missing(self) -> tuple[Self, list[str]]:
        """Also returns the spellings that were taken for missing."""
        missing = self.blank()
        if (doubtful := self.doubtful() & ~missing).any():
            rest = ~(missing | doubtful)
            if self.rows(self.matching(NUMBER)) >= 0.9 * self.rows(rest):
                missing |= doubtful
            elif self.matching(_YES_OR_NO)[rest].all():
                missing |= doubtful & self.matching("(?i:na)")
        return self.without(missing), self.listed(missing & ~self.matching(""))
