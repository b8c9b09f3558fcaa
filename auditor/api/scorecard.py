"""The scores of stored predictions: overall, by environment, and against another model's."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.dataset import Dataset
from auditor.api.fits import Fit, FitRequest, Predictions, Split, SplitKind
from auditor.api.formats import capitalised, format_names, format_time
from auditor.api.report import Finding, Measure
from auditor.api.stats import (
    LOSSES,
    RANK_SCORES,
    SCORE_NAMES,
    Estimate,
    Scale,
    gapless,
    rows_by_group,
    weights_at,
)
from auditor.api.thresholds import given_cut, given_thresholds

CONSTANT = "constant"
"""The method id of the prediction that ignores the inputs."""
SPLIT_LABELS: dict[SplitKind, str] = {"id": "In distribution", "ood": "Out of distribution"}
SPLIT_PLACES: dict[SplitKind, str] = {"id": "on unseen rows", "ood": "in the left-out environments"}
"""For a sentence."""
SCORES_OF_CALLS = "accuracy", "balanced_accuracy", "sensitivity", "specificity"
Scores = dict[str, Estimate]
"""By their names in `SCORE_NAMES`."""


def split_labels(data: Dataset) -> dict[SplitKind, str]:
    """As `SPLIT_LABELS`, but where every environment is held out, no row is in distribution."""
    return SPLIT_LABELS | ({"id": SPLIT_LABELS["ood"]} if data.external else {})


def split_places(data: Dataset) -> dict[SplitKind, str]:
    """As `SPLIT_PLACES`, but no row is called unseen that the user's own model may have seen."""
    if not data.supplied:
        return dict(SPLIT_PLACES)
    if data.held_out:
        return {"id": "on the rows that are not held out", "ood": "on the held-out rows"}
    return SPLIT_PLACES | {"id": "on these rows"}


def score_label(score: str) -> str:
    """Its name with a capital, for a title or an axis."""
    return capitalised(SCORE_NAMES[score])


def by_horizon(data: Dataset) -> str:
    """Such as " by time 1826", to follow a score or an outcome. Empty but for a survival task."""
    return f" by time {format_time(data.follow_up.horizon, False)}" if data.follow_up else ""


def weighting_note(data: Dataset) -> str:
    """Sentences, each after a space, for a caption over counts and weighted figures."""
    note = ""
    if data.follow_up:
        note = f" The outcome is the event{by_horizon(data)}."
        if data.weight is not None:
            note += " Rows censored before then are not counted, and the rest stand for them."
    if data.roles.weight:
        note += f' Counts are of rows, and all else is weighted by "{data.roles.weight}".'
    return note


def score_direction(score: str) -> int:
    """1 if a higher score is better, and −1 for a loss."""
    return -1 if score in LOSSES else 1


def which_is_better(score: str) -> str:
    """A sentence for a caption."""
    return f"{'Lower' if score in LOSSES else 'Higher'} is better."


def scored_kinds(predictions: Predictions) -> list[SplitKind]:
    """The kinds of split in which some row was scored, `id` first."""
    return [kind for kind in SPLIT_LABELS if len(predictions.rows(kind))]


def constant_predictions(data: Dataset, splits: Iterable[Split]) -> Predictions:
    """The training rows' mean, or their class shares, for every test row."""

    def fit(split: Split) -> Fit:
        weights = weights_at(data.weight, split.train)
        constant = data.task.constant(data.y[split.train], len(split.test), weights)
        return Fit(split, {"prediction": constant}, {})

    return Predictions(FitRequest(CONSTANT), tuple(map(fit, splits)))


def score_predictions(
    predictions: Predictions,
    data: Dataset,
    kind: SplitKind,
    only: Collection[str] | None = None,
    among: Mask | None = None,
) -> Scores:
    """`Task.scores` on one kind of split, or nothing if no row was scored.

    `among` marks the rows of `data` that may count. Each fit has a scale of its own, so the
    `RANK_SCORES` are means over the fits. They still include the differences between environments.
    """
    rows = predictions.rows(kind)
    kept = slice(None) if among is None else among[rows]
    if not len(rows[kept]):
        return {}
    prediction, fit = predictions.scored(kind)[kept], _fit_numbers(predictions, kind)[kept]
    return _scores(
        data, rows[kept], prediction, fit, predictions.scale, given_cut(data, predictions), only
    )


