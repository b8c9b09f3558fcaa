"""The difference between two reports' scores, with an interval that is paired where it can be."""

import math
from dataclasses import dataclass
from typing import Literal

from auditor.api import Estimate, Measure, Report, SplitKind
from auditor.api.grouped_scores import GroupedScores
from auditor.api.report import About
from auditor.api.scorecard import SCORES_OF_CALLS, score_direction
from auditor.api.stats import LOSSES, SCORE_NAMES, Z_95
from auditor.tools.comparison.changes import same_files

Pairing = Literal["paired", "paired in part", "unpaired"]
# Less than this is hardly a change: of a loss as a share of it, and otherwise in the score itself.
_SMALL = 0.01


@dataclass(frozen=True)
class Difference:
    score: str
    split: SplitKind
    before: float
    after: float
    change: Estimate
    """After less before."""
    pairing: Pairing
    rows: tuple[int, int]

    @property
    def verdict(self) -> str:
        gain = self.change * score_direction(self.score)
        small = _SMALL * (abs(self.before) if self.score in LOSSES else 1)
        if self.pairing == "paired" and gain.value == 0:
            return "The same"
        if math.isnan(gain.low):
            return "No interval"
        if -small < gain.low and gain.high < small:
            return "Hardly changed"
        return "Better" if gain.low > 0 else "Worse" if gain.high < 0 else "No clear change"


def score_differences(old: Report, new: Report, before: str, after: str) -> list[Difference]:
    """For each score that the model `before` has in one report and `after` in the other."""
    found = []
    for split in ("id", "ood"):
        then, now = _grouped(old, before, split), _grouped(new, after, split)
        if (
            then
            and now
            and (then.digest == now.digest or same_files(old.provenance, new.provenance))
        ):
            found += _paired(then, now, _same_units(old, new))
        else:
            found += _unpaired(own_measures(old, before), own_measures(new, after), split)
    return found


def own_measures(report: Report, model: str) -> dict[tuple[str, str | None, str | None], Measure]:
    """Those of the model as a whole or in one environment, by name, split and environment."""
    others = set(About.model_fields) - {"method", "split", "environment", "threshold"}
    found: dict[tuple[str, str | None, str | None], Measure] = {}
    for measure in (each for section in report.sections for each in section.measures):
        plain = all(getattr(measure, key) is None for key in others)
        if plain and measure.method == model and measure.value is not None:
            found.setdefault((measure.name, measure.split, measure.environment), measure)
    return found


def _grouped(report: Report, model: str, split: str) -> GroupedScores | None:
    return next((e for e in report.scores if (e.method, e.split) == (model, split)), None)


def _same_units(old: Report, new: Report) -> bool:
    then, now = old.provenance.roles, new.provenance.roles
    return (then.subject, then.units) == (now.subject, now.units)


def _paired(then: GroupedScores, now: GroupedScores, same_units: bool) -> list[Difference]:
    groups = min(then.groups, now.groups)
    pairing: Pairing = "paired in part" if same_units else "unpaired"
    if then.digest == now.digest:
        pairing = "paired"
    found = []
    for name in (each for each in SCORE_NAMES if each in then.scores and each in now.scores):
        if name in SCORES_OF_CALLS and then.cut != now.cut:
            continue
        before, after = then.estimate(name, groups), now.estimate(name, groups)
        change = after.unpaired() - before.unpaired() if pairing == "unpaired" else after - before
        sizes = then.rows, now.rows
        found.append(Difference(name, now.split, before.value, after.value, change, pairing, sizes))
    return found


def _unpaired(
    then: dict[tuple[str, str | None, str | None], Measure],
    now: dict[tuple[str, str | None, str | None], Measure],
    split: SplitKind,
) -> list[Difference]:
    found = []
    for name in SCORE_NAMES:
        # The mean over fits is the one that a report quotes. Format 1 has only the pooled one.
        keys = [(each, split, None) for each in (f"{name}_by_fit", name)]
        key = next((each for each in keys if each in then and each in now), None)
        if key and then[key].threshold == now[key].threshold:
            before, after = _estimate(then[key]), _estimate(now[key])
            sizes, change = (before.n, after.n), after - before
            found.append(
                Difference(name, split, before.value, after.value, change, "unpaired", sizes)
            )
    return found


def _estimate(measure: Measure) -> Estimate:
    value, low, high = (
        math.nan if e is None else e for e in (measure.value, measure.low, measure.high)
    )
    return Estimate(value, low, high, n=measure.n or 0, standard_error=(high - low) / (2 * Z_95))
