"""Which site-level averages go with doing badly.

There are few sites and many columns, so one will correlate well by luck. Each p-value is therefore
that of the strongest correlation among all of them, when the sites' results are shuffled.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import Dataset, Floats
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

    def by_site(values: Floats) -> Floats:
        known = ~np.isnan(values)
        sums, mass = (
            np.bincount(data.environment[known], each[known], count)
            for each in (weights * values, weights)
        )
        return np.asarray(sums / np.where(mass > 0, mass, np.nan))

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
            levels = bins.labels[:-2]
            for code, level in enumerate(levels[:1] if len(levels) == 2 else levels):
                shares = by_site(np.where(values.isna(), np.nan, bins.codes == code).astype(float))
                found[f'the share with "{level}" for "{name}"', name, level] = shares
        else:
            found[f'the mean of "{name}"', name, None] = by_site(values.to_numpy(dtype=float))
        if values.isna().mean() >= _FEWEST_BLANK:
            blanks = by_site(np.where(values.isna(), 1.0, 0.0))
            found[f'the share with "{name}" blank', name, "(blank)"] = blanks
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
        known = table.iloc[each.sites].rank()
        ranks, roots = known.fillna(known.mean()).fillna(0).to_numpy(), np.sqrt(each.precisions)
        columns = (ranks - np.average(ranks, axis=0, weights=roots**2)) * roots[:, None]
        lengths = np.linalg.norm(columns, axis=0)
        varied = np.flatnonzero(lengths > 1e-6 * np.linalg.norm(roots))
        if not len(varied) or not each.residuals.any():
            continue
        columns = columns[:, varied] / lengths[varied]
        residuals = each.residuals / np.linalg.norm(each.residuals)
        shuffled = rng.permuted(np.tile(residuals, (_SHUFFLES, 1)), axis=1)
        by_luck = np.abs(shuffled @ columns).max(axis=1)
        for at, correlation in zip(varied, (residuals @ columns).tolist(), strict=True):
            p_value = (1 + (by_luck >= abs(correlation) - 1e-12).sum()) / (1 + _SHUFFLES)
            p_value = min(1.0, float(p_value) * len(ranges))
            found.append(Correlate(each.key, *names[at], correlation, p_value, len(each.sites)))
    return sorted(found, key=lambda each: (each.p_value, -abs(each.correlation)))
