"""Which method to use. That one is better than another is never a concern."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Self

import numpy as np

from auditor.api import (
    Estimate,
    Finding,
    Predictions,
    SplitKind,
    format_estimate,
    format_names,
    format_number,
    holm,
)
from auditor.api.scorecard import CONSTANT
from auditor.api.stats import SCORE_NAMES
from auditor_plugins.checks.comparison.scoring import Scoring

# A recommendation raises no alarm, so it takes nothing from the audit's share.
_ALPHA = 0.05
_MOST_RIVALS_IN_PAIRS = 5


@dataclass(frozen=True)
class Ranking:
    """The methods in order under one `Scoring`, and the best one's leads in units of the score."""

    split: SplitKind
    score: str
    minimum: float
    """The smallest lead that matters."""
    scores: dict[str, Estimate]
    """Of the methods that compete, the best first."""
    leads: dict[str, Estimate]
    """Over each of the others, the closest first, and then over those that do not compete."""
    beaten: set[str]
    """Those over which its lead is clear, and matters."""

    @classmethod
    def of(
        cls,
        entrants: list[Predictions],
        others: list[Predictions],
        scoring: Scoring,
        score: str,
        minimum: float,
    ) -> Self | None:
        """`others`, such as the constant, are only compared with. None if nothing has the score."""
        values = {each.request.method: scoring.score(each, score).value for each in entrants}
        entrants = [each for each in entrants if not math.isnan(values[each.request.method])]
        if not entrants:
            return None
        # In single precision, so that rounding breaks no tie: the earlier method leads.
        entrants.sort(key=lambda each: np.float32(-values[each.request.method]))
        best, *rest = entrants
        rest += [each for each in others if len(each.rows(scoring.split))]
        # Any two entrants could have come first, so all count as tests. To keep the cost linear,
        # the pairs of those far behind are not made, and count as tests that found nothing.
        among_rivals = list(combinations(entrants[1 : 1 + _MOST_RIVALS_IN_PAIRS], 2))
        not_made = [1.0] * (math.comb(len(entrants) - 1, 2) - len(among_rivals))
        pairs = [*((best, other) for other in rest), *among_rivals]
        gains = [scoring.gain(*pair, score).tested("either") for pair in pairs]
        rejections = holm([gain.p_value for gain in gains] + not_made, _ALPHA)
        leads, beaten = {}, set()
        for other, gain, rejected in zip(rest, gains, rejections, strict=False):
            name = other.request.method
            leads[name] = gain.allowing_for_choice(max(1, len(entrants) - 1), "below")
            if rejected and gain.value > minimum:
                beaten.add(name)
        scores = {each.request.method: scoring.score(each, score).unpaired() for each in entrants}
        return cls(scoring.split, score, minimum, scores, leads, beaten)

    @property
    def best(self) -> str:
        return next(iter(self.scores))

    def finding(self, where: str) -> Finding:
        """`where` names the rows, for a sentence."""
        best, score = f'"{self.best}"', SCORE_NAMES[self.score]
        value, rivals = format_estimate(self.scores[self.best]), list(self.scores)[1:]
        level = [name for name in rivals if name not in self.beaten]
        finding = partial(Finding, code="recommendation", outcome="inconclusive", split=self.split)
        constant = self.leads.get(CONSTANT)

        if any(math.isnan(self.leads[name].high) for name in rivals):
            return finding(message=f"Too few rows were scored {where} to compare the methods.")
        if constant and CONSTANT not in self.beaten and not math.isnan(constant.high):
            how = "does worse" if constant.high < 0 else "is not shown to do better"
            return finding(
                message=f"No method can be recommended {where}: {'even ' if rivals else ''}{best} "
                f"{how} than always predicting the same. Its {score} is {value}, a difference of "
                f"{format_estimate(constant)}."
            )
        if not rivals:
            message = f"{best} has no ordinary rival here. Its {score} {where} is {value}."
            return finding(outcome="not_applicable", message=message, method=self.best)
        closest = (level or rivals)[0]
        lead = f'a lead of {format_estimate(self.leads[closest])} over "{closest}"'
        if not level:
            message = f"The best method {where} is {best}: its {score} is {value}, {lead}."
            message += " The best of these may still be too poor to use."
            return finding(outcome="clear", message=message, method=self.best)
        names = format_names([self.best, *level])
        message = f"There is no clear difference {where} between {names}."
        message += f" The {score} of {best} is {value}, {lead}."
        if all(self.leads[name].high < self.minimum for name in level):
            message += f" Any lead is below {format_number(self.minimum)}, so choose the simplest."
            return finding(outcome="clear", message=message)
        message += " A lead that matters is not ruled out, and more rows could settle it."
        return finding(message=message)
