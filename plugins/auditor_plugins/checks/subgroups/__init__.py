"""The check `subgroups`: gaps between tagged groups, and weak segments that nobody tagged."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Block,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Finding,
    Measure,
    Needs,
    Outcome,
    PredictedRows,
    Predictions,
    Section,
    Settings,
    format_names,
    hookimpl,
    judge_all,
    model_thresholds,
    paired_gain,
)
from auditor.api.predicted_rows import judged_split
from auditor.api.scorecard import scored_kinds
from auditor.api.stats import FEWEST_UNITS, sample_units
from auditor_plugins.checks.subgroups import exhibits
from auditor_plugins.checks.subgroups.gap_findings import GapFindings
from auditor_plugins.checks.subgroups.gaps import Comparison, Gap, Limits, Scores
from auditor_plugins.checks.subgroups.groups import Group, groupings, groupings_by_site
from auditor_plugins.checks.subgroups.risks import can_be_calibrated
from auditor_plugins.checks.subgroups.segments import (
    FEWEST_TO_SEARCH,
    Segment,
    least_departure,
    search_segments,
    segment_findings,
)
from auditor_plugins.shared.doubts import score_doubt

_SHARE_FOR_GAPS = 0.7
_SHARE_FOR_SITES = 0.2
"""Of that, for the gaps within each site."""
_ERROR_RATIO = 1.25
_MOST_ROWS_FOR_SEGMENTS = 100_000


class SubgroupSettings(Settings):
    minimum: float = Field(
        default=0.05,
        gt=0,
        le=1,
        description="The smallest gap in AUC, rank correlation or an error rate that is a concern.",
    )
    gap_odds: float = Field(
        default=1.4,
        gt=1,
        description="The smallest odds ratio between groups, at the same prediction, that is a "
        "concern. For a number, 1.4 stands for 0.19 standard deviations.",
    )
    segment_odds: float = Field(
        default=1.6,
        gt=1,
        description="The same for a segment that nobody tagged. For a number, 1.6 stands for 0.26 "
        "standard deviations.",
    )


@dataclass(frozen=True)
class _Part:
    findings: list[Finding]
    measures: list[Measure]
    blocks: list[Block]


class Subgroups(Check):
    """Whether the model fails some group: one that was tagged, or one that a search finds."""

    id = "subgroups"
    title = "Groups and weak segments"
    needs = Needs(WITH_SURVIVAL, weights=True)
    order = 27
    question = "groups"
    uses_predictions = True
    follows_findings = True
    concerns = (
        Concern(
            code="subgroup-gap",
            headline="The model serves one group worse than the others",
            gravity=35,
            question="groups",
            remedy="Do not rely on the model in this group without a check of its own. Collect "
            "more of its rows, or inputs that tell more about it.",
        ),
        Concern(
            code="weak-segment",
            headline="The model fails on rows that a short rule describes",
            gravity=45,
            question="groups",
            decides=False,
            remedy="Do not rely on the model for such rows until it has been refitted or "
            "recalibrated with these columns. Check first that they were recorded rightly there.",
        ),
    )
    how = (
        "Each group of a tagged column, and of each pair of them, is compared with the other rows: "
        "in ranking, in error rates, and in the level and slope of the outcome at the same "
        "prediction. A column's groups are also compared within each large environment. For weak "
        "segments, the predictions are recalibrated over all rows and for each environment. Rules "
        "of up to three conditions are then searched, in half of the units, for outcomes that "
        "depart from them, and each rule is tested in the other half."
    )
    assumes = (
        "A segment whose outcomes are merely hard to predict is no fault. The search covers the "
        "covariates and tagged groups, and neither confounders nor anything unrecorded."
    )
    settings: SubgroupSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        models = [each for each in context.predictions.values() if each.fits]
        share = _SHARE_FOR_GAPS if len(data.subgroups.columns) else 0.0
        gaps = self._gaps(models if share else [], data, share * context.alpha)
        x, alpha = _searched_columns(data, context), (1 - share) * context.alpha
        weak = self._segments(_contenders(models, data), data, x, alpha, context.seed)
        findings = gaps.findings + weak.findings
        if not findings:
            message = (
                "No column was tagged as a subgroup. A search for weak segments needs columns of "
                f"inputs, {FEWEST_TO_SEARCH} rows, and a model that gives scores."
            )
            return Section.only("weak-segment", "not_applicable", message)
        return Section(
            summary=_summary(findings, data),
            findings=tuple(findings),
            measures=(*gaps.measures, *weak.measures),
            blocks=(*gaps.blocks[:1], *weak.blocks, *gaps.blocks[1:]),
        )

    def _gaps(self, models: list[Predictions], data: Dataset, alpha: float) -> _Part:
        margin = least_departure(data, self.settings.gap_odds)
        limits = Limits(self.settings.minimum, margin, math.log(_ERROR_RATIO))
        part, scores = _Part([], [], []), {}
        for each in models:
            method, scored = each.request.method, _judged_rows(data, each)
            scale = each.scale if data.classes else "mean"
            thresholds = model_thresholds(data, each)
            is_assumed = not any(threshold.is_given for threshold in thresholds)
            compare = partial(Comparison.of, scale=scale, thresholds=thresholds, limits=limits)
            # Averaging over a confounder leaves its groups at other levels, by design.
            averaged = set(map(str, data.z)) if each.marginalised else set()
            every = groupings(scored.rows)
            own, gaps = _measured(compare(scored), every, averaged)
            at_sites, local = list[Scores](), list[Gap]()
            for rows, groups in groupings_by_site(scored.rows):
                found = _measured(compare(scored.take(rows)), groups, averaged)
                every, at_sites = every + groups, at_sites + found[0]
                local += [gap for gap in found[1] if gap.threshold is None or not is_assumed]
            share = _SHARE_FOR_SITES * bool(local)
            outcomes: dict[Gap, Outcome] = {}
            for family, its in ((gaps, 1 - share), (local, share)):
                harms = {gap: gap.harm for gap in family}
                outcomes |= judge_all(harms, 1.0, its * alpha / len(models))
            doubt = score_doubt(data, each)
            part.findings.extend(
                GapFindings(method, data, limits, outcomes, is_assumed, doubt).of(every)
            )
            failing = {gap.group for gap in local if outcomes[gap] == "concern"}
            part.measures.extend(
                Measure.of(name, estimate, method=method, threshold=threshold, **group.group.keys)
                for group in (*own, *(one for one in at_sites if one.group in failing))
                for (name, threshold), estimate in group.values.items()
            )
            part.blocks.append(
                exhibits.group_table(method, _worst_first(own, gaps), data, is_assumed)
            )
            scores[method] = own
        return replace(part, blocks=exhibits.ranking_chart(scores, data) + part.blocks)

    def _segments(
        self, models: list[Predictions], data: Dataset, x: pd.DataFrame, alpha: float, seed: int
    ) -> _Part:
        minimum = least_departure(data, self.settings.segment_odds)
        findings: list[Finding] = []
        segments: dict[str, list[Segment]] = {}
        for each in models:
            method, scored = each.request.method, _judged_rows(data, _with_own_confounders(each))
            scored = scored.take(sample_units(scored.rows.unit, _MOST_ROWS_FOR_SEGMENTS, seed))
            enough = len(scored.rows) >= FEWEST_TO_SEARCH and scored.units >= 2 * FEWEST_UNITS
            varies = (
                len(x.columns) and np.ptp(scored.rows.y) and np.ptp(scored.prediction, axis=0).any()
            )
            if enough and varies and can_be_calibrated(each.scale, data):
                own = x.iloc[pd.Index(data.row).get_indexer(pd.Index(scored.rows.row))]
                searched = search_segments(
                    scored, own, each.scale, minimum, alpha / len(models), seed
                )
                findings += segment_findings(searched, method, data, minimum)
                segments[method] = searched.segments
        measures = [
            Measure(name="segment_share", value=each.share, method=method, level=each.rule)
            for method, own in segments.items()
            for each in own
        ]
        return _Part(findings, measures, exhibits.segment_table(segments, data))


def _measured(
    comparison: Comparison, every: list[list[Group]], averaged: set[str]
) -> tuple[list[Scores], list[Gap]]:
    """Calibration is not compared between the groups of a column that is `averaged` over."""
    scores, gaps = list[Scores](), list[Gap]()
    for groups in every:
        found = comparison.measure(groups, not any(averaged & set(g.columns) for g in groups))
        scores, gaps = scores + found[0], gaps + found[1]
    return scores, gaps


def _judged_rows(data: Dataset, predictions: Predictions) -> PredictedRows:
    """Each row once, less any that a supplied model is known to have been trained on."""
    is_new = judged_split(data, predictions) == "ood"
    return PredictedRows.of(data, predictions, "ood" if is_new else None)


def _contenders(models: list[Predictions], data: Dataset) -> list[Predictions]:
    """The user's models, and the trained ones that no other clearly beats.

    A method that is too simple for the data fails somewhere, which `comparison` shows already.
    """
    trained = [each for each in models if not each.supplied]

    def is_beaten(own: Predictions) -> bool:
        kind, loss = scored_kinds(own)[-1], data.task.proper_loss
        others = (other for other in trained if other is not own)
        return any(paired_gain(other, own, data, kind, loss).low > 0 for other in others)

    return [each for each in models if each.supplied or not is_beaten(each)]


def _with_own_confounders(predictions: Predictions) -> Predictions:
    """A prediction that averages over a confounder is off wherever the confounder is unusual."""
    fits = (replace(f, outputs={"prediction": f.outputs["prediction"]}) for f in predictions.fits)
    return replace(predictions, fits=tuple(fits))


def _searched_columns(data: Dataset, context: CheckContext) -> pd.DataFrame:
    """Those that a rule could name to some purpose. One on a leak would pick rows by outcome."""
    findings = (finding for section in context.sections for finding in section.findings)
    leaks = {each.feature for each in findings if (each.code, each.outcome) == ("leak", "concern")}
    columns = dict(data.x.items()) | dict(data.subgroups.items())
    ids = [each.column for each in data.identifiers]
    unfit = {*data.nested, *data.roles.embedding, *data.roles.predictions, *data.z.columns, *ids}
    return pd.DataFrame(
        {name: own for name, own in columns.items() if name not in unfit | leaks}, copy=False
    )


def _worst_first(scores: list[Scores], gaps: list[Gap]) -> list[Scores]:
    harm = dict.fromkeys((each.group for each in scores), -math.inf)
    for gap in gaps:
        if not gap.is_mirror and gap.least_harm > harm[gap.group]:
            harm[gap.group] = gap.least_harm
    return sorted(scores, key=lambda each: -harm[each.group])


def _summary(findings: list[Finding], data: Dataset) -> str:
    faults = {
        "subgroup-gap": "One of the tagged groups is served worse than the others by",
        "weak-segment": "A weak segment was confirmed for",
    }
    sentences = []
    for code, fault in faults.items():
        failing = (f.method or "" for f in findings if (f.code, f.outcome) == (code, "concern"))
        if names := format_names(dict.fromkeys(failing)):
            sentences.append(f"{fault} {names}.")
    if sentences:
        return " ".join(sentences)
    if not len(data.subgroups.columns):
        return "No weak segment was found. No gaps were tested, since no subgroup was tagged."
    columns = format_names(data.roles.subgroups)
    if all(each.outcome == "clear" for each in findings if each.code == "subgroup-gap"):
        return f"No gap that matters lies between the groups of {columns}."
    return f"A fault in some group of {columns} was neither shown nor ruled out."


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Subgroups]
