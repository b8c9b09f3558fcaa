"""The groups of rows whose calibration is reported, each with the rows that it is compared with.

Both sides of a comparison are scored by models that were trained on the same environments. A
model that learned from few rows is worse than one that learned from many, wherever it is used.
"""

from dataclasses import dataclass

import numpy as np

from auditor.api import Dataset, Mask, Predictions, SplitKind, format_names
from auditor.api.stats import FEWEST_UNITS, Bins
from auditor_plugins.checks.reliance.scored import Scored

FEWEST_SHOWN = 5
_FEWEST_IN_A_PAIR = 10
_MOST_ENVIRONMENTS = 30
_MOST_LEVELS = 10


@dataclass(frozen=True)
class Stratum:
    """With no environment and no confounder, it is every row of its `split`."""

    scored: Scored
    split: SplitKind | None = None
    environment: str | None = None
    confounder: str | None = None
    level: str = ""
    pairs: tuple[tuple[Scored, Scored], ...] = ()
    """Its own rows and those to compare with, for each set of models. Empty if there are few."""
    against: str = ""

    @property
    def label(self) -> str:
        if self.confounder is not None:
            return f"{self.confounder}: {self.level}"
        if self.environment is not None:
            return self.environment + " (new)" * (self.split == "ood")
        return "All new environments" if self.split == "ood" else "All rows in distribution"

    @property
    def place(self) -> str:
        """For a sentence."""
        if self.confounder is not None:
            return f'where "{self.confounder}" is {self.level}'
        return f"in {format_names([self.environment or ''])}"


def scored_in(data: Dataset, predictions: Predictions, kind: SplitKind) -> Scored | None:
    fits = [fit for fit in predictions.fits if fit.split.kind == kind]
    return Scored.of(data, predictions, fits) if fits else None


def shown_environments(data: Dataset) -> list[int]:
    """The held-out ones and then the largest, in their own order."""
    sizes = np.bincount(data.environment)
    order = sorted(range(len(sizes)), key=lambda code: (code not in data.held_out, -sizes[code]))
    return sorted(order[:_MOST_ENVIRONMENTS]) if len(sizes) > 1 else []


def environment_strata(data: Dataset, predictions: Predictions) -> list[Stratum]:
    """A new environment against the training ones, and any that is never new against the rest."""
    strata, shown = [], shown_environments(data)
    groups = dict.fromkeys(fit.split.left_out for fit in predictions.fits)
    for left_out in groups:
        fits = predictions.leaving_out(left_out)
        home, away = scored_in(data, fits, "id"), scored_in(data, fits, "ood")
        for code in shown:
            name = data.environments[code]
            if away and code in left_out:
                own = away.take(away.rows.environment == code)
                pairs = _testable([(own, home)] if home else [])
                strata.append(Stratum(own, "ood", name, pairs=pairs, against="the training ones"))
            elif home and (data.held_out or predictions.supplied):
                inside = home.rows.environment == code
                pairs = _testable(_against_the_rest(home, inside))
                own = home.take(inside)
                strata.append(Stratum(own, "id", name, pairs=pairs, against="the other ones"))
    return [each for each in strata if each.scored.units >= FEWEST_SHOWN]


def confounder_strata(scored: Scored) -> list[Stratum]:
    """Each common level of a category, or each third of a number's range, against the rest."""
    strata = []
    for name, values in scored.rows.z.items():
        few = values.nunique() <= 5
        bins = Bins.of(values, 5 if few else 3, _MOST_LEVELS)
        for code, level in enumerate(bins.labels):
            inside = bins.codes == code
            own = scored.take(inside)
            if own.units >= FEWEST_SHOWN:
                pairs = _testable(_against_the_rest(scored, inside))
                strata.append(Stratum(own, None, None, str(name), level, pairs, "the other rows"))
    return strata


def _against_the_rest(scored: Scored, inside: Mask) -> list[tuple[Scored, Scored]]:
    models = (scored.model == model for model in np.unique(scored.model))
    return [(scored.take(own & inside), scored.take(own & ~inside)) for own in models]


def _testable(pairs: list[tuple[Scored, Scored]]) -> tuple[tuple[Scored, Scored], ...]:
    sizes = [min(a.units, b.units) for a, b in pairs]
    kept = [(p, size) for p, size in zip(pairs, sizes, strict=True) if size >= _FEWEST_IN_A_PAIR]
    return tuple(pair for pair, _ in kept) if sum(s for _, s in kept) >= FEWEST_UNITS else ()
