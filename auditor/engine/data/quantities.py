"""Numbers as people write them: with a unit, as a bound, or in the brackets of a debt."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from auditor.api import Floats, InputError, Mask, Option
from auditor.engine.data.levels import as_truth
from auditor.engine.data.reading import ColumnReading
from auditor.engine.data.spellings import NUMBER, Spellings

_WORD = "[A-Za-zµμ°²³]"
_PER = r"(?:/[\w.^*µμ²³]+)"
_UNIT = (
    rf"\s*(?:[%‰$€£¥]|{_WORD}+(?: {_WORD}+)?{_PER}*|{_PER}+|[cmµμ]?m\^?[23])"
    rf"|(?:\s+|\s*[x×]\s*)10[\^*E]\d+{_PER}+"
)
_QUANTITY = (
    r"^(?P<bound>[<>≤≥]=?)?\s*(?P<before>\(|-?)(?P<currency>[$€£¥]?)\s*"
    rf"(?P<number>{NUMBER})(?P<plus>\s*\+)?(?P<unit>{_UNIT})?(?P<after>\)?)$"
)
# "12B", "5k" and "3RD" may be codes or thousands, unlike "12mm" and "12 B".
_DOUBTFUL_UNIT = rf"{NUMBER}(?:[a-z]|[A-Z][A-Za-z]*)"


@dataclass(frozen=True)
class Quantities:
    """A column's spellings as numbers. Each array has an entry for each spelling."""

    spellings: Spellings
    numbers: Floats
    """NaN where the spelling is no number."""
    units: NDArray[np.object_]
    """Each in its plainest spelling. Empty where there is none."""
    bounded: Mask
    """Such as "<5" and "89+"."""
    typed_units: dict[str, str]
    """How the column first spells each of `units`."""

    @classmethod
    def of(cls, spellings: Spellings) -> Self:
        numbers = spellings.numbers()
        units, bounded = np.full(len(numbers), "", object), np.zeros(len(numbers), bool)
        written = np.flatnonzero(np.isnan(numbers) & spellings.matching(_QUANTITY))
        parts = pc.extract_regex(spellings.texts.take(written), _QUANTITY).to_pylist()
        typed: dict[str, str] = {}
        for at, part in zip(written, parts, strict=True):
            # Accountants put a debt in brackets. "(5)" may as well be a doubt or a footnote.
            money = part["currency"] or part["number"][-3:-2] == "."
            if part["before"] + part["after"] in ("", "-", "()" if money else ""):
                numbers[at] = float(part["number"]) * (-1 if part["before"] else 1)
                unit = (part["currency"] + part["unit"]).strip()
                units[at] = _plainest(unit)
                typed.setdefault(units[at], unit)
                bounded[at] = bool(part["bound"] or part["plus"])
        return cls(spellings, numbers, units, bounded, typed)

    @property
    def bare(self) -> Mask:
        """Numbers with no unit."""
        return np.asarray((self.units == "") & ~np.isnan(self.numbers))

    def count_units(self) -> Counter[str]:
        """How many cells have each unit."""
        counts: Counter[str] = Counter()
        for at in np.flatnonzero(self.units != ""):
            counts[self.units[at]] += int(self.spellings.counts[at])
        return counts

    def shared_unit(self) -> str | None:
        """The unit, if there is just one and it cannot be part of a code."""
        units = self.count_units()
        doubtful = self.spellings.matching(_DOUBTFUL_UNIT) & (self.units != "")
        if len(units) != 1 or (doubtful.any() and (self.bare & ~self.bounded).any()):
            return None
        return next(iter(units))

    def has_two_sizes(self, unit: str) -> bool:
        """Whether numbers with this unit are unlike the bare ones, as "6 months" is among years."""
        sizes, exact = np.abs(self.numbers), ~self.bounded
        groups = [sizes[which & exact] for which in (self.bare, self.units == unit)]
        if len(groups[0]) <= 2 or not len(groups[1]):
            return False
        low, high = np.quantile(groups[0], [0.05, 0.95])
        return not low <= np.median(groups[1]) <= high

    def bare_to_percent(self) -> Literal[1, 100] | None:
        """Whether the bare numbers beside 55% are written as 55 or as 0.55."""
        sizes = np.abs(self.numbers)
        bare, percent = self.bare & (sizes > 0), sizes[(self.units == "%") & (sizes > 0)]
        if not bare.any() or not len(percent):
            return 1 if bare.any() else None
        ratio = np.median(percent) / np.median(sizes[bare])
        factor: Literal[1, 100] = 100 if ratio > 10 else 1
        # Numbers that are like the per cents only on the other scale show that both are in use.
        like = {
            each: (sizes * each >= percent.min() / 3) & (sizes * each <= percent.max() * 3)
            for each in (1, 100)
        }
        other = bare & ~like[factor] & like[100 // factor]
        if 5 < ratio < 20 or self.spellings.rows(other) > 0.1 * self.spellings.rows(bare):
            raise InputError(
                f'Column "{self.spellings.name}" has per cents beside numbers such as '
                f"{self.spellings.locate(other if other.any() else bare)}, which may be per cents "
                "or shares of 1. Write them all in one way, or leave the column out.",
                Option("ignore", (self.spellings.name,)),
            )
        return factor

    def on_scale(self, reading: ColumnReading) -> Floats:
        """Each spelling in the column's unit. NaN for another unit, and for what is no number."""
        numbers = np.where(self.bare | (self.units == reading.unit), self.numbers, np.nan)
        if reading.bare_to_percent == 100:
            numbers[self.bare] = np.round(numbers[self.bare] * 100, 10)  # 0.55 * 100 is not 55.
        if reading.zero_or_one:
            words = np.isnan(numbers)
            numbers[words] = [as_truth(text) for text in self.spellings.listed(words)]
        return numbers


def _plainest(unit: str) -> str:
    """One spelling for "mg/dL" and "mg/dl", and for "year" and "years"."""
    key = "".join(unit.casefold().split()).lstrip("x×")
    return key.removesuffix("s") if len(key) > 2 and key.isalpha() else key
