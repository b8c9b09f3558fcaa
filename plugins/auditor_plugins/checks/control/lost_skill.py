"""How much of a model's skill is lost among rows that are alike in a confounder."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api import Estimate, Floats, Ints, PredictedRows
from auditor.api.stats import Bins, centre_within, gapless, normal_scores
from auditor_plugins.shared.leaning import Judged
from auditor_plugins.shared.leaning.comparison import is_skewed, tamed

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

    @classmethod
    def of(cls, model: Judged, confounder: str) -> Self:
        """Rows are compared only with those whose models were trained on the same environments."""
        scored = model.where_known(confounder).scored
        rows, blanks = scored.rows, len(model.scored.rows) - len(scored.rows)
        ranges = min(_MOST_RANGES, max(_FEWEST_RANGES, scored.units // _UNITS_PER_RANGE))
        bins = Bins.of(rows.z[confounder], ranges, len(rows))
        groups = scored.model, gapless(scored.model * len(bins.labels) + bins.codes)
        if rows.classes:
            labels = model.scale == "label" and len(rows.classes) == 2
            overall, within = (_auc(scored, each) for each in groups)
            return cls("balanced accuracy" if labels else "AUC", overall, within, 0.5, blanks)
        ranked = is_skewed(rows.y)
        score, y = map(normal_scores if ranked else tamed, (scored.prediction, rows.y))
        overall, within = (_squared_correlation(score, y, rows.unit, each) for each in groups)
        return cls(
            f"squared {'rank ' * ranked}correlation with the target", overall, within, 0.0, blanks
        )

    @property
    def has_skill(self) -> bool:
        return self.overall.low > self.chance

    @property
    def is_reversed(self) -> bool:
        return self.overall.high < self.chance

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
    return rows.task.scores(rows.y, scored.prediction, rows.unit, scale="score", within=groups)[
        "auc"
    ]


def _squared_correlation(score: Floats, y: Floats, unit: Ints, groups: Ints) -> Estimate:
    """Within groups, and negative if the correlation is. It is the R² of a rescaled score."""
    own, target = (centre_within(each / (each.std() or 1), groups) for each in (score, y))
    if target.std() < 1e-9:
        return Estimate.undefined("the target does not vary among them", len(y))
    # Each group's mean uses up a row, and a correlation near 0 errs by χ²₁ / n in square.
    unseen = 1.5 / max(1, len(np.unique(unit)) - groups.max())
    if own.std() < 1e-9:
        return Estimate.of(0.0, np.zeros(len(y)), unit, unseen)
    own, target = own / own.std(), target / target.std()
    r = float(np.mean(own * target))
    influence = (own * target - r * (own**2 + target**2) / 2) / len(y)
    return Estimate.of(r * abs(r), 2 * abs(r) * influence, unit, unseen)
