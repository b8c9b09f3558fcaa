"""The rates and the sites' verdicts at each stop: what an audit with that threshold would give."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from auditor.api import FEWEST_SUBJECTS, Dataset, Outcome, Predictions, Threshold
from auditor.api.formats import format_count, format_number
from auditor.api.requirements import AT_A_THRESHOLD, parse_requirements, thresholds_after_choosing
from auditor.api.scorecard import weighting_note
from auditor.api.sweeps import (
    Bounded,
    SiteVerdict,
    SweptMeasure,
    SweptRows,
    SweptThreshold,
    ThresholdSweep,
)
from auditor.api.thresholds import model_thresholds
from auditor_plugins.checks.validation import wording
from auditor_plugins.checks.validation.calls import Figures
from auditor_plugins.checks.validation.criteria import Status, Verdict, criteria_for, judge_sites
from auditor_plugins.checks.validation.findings import Assessment
from auditor_plugins.checks.validation.kinds import KINDS, Key
from auditor_plugins.checks.validation.readings import keys_for, read
from auditor_plugins.checks.validation.sites import ModelAtSites, Site
from auditor_plugins.checks.validation.stops import Stop

_OUTCOMES: dict[Status, Outcome] = {
    "unfit": "concern",
    "recalibrate": "concern",
    "unsettled": "inconclusive",
    "fit": "clear",
}
_MEANINGS = {
    "sensitivity": "of those with the outcome are flagged",
    "specificity": "of those without it are not flagged",
    "positive_predictive_value": "of those flagged have the outcome",
    "negative_predictive_value": "of those not flagged do not have it",
    "flagged_share": "of all the rows are flagged",
    "net_benefit": "true positives per row, net of false ones",
}


class Sweeper:
    """Judges all the models together at each threshold, since they share one chance of an alarm."""

    def __init__(
        self,
        found: Sequence[Assessment],
        models: Sequence[Predictions],
        data: Dataset,
        alpha: float,
    ) -> None:
        self._found, self._data, self._alpha = found, data, alpha
        self._predictions = {each.request.method: each for each in models}
        self._moves = any(
            each.measure in AT_A_THRESHOLD and each.threshold is None
            for each in parse_requirements(data.roles.require)
        )
        self._verdicts: dict[float, list[list[SiteVerdict]]] = {}

    def sweeps(self) -> tuple[ThresholdSweep, ...]:
        return tuple(filter(None, map(self._sweep, range(len(self._found)))))

    def _sweep(self, number: int) -> ThresholdSweep | None:
        found = self._found[number]
        model = found.model
        stated = ((stop, self._as_stated(stop, model)) for stop in model.stops)
        stops = sorted(((s, at) for s, at in stated if at), key=lambda pair: pair[1].value)
        if len(stops) < 2:
            return None
        thresholds = [at for _, at in stops]
        keys = keys_for(model.together.sample, (thresholds[0],))
        names = [key.name for key in keys if key.threshold]
        reported = [_shown(each) for each in found.at_sites]
        verdicts = list(dict.fromkeys(reported))
        numbers = [[verdicts.index(each) for each in reported]] * (1 + len(thresholds))
        if self._moves:
            moved = [reported, *(self._judged(at.value)[number] for at in thresholds)]
            verdicts = list(dict.fromkeys(each for own in moved for each in own))
            numbers = [[verdicts.index(each) for each in own] for own in moved]
        together = _rows(model.together, thresholds, names)
        sites = []
        for place, site in sorted(enumerate(model.sites), key=lambda pair: -pair[1].rows):
            own = together
            if site is not model.together:
                own = _rows(site, [at if site.code in s.sites else None for s, at in stops], names)
            first, *others = (each[place] for each in numbers)
            sites.append(own.model_copy(update={"verdicts": tuple(others), "reported": first}))
        return ThresholdSweep(
            method=model.method,
            caption=self._caption(model),
            criteria=self._criteria(found),
            verdicts_move=self._moves,
            thresholds=tuple(_labelled(stop, at, model) for stop, at in stops),
            measures=tuple(
                SweptMeasure(
                    name=name,
                    label=KINDS[name].heading,
                    meaning=_MEANINGS[name],
                    is_share=KINDS[name].is_percent,
                )
                for name in names
            ),
            verdicts=tuple(verdicts),
            together=together,
            sites=tuple(sites),
        )

    def _chosen(self, value: float) -> Dataset:
        roles = self._data.roles
        chosen = {"threshold": thresholds_after_choosing(value, roles.require)}
        return replace(self._data, roles=roles.model_copy(update=chosen))

    def _as_stated(self, stop: Stop, model: ModelAtSites) -> Threshold | None:
        """The threshold that a study would state for this stop, on the model's own scale."""
        predictions = self._predictions[model.method]
        values = [0.0 - stop.level if model.is_negated else stop.level]
        if predictions.scale != "score":
            percent = float(f"{100 * stop.level:.12g}")
            values.insert(0 if predictions.written_as == "percent" else 1, percent)
        if stop.reported and stop.reported.is_given:
            values = [stop.reported.value]
        for value in values:
            for at in model_thresholds(self._chosen(value), predictions):
                is_meant = at.probability is None or math.isclose(at.probability, stop.level)
                if at.is_given and at.value == value and is_meant:
                    return at
        return None

    def _judged(self, value: float) -> list[list[SiteVerdict]]:
        """Each model's verdict at each of its sites."""
        if value not in self._verdicts:
            data = self._chosen(value)
            models = [_moved(e.model, self._predictions[e.model.method], data) for e in self._found]
            verdicts = judge_sites({each: criteria_for(each, data) for each in models}, self._alpha)
            self._verdicts[value] = [
                [_shown(verdicts[model][site]) for site in model.sites] for model in models
            ]
        return self._verdicts[value]

    def _caption(self, model: ModelAtSites) -> str:
        rows = format_count(len(model.together.sample.y), "row")
        if len(model.sites) > 1:
            rows += f" at {len(model.sites):,} sites"
        kind = "score" if model.together.sample.scale == "score" else "predicted risk"
        side = "below" if model.is_negated else "above"
        sentences = [f"Over {rows}. A row is flagged if its {kind} is at or {side} the threshold."]
        if note := weighting_note(self._data):
            sentences.append(note.strip())
        if model.doubt:
            sentences.append(f"The figures may be too good, since {model.doubt[0]}.")
        return " ".join(sentences)

    def _criteria(self, found: Assessment) -> str:
        said = wording.criteria(found.criteria)
        if self._moves:
            said = ", ".join(
                f"{KINDS[each.measure].words} {wording.limits(Key(each.measure), each)}"
                + ("" if each.threshold is None else f" at {each.threshold:g}")
                for each in parse_requirements(self._data.roles.require)
            )
        whose = "your" if found.criteria.are_stated else "the default"
        doubt = f" They may be too kind, since {found.model.doubt[0]}." if found.model.doubt else ""
        return f"Verdicts are against {whose} criteria: {said}.{doubt}"


