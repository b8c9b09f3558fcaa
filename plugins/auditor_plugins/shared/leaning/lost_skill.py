"""How much of a model's skill is lost among rows that are alike in a confounder."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api import (
    Dataset,
    Estimate,
    Floats,
    Ints,
    PredictedRows,
    format_estimate,
    format_number,
)
from auditor.api.stats import (
    FEWEST_UNITS,
    Bins,
    centre_within,
    effective_units,
    gapless,
    is_category,
    normal_scores,
)
from auditor_plugins.shared.leaning import Judged
from auditor_plugins.shared.leaning.comparison import is_skewed, tamed
from auditor_plugins.shared.leaning.sizes import pearson

_MOST, _NEARLY_ALL = 2 / 3, 0.8
_UNITS_PER_RANGE = 25
_FEWEST_RANGES, _MOST_RANGES = 4, 50


@dataclass(frozen=True)
class LostSkill:
    score: str
    """Its name, for a sentence."""
    overall: Estimate
    within: Estimate
    chance: float
    """The score of a model with no skill."""
    blanks: int
    """How many rows were left out because the confounder is blank."""
    determined: bool
    """Whether the confounder is a category within whose levels the target does not vary."""

    @classmethod
    def of(cls, model: Judged, confounder: str) -> Self:
        """Rows are compared only with those whose models were trained on the same environments."""
        scored = model.where_known(confounder).scored
        rows, blanks = scored.rows, len(model.scored.rows) - len(scored.rows)
        units = int(effective_units(rows.unit, rows.weight))
        ranges = min(_MOST_RANGES, max(_FEWEST_RANGES, units // _UNITS_PER_RANGE))
        bins = Bins.of(rows.z[confounder], ranges, len(rows), rows.weight)
        groups = scored.model, gapless(scored.model * len(bins.labels) + bins.codes)
        # With a level for every few units, as an id has, the target is constant by chance.
        roomy = scored.units >= FEWEST_UNITS / 2 * (groups[1].max() + 1)
        determined = roomy and is_category(rows.z[confounder])
        determined &= bool(np.allclose(centre_within(rows.y / (rows.y.std() or 1), groups[1]), 0))
        if rows.classes:
            labels = model.scale == "label" and len(rows.classes) == 2
            overall, within = (_auc(scored, each) for each in groups)
            name = "balanced accuracy" if labels else "AUC"
            return cls(name, overall, within, 0.5, blanks, determined)
        ranked = is_skewed(rows.y, rows.weight)
        both = scored.prediction, rows.y
        score, y = (normal_scores(each, rows.weight) if ranked else tamed(each) for each in both)
        overall, within = (_squared_correlation(score, y, rows, each) for each in groups)
        name = f"squared {'rank ' if ranked else ''}correlation with the target"
        return cls(name, overall, within, 0.0, blanks, determined)

    @property
    def has_skill(self) -> bool:
        return self.overall.low > self.chance

    @property
    def is_reversed(self) -> bool:
        return self.overall.high < self.chance

    @property
    def is_all_between(self) -> bool:
        """Whether it has skill, and any skill must lie in telling the levels apart."""
        return self.determined and self.has_skill

    @property
    def is_gone(self) -> bool:
        """Whether it has skill, and shows none among alike rows."""
        return self.share.value > _NEARLY_ALL and self.within.low <= self.chance

    @property
    def is_mostly_lost(self) -> bool:
        unshown = self.share.value > _MOST and self.within.low <= self.chance
        return unshown or self.share.low > _MOST

    def sentence(self, confounder: str) -> str:
        """What the fall shows, as a clause with no capital."""
        name = f'"{confounder}"'
        before, after = (f"{round(e.value, 2) + 0:.2f}" for e in (self.overall, self.within))
        if self.is_all_between:
            return (
                f"its skill is that of {name}: its {self.score} is {before}, but {name} alone "
                "determines the outcome"
            )
        falls = f"its {self.score} falls from {before} to {after} among rows alike in {name}"
        if not self.is_mostly_lost:
            return falls
        return f"{'' if self.is_gone else 'most of '}its skill is that of {name}: {falls}"

    def cells(self) -> tuple[str, str, str]:
        """For a table: the skill overall and among alike rows, and the share that is lost."""
        if self.overall.undefined_because:
            return "not measurable", "", ""
        overall = format_number(self.overall.value)
        if self.within.undefined_because:
            return overall, "too few differ in the target", ""
        share = format_estimate(self.share) if self.has_skill else "no skill shown"
        return overall, format_number(self.within.value), share

    @property
    def drop(self) -> Estimate:
        """Tested against 0. A model with no skill to show has none to lose."""
        drop = (self.overall - self.within).unless_few_units()
        return drop.tested("above") if self.has_skill else replace(drop, p_value=1.0)

    @property
    def share(self) -> Estimate:
        """Above 1 if it ranks alike rows wrongly, and below 0 if it ranks them better."""
        if not self.has_skill:
            return Estimate.undefined("no skill was shown", self.overall.n)
        share = 1 - (self.within - self.chance) / (self.overall - self.chance)
        return replace(share.unless_few_units(), p_value=self.drop.p_value)


def _auc(scored: PredictedRows, groups: Ints) -> Estimate:
    rows = scored.rows
    given = rows.y, scored.prediction, rows.unit, rows.weight
    return rows.task.scores(*given, scale="score", within=groups)["auc"]


def _squared_correlation(score: Floats, y: Floats, rows: Dataset, groups: Ints) -> Estimate:
    """Within groups, and negative if the correlation is. It is the R² of a rescaled score."""
    unit, weights = rows.unit, rows.weight
    own, target = (centre_within(each / (each.std() or 1), groups, weights) for each in (score, y))
    if target.std() < 1e-9:
        return Estimate.undefined("the target does not vary among them", len(y))
    # Each group's mean uses up a row, and a correlation near 0 errs by χ²₁ / n in square.
    unseen = 1.5 / max(1, effective_units(unit, weights) - groups.max())
    r, errors = pearson(own, target, weights)
    return Estimate.mean(r * abs(r) + 2 * abs(r) * errors, unit, weights, unseen)
