"""Takes out of a plugin's sections and notes whatever names a person or describes too few."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import (
    FEWEST_SUBJECTS,
    Block,
    Dataset,
    HeatMap,
    IntervalChart,
    Mask,
    ModelState,
    PanelChart,
    Record,
    Section,
    Series,
    TableBlock,
    Volume,
    XYChart,
)
from auditor.api.sweeps import SweptRows, ThresholdSweep
from auditor.engine.data.disclosure.inputs import (
    WITHHELD,
    Limits,
    extreme_rows,
    input_columns,
    numeric_inputs,
    rare_levels,
    rows_for_checks,
    voxel_limits,
)
from auditor.engine.data.spellings import as_text

_MARK = f"{WITHHELD})"
_STAND_IN = re.compile(rf"{re.escape(WITHHELD)}(?: \d+)?\)")
_WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_COUNT_HEADING = re.compile(r"n|count|size|rows|subjects|patients|people", re.IGNORECASE)
_MOST_WORDS = 6
_FEWEST_POINTS = 20
_PLAIN = str, float, int
_NOTICE = f"Whatever named a person or described under {FEWEST_SUBJECTS} subjects was withheld."

AnyRecord = TypeVar("AnyRecord", bound=Record)


@dataclass(frozen=True)
class Gate:
    """What one audit must not share."""

    phrases: NDArray[np.uint64]
    """Hashes of the ids, names and rare levels, so that the gate itself holds none of them."""
    words: NDArray[np.uint64]
    """Hashes of names of one word. They are sought only in notes: a section may say "Best"."""
    numbers: NDArray[np.float64]
    """The magnitudes of extreme values that have digits enough to be one subject's own."""
    voxel_limits: Limits | None
    rare: dict[str, Mask] | None = None
    """The `rare_levels` of all the rows."""

    @classmethod
    def of(cls, data: Dataset, names: Iterable[pd.Series]) -> Self:
        """`names` are the columns that name people, whether or not they are inputs."""
        columns = input_columns(data)
        personal = {each.column for each in data.identifiers if each.is_personal}
        named = [_phrases(_spellings(values)) for values in names]
        secret: list[str] = []
        public = [*columns, *data.environments, *data.classes, data.roles.target or ""]
        measured = [values for name, values in numeric_inputs(data).items() if name not in personal]
        if not data.classes:
            measured.append(data.y)
        rare_by_column = rare_levels(columns, data)
        for name, rare in rare_by_column.items():
            if name not in personal:
                secret += list(columns[name].cat.categories[rare])
                public += list(columns[name].cat.categories[~rare])
        shown = _hashes(_phrases(pd.Series(public, dtype=str)))
        hidden = [*named, _phrases(pd.Series(secret, dtype=str))]
        extremes = {value for values in measured for value in _lone_extremes(values, data)}
        return cls(
            np.setdiff1d(_hashes(chain(*map(_distinctive, hidden))), shown),
            np.setdiff1d(_hashes(chain(*map(_single_words, named))), shown),
            np.array(sorted(extremes)),
            voxel_limits(data),
            rare_by_column,
        )

    def rows(self, data: Dataset) -> Dataset:
        """The audit's, as checks see them. For survival they may lack the censored ones, and more
        levels are then rare."""
        rare = self.rare if data.follow_up is None else None
        return rows_for_checks(data, self.voxel_limits, rare)

    def note(self, text: str) -> str:
        """A note or an error from a loader or a method, which see the rows as they are."""
        return self.prose(replace(self, phrases=self.words).prose(text))

    def text(self, text: str) -> str:
        """With a mark in place of each id, name, rare level and subject's own value."""
        if len(self.numbers):
            text = _NUMBER.sub(lambda m: _MARK if self._is_printed(m[0]) else m[0], text)
        if not len(self.phrases):
            return _STAND_IN.sub(_MARK, text)
        words = list(_WORD.finditer(text))
        spelled, count = [word[0] for word in words], len(words)
        runs = [(a, b) for a in range(count) for b in range(a, min(count, a + _MOST_WORDS))]
        hashes = _hashes([" ".join(spelled[a : b + 1]) for a, b in runs])
        nearest = np.searchsorted(self.phrases, hashes).clip(max=len(self.phrases) - 1)
        pieces, end = [], 0
        for at in np.flatnonzero(self.phrases[nearest] == hashes):
            first, last = (words[each] for each in runs[at])
            if first.start() >= end:
                pieces += [text[end : first.start()], _MARK]
            end = max(end, last.end())
        return _STAND_IN.sub(_MARK, "".join(pieces) + text[end:])

    def prose(self, text: str) -> str:
        """A sentence about someone says more of them than their name, so its figures go too."""
        marked = self.text(text)
        if marked == text:
            return text
        sentences = _SENTENCE_END.split(marked)
        return " ".join(_NUMBER.sub("…", each) if _MARK in each else each for each in sentences)

    def section(self, section: Section, data: Dataset) -> Section:
        """Findings all stay, with their outcomes. The summary says if anything was withheld."""
        changes: dict[str, Any] = {
            "findings": tuple(self._reworded(finding) for finding in section.findings),
            "measures": self._passing(
                each for each in section.measures if not 0 < (each.n or 0) < FEWEST_SUBJECTS
            ),
            "blocks": tuple(self._block(block, data) for block in section.blocks),
            "sweeps": tuple(self._sweep(s) for s in section.sweeps if self._passes(s.thresholds)),
            "maps": tuple(each for each in section.maps if self._passes((each.name, each.volumes))),
            "summary": self.prose(section.summary),
        }
        if all(value == getattr(section, name) for name, value in changes.items()):
            return section
        return section.model_copy(update=changes | {"summary": f"{changes['summary']} {_NOTICE}"})

    def _block(self, block: Block, data: Dataset) -> Block:
        parts: dict[str, Any] = {}
        if isinstance(block, TableBlock):
            counts = [k for k, name in enumerate(block.columns) if _COUNT_HEADING.fullmatch(name)]
            few = set(map(str, range(1, FEWEST_SUBJECTS)))
            rows = [row for row in block.rows if few.isdisjoint(row[k] for k in counts)]
            kept = [self._passes(name) for name in block.columns]
            rows = [tuple(compress(row, kept)) for row in rows]
            parts = {"columns": self._passing(block.columns), "rows": self._passing(rows)}
        elif isinstance(block, IntervalChart):
            parts = {"intervals": self._passing(block.intervals)}
        elif isinstance(block, XYChart):
            series = self._passing(block.series)
            parts = {"series": tuple(each for each in series if not _plots_rows(each, data))}
        elif isinstance(block, PanelChart):
            panels = self._passing(block.panels)
            parts = {
                "panels": tuple(
                    p for p in panels if not any(_plots_rows(s, data) for s in p.series)
                )
            }
        elif isinstance(block, HeatMap):
            kept = [self._passes(name) for name in block.columns]
            cells = [tuple(compress(row, kept)) for row in block.values]
            lines = self._passing(zip(block.rows, cells, strict=True))
            parts = {
                "columns": self._passing(block.columns),
                "rows": tuple(name for name, _ in lines),
                "values": tuple(values for _, values in lines),
            }
        return self._reworded(block.model_copy(update=parts))

    def _sweep(self, sweep: ThresholdSweep) -> ThresholdSweep:
        sites = (site for site in sweep.sites if self._passes(site.environment))
        parts = {"together": _steps_apart(sweep.together), "sites": tuple(map(_steps_apart, sites))}
        return self._reworded(sweep.model_copy(update=parts))

    def _reworded(self, record: AnyRecord) -> AnyRecord:
        """With its own texts gated, and the names of its maps."""
        changes: dict[str, Any] = {}
        for name, value in record:
            if isinstance(value, str) and name not in ("kind", "outcome", "data"):
                changes[name] = self.prose(value)
            elif isinstance(value, Volume):
                changes[name] = self._reworded(value)
            elif name == "actions":
                changes[name] = tuple(a for a in value if self._passes((a.label, a.option.choices)))
            elif name == "places":
                changes[name] = self._passing(value)
            elif name == "overlays":
                changes[name] = tuple(map(self._reworded, value))
        return record.model_copy(update=changes)

    def _passing(self, items: Iterable[Any]) -> tuple[Any, ...]:
        items = tuple(items)  # Nearly always they all pass, which one look at them shows.
        return items if self._passes(items) else tuple(filter(self._passes, items))

    def _passes(self, item: object) -> bool:
        leaves = _leaves(item)
        text = " | ".join([leaf for leaf in leaves if isinstance(leaf, str)])
        numbers = {abs(leaf) for leaf in leaves if isinstance(leaf, float)}
        return self.text(text) == text and numbers.isdisjoint(self.numbers.tolist())

    def _is_printed(self, printed: str) -> bool:
        """Whether this is one of `numbers`, rounded to no fewer than five digits."""
        digits = printed.replace(",", "").lstrip("-")
        if len(digits.replace(".", "").strip("0")) < 5:
            return False
        half_step = 0.5 * 10.0 ** -len(digits.partition(".")[2])
        return bool((np.abs(self.numbers - float(digits)) <= half_step).any())