def within_score(
    predictions: Predictions,
    data: Dataset,
    kind: SplitKind,
    score: str,
    among: Mask | None = None,
    weights: Floats | None = None,
    groups: Ints | None = None,
) -> Estimate:
    """The mean of one score within each environment, and within each fit if it is of ranks.

    It leaves out the skill that comes from telling the environments apart. `among`, `weights` and
    `groups` have a value for each row of `data`. The last two take the place of its sampling
    weights and its environments.
    """
    rows = predictions.rows(kind)
    kept = slice(None) if among is None else among[rows]
    rows = rows[kept]
    if not len(rows):
        return Estimate.undefined("no row was scored")
    within = (data.environment if groups is None else groups)[rows].astype(int)
    if score in RANK_SCORES:
        within = gapless(within * len(predictions.fits) + _fit_numbers(predictions, kind)[kept])
    weights = data.weight if weights is None else weights
    scored = data.y[rows], predictions.scored(kind)[kept], data.unit[rows]
    own, cut = weights_at(weights, rows), given_cut(data, predictions)
    found = data.task.scores(*scored, own, predictions.scale, [score], within, cut)
    return found.get(score, Estimate.undefined("the model's output does not allow it", len(rows)))


def assumed_threshold(
    data: Dataset, split: Split, position: int = 1, predictions: Predictions | None = None
) -> float:
    """The probability above which the class at this position is called.

    It is the user's first threshold, on the scale of any `predictions`. Without one it is the
    class's rate in the training rows, or for a supplied model in those not held out.
    """
    cut = given_cut(data, predictions or Predictions(FitRequest(CONSTANT), ()))
    if cut is not None:
        return cut if position else 1 - cut
    rows = split.train if len(split.train) else np.flatnonzero(~data.is_held_out)
    return float(np.average(data.y[rows] == position, weights=weights_at(data.weight, rows)))


def paired_gain(
    first: Predictions,
    second: Predictions,
    data: Dataset,
    kind: SplitKind,
    score: str,
    within: bool = False,
) -> Estimate:
    """How much better `first` scores than `second`, on the rows that both scored.

    Positive is better, also for a loss. With fewer than `FEWEST_UNITS` there is no interval.
    With `within`, it is the gain in `within_score`.
    """
    both = np.bincount(np.r_[first.rows(kind), second.rows(kind)], minlength=len(data)) == 2
    if not both.any():
        return Estimate.undefined("no row was scored by both")
    own, other = (
        within_score(each, data, kind, score, both)
        if within
        else score_predictions(each, data, kind, [score], both)[score]
        for each in (first, second)
    )
    return (own - other).unpaired().unless_few_units() * score_direction(score)


