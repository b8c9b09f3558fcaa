"""Dependence between rows that follow one another, in the file or in time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.api import Floats, Ints, Mask
from auditor.api.stats import FEWEST_UNITS, centre_within
from auditor.engine.data.dependence.variables import LEAST_Z, Dependence, Variables, measure

_WINDOW = 20
_FEWEST_WINDOWS, _MOST_WINDOWS = 5, 300
# Of a window's correlation of neighbours, if its rows are independent. It is less for rare values.
_NULL_SPREAD = 0.21
_SMALLEST_CORRELATION = 0.08
# A window with less than this share of the variance shows only the bend of a smooth curve.
_FLAT = 0.005
# Blocks of this many correlation lengths leave out about a tenth of a mean's variance.
_LENGTHS_IN_A_BLOCK = 5
_FEWEST_BLOCKS = 10
_SHORTEST_RUN = 10
_MOST_KEYS = 8
_MOST_OUT_OF_ORDER = 0.02


def sorted_stretches(keys: list[tuple[Floats, bool]]) -> Ints:
    """A code for each stretch of rows that tie in every column by which the file is sorted.

    Sorting makes neighbours alike, but leaves the order within such a stretch as it was. Each of
    `keys` is a column's numbers, and whether they are codes, which may come in any order.
    """
    tied = np.ones(len(keys[0][0]) - 1, dtype=bool)
    stretch = np.zeros(len(tied) + 1, dtype=int)
    steps = [_steps(numbers) for numbers, _ in keys]
    for _ in range(_MOST_KEYS):
        changes = np.array([np.count_nonzero(step[tied]) for step in steps])
        candidates = (at for at in np.argsort(changes, kind="stable") if changes[at])
        key = next((at for at in candidates if _sorts(keys[at], steps[at][tied], stretch)), None)
        if key is None:
            break
        tied &= steps[key] == 0
        stretch = np.append(0, np.cumsum(~tied))
        if np.bincount(stretch).max() < _WINDOW:
            break
    return stretch


def along_order(
    variables: Variables, place: Ints, rows: Ints, stretch: Ints, environment: Ints, thinning: float
) -> Dependence | None:
    """`place` is each row's position in the order, and the variables are of those in `rows`.

    Neighbours are compared within each `stretch` and environment. One step between two of `rows`
    stands for `thinning` rows.
    """
    strata = pd.factorize(stretch * (environment.max() + 1) + environment[rows])[0]
    order = np.lexsort((place[rows], strata))
    flagged = _follow_their_neighbours(variables.values, order, strata[order])
    if not flagged.any():
        return None
    series = centre_within(variables.values[:, flagged], strata)[order]
    lengths = thinning * np.array([_correlation_length(each) for each in series.T])
    usual, wanted = float(np.median(lengths)), _LENGTHS_IN_A_BLOCK * float(lengths.max())
    unit = blocks(place, environment, wanted, usual)
    found = measure(variables, flagged, unit, rows, strata, environment)
    seen = _variance_seen(
        _block_lengths(place, environment, wanted, usual)[1].mean(), lengths.max()
    )
    return found and replace(found, block_rows=wanted, variance_seen=seen)


def blocks(place: Ints, environment: Ints, wanted: float, shortest: float = 1) -> Ints:
    """Blocks of about `wanted` consecutive rows, which end where a run of one environment does."""
    run, length = _block_lengths(place, environment, wanted, shortest)
    run_rows = np.bincount(run)[run]
    count = np.ceil((run_rows / length).round(6))
    along = np.arange(len(run)) - np.searchsorted(run, run)
    starts = (along == 0) | (np.diff(along * count // run_rows, prepend=0) != 0)
    return np.asarray(np.cumsum(starts)[place] - 1)


def _block_lengths(
    place: Ints, environment: Ints, wanted: float, shortest: float
) -> tuple[Ints, Floats]:
    """For each place in the order, its run of one environment, and how long a block is there.

    That is less than `wanted` where an environment would have too few. But fewer than
    `FEWEST_UNITS` are better than blocks under `shortest`, whose errors would be false.
    """
    where = environment[np.argsort(place)]
    run = np.append(0, np.cumsum(np.diff(where) != 0))
    if np.bincount(run)[run].mean() < _SHORTEST_RUN:
        # The environments take turns, so they share their blocks, and are compared within them.
        where, run = np.zeros_like(where), np.zeros_like(run)
    rows = np.bincount(where)[where]
    fewest = (rows // shortest).clip(_FEWEST_BLOCKS, FEWEST_UNITS)
    return run, rows / np.maximum(rows // wanted, fewest)


def _variance_seen(block_rows: float, correlation_length: float) -> float:
    """The share of a mean's variance that lies within blocks, if ρ(lag) = exp(−2 lag / length)."""
    decays = 2 * block_rows / correlation_length
    return float(1 + np.expm1(-decays) / decays)


