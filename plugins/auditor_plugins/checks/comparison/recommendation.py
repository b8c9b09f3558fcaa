"""Which method to use. That one is better than another is never a concern."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from auditor.api import (
    Dataset,
    Estimate,
    Finding,
    Outcome,
    SplitKind,
    format_estimate,
    format_names,
    format_number,
    holm,
)
from auditor_plugins.checks.comparison.pairing import Yardstick, allowing_for_choice, paired
from auditor_plugins.checks.comparison.standings import Standing
from auditor_plugins.checks.performance.scorecard import CONSTANT, SCORE_NAMES

# A recommendation raises no alarm, so it takes nothing from the audit's share.
_ALPHA = 0.05
WHERE: dict[SplitKind, str] = {"id": "on unseen rows", "ood": "in new environments"}


@dataclass(frozen=True)
class Lead:
    """Of the best method over another, in units of the score, with positive better."""

    size: Estimate
    clear: bool


@dataclass(frozen=True)
class Ranking:
    split: SplitKind
    yardstick: Yardstick
    minimum: float
    """In units of the score."""
    best: Standing
    leads: dict[str, Lead]
    """Over every other method, the closest first, and over the constant predictor."""

    @classmethod
    def of(
        cls,
        standings: list[Standing],
        constant: Standing | None,
        split: SplitKind,
        yardstick: Yardstick,
        minimum: float,
        data: Dataset,
    ) -> Self:
        entrants = sorted(standings, key=lambda each: -np.nanmean(each.results[split].merits))
        entrants += [constant] if constant else []
        sizes = [
            paired(first.results[split].merits, second.results[split].merits, data)
            for first, second in combinations(entrants, 2)
        ]
        # Any pair could have come first, so all count as tests. The best one's are at the front.
        rejections = holm([size.p_value for size in sizes], _ALPHA)
        least = minimum * yardstick.unit(data)
        leads = {
            other.method: Lead(
                allowing_for_choice(size, max(1, len(standings) - 1), upwards=False),
                rejected and size.value > least,
            )
            for other, size, rejected in zip(entrants[1:], sizes, rejections, strict=False)
        }
        return cls(split, yardstick, least, entrants[0], leads)

    def finding(self) -> Finding:
        best, where, score = self.best.method, WHERE[self.split], SCORE_NAMES[self.yardstick.score]
        value = format_estimate(self.best.results[self.split].score)
        rivals = {name: lead for name, lead in self.leads.items() if name != CONSTANT}
        level = [name for name, lead in rivals.items() if not lead.clear]

        def finding(outcome: Outcome, message: str, method: str | None = None) -> Finding:
            return Finding(
                code="recommendation",
                outcome=outcome,
                message=message,
                method=method,
                split=self.split,
            )

        if any(math.isnan(lead.size.value) for lead in self.leads.values()):
            message = f"There is no clear difference {where}: too few rows were scored to compare."
            return finding("inconclusive", message)
        if CONSTANT in self.leads and not self.leads[CONSTANT].clear:
            return finding(
                "inconclusive",
                f"No method can be recommended {where}: there is no clear difference in favour of "
                f"{best}, the leader, over always predicting the same. Its {score} is "
                f"{value}, a difference of {format_estimate(self.leads[CONSTANT].size)}.",
            )
        if not rivals:
            message = f"{best} is the only method to choose from. Its {score} {where} is {value}."
            return finding("not_applicable", message, best)
        closest = (level or list(rivals))[0]
        lead = f"a lead of {format_estimate(rivals[closest].size)} over {closest}"
        if not level:
            message = f"{best} does best {where}: its {score} is {value}, {lead}."
            return finding(
                "clear", f"{message} The best of these may still be too poor to use.", best
            )
        same = all(rivals[name].size.high < self.minimum for name in level)
        return finding(
            "clear" if same else "inconclusive",
            f"There is no clear difference {where} between {format_names([best, *level])}. The "
            f"{score} of {best} is {value}, {lead}. "
            + (
                f"Any lead is below {format_number(self.minimum)}, so choose the simplest."
                if same
                else "A lead that matters is not ruled out, and more rows could settle it."
            ),
        )
