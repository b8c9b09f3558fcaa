"""Puts the estimates, outcomes and charts of `control` into one section."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import stats

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Measure,
    Predictions,
    Section,
    TableBlock,
    TextBlock,
    count_distinct,
    format_estimate,
    holm,
    judge,
)
from auditor_plugins.checks.control import findings as words
from auditor_plugins.checks.control import shares
from auditor_plugins.checks.control.check import ControlSettings
from auditor_plugins.checks.control.curves import effect_chart, link_scale
from auditor_plugins.checks.control.direct_effect import DirectEffect
from auditor_plugins.checks.control.held_out import HeldOut
from auditor_plugins.checks.control.maps import sensitivity_maps
from auditor_plugins.checks.control.scores import compare_scores

_FEWEST_UNITS = 30
_UNITS_PER_COLUMN = 3
# Concurvity is seldom near its threshold, so it needs little of the chance of a false alarm.
_ALPHA_FOR_CONCURVITY = 0.1
_HEADINGS = {
    "confounder_effect": "Direct effect",
    "uncontrolled_bias": "Bias without control",
    "mediated_share": "Mediated share",
    "residual_share": "Residual share",
    "concurvity": "Concurvity",
}


@dataclass
class _Parts:
    findings: list[Finding] = field(default_factory=list)
    measures: list[Measure] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


def control_section(
    data: Dataset, refit: Predictions, settings: ControlSettings, context: CheckContext
) -> Section:
    sample, parts = HeldOut.pool(data, refit), _Parts()
    obstacles = {name: _obstacle(data, sample, name) for name in data.z.columns}
    if names := [name for name, obstacle in obstacles.items() if obstacle is None]:
        _assess(sample, names, settings, context.alpha, parts)
        if left_out := len(refit.rows("id")) - len(sample.rows):
            text = (
                f"{left_out:,} of {left_out + len(sample.rows):,} scored rows have a missing "
                "confounder or a rare level, and are left out of the estimates above."
            )
            parts.blocks.append(TextBlock(text=text))
    parts.findings += filter(None, obstacles.values())
    scores, chart = compare_scores(data, refit, context)
    maps = sensitivity_maps(data, refit)
    return Section(
        summary=words.summary(parts.findings),
        findings=tuple(parts.findings),
        measures=(*parts.measures, *scores),
        blocks=(*parts.blocks, chart, *filter(None, [maps])),
    )


def _obstacle(data: Dataset, sample: HeldOut, name: str) -> Finding | None:
    """Why this confounder's effect cannot be estimated, if it cannot."""
    if data.z[name].nunique() == 1:
        return words.unassessed_finding(name, "not_applicable", "it has only one value")
    units = count_distinct(sample.rows.unit)
    if name not in sample.columns:
        reason = "too few rows have a value for it, or a level shared with other rows"
    elif units < max(_FEWEST_UNITS, _UNITS_PER_COLUMN * sample.basis.shape[1]):
        reason = f"only {units} independent rows or subjects have every confounder"
    elif not sample.basis[:, sample.columns[name]].size:
        reason = "it hardly varies among the rows that any one model was trained on"
    elif np.ptp(sample.rows.y) == 0:
        reason = "the target does not vary among the rows that have every confounder"
    else:
        return None
    return words.unassessed_finding(name, "inconclusive", reason)


def _assess(
    sample: HeldOut, names: list[str], settings: ControlSettings, alpha: float, parts: _Parts
) -> None:
    effect = DirectEffect.estimate(sample)
    estimates = {name: _estimates(effect, name, settings.concurvity) for name in names}
    entangled = holm(
        [_p_above(found["concurvity"], settings.concurvity) for found in estimates.values()],
        alpha * _ALPHA_FOR_CONCURVITY,
    )
    biased = holm(
        [found["uncontrolled_bias"].p_value for found in estimates.values()],
        alpha * (1 - _ALPHA_FOR_CONCURVITY),
    )
    units = {
        "confounder_effect": link_scale(sample.rows),
        "uncontrolled_bias": "standard deviations of the target",
    }
    for (name, found), is_entangled, is_biased in zip(
        estimates.items(), entangled, biased, strict=True
    ):
        share, bias = found["concurvity"], found["uncontrolled_bias"]
        outcome = judge(share, is_entangled, settings.concurvity)
        if outcome == "clear":
            verdict = judge(bias, is_biased, settings.minimum)
            parts.findings.append(words.bias_finding(name, verdict, bias, is_biased))
            parts.blocks.append(effect_chart(effect, name))
        else:
            parts.findings.append(words.entangled_finding(name))
        parts.findings.append(words.concurvity_finding(name, outcome, share, len(names) == 1))
        parts.measures += [
            Measure.of(measure, estimate, units.get(measure), confounder=name)
            for measure, estimate in found.items()
        ]
    robustness = shares.robustness_value(sample)
    parts.measures.append(Measure.of("robustness_value", robustness, method="refit"))
    parts.blocks.insert(0, _table(estimates, link_scale(sample.rows)))
    text = (
        "To explain away the link between the refit's score and the target, an unmeasured "
        f"confounder would have to account for a share of {format_estimate(robustness)} of the "
        "remaining variance of both."
    )
    parts.blocks.append(TextBlock(title="Robustness value", text=text))


def _estimates(effect: DirectEffect, name: str, threshold: float) -> dict[str, Estimate]:
    concurvity = shares.concurvity(effect.sample, name)
    mediated = shares.mediated_share(effect.sample, name)
    identified, undefined = concurvity.high < threshold, Estimate(math.nan, n=concurvity.n)
    residual = replace(
        mediated, value=1 - mediated.value, low=1 - mediated.high, high=1 - mediated.low
    )
    return {
        "confounder_effect": effect.size(name) if identified else undefined,
        "uncontrolled_bias": effect.bias(name) if identified else undefined,
        "mediated_share": mediated if identified else undefined,
        "residual_share": residual if identified else undefined,
        "concurvity": concurvity,
    }


def _p_above(share: Estimate, threshold: float) -> float:
    """Against "the concurvity is no higher than `threshold`"."""
    gap = math.log(max(1 - share.value, 1e-300) / (1 - threshold))
    return float(stats.norm.cdf(gap / max(share.standard_error, 1e-12)))


def _table(estimates: dict[str, dict[str, Estimate]], scale: str) -> Block:
    return TableBlock(
        title="What each confounder does",
        caption=(
            f"The direct effect is the standard deviation of a confounder's own effect ({scale}). "
            "The bias is the part of it that an uncontrolled model reads from the inputs, in "
            "standard deviations of the target. The mediated share of the refit's score goes with "
            "the confounder, and the residual share does not. Intervals are 95%."
        ),
        columns=("Confounder", *_HEADINGS.values()),
        rows=tuple(
            (name, *(format_estimate(found[measure]) for measure in _HEADINGS))
            for name, found in estimates.items()
        ),
    )
