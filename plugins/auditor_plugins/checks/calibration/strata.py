"""The groups of rows whose calibration is measured, each with the rows that it is compared with."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from auditor.api import (
    Dataset,
    Estimate,
    Mask,
    Predictions,
    SplitKind,
)
from auditor.api.predicted_rows import PredictedRows
from auditor.api.stats import (
    FEWEST_UNITS,
    Bins,
    rows_by_group,
)
from auditor_plugins.checks.calibration.agreement import Agreement
from auditor_plugins.checks.calibration.odds_gap import OddsGap, Pair

FEWEST_SHOWN = 5
NO_GAP = Estimate(0.0)
_FEWEST_IN_A_PAIR = 10
_MOST_ENVIRONMENTS = 30
_MOST_LEVELS = 10


@dataclass(frozen=True, eq=False)
class Stratum:
    """With no environment and no `column`, it is every row of its `split`."""

    scored: PredictedRows
    split: SplitKind | None = None
    environment: str | None = None
    column: str | None = None
    """A confounder."""
    level: str | None = None
    pairs: tuple[Pair, ...] = ()
    """Its own rows and those to compare with, for each set of models. Empty if there are few."""
    against: str = ""
    rates: dict[str, Estimate] = field(default_factory=dict)
    """By the names of their measures. Only a stratum that had `pairs` has a `calibration_gap`."""
    error_elsewhere: float = math.nan
    """For an environment outside the judged split, the most that the calibration error can be in
    those other rows."""
    agreements: tuple[Agreement, ...] = ()
    """One, or one for each of several classes. None unless the predictions are means."""
    odds_gaps: tuple[OddsGap, ...] = ()
    """Likewise, the log odds ratio against those other rows. None for a numeric target."""
    level_gap: Estimate = NO_GAP
    """How much higher its mean outcome is than in those other rows, at the same prediction."""

    @property
    def can_be_judged(self) -> bool:
        """Whether its predictions can be set against its own outcomes."""
        return bool(self.agreements) and self.scored.units >= FEWEST_UNITS

    @property
    def was_compared(self) -> bool:
        gap = self.rates.get("calibration_gap")
        return gap is not None and not gap.undefined_because

    @property
    def label(self) -> str:
        if self.column is not None:
            return f"{self.column}: {self.level}"
        if self.environment is not None:
            return f"{self.environment} (new)" if self.split == "ood" else self.environment
        if self.scored.rows.external:
            return "All rows"
        return "All left-out environments" if self.split == "ood" else "All rows in distribution"

    @property
    def place(self) -> str:
        """For a sentence."""
        if self.column is not None:
            return f'where "{self.column}" is {self.level}'
        return f'in "{self.environment}"'


def by_split(data: Dataset, predictions: Predictions) -> dict[SplitKind, PredictedRows]:
    kinds = sorted({fit.split.kind for fit in predictions.fits})
    return {kind: PredictedRows.of(data, predictions, kind) for kind in kinds}


def shown_environments(data: Dataset) -> list[int]:
    """The held-out ones and then the largest, in their own order."""
    sizes = np.bincount(data.environment)
    order = sorted(range(len(sizes)), key=lambda code: (code not in data.held_out, -sizes[code]))
    return sorted(order[:_MOST_ENVIRONMENTS]) if len(sizes) > 1 else []


def environment_strata(
    data: Dataset,
    predictions: Predictions,
    judged: SplitKind,
    highest_error: Callable[[PredictedRows], float],
) -> Iterator[Stratum]:
    """A new environment against the training ones, and any that is never new against the rest."""
    shown = shown_environments(data)
    for left_out in dict.fromkeys(fit.split.left_out for fit in predictions.fits):
        fits = predictions.leaving_out(left_out)
        sides, shared = by_split(data, fits), fits.in_shared_windows().by_window()
        home, away = sides.get("id"), sides.get("ood")
        windows = [
            sides if len(each.fits) == len(fits.fits) else by_split(data, each)
            for each in shared.values()
        ]
        # Every new environment is compared with the very same rows.
        homes: dict[int, float] = {}
        for code in shown:
            name = data.environments[code]
            if away and code in left_out:
                own = away.take(away.rows.environment == code)
                parts = (
                    own if each is sides else each["ood"].take(each["ood"].rows.environment == code)
                    for each in windows
                )
                pairs = _testable([(a, each["id"]) for a, each in zip(parts, windows, strict=True)])
                stratum = Stratum(
                    own, "ood", name, pairs=pairs, against="the training environments"
                )
                if pairs and judged != "ood":
                    homes |= {id(b): highest_error(b) for _, b in pairs if id(b) not in homes}
                    stratum = replace(stratum, error_elsewhere=max(homes[id(b)] for _, b in pairs))
                yield stratum
            elif home and (data.held_out or predictions.supplied):
                inside = home.rows.environment == code
                own, pairs = home.take(inside), _against_the_rest(home, inside)
                stratum = Stratum(own, "id", name, pairs=pairs, against="the other environments")
                if pairs and judged != "id":
                    stratum = replace(
                        stratum, error_elsewhere=max(highest_error(b) for _, b in pairs)
                    )
                yield stratum


def by_environment(whole: Stratum, data: Dataset) -> Iterator[Stratum]:
    parts = rows_by_group(whole.scored.rows.environment)
    for code in filter(parts.__contains__, shown_environments(data)):
        yield Stratum(whole.scored.take(parts[code]), whole.split, data.environments[code])


def column_strata(scored: PredictedRows, z: pd.DataFrame) -> Iterator[Stratum]:
    """Each common level of a category, or each third of a number's range, against the rest."""
    for name, values in z.items():
        bins = Bins.of(values, 5 if values.nunique() <= 5 else 3, _MOST_LEVELS, scored.rows.weight)
        for level, inside in bins.masks(scored.rows.unit, FEWEST_SHOWN):
            own, pairs = scored.take(inside), _against_the_rest(scored, inside)
            yield Stratum(own, None, None, str(name), level, pairs, "the other rows")


def _against_the_rest(scored: PredictedRows, inside: Mask) -> tuple[Pair, ...]:
    models = ((rows, inside[rows]) for rows in rows_by_group(scored.model).values())
    return _testable([(scored.take(rows[own]), scored.take(rows[~own])) for rows, own in models])


def _testable(pairs: list[Pair]) -> tuple[Pair, ...]:
    sizes = [min(a.units, b.units) for a, b in pairs]
    kept = [(p, size) for p, size in zip(pairs, sizes, strict=True) if size >= _FEWEST_IN_A_PAIR]
    return tuple(pair for pair, _ in kept) if sum(s for _, s in kept) >= FEWEST_UNITS else ()
