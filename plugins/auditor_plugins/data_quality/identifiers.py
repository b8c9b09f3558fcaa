"""Columns that name a row or a subject, and measure nothing."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from auditor.api import Dataset, Finding, Floats, Ints
from auditor_plugins.inference.bases import percentiles
from auditor_plugins.inference.bins import is_category

_FEWEST_VALUES = 20
_FEWEST_SUBJECTS = 10
_MOST_ROWS_PER_SUBJECT = 50
_MOST_ROWS = 3000
_MOST_COMPARED = 30
_ID = r"(?:id|ids|identifier|key|nbr|no|nr|num|number|code|uuid)"
_PERSON = (
    r"(?:subject|subj|sub|patient|pat|pt|participant|person|individual|respondent|user|customer"
    r"|client|member|student|pupil|child|donor|case)"
)
_SUBJECT_NAME = re.compile(rf"(?:^| ){_PERSON} ?{_ID}$|^{_ID} ?{_PERSON}$|^(?:id|mrn|[epr]id)$")
_ID_NAME = re.compile(r"(?:^| )(?:id|identifier|key|nbr|uuid|mrn|index|row)$")


@dataclass(frozen=True)
class Identifiers:
    unique: dict[str, str]
    """What each column is, for a sentence."""
    subject: str | None
    """The covariate that looks like a repeated subject id, if no subject is tagged."""
    unit: Ints
    """The dataset's units, or those that `subject` gives."""

    @property
    def names(self) -> list[str]:
        return [*self.unique, *filter(None, [self.subject])]


def find_identifiers(data: Dataset) -> Identifiers:
    unique, repeated = {}, {}
    for name, values in data.x.items():
        known = values.dropna()
        if len(known) < _FEWEST_VALUES or not (is_category(known) or (known % 1 == 0).all()):
            continue
        distinct = known.nunique()
        if what := _unique_kind(_words(name), known, distinct, data.environment[values.notna()]):
            unique[str(name)] = what
        elif _FEWEST_SUBJECTS <= distinct < len(known) and not data.roles.subject:
            repeated[str(name)] = distinct
    evidence = {name: _subject_evidence(name, count, data) for name, count in repeated.items()}
    subject = max(evidence, key=evidence.__getitem__) if any(evidence.values()) else None
    if subject is None:
        return Identifiers(unique, None, data.unit)
    codes = pd.factorize(data.x[subject])[0]
    return Identifiers(unique, subject, np.where(codes < 0, codes.max() + 1 + data.unit, codes))


