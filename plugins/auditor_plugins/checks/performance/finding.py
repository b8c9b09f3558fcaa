"""Puts the drops of one model into its one finding."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from auditor.api import (
    Dataset,
    Finding,
    Outcome,
    Scorecard,
    format_count,
    format_in_full,
    format_names,
    format_number,
    within_score,
)
from auditor.api.formats import uncapitalised
from auditor.api.scorecard import by_horizon
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.shared.drops.sides import FEWEST_OF_A_CLASS, deciding_scores
from auditor_plugins.shared.drops.sizes import Drop
from auditor_plugins.shared.drops.verdicts import ModelDrops, place_name

# A Clear may leave out environments that each hold under 1% of the rows, and 5% in all.
_TINY_SHARE, _MOST_LEFT_OUT = 0.01, 0.05
_NOT_NEW = {
    None: "it was not stated whether these rows are new to it",
    "all": "it was trained on these rows",
    "training": "it was trained on these rows",
}
_STATE_TRAINING = (
    "If it was trained on none of these rows, say so with --trained-on none. If it was trained on "
    "some environments, hold out the others and use --trained-on training."
)


def drop_finding(drops: ModelDrops, card: Scorecard, data: Dataset) -> Finding:
    return _Wording(drops, card, data).finding()


@dataclass(frozen=True)
class _Wording:
    drops: ModelDrops
    card: Scorecard
    data: Dataset

    def finding(self) -> Finding:
        if not self.data.roles.environment:
            return self._say(
                "not_applicable", "With no environment, it was not tried in a new one."
            )
        if len(self.data.environments) == 1:
            brief = "Only one environment can be scored, so it was not tried in a new one."
            return self._say("inconclusive", brief)
        if worst := self.drops.worst:
            return self._concern(worst)
        if not self._tested:
            varied = (
                f"{FEWEST_OF_A_CLASS} of each class" if self.data.classes else "varied outcomes"
            )
            need = f"{FEWEST_UNITS} independent rows on each side, with {varied}"
            brief = f"Whether it does worse elsewhere could not be tested: that takes {need}."
            return self._say("inconclusive", brief)
        if not self._has_skill():
            where = " within an environment" if self.card.beats_guessing(self.data) else ""
            brief = (
                f"No drop was shown, but it is not clearly better than guessing{where} to begin "
                "with, so it may have had nothing to lose."
            )
            return self._say("inconclusive", brief, self._figures() or "")
        if self._unsettled != self._too_small:
            return self._inconclusive()
        return self._no_drop()

    def _say(self, outcome: Outcome, brief: str, *more: str, advice: str | None = None) -> Finding:
        opening = f'For the model "{self.drops.method}": {uncapitalised(brief)}'
        return Finding(
            code="performance-drop",
            outcome=outcome,
            method=self.drops.method,
            message=" ".join(filter(None, [opening, *more])),
            brief=brief,
            figures=self._figures(),
            advice=advice,
        )

    def _concern(self, worst: Drop) -> Finding:
        brief = f"It does worse in {self._place(worst)}: {self._scores(worst)}."
        more = [f"That is a drop of {self._size(worst)}."]
        spread = self.drops.spread
        if spread and worst is spread.worst and spread.is_concern:
            brief = (
                f"Its {worst.score.words} differs between environments by more than chance. In "
                f"{self._place(worst)} it is {self._against(worst)}."
            )
            more = [
                "The true scores have a standard deviation of about "
                f"{format_number(spread.deviation.value)}. No one environment stands out alone, so "
                "another may be the worst."
            ]
        if worst.mending:
            regained = min(gain.value for gain in worst.mending)
            more.append(f"Recalibrating there would raise it by {format_number(regained)}.")
        concerns = [drop for drop in self.drops.each if drop.outcome == "concern"]
        beside = [d for d in concerns if d.environments == worst.environments and d is not worst]
        more += [f"There {self._scores(drop)}." for drop in beside[:2]]
        own = {drop.environments[0] for drop in concerns if not self._mirrors(drop, worst)}
        if others := sorted(own - {*worst.environments}):
            more += [f"It also drops in {self._names(others, most=12)}."] if others[3:] else []
            brief = f"{brief[:-1]}; it also drops in {self._names(others, most=3)}."
        more.append(self._threshold_note([worst, *beside[:2]]))
        if self.drops.predictions.supplied and self.data.held_out:
            more.append(
                {
                    None: "If it was trained on the other rows, part of the drop is overfitting.",
                    "training": "It was trained on the other rows, so part of that is overfitting.",
                }.get(self.data.roles.trained_on, "")
            )
        # A drop on average, or a spread, is shown in no one environment.
        codes = [*worst.environments, *others] if concerns else []
        places = tuple(self.data.environments[code] for code in codes)
        return self._say("concern", brief, *more).model_copy(update={"places": places})

    def _mirrors(self, drop: Drop, worst: Drop) -> bool:
        """Whether it falls short only because the `worst` site is among those it is compared with.

        A site that flags too few cases has a low sensitivity, and the best specificity of all.
        """
        if self.data.held_out:
            return False
        alike = [each for each in self._tested if each.score == drop.score and each is not drop]
        lifts = any(d.environments == worst.environments and d.size.high < 0 for d in alike)
        rest = [d.away.value for d in alike if d.environments != worst.environments]
        least = self.drops.rule.minimum_for(drop)
        return lifts and bool(rest) and sum(rest) / len(rest) - drop.away.value < least

    def _inconclusive(self) -> Finding:
        unsettled = self._unsettled - self._too_small
        open_ = [d for d in self._tested if d.outcome != "clear" and d.environments[0] in unsettled]
        untested = sorted(unsettled - {drop.environments[0] for drop in open_})
        too_few = f"the outcomes were too few or too alike to judge {self._names(untested)}"
        if self.data.time is not None and not self.drops.predictions.supplied:
            too_few = f"too few rows came after others to learn from in {self._names(untested)}"
        if not open_:
            return self._say("inconclusive", f"No drop was found, but {too_few}.")

        def doubt(drop: Drop) -> tuple[bool, bool, float]:
            """A sign of a drop says more than the mere width of a small environment's interval."""
            suspect, counted = self._is_suspect(drop), drop.counted
            bound = drop.size.low if suspect else counted.high
            return (
                suspect,
                not (suspect or drop.threshold is not None),
                bound / self.drops.rule.minimum_for(drop),
            )

        drop = max(open_, key=doubt)
        place, scores = self._place(drop), self._scores(drop)
        high = drop.counted.high if drop.thinned else max(drop.size.high, drop.counted.high)
        most = f"{100 * high:.0f} points" if drop.score.is_recall else format_number(high)
        brief = (
            f"A drop is neither shown nor ruled out: in {place} {scores}, and it could be lower "
            f"by as much as {most}."
        )
        more = [f"The drop there is {self._size(drop)}."]
        if self._is_suspect(drop) and self._follows_base_rate(drop):
            harm = "" if drop.score.threshold else ", and the harm depends on your threshold"
            brief = (
                f"In {place} {scores}. That goes with a different base rate, which it does not "
                f"foresee{harm}."
            )
        elif drop.counted.low > 0 and drop.counted.value > self.drops.rule.minimum_for(drop):
            more.append("Among this audit's many tests, that could still be chance.")
        elif drop.capped and (drop.thinned or drop).size.low > 0:
            more.append("That rests on a few extreme values, so the interval is too narrow.")
        more += [
            f"On average over {self._place(mean)} {self._scores(mean)}."
            for mean in self.drops.means[:1]
        ]
        if cleared := sorted(self._new.keys() - self._unsettled):
            more.append(f"A drop is ruled out in {self._names(cleared)}.")
        if untested:
            more.append(f"T{too_few[1:]}.")
        return self._say("inconclusive", brief, *more, self._threshold_note([drop]))

    def _no_drop(self) -> Finding:
        roles, supplied = self.data.roles, self.drops.predictions.supplied
        is_new = roles.trained_on == "none" or (
            roles.trained_on == "training" and self.data.held_out
        )
        if supplied and not is_new:
            brief = (
                f"No drop shows, but {_NOT_NEW[roles.trained_on]}, and a model can score well on "
                "rows that it has seen yet fail on others."
            )
            advice = _STATE_TRAINING if roles.trained_on is None else None
            return self._say("inconclusive", brief, advice or "", advice=advice)

        return self._clear()

    def _clear(self) -> Finding:
        rule, judged = self.drops.rule, sorted(self._new.keys() - self._too_small)
        covered = [drop for drop in self._tested if drop.environments[0] in judged]
        # These recalls are clear only because a calibrated model would lose as much.
        excused = [d for d in covered if d.mending and d.size.high >= rule.recall_minimum]
        fallen = max(excused, key=lambda drop: drop.size.low, default=None)
        if fallen and not (fallen.size.low > 0 and fallen.size.value > rule.recall_minimum):
            fallen = None
        bounds = []
        if ranks := self._covered(covered, recalls=False):
            lower = any(d.thinned and d.size.high >= rule.minimum for d in covered)
            beyond = ", beyond what lower counts alone bring" if lower else ""
            bounds.append(f"in {' or '.join(ranks)} is below {rule.minimum:g}{beyond}")
        if not fallen and (recalls := self._covered(covered, recalls=True)):
            beyond = ", case mix aside" if excused else ""
            bounds.append(f"in {' or '.join(recalls)} is below {rule.recall_minimum:g}{beyond}")
        place = self._names(judged) if len(judged) == 1 else f"each of {len(judged)} environments"
        brief = f"In {place} any drop {', and '.join(bounds)}"
        if fallen:
            there = "" if len(judged) == 1 else f"in {self._place(fallen)} "
            brief += f"; {there}{self._scores(fallen)}, but only as the cases there differ in risk"
        if small := sorted(self._too_small):
            who = self._names(small) if len(small) < 3 else format_count(len(small), "other")
            brief += f"; {who} had too few rows to judge"
        if any(not d.is_tested and d.environments[0] in judged for d in self.drops.each):
            brief += f"; this leaves out any class with under {FEWEST_OF_A_CLASS} rows there"
        brief += "."
        more = [self._figures() or "", self._threshold_note(covered)]
        if self._too_small:
            more.append(f"This does not cover {self._names(sorted(self._too_small), most=12)}.")
        if self.drops.predictions.scale == "score" and all(d.threshold is None for d in covered):
            more.append("Its scores only rank, so no threshold was tried.")
        return self._say("clear", brief, *more)

    @cached_property
    def _tested(self) -> list[Drop]:
        return [drop for drop in self.drops.each if drop.is_tested]

    @cached_property
    def _new(self) -> dict[int, int]:
        """The rows of each environment that should be judged."""
        sizes = np.bincount(self.data.environment, minlength=len(self.data.environments))
        return {code: int(sizes[code]) for code in self.data.held_out or range(len(sizes))}

    @cached_property
    def _unsettled(self) -> set[int]:
        # One of several classes may be all but absent from an environment.
        needed = [d for d in self.drops.each if d.is_tested or not d.score.of_class]
        tested = Counter(drop.environments[0] for drop in self._tested)
        only_ranks = self.drops.predictions.scale == "score"
        cleared = {code for code, scores in tested.items() if scores > 1 or only_ranks}
        cleared -= {drop.environments[0] for drop in needed if drop.outcome != "clear"}
        return self._new.keys() - cleared

    @cached_property
    def _too_small(self) -> set[int]:
        """The unsettled environments that a Clear may name and leave out."""
        total = sum(self._new.values())
        suspect = {drop.environments[0] for drop in self._tested if self._is_suspect(drop)}
        tiny = {
            code
            for code in self._unsettled - suspect
            if self._new[code] < max(_TINY_SHARE * total, FEWEST_UNITS)
        }
        return tiny if sum(self._new[code] for code in tiny) <= _MOST_LEFT_OUT * total else set()

    def _is_suspect(self, drop: Drop) -> bool:
        """Whether it would be a concern if it were the audit's only test."""
        least = self.drops.rule.minimum_for(drop)
        sizes = drop.size, *drop.mending, (drop.capped or drop).size, (drop.thinned or drop).size
        return all(each.low > 0 and each.value > least for each in sizes)

    def _follows_base_rate(self, drop: Drop) -> bool:
        calls = drop.equal_calls
        return bool(calls and calls.high < drop.size.low)

    def _has_skill(self) -> bool:
        predictions, task = self.drops.predictions, self.data.task
        if task.ranking not in task.score_names(predictions.scale):
            return self.card.beats_guessing(self.data)
        chance = 0.5 if task.classes else 0.0
        return within_score(predictions, self.data, "id", task.ranking).low > chance

    def _figures(self) -> str | None:
        first = deciding_scores(self.data, self.drops.predictions)[0]
        own = [drop for drop in self._tested if drop.score == first]
        if not own:
            return None
        # By the interval, so that the luck of a tiny environment does not make it the worst.
        drop = max(own, key=lambda drop: drop.size.low)
        among = f", the least favourable of {len(own)} environments," if len(own) > 1 else ""
        chance = ""
        size = (drop.thinned or drop).size
        if drop.outcome != "concern" and min(drop.size.value, size.value) > self.drops.rule.minimum:
            suspect = ", which suggests a drop but falls short of showing one"
            chance = suspect if size.low > 0 else ", which could be chance"
        return f"In {self._place(drop)}{among} {self._scores(drop)}{chance}."

    def _scores(self, drop: Drop) -> str:
        if drop.error:
            return f"{self._scores(drop.error)}, and {self._scores(replace(drop, error=None))}"
        at = f" at a threshold of {100 * drop.threshold:.2g}%" if drop.threshold else ""
        if drop.score.threshold:
            at = f" at your threshold of {drop.score.threshold.words}"
        return f"its {drop.score.words}{by_horizon(self.data)}{at} is {self._against(drop)}"

    def _against(self, drop: Drop) -> str:
        home = "within its training environments"
        if self.drops.predictions.supplied:
            left = len(self.data.environments) - (len(self.data.held_out) or 1)
            home = "within the other environments"
            if left == 1:
                codes = set(range(len(self.data.environments)))
                home = (
                    f"in {self._names(list(codes - {*(self.data.held_out or drop.environments)}))}"
                )
        away, at_home = (drop.score.format(each.value) for each in (drop.away, drop.home))
        if thinned := self._thinned(drop):
            home += f" ({drop.score.format(thinned.home.value)} at the same mean count)"
        return f"{away}, against {at_home} {home}"

    def _size(self, drop: Drop) -> str:
        if thinned := self._thinned(drop):
            return f"{format_in_full(thinned.size)} at the same mean count"
        return format_in_full(drop.size)

    def _thinned(self, drop: Drop) -> Drop | None:
        """Where it accounts for enough of the drop to be worth a mention."""
        explained = drop.size.value - (drop.thinned or drop).size.value
        return drop.thinned if explained > self.drops.rule.minimum / 2 else None

    def _place(self, drop: Drop) -> str:
        return place_name(drop.environments, self.data)

    def _names(self, codes: list[int], most: int = 4) -> str:
        return format_names((self.data.environments[code] for code in codes), most)

    @staticmethod
    def _covered(drops: list[Drop], recalls: bool) -> list[str]:
        scores = (drop.score for drop in drops if drop.score.is_recall == recalls)
        return list(dict.fromkeys("a class's recall" if s.of_class else s.words for s in scores))

    @staticmethod
    def _threshold_note(drops: list[Drop]) -> str:
        if not any(drop.threshold and not drop.score.threshold for drop in drops):
            return ""
        return "No threshold was given, so the outcome's rate in the training rows was used."
