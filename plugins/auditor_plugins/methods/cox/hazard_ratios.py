"""A fitted Cox model's coefficients, as hazard ratios in the columns' own units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from auditor.api import (
    FEWEST_SUBJECTS,
    Dataset,
    Encoder,
    Estimate,
    Floats,
    LevelCoding,
    Mask,
    TableBlock,
)
from auditor.api.formats import format_count
from auditor_plugins.methods.cox.regression import EVENTS_PER_COEFFICIENT, CoxRegression

_MOST_ROWS = 40


@dataclass(frozen=True)
class Term:
    column: str
    comparison: str
    log_ratio: Estimate


def terms_of(encoder: Encoder, fit: CoxRegression, train: Dataset, event: Mask) -> list[Term]:
    """A level is compared with the commonest. `event` marks the rows whose event was fitted.

    Left out are columns that name people, and comparisons with a side of very few subjects.
    """
    x, terms = encoder.transform(train.x), []
    personal = {each.column for each in train.identifiers if each.is_personal}

    def is_seen(position: int, rows: Mask | slice) -> bool:
        values, subjects = x[rows, position], train.subjects[rows]
        unusual = values != np.median(values) if len(values) else slice(0)
        return len(np.unique(subjects[unusual])) >= FEWEST_SUBJECTS

    for column, comparison, factors in _contrasts(encoder):
        if column in personal or not all(is_seen(at, slice(None)) for at in factors):
            continue
        if all(is_seen(at, event) for at in factors):
            contrast: Floats = np.zeros(encoder.width)
            contrast[list(factors)] = np.sign(list(factors.values()))
            found = fit.estimate(contrast, train.clusters).unpaired() * max(factors.values())
        else:
            found = Estimate.undefined("too few events")
        terms.append(Term(column, comparison, found))
    return terms


def _contrasts(encoder: Encoder) -> Iterator[tuple[str, str, dict[int, float]]]:
    """Each column's comparisons, with the factor of each encoded column's coefficient in them."""
    start = 0
    for coding in encoder.codings:
        last = start + coding.width - 1
        if isinstance(coding, LevelCoding) and coding.levels:
            first, *others = coding.levels
            for at, level in enumerate(others, start + 1):
                yield coding.column, f'"{level}" against "{first}"', {at: 1, start: -1}
            if coding.flag_missing:
                yield coding.column, f'blank against "{first}"', {last: 1, start: -1}
        else:
            if not isinstance(coding, LevelCoding) and coding.scale > 0:
                yield coding.column, "for each 1 more", {start: 1 / coding.scale}
            if coding.flag_missing:
                yield coding.column, "blank against the average", {last: 1}
        start += coding.width


def hazard_ratio_table(
    terms: list[Term], train: Dataset, events: int, about: list[str], penalised: bool
) -> TableBlock:
    """`about` are sentences on how the model was fitted."""
    shown = sorted(sorted(range(len(terms)), key=lambda at: -_clarity(terms[at]))[:_MOST_ROWS])
    sentences = [
        f"Fitted on all {format_count(len(train), 'training row')}, with "
        f"{format_count(events, 'event')}.",
        *about,
        "Each ratio holds the other inputs fixed, and is an association, not a causal effect.",
    ]
    if penalised:
        sentences.append(
            "A ridge penalty pulls the ratios towards 1, so they have no intervals. Unless it is "
            f"set, there is one only with under {EVENTS_PER_COEFFICIENT} events for each "
            "coefficient."
        )
    else:
        sentences.append("Errors are robust: they allow for any weights and repeated subjects.")
    if len(shown) < len(terms):
        sentences.append(f"These are the {len(shown)} clearest of {len(terms):,}.")
    return TableBlock(
        title="Hazard ratios of the Cox model",
        caption=" ".join(sentences),
        columns=("Input", "Comparison", "Hazard ratio (95% interval)", "Coefficient", "Its error"),
        rows=tuple(_cells(terms[at]) for at in shown),
    )


def _clarity(term: Term) -> float:
    found = term.log_ratio
    error = found.standard_error if found.standard_error > 0 else 1.0
    return -1.0 if math.isnan(found.value) else abs(found.value) / error


def _cells(term: Term) -> tuple[str, ...]:
    found = term.log_ratio
    if found.undefined_because:
        return term.column, term.comparison, f"not estimated: {found.undefined_because}", "", ""
    # Enough digits to tell a ratio for a small unit, such as 1.0002, from 1.
    size = max(abs(found.value), np.nan_to_num(found.standard_error), 1e-9)
    digits = max(3, 2 - math.floor(math.log10(size)))
    logs = np.array([found.value, found.low, found.high]).clip(max=700)
    ratio, low, high = (f"{r:.{digits}f}" if 1e-3 < r < 1e4 else f"{r:.1e}" for r in np.exp(logs))
    coefficient = f"{found.value:.{digits}f}"
    if math.isnan(found.standard_error):
        return term.column, term.comparison, ratio, coefficient, ""
    error = f"{found.standard_error:.{digits}f}"
    return term.column, term.comparison, f"{ratio} ({low} to {high})", coefficient, error
