"""Tests a short series for one lasting change, whose start is not known.

The series is a level, plus a change, plus noise of known variance, plus a slow wander:

    x_b = μ + δ f_b + ε_b + u_b,    cov(u_a, u_b) = τ² exp(−|t_a − t_b| / ℓ)

`f` is a step, or a ramp that starts at some block. The wander is the serial dependence. For each
`f`, δ is tested by generalised least squares, and its p-value is averaged over the posterior of
(τ, ℓ), as Student's test averages over an unknown variance. The search over `f` is allowed for by
the Hunter-Worsley bound. The size that is reported is the plain one: the mean after less the mean
before.
"""

from dataclasses import dataclass, replace

import numpy as np

from auditor.api import Estimate, Floats, Ints, Mask
from auditor.api.stats import Z_95

FEWEST_FOR_WANDER = 6
"""With fewer blocks, no wander can be told from a change. Nor can a ramp be told from a step."""
LASTING = 0.2
"""A change is ruled out only if this share of the rows would lie on each side of its start."""
_SHORTEST = 0.05
# ℓ as a share of the rows, with its prior. A spell that lasts longer than these is itself a drift
# to whoever uses the model.
_WANDER_LENGTHS = {1e-6: 0.4, 0.008: 0.3, 0.02: 0.2, 0.05: 0.1}
# τ², in units of the usual block's variance. Its prior is uniform in log τ, apart from τ = 0.
_WANDER_SIZES = np.geomspace(2.0**-5, 2.0**14, 80)
_CHANCE_OF_NO_WANDER = 0.5
# Siegmund's 95% limit on twice the log likelihood ratio of two starts: −2 log(1 − √0.95).
_PLAUSIBLE = 7.35
_LATEST_PART = 1 / 3
# Of a change's size at its start, the share that must be left on average for it to be lasting.
_LEAST_KEPT_UP = 0.5


@dataclass(frozen=True)
class BlockSeries:
    """One measure in each of some blocks of rows, in the order of time."""

    values: Floats
    variances: Floats
    """From sampling alone."""
    shares: Floats
    """Of the rows."""
    mix: Floats
    """(strata, blocks) weights. Each stratum's own mean has been taken out of `values`."""


@dataclass(frozen=True)
class Change:
    """The likeliest change. Blocks are counted from 0."""

    size: Estimate
    """Later less earlier, with a p-value that allows for the search. Its interval does not."""
    start: int
    plausible: tuple[int, int]
    """The earliest and the latest start that the series allows."""
    is_gradual: bool
    settled: int
    """The block from which it has about its `size`."""
    bounds: tuple[float, float]
    """The least and the most that any `LASTING` change could be. NaN if there is room for none."""
    wander: float
    """τ: by how much the measure comes and goes, beyond sampling."""


def find_change(series: BlockSeries, only_falls: bool = False) -> Change | None:
    """None if no start leaves enough rows on both sides."""
    from scipy import special

    shapes, starts, ramps, lasting = _shapes(series.shares)
    # Taking out the strata's means also takes out this much of each shape.
    kept = _share_within(shapes, series.mix)
    if not (usable := kept > 0.05).any():
        return None
    shapes, kept = shapes[:, usable], kept[usable]
    starts, ramps, lasting = starts[usable], ramps[usable], lasting[usable]

    scale = 1 / np.sqrt(series.variances)
    contrasts = scale[:, None] * (shapes - np.average(shapes, axis=0, weights=scale**2))
    lengths = np.linalg.norm(contrasts, axis=0)
    contrasts /= lengths
    plain = (scale * series.values) @ contrasts

    fits = _Fits.of(series, contrasts)
    # The restricted likelihood, with δ integrated out, is the one that says how large τ may be.
    log_posterior = special.log_softmax(fits.log_likelihood - np.log(fits.precision) / 2, axis=0)
    posterior = np.exp(log_posterior)
    size = plain / lengths / kept
    error = np.sqrt((posterior * fits.inflation).sum(axis=0)) / lengths / kept

    # Amid wander a sharp edge counts for much, even that of a dip which soon fades.
    direction = np.full(len(size), -1.0) if only_falls else np.sign(plain)
    sharp = direction * (posterior * fits.size).sum(axis=0)
    stays = (sharp > 0) & (direction * plain >= _LEAST_KEPT_UP * sharp)
    fit = np.where(stays | ~stays.any(), special.logsumexp(fits.log_likelihood, axis=0), -np.inf)
    best = int(fit.argmax())
    alike = (2 * (fit[best] - fit) <= _PLAUSIBLE) & (direction == direction[best])
    z = direction[best] * fits.size[:, best] * np.sqrt(fits.precision[:, best])
    log_tail = special.logsumexp(log_posterior[:, best] + special.log_ndtr(-z))
    score = -float(special.ndtri_exp(min(log_tail, -1e-12))) if stays.any() else 0.0
    p_value = min(1.0, (1 if only_falls else 2) * _chance_of(score, contrasts))

    found = Estimate.normal(float(size[best]), float(error[best]))
    half = Z_95 * error[lasting]
    bounds = np.nan, np.nan
    if lasting.any():
        bounds = float((size[lasting] - half).min()), float((size[lasting] + half).max())
    shape = shapes[:, best]
    return Change(
        size=replace(found, p_value=p_value),
        start=int(starts[best]),
        plausible=(int(starts[alike].min()), int(starts[alike].max())),
        is_gradual=bool(ramps[best]),
        settled=int(np.argmax(shape >= (1 - _LATEST_PART) * shape.max())),
        bounds=bounds,
        wander=float(posterior[:, best] @ fits.wander),
    )