def _steps(numbers: Floats) -> Ints:
    """From each row to the next: 1 up, -1 down, 0 for a tie, and 2 into or out of a blank."""
    blank = np.isnan(numbers)
    steps = np.sign(np.nan_to_num(np.diff(numbers))).astype(np.int8)
    steps[np.diff(blank)] = 2
    return steps


def _sorts(key: tuple[Floats, bool], steps: Ints, stretch: Ints) -> bool:
    """Whether, within each stretch, its values only rise, only fall, or come in one run each."""
    numbers, are_codes = key
    changes, stretches = np.count_nonzero(steps), stretch[-1] + 1
    slack = _MOST_OUT_OF_ORDER * changes
    rises, falls, blanks = (np.count_nonzero(steps == kind) for kind in (1, -1, 2))
    if min(rises, falls) <= slack and blanks <= stretches + slack:
        return True
    if not are_codes or changes > len(steps) / 2:
        return False
    codes = pd.factorize(numbers, use_na_sentinel=False)[0]
    return bool(changes + stretches <= len(pd.unique(codes * stretches + stretch)) + slack)


def _follow_their_neighbours(values: Floats, order: Ints, strata: Ints) -> Mask:
    """Which variables are correlated between neighbouring rows, or neighbouring means of rows.

    Each short window is judged about its own straight line and has a bounded say. A trend or a few
    steps then count for little, and a correlation that runs all through the rows for much.
    """
    line = np.linalg.qr(np.vander(np.arange(_WINDOW), 2))[0]
    about_line = np.eye(_WINDOW) - line @ line.T
    by_chance = np.trace(about_line, offset=1) / (_WINDOW - 2)
    along = np.arange(len(strata)) - np.searchsorted(strata, strata)
    size = np.bincount(strata)[strata]
    flagged = np.zeros(values.shape[1], dtype=bool)
    for pooled in (1, 3, 9, 27, 81, 243):
        span = _WINDOW * pooled
        # Over most of a stratum, a trend is no longer straight.
        fits = (size - along >= span) & ((size >= 4 * span) | (pooled == 1))
        starts = np.flatnonzero((along % span == 0) & fits)
        if len(starts) < _FEWEST_WINDOWS:
            break
        starts = starts[:: 1 + len(starts) // _MOST_WINDOWS]
        windows = values[order[starts[:, None] + np.arange(span)]]
        errors = about_line @ windows.reshape(len(starts), _WINDOW, pooled, -1).mean(axis=2)
        squares, products = (errors**2).sum(axis=1), (errors[:, 1:] * errors[:, :-1]).sum(axis=1)
        excess = ((products - by_chance * squares) / (squares + _FLAT * _WINDOW)).mean(axis=0)
        flagged |= excess > max(_SMALLEST_CORRELATION, LEAST_Z * _NULL_SPREAD / len(starts) ** 0.5)
    return flagged


def _correlation_length(series: Floats) -> float:
    """How many rows are worth one independent row: 1 + 2 Σ ρ(lag), until ρ has died away."""
    from scipy import fft

    size = fft.next_fast_len(2 * len(series), real=True)
    covariances = fft.irfft(np.abs(fft.rfft(series, size)) ** 2, size)[: len(series)]
    correlations = covariances[1:] / covariances[0]
    # Nearby lags are averaged, so that one which is low by chance does not end the sum.
    smoothed = np.convolve(correlations, np.ones(5) / 5, "valid")
    end = np.argmax(smoothed < len(series) ** -0.5) + 2
    return max(1.0, 1 + 2 * float(correlations[:end].sum()))
