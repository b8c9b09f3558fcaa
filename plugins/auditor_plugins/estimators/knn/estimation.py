"""Information, with its uncertainty, from the neighbour counts."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats

from auditor.api import Context, Decomposition, Estimate, Floats, Information, Ints, Sample
from auditor.api.stats import BITS_PER_NAT, Z_95, entropy
from auditor.neural.devices import choose_device, or_on_cpu
from auditor_plugins.estimators.knn.neighbours import Neighbourhoods, search
from auditor_plugins.estimators.knn.space import Space

_FEWEST_ROWS = 30
_LINKS = 15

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
_BLIND = (
    "The nearest-neighbour estimator is blind here: there are too many columns for the rows, so "
    "even neighbours lie over a standard deviation apart. Values that involve those columns may be "
    "far off, and nothing is ruled out. Use the estimator crossfit, or fewer columns."
)
_PERMUTATIONS = 300
_MOST_ENVIRONMENTS = 8
_STRATUM = 4
_MOST_LEVELS = 20
_MOST_CONTINUOUS = 2
_LINKS_ALONG_TARGET = 100


def estimate(sample: Sample, neighbours: int, max_rows: int, context: Context) -> Information:
    space = Space.of(sample, None, max_rows, context.seed)
    environment = space.codes["e"]
    if len(space) < _FEWEST_ROWS or not environment.any():
        unknown = dict.fromkeys(_SHIFTS, Estimate.undefined(_TOO_FEW, len(space)))
        return Information(**unknown, overlap=math.nan, notes=space.notes)
    found = _neighbourhoods(space, _SHIFTS, neighbours, _LINKS, context)
    raw = _estimates(space, found, _SHIFTS, ("xy", "e", ""))
    tests = p_values(space, found.links, found.blind, context.seed)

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

    notes = _notes(space, found)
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
        unknown = dict.fromkeys(_TERMS, Estimate.undefined(_TOO_FEW))
        return Decomposition(**unknown, notes=space.notes)
    found = _neighbourhoods(space, _TERMS, neighbours, 0, context)
    estimates = _estimates(space, found, _TERMS, ("xp", "ye", ""))
    return Decomposition(**estimates, notes=_notes(space, found))


def _subsets(formula: Formula) -> list[str]:
    """The four sets of variables whose densities give I(a;b|c), each with its letters in order."""
    a, b, c = formula
    return ["".join(sorted(letters)) for letters in (a + b + c, a + c, b + c, c)]


def _neighbourhoods(
    space: Space, formulas: dict[str, Formula], neighbours: int, links: int, context: Context
) -> Neighbourhoods:
    subsets = sorted({subset for formula in formulas.values() for subset in _subsets(formula)})
    # Distances come from matrix products, which need float64 to keep the tie-breaks apart.
    device = choose_device(context, len(space) ** 2, float64=True)
    work = partial(search, space, subsets, neighbours, links, context)
    return or_on_cpu(work, device, context.note)


def _notes(space: Space, found: Neighbourhoods) -> tuple[str, ...]:
    return (*space.notes, _BLIND) if found.blind else space.notes


def _estimates(
    space: Space, found: Neighbourhoods, formulas: dict[str, Formula], whole: Formula
) -> dict[str, Estimate]:
    """`whole` is all the information that blurring could hide, or move to another term."""
    hidden = max(0.0, float(_scores(found, whole).mean())) * found.blur / 2
    return {name: _estimate(space, found, formula, hidden) for name, formula in formulas.items()}


def _scores(found: Neighbourhoods, formula: Formula) -> Floats:
    joint, with_a, with_b, given = (found.logs[subset] for subset in _subsets(formula))
    return np.asarray((joint - with_a - with_b + given) * BITS_PER_NAT)


def _estimate(space: Space, found: Neighbourhoods, formula: Formula, hidden: float) -> Estimate:
    scores, rows = _scores(found, formula), len(space)
    value, variables = float(scores.mean()), "".join(formula)
    counted = all(name in space.codes for name in variables)
    if found.blind and not counted:
        return Estimate(value, n=rows)
    # Neighbours share their luck, which at most doubles the variance of the mean.
    error = float(scores.std()) * math.sqrt((1 if counted else 2) / rows)
    # The counts are off by up to a nat for a row that is alone in its cell. Exact counts also
    # vary by half a nat for each cell, even when their scores hardly do.
    cells = space.cells(variables).max() + 1
    bias = found.starved * BITS_PER_NAT + (cells * BITS_PER_NAT / (2 * rows) if counted else hidden)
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


def p_values(space: Space, links: dict[str, Ints], blind: bool, seed: int) -> dict[str, float]:
    """By field of `Information`."""
    rng, rows = np.random.default_rng(seed), len(space)
    by_size = np.argsort(np.argsort(-np.bincount(space.codes["e"]), kind="stable"))
    environment = by_size[space.codes["e"]].clip(max=_MOST_ENVIRONMENTS - 1)

    def test(neighbours: Ints, strata: Ints | None) -> float:
        return (
            math.nan if strata is None else _permutation_test(environment, neighbours, strata, rng)
        )

    together = np.zeros(rows, dtype=int)
    y = space.codes["y"] if "y" in space.codes else space.points["y"][:, 0]
    alike_in_y = space.codes["y"] if "y" in space.codes else _runs(y, together, _STRATUM)
    # The rows are in random order, so a stable sort breaks ties at random.
    order = np.argsort(y, kind="stable")
    ahead = np.arange(1, min(_LINKS_ALONG_TARGET, rows // 10) + 1)
    along_y = order[(np.argsort(order)[:, None] + ahead) % rows]
    return {
        "label": test(along_y, together),
        "covariate": test(links["x"], together),
        "conditional_covariate": test(links["xy"], alike_in_y),
        "concept": test(links["xy"], _alike_in_inputs(space.x, blind)),
        "dataset": test(links["xy"], together),
    }


def _alike_in_inputs(x: pd.DataFrame, blind: bool) -> Ints | None:
    """Strata of rows with the same levels, and next to each other in the continuous columns."""
    numeric = x.select_dtypes("number")
    continuous = numeric.loc[:, numeric.nunique() > _MOST_LEVELS]
    if continuous.shape[1] > (0 if blind else _MOST_CONTINUOUS):
        return None
    strata = np.zeros(len(x), dtype=int)
    for name in x.columns:
        levels = x[name].isna() if name in continuous else x[name]
        codes = pd.factorize(levels, use_na_sentinel=False)[0]
        strata = pd.factorize(strata * len(x) + codes)[0]
    for position, (_, values) in enumerate(continuous.items()):
        # With two columns, strips along the first are cut along the second into about squares.
        last = position == continuous.shape[1] - 1
        size = _STRATUM if last else np.sqrt(_STRATUM * np.bincount(strata))[strata].astype(int)
        strata = _runs(values.to_numpy(), strata, size)
    return strata


def _runs(values: Floats | Ints, groups: Ints, size: Ints | int) -> Ints:
    """Each group, cut into runs of `size` rows in the order of `values`."""
    rank = pd.Series(values).groupby(groups).rank(method="first", na_option="top").to_numpy(int) - 1
    return np.asarray(pd.factorize(groups * len(groups) + rank // size)[0])


def _permutation_test(
    environment: Ints, neighbours: Ints, strata: Ints, rng: np.random.Generator
) -> float:
    rows, links = neighbours.shape
    member = pd.get_dummies(environment, dtype=float)
    residuals = (member - member.groupby(strata).transform("mean")).to_numpy(np.float32)
    # With two environments, one column says everything.
    residuals = residuals[:, :1] if residuals.shape[1] == 2 else residuals
    starts = np.arange(rows + 1) * links
    edges = np.ones(rows * links, np.float32), neighbours.ravel(), starts
    graph = sparse.csr_array(edges, shape=(rows, rows))

    def agreement(values: Floats) -> float:
        return float((values * (graph @ values)).sum())

    place, shuffled, null = np.argsort(strata, kind="stable"), residuals.copy(), []
    for _ in range(_PERMUTATIONS):
        shuffled[place] = residuals[np.argsort(strata + rng.random(rows))]
        null.append(agreement(shuffled))
    observed, spread = agreement(residuals), float(np.std(null))
    # A little is allowed for rounding, so that equal statistics count as equal.
    as_large = int((np.array(null) >= observed - 1e-3).sum())
    if as_large or not spread:
        return (as_large + 1) / (_PERMUTATIONS + 1)
    # Beyond every permutation, the tail is Pearson's type III, as in Mielke's permutation tests.
    # Its spread and skew are taken about two standard errors high.
    skew = max(0.0, float(stats.skew(null))) * 1.3 + 0.3
    tail = stats.pearson3.sf(observed, skew, loc=np.mean(null), scale=1.1 * spread)
    return min(float(tail), 1 / (_PERMUTATIONS + 1))
