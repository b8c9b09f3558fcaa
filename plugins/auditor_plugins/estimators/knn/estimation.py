"""Information, with its uncertainty, from the neighbour counts."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import Context, Decomposition, Estimate, Floats, Information, Ints, Sample
from auditor.api.stats import BITS_PER_NAT, Z_95, entropy
from auditor_plugins.estimators.knn.neighbours import Neighbourhoods, search
from auditor_plugins.estimators.knn.permutations import p_values
from auditor_plugins.estimators.knn.space import Space

_FEWEST_ROWS = 30
_LINKS = 15
# The estimator is blind once neighbours lie a standard deviation apart.
_BLIND_BLUR = 1.0

# Each term is I(a;b|c), written as (a, b, c).
Formula = tuple[str, str, str]
_SHIFTS: dict[str, Formula] = {
    "label": ("y", "e", ""),
    "covariate": ("x", "e", ""),
    "conditional_covariate": ("x", "e", "y"),
    "concept": ("y", "e", "x"),
    "dataset": ("xy", "e", ""),
}
# Ŷ is a function of φ, so "xp" says what "x" does, and never loses sight of Ŷ.
_TERMS: dict[str, Formula] = {
    "predictive_information": ("p", "y", ""),
    "conditional_informativeness": ("xp", "y", "e"),
    "variation": ("xp", "e", "y"),
    "label_shift": ("y", "e", ""),
    "feature_shift": ("xp", "e", ""),
    "concept_shift": ("y", "e", "xp"),
    "residual": ("x", "y", "p"),
}
_TOO_FEW = f"nearest neighbours need {_FEWEST_ROWS} independent rows or subjects"


def estimate(sample: Sample, neighbours: int, max_rows: int, context: Context) -> Information:
    space = Space.of(sample, None, max_rows, context.seed)
    environment = space.codes["e"]
    if len(space) < _FEWEST_ROWS or not environment.any():
        unknown = dict.fromkeys(_SHIFTS, Estimate.undefined(_TOO_FEW, len(space)))
        return Information(**unknown, overlap=math.nan, notes=space.notes)
    found = search(space, _subsets(_SHIFTS), neighbours, _LINKS, context)
    counts = _Counts(space, found)
    raw = counts.estimates(_SHIFTS, ("xy", "e", ""))
    tests = p_values(space, found.links, counts.blind, context.seed)

    # Information is never negative or above the entropy. The chain rule is kept.
    most = entropy(environment)
    of_target = min(most, entropy(space.codes["y"])) if sample.discrete else most
    label = float(np.clip(raw["label"].value, 0, of_target))
    covariate = float(np.clip(raw["covariate"].value, 0, most))
    concept = float(np.clip(raw["dataset"].value - covariate, 0, min(of_target, most - covariate)))
    concept = max(concept, label - covariate)
    values = (label, covariate, covariate + concept - label, concept, covariate + concept)
    estimates = {}
    for (name, each), value in zip(raw.items(), values, strict=True):
        ceiling = of_target if name in ("label", "concept") else most
        value = max(0.0, value)
        high = float(np.fmin(ceiling, each.high + max(0.0, value - each.value)))
        low = 0.0 if tests[name] >= 0.05 else float(np.fmax(0, np.minimum(value, each.low)))
        estimates[name] = replace(each, value=value, low=low, high=high, p_value=tests[name])

    notes = counts.notes
    if math.isnan(tests["concept"]):
        notes += (
            "Concept shift has no p-value: nearest neighbours cannot hold this many continuous "
            "inputs fixed. The estimator crossfit can test it.",
        )
    return Information(**estimates, overlap=_overlap(environment, found.links["x"]), notes=notes)


def decompose(
    sample: Sample, prediction: NDArray[Any], neighbours: int, max_rows: int, context: Context
) -> Decomposition:
    space = Space.of(sample, prediction, max_rows, context.seed)
    if len(space) < _FEWEST_ROWS:
        return Decomposition(
            **dict.fromkeys(_TERMS, Estimate.undefined(_TOO_FEW)), notes=space.notes
        )
    counts = _Counts(space, search(space, _subsets(_TERMS), neighbours, 0, context))
    return Decomposition(**counts.estimates(_TERMS, ("xp", "ye", "")), notes=counts.notes)


def _named(*variables: str) -> str:
    return "".join(sorted("".join(variables)))


def _subsets(formulas: dict[str, Formula]) -> tuple[str, ...]:
    parts = [(a + b + c, a + c, b + c, c) for a, b, c in formulas.values()]
    return tuple(sorted({_named(each) for part in parts for each in part}))


@dataclass(frozen=True)
class _Counts:
    """What the neighbour counts show, and how far that can be trusted."""

    space: Space
    found: Neighbourhoods

    @property
    def blind(self) -> bool:
        return self.found.blur > _BLIND_BLUR

    @property
    def notes(self) -> tuple[str, ...]:
        warning = (
            "The nearest-neighbour estimator is blind here: there are too many columns for the "
            "rows, so even neighbours lie over a standard deviation apart. Values that involve "
            "those columns may be far off, and nothing is ruled out. Use the estimator crossfit, "
            "or fewer columns."
        )
        return (*self.space.notes, warning) if self.blind else self.space.notes

    def estimates(self, formulas: dict[str, Formula], whole: Formula) -> dict[str, Estimate]:
        """`whole` is all the information that blurring could hide, or move to another term."""
        hidden = max(0.0, float(self._scores(whole).mean())) * self.found.blur / 2
        return {name: self._estimate(formula, hidden) for name, formula in formulas.items()}

    def _scores(self, formula: Formula) -> Floats:
        (a, b, c), logs = formula, self.found.logs
        joint, with_a, with_b, given = (logs[_named(s)] for s in (a + b + c, a + c, b + c, c))
        return np.asarray((joint - with_a - with_b + given) * BITS_PER_NAT)

    def _estimate(self, formula: Formula, hidden: float) -> Estimate:
        scores, rows = self._scores(formula), len(self.space)
        value, variables = float(scores.mean()), "".join(formula)
        counted = all(name in self.space.codes for name in variables)
        if self.blind and not counted:
            return Estimate(value, n=rows)
        # Neighbours share their luck, which at most doubles the variance of the mean.
        error = float(scores.std()) * math.sqrt((1 if counted else 2) / rows)
        # The counts are off by up to a nat for a row that is alone in its cell. Exact counts also
        # vary by half a nat for each cell, even when their scores hardly do.
        cells = self.space.cells(variables).max() + 1
        bias = self.found.starved * BITS_PER_NAT + (
            cells * BITS_PER_NAT / (2 * rows) if counted else hidden
        )
        half = Z_95 * error + float(bias)
        return Estimate(value, value - half, value + half, n=rows, standard_error=error)


def _overlap(environment: Ints, links: Ints) -> float:
    """Half the mean squared difference of 1[e] between neighbours is Var(1[e]) once x is known."""
    share = np.bincount(environment) / len(environment)
    theirs = environment[links]
    mine = np.broadcast_to(environment[:, None], links.shape)
    apart = mine != theirs
    left = np.bincount(np.append(mine[apart], theirs[apart]), minlength=len(share)) / links.size / 2
    return min(1.0, float((left / (share * (1 - share))).min()))