@dataclass(frozen=True)
class Scorecard:
    """One method's scores on each kind of split that it has, and in each environment.

    They are `unpaired`, to save memory. Compare two methods with `paired_gain`.
    """

    predictions: Predictions
    overall: dict[SplitKind, Scores]
    by_environment: dict[tuple[SplitKind, int], Scores]
    """Empty if the study has no environment."""

    @classmethod
    def of(
        cls, predictions: Predictions, data: Dataset, only: Collection[str] | None = None
    ) -> Self:
        cut, overall, by_environment = given_cut(data, predictions), {}, {}
        for kind, code, rows, prediction, fit in _scored_cells(predictions, data):
            found = _scores(data, rows, prediction, fit, predictions.scale, cut, only)
            scores = {name: estimate.unpaired() for name, estimate in found.items()}
            if code is None:
                overall[kind] = scores
            else:
                by_environment[kind, code] = scores
        return cls(predictions, overall, by_environment)

    @property
    def method(self) -> str:
        return self.predictions.request.method

    def beats_guessing(self, data: Dataset) -> bool:
        """Whether it is clearly better than any constant prediction, in distribution."""
        return "id" in self.overall and data.task.beats_guessing(self.overall["id"])

    def measures(self, data: Dataset, **about: Any) -> list[Measure]:
        """One for each score. `about` is what else they are about, such as `covariates`.

        A score of ranks is given over all fits' rows together, as anyone would compute it from the
        predictions. The mean over the fits, which the report quotes, is then `NAME_by_fit`.
        """
        cells, about = self._cells(data), about | {"method": self.method}
        ranks = {name for *_, scores in cells for name in scores if name in RANK_SCORES}
        if ranks and not self.predictions.supplied:
            as_one_fit = self._as_one_fit(data, ranks)
            cells = [
                (kind, place, own | pooled | {f"{name}_by_fit": own[name] for name in pooled})
                for kind, place, own in cells
                for pooled in [as_one_fit[kind, place]]
            ]
        given = given_thresholds(data, self.predictions)
        at = dict.fromkeys(SCORES_OF_CALLS, given[0].value) if given else {}
        return [
            Measure.of(
                name, estimate, split=kind, environment=place, threshold=at.get(name), **about
            )
            for kind, place, scores in cells
            for name, estimate in scores.items()
        ]

    def _as_one_fit(
        self, data: Dataset, ranks: set[str]
    ) -> dict[tuple[SplitKind, str | None], Scores]:
        found, scale = {}, self.predictions.scale
        for kind, code, rows, prediction, fit in _scored_cells(self.predictions, data):
            scores = self.overall[kind] if code is None else self.by_environment[kind, code]
            if fit.min() < fit.max():
                scores = _scores(data, rows, prediction, 0 * fit, scale, None, ranks)
            place = None if code is None else data.environments[code]
            found[kind, place] = {n: each.unpaired() for n, each in scores.items() if n in ranks}
        return found

    def _cells(self, data: Dataset) -> list[tuple[SplitKind, str | None, Scores]]:
        own = [(k, data.environments[c], scores) for (k, c), scores in self.by_environment.items()]
        return [*((kind, None, scores) for kind, scores in self.overall.items()), *own]


def undefined_score_findings(cards: Iterable[Scorecard], data: Dataset) -> list[Finding]:
    """The reason for every undefined score, once for each environment."""
    reasons: dict[tuple[str | None, str], list[str]] = {}
    for _, environment, scores in (cell for card in cards for cell in card._cells(data)):
        for name, estimate in scores.items():
            if estimate.undefined_because:
                reasons.setdefault((environment, estimate.undefined_because), []).append(name)
    return [
        Finding(
            code="undefined-score",
            outcome="not_applicable",
            environment=environment,
            message=(
                f"There is no {' or '.join(SCORE_NAMES[name] for name in dict.fromkeys(names))} "
                f"for {format_names([environment]) if environment else 'these rows'}: {reason}."
            ),
        )
        for (environment, reason), names in reasons.items()
    ]


def _scored_cells(
    predictions: Predictions, data: Dataset
) -> Iterator[tuple[SplitKind, int | None, Ints, Floats, Ints]]:
    """The rows, predictions and fits of each kind of split: all, and then by environment."""
    for kind in scored_kinds(predictions):
        rows, prediction = predictions.rows(kind), predictions.scored(kind)
        fit = _fit_numbers(predictions, kind)
        yield kind, None, rows, prediction, fit
        places = rows_by_group(data.environment[rows]) if data.roles.environment else {}
        for code, own in places.items():
            yield kind, code, rows[own], prediction[own], fit[own]


def _fit_numbers(predictions: Predictions, kind: SplitKind) -> Ints:
    """Which fit scored each row, in the order of `Predictions.rows`."""
    sizes = [len(fit.split.test) for fit in predictions.fits if fit.split.kind == kind]
    # A supplied model is one model, however its rows are split.
    return np.repeat(np.arange(len(sizes)) * (not predictions.supplied), sizes)


def _scores(
    data: Dataset,
    rows: Ints,
    prediction: Floats,
    fit: Ints,
    scale: Scale,
    cut: float | None,
    only: Collection[str] | None,
) -> Scores:
    scored = data.y[rows], prediction, data.unit[rows], weights_at(data.weight, rows), scale
    names = set(SCORE_NAMES if only is None else only)
    found = data.task.scores(*scored, names - {"r2"}, fit, cut)
    if "r2" in names and not data.classes:  # It compares no two rows, so it is of all fits as one.
        found |= data.task.scores(*scored, ["r2"])
    return {name: found[name] for name in SCORE_NAMES if name in found}
