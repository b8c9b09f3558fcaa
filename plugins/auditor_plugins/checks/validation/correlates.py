"""Which site-level averages go with doing badly.

There are few sites and many columns, so one will correlate well by luck. Each p-value is therefore
that of the strongest correlation among all of them, when the sites' results are shuffled.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import Dataset, Floats, Ints
from auditor.api.stats import Bins, is_category, standard_deviation
from auditor_plugins.checks.validation.kinds import Key
from auditor_plugins.checks.validation.sites import ModelAtSites

FEWEST_SITES_TO_CORRELATE = 8
_SHUFFLES, _MOST_LEVELS, _FEWEST_BLANK = 999, 4, 0.02


@dataclass(frozen=True)
class Correlate:
    key: Key
    words: str
    """Such as 'the mean of "age"'."""
    column: str | None
    level: str | None
    correlation: float
    """Over the sites, between the ranks of that average and the measure."""
    p_value: float
    sites: int


Averages = dict[tuple[str, str | None, str | None], Floats]
"""By the first three fields of `Correlate` after its key, a value for each environment."""


def column_averages(data: Dataset) -> Averages:
    """Means, common levels' shares and the shares of blanks."""
    weights = np.ones(len(data)) if data.weight is None else data.weight
    count = len(data.environments)

    mass = np.bincount(data.environment, weights, count)

    def over(sums: Floats | Ints, totals: Floats | Ints) -> Floats:
        return np.asarray(sums / np.where(totals > 0, totals, np.nan))

    left_out = {*data.nested, *data.roles.environment_columns}
    left_out.update(each.column for each in data.identifiers)
    columns: dict[str, pd.Series] = {
        str(name): values
        for frame in (data.x, data.z, data.subgroups)
        for name, values in frame.items()
        if name not in left_out
    }
    found: Averages = {}
    for name, values in columns.items():
        if is_category(values):
            bins = Bins.of(values, 0, _MOST_LEVELS, data.weight)
            levels, width = bins.labels[:-2], len(bins.labels)
            cells = np.bincount(bins.codes * count + data.environment, weights, width * count)
            filled, blank = cells.reshape(width, count)[:-1], cells[-count:]
            for level, own in zip(levels[:1] if len(levels) == 2 else levels, filled, strict=False):
                found[f'the share with "{level}" for "{name}"', name, level] = over(
                    own, filled.sum(axis=0)
                )
            is_blank = bins.codes == width - 1
        else:
            numbers = values.to_numpy(dtype=float)
            is_blank = np.isnan(numbers)
            sums, known, blank = (
                np.bincount(data.environment, weights * each, count)
                for each in (np.where(is_blank, 0, numbers), ~is_blank, is_blank)
            )
            found[f'the mean of "{name}"', name, None] = over(sums, known)
        if is_blank.mean() >= _FEWEST_BLANK:
            found[f'the share with "{name}" blank', name, "(blank)"] = over(blank, mass)
    return found


def find_correlates(model: ModelAtSites, averages: Averages, seed: int) -> list[Correlate]:
    """For the score that is quoted first and for calibration's level, the strongest first."""
    level = model.named(
        "observed_expected" if model.home.sample.task.classes else "calibration_intercept"
    )
    keys = [model.keys[0], *(key for key in level if key.of_class is None)]
    ranges = [model.ranges[key] for key in keys if key in model.ranges]
    ranges = [each for each in ranges if len(each.sites) >= FEWEST_SITES_TO_CORRELATE]
    codes = [site.code for site in model.sites]
    table = pd.DataFrame([values[codes] for values in averages.values()], columns=codes).T
    names = list(averages)
    if model.together.sample.prediction.ndim == 1:
        # The outcome's own rate is left out, since its luck is also that of the measures.
        samples = [site.sample for site in model.sites]
        table[len(names)] = [each.mean(each.prediction) for each in samples]
        table[len(names) + 1] = [
            standard_deviation(e.margin if e.scale == "mean" else e.prediction, e.weights).item()
            for e in samples
        ]
        names += [
            ("the mean prediction", None, None),
            ("the spread of the predictions", None, None),
        ]

    rng, found = np.random.default_rng(seed), []
    for each in ranges:
        ranks, roots = table.iloc[each.sites].rank().to_numpy(), np.sqrt(each.precisions)
        # A site with no value has the mean rank.
        ranks = np.where(np.isnan(ranks), (np.isfinite(ranks).sum(axis=0) + 1) / 2, ranks)
        columns = (ranks - np.average(ranks, axis=0, weights=roots**2)) * roots[:, None]
        lengths = np.linalg.norm(columns, axis=0)
        varied = np.flatnonzero(lengths > 1e-6 * np.linalg.norm(roots))
        if not len(varied) or not each.residuals.any():
            continue
        columns = columns[:, varied] / lengths[varied]
        residuals = each.residuals / np.linalg.norm(each.residuals)
        shuffled = rng.permuted(np.tile(residuals, (_SHUFFLES, 1)), axis=1)
        by_luck = np.abs(shuffled @ columns).max(axis=1)
        correlations = residuals @ columns
        as_strong = (by_luck >= np.abs(correlations)[:, None] - 1e-12).sum(axis=1)
        p_values = ((1 + as_strong) / (1 + _SHUFFLES) * len(ranges)).clip(max=1)
        for at, correlation, p_value in zip(
            varied, correlations.tolist(), p_values.tolist(), strict=True
        ):
            found.append(Correlate(each.key, *names[at], correlation, p_value, len(each.sites)))
    return sorted(found, key=lambda each: (each.p_value, -abs(each.correlation)))