def keeps_an_extreme(state: ModelState, train: Dataset) -> bool:
    """Whether a model holds a column's least or greatest value, and too few subjects share it."""
    columns = list(numeric_inputs(train).values())
    if train.task in ("ordinal", "continuous"):
        columns.append(train.y)
    ends = [
        sign * (sign * values[rows]).max()
        for values in columns
        for sign in (1, -1)
        if len(rows := extreme_rows(sign * values, train.subjects))
    ]
    # Every model holds small whole numbers, such as a degree or a count of layers.
    lone = np.array([end for end in ends if end % 1 or abs(end) >= 10], dtype=np.float32)
    described = [leaf for leaf in _leaves(state.description) if isinstance(leaf, int | float)]
    arrays = (np.array(described, dtype=float), *state.tensors.values())
    return any(np.isin(a.astype(np.float32), lone).any() for a in arrays if a.dtype.kind == "f")


def _steps_apart(rows: SweptRows) -> SweptRows:
    """Without the figures at a threshold that flags just a few rows more or fewer than another."""
    counts, flagged, figures = {0, rows.rows}, list(rows.flagged), list(rows.figures)
    for at, count in enumerate(rows.flagged):
        if count is None:
            continue
        gaps = (rows.rows, *(abs(count - other) for other in counts))
        if any(0 < gap < FEWEST_SUBJECTS for gap in gaps):
            flagged[at], figures[at] = None, ()
        else:
            counts.add(count)
    return rows.model_copy(update={"flagged": tuple(flagged), "figures": tuple(figures)})