def _words(name: object) -> str:
    """In lower case and parted by spaces, so that PatientID and patient_id read alike."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", str(name)).lower()))


def _unique_kind(words: str, known: pd.Series, distinct: int, environment: Ints) -> str | None:
    of_subjects = _SUBJECT_NAME.search(words)
    if of_subjects and distinct < len(known):
        return None  # A subject's id that repeats at all is better tagged than ignored.
    named = of_subjects or _ID_NAME.search(words)
    if (is_category(known) or named) and distinct >= 0.95 * len(known):
        return f"has {distinct:,} different values in {len(known):,} rows, as an id does"
    if is_category(known) or distinct < _FEWEST_VALUES:
        return None
    numbers = known.to_numpy()
    # Files that were joined may each count from the start. A panel's years do not start at 1.
    restarts = numbers.min() in (0, 1) and _counts(numbers, environment)
    if restarts or _counts(numbers, np.zeros_like(environment)):
        return "numbers the rows: its whole numbers lie close together and never repeat"
    if distinct == len(numbers) >= 100 and 1e5 <= numbers.min() < numbers.max() / 5:
        same_width = len(f"{numbers.min():.0f}") == len(f"{numbers.max():.0f}")
        even = stats.uniform(numbers.min(), np.ptp(numbers))
        if same_width and stats.kstest(numbers, even.cdf).pvalue > 0.01:
            return "holds long, evenly spread numbers that never repeat, as an id does"
    return None


def _counts(numbers: Floats, within: Ints) -> bool:
    """A measurement has about one tie for every two pairs of neighbours. A counter has none."""
    order = np.lexsort((numbers, within))
    gaps = np.diff(numbers[order])[np.diff(within[order]) == 0]
    if not gaps.any():
        return False
    neighbours, ties = (gaps == gaps[gaps > 0].min()).sum(), (gaps == 0).sum()
    return bool(neighbours >= min(30, 0.8 * len(gaps)) and ties <= neighbours / 50)


def _subject_evidence(name: str, distinct: int, data: Dataset) -> float:
    """0 unless its name, its number of values or the likeness of its rows marks a subject id."""
    values, words = data.x[name], _words(name)
    if _SUBJECT_NAME.search(words):
        return 3 + distinct / len(data)
    if values.count() > _MOST_ROWS_PER_SUBJECT * distinct:
        return 0.0
    if re.fullmatch(_PERSON, words):
        return 3.0
    if is_category(values) and distinct >= max(500, 0.3 * values.count()):
        return 1.0
    return 1 + likeness if (likeness := _likeness(name, data)) >= 0.8 else 0.0


def _likeness(name: str, data: Dataset) -> float:
    """The share of other columns in which rows with the same value are near copies."""
    codes = pd.factorize(data.x[name])[0]
    rows = np.flatnonzero(codes >= 0)
    rows = rows[np.bincount(codes[rows])[codes[rows]] > 1]
    rows = rows[np.argsort(codes[rows], kind="stable")][:_MOST_ROWS]
    group = np.unique(codes[rows], return_inverse=True)[1]
    if group.max() + 1 < _FEWEST_SUBJECTS:
        return 0.0
    others = data.x.drop(columns=name).iloc[rows, :_MOST_COMPARED]
    columns = [data.y[rows], *(_as_numbers(values) for _, values in others.items())]
    ranks = percentiles(np.column_stack(columns))
    ranks = ranks[:, np.ptp(ranks, axis=0) > 0]
    means = pd.DataFrame(ranks).groupby(group).transform("mean").to_numpy()
    within = ((ranks - means) ** 2).sum(axis=0) / (len(rows) - group.max() - 1)
    copies = within < 0.2 * ranks.var(axis=0)
    if not is_category(data.x[name]):
        # Rows of the same age agree on the year of birth, but in order, as no id would have them.
        own = percentiles(data.x[name].to_numpy()[rows]) - 0.5
        copies &= (own @ ranks / len(rows)) ** 2 < 0.5 * own.var() * ranks.var(axis=0)
    return float(copies.mean()) if copies.sum() >= 2 else 0.0


def _as_numbers(values: pd.Series) -> Floats:
    if is_category(values):
        return np.asarray(pd.factorize(values)[0], dtype=float)
    return values.fillna(-np.inf).to_numpy()


def identifier_findings(found: Identifiers, data: Dataset) -> list[Finding]:
    findings = [
        Finding(
            code="identifier",
            outcome="concern",
            feature=name,
            message=f'"{name}" {what}. A model can use it only to recall rows, or their order.',
            advice="Ignore columns that only identify a row (--ignore).",
        )
        for name, what in found.unique.items()
    ]
    if found.subject:
        values = data.x[found.subject]
        message = (
            f'"{found.subject}" looks like a subject id: it has {values.nunique():,} values in '
            f"{values.count():,} rows. Untagged, it lets one subject's rows be both trained on and "
            "scored, which makes scores too good and intervals too narrow."
        )
        advice = f'If "{found.subject}" names subjects, tag it as the subject (--subject).'
        findings.insert(
            0,
            Finding(
                code="identifier",
                outcome="concern",
                feature=found.subject,
                message=message,
                advice=advice,
            ),
        )
    clear = Finding(code="identifier", outcome="clear", message="No covariate looks like an id.")
    return findings or [clear]