def _moved(model: ModelAtSites, predictions: Predictions, data: Dataset) -> ModelAtSites:
    """At the thresholds of `data`, with the readings that its criteria need."""
    thresholds = model_thresholds(data, predictions)
    model = replace(model, keys=keys_for(model.together.sample, thresholds), thresholds=thresholds)
    keys = [key for key in criteria_for(model, data).limits if key.threshold]
    sites = {
        site: replace(site, readings=site.readings | read(site.sample, keys))
        for site in dict.fromkeys([*model.sites, model.together, model.home])
    }
    judged = [sites[site] for site in model.sites]
    return replace(model, sites=judged, together=sites[model.together], home=sites[model.home])


def _shown(verdict: Verdict) -> SiteVerdict:
    """Without the number of events that it still needs, from which its counts would follow."""
    label = "Cannot yet be judged" if verdict.status == "unsettled" else wording.status(verdict)
    return SiteVerdict(outcome=_OUTCOMES[verdict.status], label=label)


def _labelled(stop: Stop, at: Threshold, model: ModelAtSites) -> SweptThreshold:
    remark, rate = "", model.together.sample.mean_outcome
    if at.probability is not None:
        everyone = rate - (1 - rate) * at.probability / (1 - at.probability)
        remark = (
            f"Acting on everyone has a net benefit of {format_number(everyone)}, and acting on "
            "no one has 0. The model is worth using only if it beats both."
        )
    if stop.reported and not stop.reported.is_given:
        remark += " No threshold was given, so the report is at this one: the outcome's rate."
    is_reported = stop.reported is not None
    return SweptThreshold(value=at.value, label=at.words, is_reported=is_reported, remark=remark)


def _rows(site: Site, thresholds: Sequence[Threshold | None], names: Sequence[str]) -> SweptRows:
    """A threshold of None is withheld."""
    flagged: dict[Threshold | None, int] = {}
    figures: dict[Threshold | None, tuple[Bounded | None, ...]] = {}
    if shown := [at for at in thresholds if at]:
        found, counts = site.sample.figures(shown)
        flagged = dict(zip(shown, counts.tolist(), strict=True))
        by_threshold = zip(*(_bounded(found[name]) for name in names), strict=True)
        figures = dict(zip(shown, by_threshold, strict=True))
    return SweptRows(
        environment=site.name,
        rows=len(site.sample.y),
        flagged=tuple(map(flagged.get, thresholds)),
        figures=tuple(figures.get(at, ()) for at in thresholds),
    )


def _bounded(found: Figures) -> list[Bounded | None]:
    ends = np.array([found.value, found.low, found.high])
    # To six significant digits.
    sizes = np.abs(ends, where=np.isfinite(ends) & (ends != 0), out=np.ones_like(ends))
    scale = 10.0 ** (5 - np.floor(np.log10(sizes))).clip(max=22)
    rounded = zip(*(np.round(ends * scale) / scale).tolist(), strict=True)
    is_shown = ~np.isnan(found.value) & (found.rows >= FEWEST_SUBJECTS)
    return [each if shown else None for each, shown in zip(rounded, is_shown, strict=True)]