def _leaves(item: object) -> list[object]:
    if isinstance(item, tuple | list):
        parts: Iterable[object] = item
    elif isinstance(item, dict | Record):
        parts = (item if isinstance(item, dict) else vars(item)).values()
    else:
        return [item]
    leaves: list[object] = []
    for part in parts:
        if isinstance(part, _PLAIN):
            leaves.append(part)
        elif part is not None:
            leaves += _leaves(part)
    return leaves


def _spellings(values: pd.Series) -> pd.Series:
    return pd.Series(as_text(values).drop_null().unique(), dtype="string[pyarrow]")


def _phrases(texts: pd.Series) -> pd.Series:
    """Each text's first words, parted by single spaces, as `Gate.text` looks for them."""
    phrases = texts.astype("string[pyarrow]")
    several = ~phrases.str.isalnum()
    phrases[several] = phrases[several].map(lambda t: " ".join(_WORD.findall(t)[:_MOST_WORDS]))
    return phrases


def _distinctive(phrases: pd.Series) -> list[str]:
    """Those that would not turn up in a report by chance, as "12" or "high" would."""
    joined, spaced = phrases.str.replace(" ", ""), phrases.str.contains(" ", regex=False)
    length, digits, letters = joined.str.len(), joined.str.isdigit(), joined.str.isalpha()
    # A script with no capitals, such as Chinese, is never the report's own wording.
    foreign = joined.str.lower() == joined.str.upper()
    chosen = (~digits & ~letters & (length >= 3)) | (digits & (length >= 6 + 2 * spaced))
    chosen |= letters & ((spaced & (length >= 5)) | (length >= 12) | foreign)
    return list(phrases[chosen].tolist())


def _single_words(phrases: pd.Series) -> list[str]:
    return list(phrases[phrases.str.isalpha() & (phrases.str.len() >= 3)].tolist())


def _hashes(phrases: Iterable[str]) -> NDArray[np.uint64]:
    return pd.util.hash_array(np.array(list(phrases), dtype=object), categorize=False)


def _lone_extremes(values: NDArray[Any], data: Dataset) -> Iterator[float]:
    for sign in (1, -1):
        rows = extreme_rows(sign * values, data.subjects)
        for value in np.unique(values[rows]).tolist():
            if _has_many_digits(value, len(data)):
                holders = data.subjects[rows[values[rows] == value]]
                if len(np.unique(holders)) < FEWEST_SUBJECTS:
                    yield abs(value)


def _has_many_digits(value: float, rows: int) -> bool:
    """Enough that no count or statistic would equal it by chance. Nines stand for a blank."""
    digits = f"{abs(value):.12g}".replace(".", "").strip("0")
    return len(digits) >= 5 and len(set(digits[:-1])) > 1 and (value % 1 > 0 or abs(value) > rows)


def _plots_rows(series: Series, data: Dataset) -> bool:
    """Whether it has a point for each of many rows, at that row's own measurement."""
    if len(series.x) < _FEWEST_POINTS:
        return False
    columns = numeric_inputs(data).values()
    for axis in (series.x, series.y):
        points = np.unique([value for value in axis if value is not None])
        for values in (data.y, *columns):
            if len(points) >= _FEWEST_POINTS and points[len(points) // 2] in values:
                held = values[np.isin(values, points)]
                if len(np.unique(held)) == len(points) > len(held) / FEWEST_SUBJECTS:
                    return True
    return False
