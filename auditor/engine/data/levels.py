"""Names and orders the levels of a category."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from auditor.api import InputError, Ints, Mask, format_count, format_names
from auditor.engine.data.spellings import Spellings

# A column with more levels than this may hold ids or free text, so no note quotes it.
_MOST_QUOTED = 20
_DECIMAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_PADDED = re.compile(r"[+-]?0[0-9]")
# Ways to write the same two levels. Where a column mixes them, the first names the levels.
_TRUTH = (("False", "True"), ("0", "1"), ("no", "yes"), ("n", "y"), ("f", "t"))
_SEX = (("female", "male"), ("f", "m"))
_LETTERS = {"f", "m", "n", "t", "y"}
_YES, _NO = ("yes", "y", "true", "positive", "1"), ("no", "n", "false", "negative", "0")
_FILLER = r"(?i:(?:no|not)[ _-].*|none|na|nil|unknown|missing|anon(?:ymous)?|tbd|x+|[-–—]+)"
_FILLER_CODE = r"0+|-1|-?99+"


def categorise(spellings: Spellings, notes: list[str]) -> pd.Categorical:
    """Spellings of one number or of one word become one level."""
    typed = spellings.texts.to_pylist()
    composed = [unicodedata.normalize("NFC", name) for name in typed]
    names = _merge_words(_merge_synonyms(_merge_numbers(composed), notes), spellings, notes)
    names = [
        text if literal else name
        for name, text, literal in zip(names, typed, spellings.literal, strict=True)
    ]
    if doubtful := spellings.listed(spellings.matching("(?i:na|none)") & ~spellings.literal):
        notes.append(
            f"{format_names(doubtful)} read as a level, not as missing "
            "(table.missing changes this)."
        )
    return as_categorical(names, spellings.codes)


def identify(spellings: Spellings, notes: list[str]) -> pd.Categorical:
    """Ids as they are spelled. Each row that has a filler in place of an id gets one of its own."""
    names, codes = spellings.texts.to_pylist(), spellings.codes.copy()
    if len(rows := np.flatnonzero(spellings.in_rows(id_fillers(spellings)))):
        own = [f"{names[codes[row]]} (row {row + 1})" for row in rows]
        codes[rows] = len(names) + np.arange(len(rows))
        names += own
        notes.append(
            f"a filler stands in place of an id in {format_count(len(rows), 'row')}, and each of "
            "them counts as a subject of its own (table.keep changes this)."
        )
    used, codes = np.unique(np.append(codes, -1), return_inverse=True)
    # Ids are many and their order means nothing, so they are sorted as plain text.
    place, levels = pd.factorize(pd.Index(names, dtype=str)[used[1:]], sort=True)
    return pd.Categorical.from_codes(np.append(-1, place)[codes[:-1]], levels)


def as_categorical(names: Sequence[str], codes: Ints) -> pd.Categorical:
    """Row i is `names[codes[i]]`, or missing if its code is -1. Names may repeat."""
    levels: pd.Index = pd.Index(sorted(set(names), key=_rank), dtype=str)
    positions = np.append(levels.get_indexer(pd.Index(names, dtype=str)), -1)
    return pd.Categorical.from_codes(positions[codes], levels)


def find_level(levels: list[str], typed: str) -> str | None:
    """The level that a user means by `typed`, such as "7" by "7.0"; None if it is not clear."""
    return match_levels(levels, [typed])[0]


def require_levels(levels: list[str], typed: Sequence[str], complaint: str) -> list[str]:
    """The level that a user means by each text. `complaint` goes before one that means none."""
    found = match_levels(levels, typed)
    if None in found:
        wrong = typed[found.index(None)]
        raise InputError(f'{complaint} "{wrong}". It has {format_names(levels, most=20)}.')
    return [level for level in found if level is not None]


def match_levels(
    levels: Sequence[str],
    texts: Sequence[str],
    *,
    exact: Collection[str] = (),
    zeros_matter: bool = False,
) -> list[str | None]:
    """The level that each text is a spelling of, whatever the other texts are.

    Levels and texts that are in `exact` match only as they are typed.
    """
    loose = [level for level in levels if level not in exact]
    by_key: dict[object, list[str]] = defaultdict(list)
    for level in loose:
        by_key[_folded(level)].append(level)
        if not zeros_matter and (number := _as_number(level)) is not None:
            by_key[number].append(level)
    if len(levels) == 2 and (pairs := _synonyms({_folded(level) for level in loose})):
        for words in zip(*pairs, strict=True):
            keys = {word.casefold() for word in words}
            for key in keys:
                by_key[key] = [level for level in loose if _folded(level) in keys]

    def match(text: str) -> str | None:
        keys = (_folded(_without_decimals(text.strip())), _as_number(text.strip()))
        return next((by_key[key][0] for key in keys if len(by_key.get(key, ())) == 1), None)

    known = set(levels)
    return [text if text in known else None if text in exact else match(text) for text in texts]


def has_padded_twins(levels: Sequence[str]) -> bool:
    """Whether two levels are the same number, as 7 and 007 are."""
    numbers = [Decimal(level) for level in levels if _DECIMAL.fullmatch(level)]
    return len(set(numbers)) < len(numbers)


def is_genotype(name: str) -> bool:
    """In AA, Aa and aa the case is the meaning."""
    return len(name) == 2 and name.isalpha() and name[0].casefold() == name[1].casefold()


def are_no_and_yes(names: Sequence[str]) -> bool:
    """Whether these are two words for no and yes, in that order."""
    return len(names) == 2 and names[0].casefold() in _NO and names[1].casefold() in _YES


def as_truth(text: str) -> float:
    """1 for "true" or "yes", 0 for "false" or "no", and otherwise NaN."""
    return {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}.get(text.casefold(), np.nan)


def id_fillers(spellings: Spellings) -> Mask:
    """Spellings that stand for "no id": they repeat, and are unlike the ids in form or in count."""
    counts, with_digit = spellings.counts, spellings.containing(r"\d")
    word, code = spellings.matching(_FILLER), spellings.matching(_FILLER_CODE)
    unlike = ~with_digit & (with_digit.sum() >= 0.8 * len(counts))
    usual = counts[~(word | code | unlike)]
    if not len(usual):
        return np.zeros(len(counts), bool)
    # One subject can have many rows too, so a count alone never makes a filler.
    too_many = counts > np.where(code, 3, 1) * usual.max()
    fillers = (word & unlike) | ((word | code | unlike) & too_many)
    return np.asarray(fillers & (counts > 1) & ~spellings.literal)


def _synonyms(keys: set[str]) -> tuple[tuple[str, str], ...] | None:
    """The ways to write two levels, if all these keys are of one family of them."""
    for family in (_SEX, _TRUTH):
        pairs = [{word.casefold() for word in pair} for pair in family]
        # N and T may be a node and a tumour, so a letter counts only beside its opposite.
        sure = {word for pair in pairs for word in pair if pair <= keys or word not in _LETTERS}
        if keys <= sure:
            return family
    return None


def _merge_synonyms(names: list[str], notes: list[str]) -> list[str]:
    """TRUE beside 1, or M beside male, become one level."""
    keys = {_folded(name) for name in names} if len(names) <= _MOST_QUOTED else set()
    if len(keys) <= 2 or (pairs := _synonyms(keys)) is None:
        return names
    level = {word.casefold(): pairs[0][at] for pair in pairs for at, word in enumerate(pair)}
    notes.append(f"{format_names(sorted(keys), 10)} were read as {format_names(pairs[0])}.")
    return [level[_folded(name)] for name in names]


def _merge_numbers(names: list[str]) -> list[str]:
    """7.0 becomes 7. 2.50 becomes 2.5, unless the column tells such codes apart."""
    shortest = [_shortest(name) for name in names]
    whole = [s if "." not in s else name for name, s in zip(names, shortest, strict=True)]
    only_numbers = all(_DECIMAL.fullmatch(name) for name in names)
    if only_numbers and len(set(shortest)) == len(set(whole)):
        return shortest
    return [_without_decimals(name) for name in names]


def _without_decimals(name: str) -> str:
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", name)


def _shortest(name: str) -> str:
    if _PADDED.match(name) or not _DECIMAL.fullmatch(name):
        return name
    digits = f"{Decimal(name):f}"
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def _merge_words(names: list[str], spellings: Spellings, notes: list[str]) -> list[str]:
    """Words that differ only in case, spacing or a last full stop take their commonest spelling."""
    keys = [_folded(name) for name in names]
    if set(keys) <= {"true", "false"}:
        return [key.title() for key in keys]
    groups: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for key, name, count, literal in zip(
        keys, names, spellings.counts, spellings.literal, strict=True
    ):
        if not literal and not is_genotype(key):
            groups[key][name] += int(count)
    merged = {
        name: min(group, key=lambda spelling: (-group[spelling], spelling))
        for group in groups.values()
        if len(group) > 1
        for name in group
    }
    if changed := [name for name, level in merged.items() if name != level]:
        pairs = ", ".join(f'"{name}" as "{merged[name]}"' for name in changed[:5])
        notes.append(
            "spellings that differ only in case, spacing or a full stop were read as one level "
            f"({pairs if len(groups) <= _MOST_QUOTED else f'{len(changed):,} of them'}; "
            "table.keep changes this)."
        )
    return [merged.get(name, name) for name in names]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().removesuffix(".").split())


def _as_number(name: str) -> Decimal | None:
    return Decimal(name) if _DECIMAL.fullmatch(name) else None


def _rank(name: str) -> tuple[bool, Decimal | int, str, str]:
    """Numbers by size, then words by the alphabet."""
    number = _as_number(name)
    return number is None, number or 0, name.casefold(), name
