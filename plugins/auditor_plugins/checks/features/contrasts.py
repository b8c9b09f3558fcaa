"""Tests each feature's effect in each group against its effect in the other groups."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from auditor.api import Floats
from auditor.api.stats import Z_95, design_effect, sum_by
from auditor_plugins.checks.features.pooled_fit import EffectsProblem, Linearised

_ENTRY_P = 0.01
_MOST_CANDIDATE_COLUMNS = 900
_MOST_CHANGE_COLUMNS = 400
# So many values stay in the processor's cache while they are worked on.
_VALUES_AT_ONCE = 200_000


@dataclass(frozen=True)
class Contrasts:
    """Each array is (features, groups compared). Two groups make one comparison.

    A size is the root mean square difference, on the link scale, between the feature's
    contributions in the group and elsewhere, over the rows where they overlap.
    """

    size: Floats
    low: Floats
    high: Floats
    p_value: Floats


def contrast_all(problem: EffectsProblem, fit: Linearised, changed: list[int]) -> Contrasts:
    """Every feature, given that the effects of the `changed` ones, other than itself, may vary."""
    given, owner = _change_columns(problem, fit, changed)
    gram = _ridged(given @ given.T)
    response = fit.response.astype(np.float32)
    noise = _Noise(problem, fit, response - linalg.solve(gram, given @ response) @ given)
    compared = fit.group_residuals[1:] if len(fit.group_residuals) == 2 else fit.group_residuals
    masses = np.vecdot(compared, compared) + 1e-9
    results = np.full((4, len(problem.columns), len(compared)), np.nan)

    def fill(features: list[int], kept: Floats, inverse: Floats) -> None:
        shapes, grams, scores = problem.basis(features), [], []
        for residual, mass in zip(compared, masses, strict=True):
            plain = shapes * residual
            own = (plain @ kept.T @ -inverse).astype(np.float32) @ kept
            own += plain
            centred = np.subtract(shapes, (plain @ residual / mass)[:, None], out=plain)
            centred *= residual
            centred, own = (a.reshape(len(features), -1, len(response)) for a in (centred, own))
            grams.append([_gram(centred), _gram(own), *noise.variances(own)])
            scores.append(own @ response)
        stacked = np.swapaxes(grams, 0, 1), np.array(scores, dtype=float)
        results[:, features] = _contrast(*stacked, masses.astype(float)).swapaxes(1, 2)

    inverse = linalg.inv(gram)
    widths = [0 if at in changed else len(c.basis) for at, c in enumerate(problem.columns)]
    for width in set(widths) - {0}:
        alike = [at for at, each in enumerate(widths) if each == width]
        # Each block reads all of `given`, so it should not be much smaller.
        step = max(1, max(_VALUES_AT_ONCE, given.size // 4) // (width * len(response)))
        for start in range(0, len(alike), step):
            fill(alike[start : start + step], given, inverse)
    for feature in changed:
        others = owner != feature
        fill([feature], given[others], linalg.inv(gram[np.ix_(others, others)]))
    return Contrasts(*results)


def choose_changes(problem: EffectsProblem, fit: Linearised, candidates: list[int]) -> list[int]:
    """Forwards, so that a feature that is only correlated with a changing one is passed over."""
    widths = np.array([len(problem.columns[at].basis) for at in candidates])
    widths *= len(fit.group_residuals) - 1
    candidates = candidates[: max(1, int((widths.cumsum() <= _MOST_CANDIDATE_COLUMNS).sum()))]
    columns, owner = _change_columns(problem, fit, candidates)
    joined = np.vstack([columns, fit.response.astype(np.float32)])
    gram, owner = _ridged(joined @ joined.T), np.append(owner, -2)
    room = min(_MOST_CHANGE_COLUMNS, problem.effective // 4)

    rows = len(problem.y) / design_effect(problem.sampling)

    def strength(feature: int) -> float:
        own = owner == feature
        explained = gram[-1, own] @ np.linalg.solve(gram[np.ix_(own, own)], gram[own, -1])
        statistic = explained / max(gram[-1, -1] - explained, 1e-12) * rows
        # Wilson and Hilferty's normal score, since chi-squared p-values underflow.
        spread = 2 / (9 * own.sum())
        return float((np.cbrt(statistic / own.sum()) - 1 + spread) / np.sqrt(spread))

    chosen: list[int] = []
    latest = -1
    while True:
        own, rest = owner == latest, owner != latest
        across = gram[np.ix_(own, rest)]
        gram = gram[np.ix_(rest, rest)] - across.T @ np.linalg.solve(gram[np.ix_(own, own)], across)
        owner, room = owner[rest], room - own.sum()
        scores = {at: strength(at) for at in candidates if 0 < (owner == at).sum() <= room}
        latest = max(scores, key=scores.__getitem__, default=-1)
        if latest < 0 or scores[latest] < -special.ndtri(_ENTRY_P):
            return chosen
        chosen.append(latest)


def _change_columns(
    problem: EffectsProblem, fit: Linearised, features: list[int]
) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """(k, n) terms for the groups' intercepts and these features' changes, and whose each is."""
    free = fit.group_residuals[1:]
    terms = (problem.basis(features)[:, None] * free).reshape(-1, free.shape[1])
    widths = [1, *(len(problem.columns[at].basis) for at in features)]
    return np.vstack([free, terms]), np.repeat([-1, *features], np.multiply(widths, len(free)))


def _ridged(gram: Floats) -> Floats:
    """Invertible in spite of float32 rounding and of levels that a group lacks."""
    return np.asarray(gram + np.diag(1e-5 * gram.diagonal().astype(float) + 1e-6))


class _Noise:
    """Two variances of a score, of which tests take the larger.

    The observed one allows for subjects and uneven noise. The one that the model implies stays
    honest when a level or a class has only a few rows.
    """

    def __init__(self, problem: EffectsProblem, fit: Linearised, residual: Floats) -> None:
        residual = residual * np.sqrt(fit.optimism)
        spread = np.sqrt(np.bincount(problem.group, residual**2) / np.bincount(problem.group))
        spread = np.ones_like(spread) if fit.link == "logit" else spread.clip(1e-3)
        self._spread = (spread[problem.group] * np.sqrt(fit.noise)).astype(np.float32)
        self._residual = residual.astype(np.float32)
        self._unit = problem.unit if problem.units < len(residual) else None

    def variances(self, terms: Floats) -> tuple[Floats, Floats]:
        if self._unit is None:
            totals = terms * self._residual
        else:
            totals = sum_by(terms.reshape(-1, terms.shape[2]).T, self._unit, self._residual).T
            totals = np.ascontiguousarray(totals).reshape(*terms.shape[:2], -1)
        return _gram(totals), _gram(terms * self._spread)


def _gram(terms: Floats) -> Floats:
    """(features, k, k) of (features, k, n). A matrix product is slow for so few rows."""
    return np.asarray(np.vecdot(terms[:, :, None], terms[:, None]), dtype=float)


def _contrast(grams: Floats, score: Floats, masses: Floats) -> Floats:
    """The fields of `Contrasts`, as (4, groups, features), from a `score` (groups, features, k).

    `grams` is (4, groups, features, k, k): the sums of squares of a change's terms, those of what
    the other changes leave of them, and the score's two variances.
    """
    whole, left, variances = grams[0], grams[1], grams[2:]
    width, mass, score = score.shape[-1], masses[:, None, None, None], score[..., None]
    tiny = np.eye(width) * (1e-5 * mass + 1e-9)
    # In these coordinates the length of the estimated change is its size.
    to_change = np.linalg.cholesky(whole + tiny).mT @ np.linalg.inv(left + tiny) / np.sqrt(mass)
    length = np.linalg.norm(to_change @ score, axis=(-2, -1))
    variances = variances + 1e-2 * tiny
    statistic = (score * np.linalg.solve(variances, score)).sum(axis=(-2, -1)).min(axis=0)
    spectrum = np.linalg.eigvalsh(to_change @ variances @ to_change.mT).max(axis=0).clip(0)
    size = np.sqrt((length**2 - spectrum.sum(axis=-1)).clip(0))
    half = Z_95 * np.sqrt(spectrum[..., -1])
    p_value = special.chdtrc(width, statistic.clip(0))
    return np.array([size, (size - half).clip(0), length + half, p_value])
