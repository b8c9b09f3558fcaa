"""The thresholds at which a model's rates are given: round ones, with enough subjects between."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from auditor.api import FEWEST_SUBJECTS, Floats, Threshold, count_units
from auditor.api.sweeps import disclosable
from auditor.api.thresholds import just_below
from auditor_plugins.checks.validation.readings import Sample

_MOST_STOPS = 30
_MOST_SITES = 40
"""That have rates of their own. Every site has a verdict."""
_CROWDED = 0.25
"""With this share of the rows below the first stop, as for a rare outcome, finer ones are added."""


@dataclass(frozen=True)
class Stop:
    level: float
    """Rows are flagged from this stored prediction upwards."""
    cut: float
    """As in `Threshold`."""
    sites: set[int]
    """The codes of those whose own rates may be given."""
    reported: Threshold | None
    """The audit's own threshold, if this is one."""


def stops_for(sample: Sample, thresholds: Sequence[Threshold], is_negated: bool) -> list[Stop]:
    """In increasing order. There are none where a threshold changes no call."""
    if not sample.task.is_binary or sample.scale == "label":
        return []
    sign = -1 if is_negated else 1
    own = {each.probability or sign * each.value: each for each in thresholds}
    levels = sorted({*own, *_round_levels(sample.prediction)})
    cuts = [own[level].cut if level in own else just_below(level) for level in levels]
    sizes = np.bincount(sample.site)
    by_class = count_units(sample.subject, 2 * sample.site + sample.y, 2 * len(sizes))
    has_few = set((np.flatnonzero((by_class > 0) & (by_class < FEWEST_SUBJECTS)) // 2).tolist())
    largest = np.argsort(-sizes, kind="stable").tolist()
    shown = [site for site in largest if sizes[site] and site not in has_few][:_MOST_SITES]
    fixed = [at for at, level in enumerate(levels) if level in own]
    steps = np.searchsorted(cuts, sample.prediction)
    kept = disclosable(steps, sample.subject, sample.site, len(levels), fixed, shown)
    return [Stop(levels[at], cuts[at], sites, own.get(levels[at])) for at, sites in kept.items()]


def round_steps(low: float, high: float, most: int) -> list[float]:
    """Up to `most` round numbers, evenly spaced, that lie strictly between these two."""
    least = (high - low) / most
    power = 10.0 ** math.floor(math.log10(least))
    step = next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= least)
    multiples = range(math.floor(low / step) + 1, math.ceil(high / step))
    return [float(f"{step * each:.12g}") for each in multiples]


def _round_levels(prediction: Floats) -> list[float]:
    low, crowd, high = np.quantile(prediction, [0.01, _CROWDED, 0.99], method="nearest").tolist()
    if not high > low:
        return []
    if not (prediction % 1).any():  # A score in whole points is cut at whole points.
        return round_steps(low, high + 0.5, min(_MOST_STOPS, round(high - low) + 1))
    levels = round_steps(low, high, _MOST_STOPS)
    if levels and low < crowd < levels[0]:
        levels += round_steps(low, levels[0], _MOST_STOPS // 3)
    return levels
