"""Recognises columns that name rows or people, by their names and by their values."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import Floats, Identifier, Ints, Roles
from auditor.api.stats import is_category

_FEWEST_VALUES = 20
_FEWEST_SUBJECTS = 10
_MOST_ROWS_PER_SUBJECT = 50
_MOST_ROWS = 3000
_MOST_COMPARED = 30

ID_WORD = r"(?:id|ids|identifier|key|nbr|no|nr|num|number|code|uuid|name)"
_HUMAN = r"(?:subject|subj|patient|participant|person|individual|respondent)"
_PERSON = rf"(?:{_HUMAN}|sub|pat|pt|user|customer|client|member|student|pupil|child|donor|case)"
_STAFF = r"(?:doctor|physician|clinician|surgeon|nurse|therapist|teacher|mother|father|parent)"
_SUBJECT_ID = re.compile(
    rf"(?:^| ){_PERSON} ?{ID_WORD}$|^{ID_WORD} ?(?:of )?{_PERSON}$"
    r"|^(?:id|[epr]id|usubjid|ptid|record id|full ?name)$|(?:^| )(?:mrn|ssn|nhs (?:no|number))$"
)
_SUBJECT = re.compile(rf"{_PERSON}|name")
_ROW_ID = re.compile(r"(?:^| )(?:id|identifier|key|nbr|uuid|mrn|index|row)$")
_PERSONAL = re.compile(
    r"(?:^| )(?:(?:first|last|given|family|sur|fore|middle|maiden|nick) ?names?|initials"
    rf"|e ?mail|(?:tele)?phone|address|{_STAFF}(?: ?{ID_WORD})?)$"
)
_PLACE = re.compile(r"site|hosp|cent(?:re|er)|clinic|ward|school|city|count[ry]|region|scanner")
# An e-mail address, "Ada Lovelace", "Lovelace, Ada", or a long run of hexadecimal digits.
_PERSONAL_VALUE = r".+@.+\..+|[A-Z][^\W\dA-Z]+,? [A-Z][^\W\dA-Z]+|[0-9a-fA-F-]{16,}"


def find_identifiers(
    columns: Mapping[str, pd.Series], y: NDArray[np.generic], environment: Ints, roles: Roles
) -> list[Identifier]:
    """Among these typed columns. One at most is a "subject", and none if a subject is tagged."""
    found, evidence = {}, {}
    for name, values in columns.items():
        if name in roles.embedding or _has_fractions(values[:100]) or _has_fractions(values):
            continue
        known = values.dropna()
        words, distinct = name_words(name), known.nunique()
        where = environment[values.notna()]
        if len(known) >= _FEWEST_VALUES and (unique := _unique(name, known, distinct, where)):
            found[name] = unique
        elif distinct >= _FEWEST_SUBJECTS:
            if not roles.subject and distinct < len(known):
                evidence[name] = _subject_evidence(name, distinct, columns, y, roles)
            by_values = name not in roles.categorical and not _PLACE.search(words)
            if named_like_people(name) or (by_values and _written_like_people(known, distinct)):
                found[name] = Identifier(name, "people", "seems to name people")
    if any(evidence.values()):
        name = max(evidence, key=evidence.__getitem__)
        size = f"{columns[name].nunique():,} values in {columns[name].count():,} rows"
        found[name] = Identifier(name, "subject", f"looks like a subject id: it has {size}")
    return list(found.values())


def named_like_people(name: str) -> bool:
    """Whether a column's name says that it holds people's ids, names or addresses."""
    words = name_words(name)
    return bool(_SUBJECT_ID.search(words) or _SUBJECT.fullmatch(words) or _PERSONAL.search(words))


def named_like_subjects(name: str) -> bool:
    """Stricter: no site, firm or device would be listed under this name."""
    return bool(re.fullmatch(rf"{_HUMAN}(?: ?{ID_WORD})?|mrn|ssn|usubjid", name_words(name)))


def name_words(name: str) -> str:
    """In lower case and parted by spaces, so that PatientID and patient_id read alike."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))


def _has_fractions(values: pd.Series) -> bool:
    return not is_category(values) and bool((values.to_numpy() % 1 > 0).any())