def _shapes(shares: Floats) -> tuple[Floats, Ints, Mask, Mask]:
    """(blocks, shapes), then each shape's first block, whether it is a ramp, and whether it lasts.

    Neighbours are alike: steps come from the first to the last, and then ramps back again.
    """
    before = shares.cumsum() - shares
    middle, blocks = before + shares / 2, np.arange(len(shares))
    side = np.minimum(before, 1 - before)
    steps = blocks[side >= _SHORTEST]
    ramps = blocks[before <= 1 - 3 * _SHORTEST][::-1]
    if len(shares) < FEWEST_FOR_WANDER:
        ramps = ramps[:0]
    rising = ((middle[:, None] - before[ramps]) / (1 - before[ramps])).clip(0)
    # A ramp's size is what it has reached, on average, over its latest part.
    shapes = np.hstack([blocks[:, None] >= steps, rising / (1 - _LATEST_PART / 2)])
    starts = np.r_[steps, ramps]
    is_ramp = np.arange(len(starts)) >= len(steps)
    return shapes, starts, is_ramp, ~is_ramp & (side[starts] >= LASTING)


def _share_within(shapes: Floats, mix: Floats) -> Floats:
    """Of each shape's variance, the share that lies within the strata."""
    mix = mix[mix.sum(axis=1) > 0] / mix.sum()
    centred = shapes - mix.sum(axis=0) @ shapes
    between = (1 / mix.sum(axis=1)) @ (mix @ centred) ** 2
    total = mix.sum(axis=0) @ centred**2
    return np.asarray((total - between) / total.clip(1e-12))


@dataclass(frozen=True)
class _Fits:
    """Generalised least squares. Each array but the last is (pairs of τ and ℓ, shapes)."""

    size: Floats
    precision: Floats
    log_likelihood: Floats
    """With the log prior of the pair."""
    inflation: Floats
    """The variance of the plain size, over what it would be with no wander."""
    wander: Floats
    """Each pair's τ."""

    @classmethod
    def of(cls, series: BlockSeries, contrasts: Floats) -> "_Fits":
        """`contrasts` are the shapes in units of each block's error, centred and of length 1."""
        scale = 1 / np.sqrt(series.variances)
        middle = series.shares.cumsum() - series.shares / 2
        apart = np.abs(middle[:, None] - middle)
        wanders, prior = np.zeros(1), np.ones(1)
        if len(scale) >= FEWEST_FOR_WANDER:
            wanders = np.r_[0, _WANDER_SIZES * np.median(series.variances)]
            rest = np.full(len(_WANDER_SIZES), (1 - _CHANCE_OF_NO_WANDER) / len(_WANDER_SIZES))
            prior = np.r_[_CHANCE_OF_NO_WANDER, rest]
        centred = series.values - np.average(series.values, weights=scale**2)
        parts = []
        for length, chance in _WANDER_LENGTHS.items():
            # On these axes the covariance is diagonal for every τ: 1 + τ² × eigenvalue.
            eigenvalues, axes = np.linalg.eigh(scale[:, None] * np.exp(-apart / length) * scale)
            one, x, f = axes.T @ scale, axes.T @ (scale * centred), axes.T @ contrasts
            weights = 1 / (1 + wanders[:, None] * eigenvalues.clip(0))
            one_one, one_x = (weights @ one**2)[:, None], (weights @ (one * x))[:, None]
            one_f = weights @ (one[:, None] * f)
            precision = (weights @ f**2 - one_f**2 / one_one).clip(1e-300)
            size = (weights @ (x[:, None] * f) - one_f * one_x / one_one) / precision
            squares = (weights @ x**2)[:, None] - one_x**2 / one_one - size**2 * precision
            log_volume = np.log(weights).sum(axis=1, keepdims=True) - np.log(one_one)
            log_likelihood = np.log(chance * prior)[:, None] + (log_volume - squares) / 2
            parts.append((size, precision, log_likelihood, 1 / weights @ f**2, np.sqrt(wanders)))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def _chance_of(z: float, contrasts: Floats) -> float:
    """A bound on the chance that the score of any of these unit vectors exceeds `z`.

    It is that of the first, plus for each next one that it does and its neighbour does not.
    """
    from scipy import special

    if z <= 1:
        return 1.0
    alike = (contrasts[:, 1:] * contrasts[:, :-1]).sum(axis=0).clip(-0.999, 1)
    crossings = 2 * special.owens_t(z, np.sqrt((1 - alike) / (1 + alike)))
    return float(special.ndtr(-z) + crossings.sum())
