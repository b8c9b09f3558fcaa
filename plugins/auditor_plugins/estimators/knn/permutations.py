"""Tests of whether neighbours share an environment more often than chance would have it.

Environments are permuted among rows that are alike in whatever is held fixed. Where no such rows
exist there is no valid test, and the p-value is NaN.
"""

import math

import numpy as np
import pandas as pd
from scipy import sparse, stats

from auditor.api import Floats, Ints
from auditor_plugins.estimators.knn.space import Space

_PERMUTATIONS = 300
_MOST_ENVIRONMENTS = 8
_STRATUM = 4
_MOST_LEVELS = 20
_MOST_CONTINUOUS = 2
_LINKS_ALONG_TARGET = 100


def p_values(space: Space, links: dict[str, Ints], blind: bool, seed: int) -> dict[str, float]:
    """By field of `Information`."""
    rng, rows = np.random.default_rng(seed), len(space)
    by_size = np.argsort(np.argsort(-np.bincount(space.codes["e"]), kind="stable"))
    environment = by_size[space.codes["e"]].clip(max=_MOST_ENVIRONMENTS - 1)

    def test(neighbours: Ints, strata: Ints | None) -> float:
        return math.nan if strata is None else _test(environment, neighbours, strata, rng)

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


def _test(environment: Ints, neighbours: Ints, strata: Ints, rng: np.random.Generator) -> float:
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