def _unique(name: str, known: pd.Series, distinct: int, environment: Ints) -> Identifier | None:
    """An identifier with a value of its own for each row."""
    of_subjects = _SUBJECT_ID.search(name_words(name))
    if of_subjects and distinct < len(known):
        return None  # A subject's id that repeats at all is better tagged than ignored.
    named = of_subjects or _ROW_ID.search(name_words(name))
    if (is_category(known) or named) and distinct >= 0.95 * len(known):
        sign = f"has {distinct:,} different values in {len(known):,} rows, as an id does"
        return Identifier(name, "row", sign)
    if is_category(known) or distinct < _FEWEST_VALUES:
        return None
    numbers = known.to_numpy()
    # Files that were joined may each count from the start. A panel's years do not start at 1.
    restarts = numbers.min() in (0, 1) and _counts(numbers, environment)
    if restarts or _counts(numbers, np.zeros_like(environment)):
        sign = "numbers the rows: its whole numbers lie close together and never repeat"
        return Identifier(name, "row" if numbers.min() >= 1e4 else "counter", sign)
    if distinct == len(numbers) >= 100 and 1e5 <= numbers.min() < numbers.max() / 5:
        from scipy import stats

        same_width = len(f"{numbers.min():.0f}") == len(f"{numbers.max():.0f}")
        even = stats.uniform(numbers.min(), np.ptp(numbers))
        if same_width and stats.kstest(numbers, even.cdf).pvalue > 0.01:
            sign = "holds long, evenly spread numbers that never repeat, as an id does"
            return Identifier(name, "row", sign)
    return None


def _counts(numbers: Floats, within: Ints) -> bool:
    """A measurement has about one tie for every two pairs of neighbours. A counter has none."""
    order = np.lexsort((numbers, within))
    gaps = np.diff(numbers[order])[np.diff(within[order]) == 0]
    if not gaps.any():
        return False
    neighbours, ties = (gaps == gaps[gaps > 0].min()).sum(), (gaps == 0).sum()
    return bool(neighbours >= min(30, 0.8 * len(gaps)) and ties <= neighbours / 50)


def _written_like_people(known: pd.Series, distinct: int) -> bool:
    """Many levels that are written as names are, or as one prefix and a serial number."""
    if not is_category(known) or distinct < _FEWEST_VALUES:
        return False
    levels = pd.Series(known.unique()[:1000].tolist(), dtype=object)
    prefixes = levels.str.extract(r"^(\D+)\d[\d-]+$")[0].value_counts()
    serial = len(prefixes) <= 3 and prefixes.sum() >= 0.9 * len(levels)
    return bool(serial or levels.str.fullmatch(_PERSONAL_VALUE).mean() >= 0.8)


def _subject_evidence(
    name: str, distinct: int, columns: Mapping[str, pd.Series], y: NDArray[np.generic], roles: Roles
) -> float:
    """0 unless its name, its number of values or the likeness of its rows marks a subject id."""
    values, words = columns[name], name_words(name)
    if _SUBJECT_ID.search(words) or named_like_subjects(name):
        return 3 + distinct / len(values)
    if values.count() > _MOST_ROWS_PER_SUBJECT * distinct:
        return 0.0
    if _SUBJECT.fullmatch(words):
        return 3.0
    if name not in roles.covariates:
        return 0.0
    if is_category(values) and distinct >= max(500, 0.3 * values.count()):
        return 1.0
    others = [columns[other] for other in roles.covariates if other != name][:_MOST_COMPARED]
    return 1 + likeness if (likeness := _likeness(values, [pd.Series(y), *others])) >= 0.8 else 0.0


def _likeness(values: pd.Series, others: list[pd.Series]) -> float:
    """The share of the other columns in which rows with the same value are near copies."""
    codes = pd.factorize(values)[0]
    rows = np.flatnonzero(codes >= 0)
    rows = rows[np.bincount(codes[rows])[codes[rows]] > 1]
    rows = rows[np.argsort(codes[rows], kind="stable")][:_MOST_ROWS]
    group = np.unique(codes[rows], return_inverse=True)[1]
    if group.max() + 1 < _FEWEST_SUBJECTS:
        return 0.0
    ranks = np.column_stack([_centred_ranks(other.iloc[rows]) for other in others])
    ranks = ranks[:, np.ptp(ranks, axis=0) > 0]
    means = pd.DataFrame(ranks).groupby(group).transform("mean").to_numpy()
    within = ((ranks - means) ** 2).sum(axis=0) / (len(rows) - group.max() - 1)
    copies = within < 0.2 * ranks.var(axis=0)
    if not is_category(values):
        # Rows of the same age agree on the year of birth, but in order, as no id would have them.
        own = _centred_ranks(values.iloc[rows])
        copies &= (own @ ranks / len(rows)) ** 2 < 0.5 * own.var() * ranks.var(axis=0)
    return float(copies.mean()) if copies.sum() >= 2 else 0.0


def _centred_ranks(values: pd.Series) -> Floats:
    numbers = pd.Series(pd.factorize(values)[0]) if is_category(values) else values
    ranks = numbers.rank(na_option="top").to_numpy()
    return np.asarray(ranks - ranks.mean())
