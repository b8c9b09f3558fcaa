"""Which method to use. That one is better than another is never a concern."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Self

import numpy as np

from auditor.api import (
    Dataset,
    Estimate,
    Finding,
    SplitKind,
    format_estimate,
    format_names,
    format_number,
    holm,
)
from auditor.api.scorecard import CONSTANT, SPLIT_PLACES, Scorecard, paired_gain, score_direction
from auditor.api.stats import SCORE_NAMES

# A recommendation raises no alarm, so it takes nothing from the audit's share.
_ALPHA = 0.05


@dataclass(frozen=True)
class Ranking:
    """The best method on one kind of split, and its leads in units of the score."""

    split: SplitKind
    score: str
    minimum: float
    """The smallest lead that matters."""
    best: Scorecard
    leads: dict[str, Estimate]
    """Over every other method, the closest first, and over the constant predictor."""
    beaten: set[str]
    """The methods over which its lead is clear, and matters."""

    @classmethod
    def of(
        cls,
        cards: list[Scorecard],
        constant: Scorecard,
        split: SplitKind,
        score: str,
        minimum: float,
        data: Dataset,
    ) -> Self:
        def shortfall(card: Scorecard) -> np.float32:
            # In single precision, so that rounding breaks no tie: the earlier method leads.
            return np.float32(-score_direction(score) * card.overall[split][score].value)

        entrants = sorted(cards, key=shortfall)
        if split in constant.overall:
            entrants.append(constant)
        gains = [
            paired_gain(first.predictions, second.predictions, data, split, score).tested("either")
            for first, second in combinations(entrants, 2)
        ]
        # Any pair could have come first, so all count as tests. The best one's are at the front.
        rejections = holm([gain.p_value for gain in gains], _ALPHA)
        least = minimum * data.task.size_of(score, data.y)
        leads, beaten = {}, set()
        for other, gain, rejected in zip(entrants[1:], gains, rejections, strict=False):
            leads[other.method] = gain.allowing_for_choice(max(1, len(cards) - 1), "below")
            if rejected and gain.value > least:
                beaten.add(other.method)
        return cls(split, score, least, entrants[0], leads, beaten)

    def finding(self) -> Finding:
        best, where, score = self.best.method, SPLIT_PLACES[self.split], SCORE_NAMES[self.score]
        value = format_estimate(self.best.overall[self.split][self.score])
        rivals = [name for name in self.leads if name != CONSTANT]
        level = [name for name in rivals if name not in self.beaten]
        finding = partial(Finding, code="recommendation", outcome="inconclusive", split=self.split)

        if any(math.isnan(lead.high) for lead in self.leads.values()):
            message = f"There is no clear difference {where}: too few rows were scored to compare."
            return finding(message=message)
        if CONSTANT in self.leads and CONSTANT not in self.beaten:
            return finding(
                message=f"No method can be recommended {where}: there is no clear difference in "
                f"favour of {best}, the leader, over always predicting the same. Its {score} is "
                f"{value}, a difference of {format_estimate(self.leads[CONSTANT])}."
            )
        if not rivals:
            message = f"{best} is the only method to choose from. Its {score} {where} is {value}."
            return finding(outcome="not_applicable", message=message, method=best)
        closest = (level or rivals)[0]
        lead = f"a lead of {format_estimate(self.leads[closest])} over {closest}"
        if not level:
            message = f"{best} does best {where}: its {score} is {value}, {lead}."
            message += " The best of these may still be too poor to use."
            return finding(outcome="clear", message=message, method=best)
        message = f"There is no clear difference {where} between {format_names([best, *level])}."
        message += f" The {score} of {best} is {value}, {lead}."
        if all(self.leads[name].high < self.minimum for name in level):
            message += f" Any lead is below {format_number(self.minimum)}, so choose the simplest."
            return finding(outcome="clear", message=message)
        message += " A lead that matters is not ruled out, and more rows could settle it."
        return finding(message=message)
