"""The methods side by side: the score that they are ranked by, their order, and the advice."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api import (
    Block,
    Dataset,
    Finding,
    Fit,
    Measure,
    Predictions,
    Scorecard,
    SplitKind,
    format_estimate,
    paired_gain,
)
from auditor.api.balance import where_unrelated
from auditor.api.formats import capitalised
from auditor.api.predicted_rows import training_doubt
from auditor.api.scorecard import SPLIT_LABELS, assumed_threshold, split_places
from auditor.api.stats import SCORE_NAMES
from auditor_plugins.checks.comparison import exhibits
from auditor_plugins.checks.comparison.ranking import Ranking
from auditor_plugins.checks.comparison.scoring import Balanced, Scoring, controls
from auditor_plugins.checks.comparison.shares import Shares, shares_of_accuracy, shares_of_skill
from auditor_plugins.checks.comparison.skill import Skill, worst_environment

# With a class this common, every method's accuracy is about that of always guessing it.
_DOMINANT_SHARE = 0.9


def plain_score(results: list[Predictions], data: Dataset) -> str:
    """Accuracy or a loss. It is measured beside the score that ranks, and decides nothing."""
    task = data.task
    totals = np.bincount(data.y, data.weight) if task.classes else None
    lopsided = totals is not None and totals.max() > _DOMINANT_SHARE * totals.sum()
    have_loss = all(each.scale != "label" for each in results)
    return task.proper_loss if lopsided and have_loss else task.plain_score


@dataclass(frozen=True)
class Contest:
    data: Dataset
    score: str
    entrants: list[Predictions]
    """The sound, ordinary methods. A controlling one is judged as a remedy."""
    unranked: list[str]
    scores: exhibits.Scores
    rankings: list[Ranking]
    """In distribution and then out of it, as far as there are any."""
    shares: dict[SplitKind, Shares]

    @classmethod
    def of(
        cls,
        results: list[Predictions],
        constant: Predictions,
        collapsed: list[str],
        data: Dataset,
        minimum: float,
    ) -> Self:
        score, unranked = data.task.skill, []
        if any(each.scale == "label" for each in results):
            score = "balanced_accuracy"
            unranked = [each.request.method for each in results if each.scale == "score"]
            results = [_as_classes(each, data) for each in results if each.scale != "score"]
        # A collapsed method may lead by luck, when its one answer suits the new environments.
        sound = [each for each in results if each.request.method not in collapsed]
        apart = [each for each in sound if controls(each, data)]
        entrants = [each for each in sound if not controls(each, data)]
        scores: exhibits.Scores = {each.request.method: {} for each in (*results, constant)}
        rankings, shares = [], {}
        for kind in (k for k in SPLIT_LABELS if any(len(each.rows(k)) for each in results)):
            scoring = Scoring.within_environments(data, kind)
            if ranking := Ranking.of(entrants, [*apart, constant], scoring, score, minimum):
                rankings.append(ranking)
                shares[kind] = shares_of_skill(ranking, scoring, results, constant)
            for each in (*results, constant):
                if not math.isnan((value := scoring.score(each, score)).value):
                    scores[each.request.method][kind] = value.unpaired()
        return cls(data, score, entrants, unranked, scores, rankings, shares)

    def leader(self, results: list[Predictions], collapsed: list[str]) -> str | None:
        """The best of the trained methods: an ordinary one if there is any, and a sound one."""
        order = list(self.rankings[-1].scores) if self.rankings else []

        def place(each: Predictions) -> tuple[bool, bool, int]:
            name = each.request.method
            return controls(each, self.data), name in collapsed, [*order, name].index(name)

        trained = sorted((each for each in results if not each.supplied), key=place)
        return trained[0].request.method if trained else None

    def recommendation(
        self, skills: dict[str, Skill], balances: dict[SplitKind, Balanced]
    ) -> Finding:
        if not self.rankings:
            return _unranked("No method can be recommended.")
        ranking, data = self.rankings[-1], self.data
        found, best = ranking.finding(split_places(data)[ranking.split]), skills[ranking.best]
        name, score = f'"{best.method}"', SCORE_NAMES[data.task.skill]
        rival = self._better_without_confounding(best, balances[best.split])
        if best.balanced and best.learned and best.loses_all(best.balanced):
            message = (
                f"The skill of {name} may all be confounding: its {score} falls from "
                f"{format_estimate(best.overall.score)} to {format_estimate(best.balanced.score)} "
                f"{where_unrelated(data)}.{rival}"
            )
            changes = {"message": f"No method is recommended. {message}", "method": None}
            return found.model_copy(update=changes | {"outcome": "inconclusive"})
        message, outcome = found.message + rival, found.outcome
        if self.score == "r2" and len(data.environments) > 1:
            message += " This R² is measured against each environment's own mean."
        if best.balanced and not rival and best.balanced.is_below(best.overall):
            there = format_estimate(best.balanced.score)
            message += f" {capitalised(where_unrelated(data))}, {name} scores only {there}."
        doubt = training_doubt(data, best.predictions)
        if doubt and outcome == "clear":
            message += f" The score of {name} may be too good, since {doubt[0]}."
            outcome = "inconclusive"
        return found.model_copy(update={"message": message, "outcome": outcome})

    def _better_without_confounding(self, best: Skill, balance: Balanced) -> str:
        """A sentence on the entrant that beats this one on the balanced rows, if any does."""
        if balance.weights is None:
            return ""
        scoring = Scoring.as_they_are(self.data, best.split, self.entrants)
        minimum, where = self.rankings[-1].minimum, capitalised(where_unrelated(self.data))
        there = Ranking.of(
            self.entrants, [], scoring.weighted(balance.weights), self.score, minimum
        )
        if there is None or best.method not in there.beaten:
            return ""
        score, own = SCORE_NAMES[self.score], format_estimate(there.scores[best.method])
        return (
            f' {where}, "{there.best}" does better than "{best.method}": its {score} is '
            f"{format_estimate(there.scores[there.best])} against {own}."
        )

    def unranked_findings(self) -> list[Finding]:
        reason = "predicts no class, so it is not ranked beside a model that gives only classes"
        return [_unranked(f'The score "{name}" {reason}.', name) for name in self.unranked]

    def measures(self, cards: list[Scorecard], constant: Predictions, plain: str) -> list[Measure]:
        data = self.data
        found = [
            Measure.of(f"worst_{score}", at[1], method=card.method, split=kind, environment=at[0])
            for card in cards
            for kind in card.overall
            for score in dict.fromkeys([data.task.skill, plain])
            if (at := worst_environment(card, kind, score, data))
        ]
        models = {each.request.method: each for each in (*(c.predictions for c in cards), constant)}
        for ranking in self.rankings:
            best, split = models[ranking.best], ranking.split
            for method, lead in ranking.leads.items():
                leads = {self.score: lead}
                if "score" not in (best.scale, models[method].scale):
                    gain = paired_gain(best, models[method], data, split, plain)
                    leads[plain] = gain.allowing_for_choice(max(1, len(cards) - 1), "below")
                found += [
                    Measure.of(f"{score}_behind_best", value, method=method, split=split)
                    for score, value in leads.items()
                ]
        shares = [("share_of_best", kind, own) for kind, own in self.shares.items()]
        if plain == "accuracy":
            shares += [
                ("accuracy_share_of_best", kind, shares_of_accuracy(cards, kind, data))
                for kind in SPLIT_LABELS
            ]
        return found + [
            Measure.of(name, share, method=method, split=kind)
            for name, kind, own in shares
            for method, share in own.items()
        ]

    def blocks(self, cards: list[Scorecard]) -> list[Block]:
        blocks: list[Block | None] = [
            exhibits.lead_chart(self.rankings, self.data)
            if any(r.leads for r in self.rankings)
            else None,
            exhibits.front_chart(self.scores, self.score),
        ]
        if any(self.scores.values()):
            shown = cards if self.score == self.data.task.skill else []
            blocks.append(
                exhibits.score_table(self.scores, self.shares, shown, self.score, self.data)
            )
        return [block for block in blocks if block]


def _as_classes(predictions: Predictions, data: Dataset) -> Predictions:
    """Two classes' probabilities, cut at the user's threshold or else at the outcome's rate."""
    if predictions.scale != "mean" or not data.task.is_binary:
        return predictions

    def cut(fit: Fit) -> Fit:
        own = replace(predictions, fits=(fit,)).scored(fit.split.kind)
        outputs = {"prediction": 1.0 * (own > assumed_threshold(data, fit.split, 1, predictions))}
        return replace(fit, outputs=outputs)

    return replace(predictions, fits=tuple(map(cut, predictions.fits)), scale="label")


def _unranked(message: str, method: str | None = None) -> Finding:
    return Finding(code="recommendation", outcome="not_applicable", message=message, method=method)
