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
    Ints,
    LevelCoding,
    Mask,
    TableBlock,
    count_distinct,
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
    x, listed, terms = encoder.transform(train.x), list(_contrasts(encoder)), []
    personal = {each.column for each in train.identifiers if each.is_personal}
    among_events = _varies(x[event], train.subjects[event])
    among_all = among_events.copy()
    among_all[~among_events] = _varies(x[:, ~among_events], train.subjects)
    contrasts = np.zeros((len(listed), encoder.width))
    for contrast, (_, _, signs, _) in zip(contrasts, listed, strict=True):
        contrast[list(signs)] = list(signs.values())
    estimates = fit.estimates(contrasts, train.clusters)
    for (column, comparison, signs, scale), found in zip(listed, estimates, strict=True):
        if column in personal or not among_all[list(signs)].all():
            continue
        if not among_events[list(signs)].all():
            found = Estimate.undefined("too few events")
        terms.append(Term(column, comparison, found / scale))
    return terms


def _varies(x: Floats, subjects: Ints) -> Mask:
    """For each column, whether enough subjects have another value than its median."""
    if not len(x):
        return np.zeros(x.shape[1], dtype=bool)
    counts = [count_distinct(subjects[values != np.median(values)]) for values in x.T]
    return np.array(counts) >= FEWEST_SUBJECTS


def _contrasts(encoder: Encoder) -> Iterator[tuple[str, str, dict[int, int], float]]:
    """Each column's comparisons, with the signs of the encoded columns in them, and their unit."""
    start = 0
    for coding in encoder.codings:
        last = start + coding.width - 1
        if isinstance(coding, LevelCoding) and coding.levels:
            first, *others = coding.levels
            for at, level in enumerate(others, start + 1):
                yield coding.column, f'"{level}" against "{first}"', {at: 1, start: -1}, 1
            if coding.flag_missing:
                yield coding.column, f'blank against "{first}"', {last: 1, start: -1}, 1
        else:
            if not isinstance(coding, LevelCoding) and coding.scale > 0:
                yield coding.column, "per unit increase", {start: 1}, coding.scale
            if coding.flag_missing:
                yield coding.column, "blank against the average", {last: 1}, 1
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
        columns=(
            "Input",
            "Comparison",
            "Hazard ratio (95% interval)",
            "Coefficient",
            "Standard error",
        ),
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
