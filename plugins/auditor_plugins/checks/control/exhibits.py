"""What a method that controls for the confounders shows about each: effects, scores and maps."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from auditor.api import (
    Block,
    Dataset,
    Estimate,
    Finding,
    Measure,
    Outcome,
    Predictions,
    Section,
    TableBlock,
    TextBlock,
    count_distinct,
    format_estimate,
    judge_all,
)
from auditor_plugins.checks.control.charts import effect_chart, sensitivity_maps
from auditor_plugins.checks.control.direct_effect import DirectEffect
from auditor_plugins.checks.control.held_out import HeldOut
from auditor_plugins.checks.control.scores import compare_scores

_FEWEST_UNITS = 30
_UNITS_PER_COLUMN = 3
_HEADINGS = {
    "confounder_effect": "Direct effect",
    "uncontrolled_bias": "Bias of the stand-in",
    "mediated_share": "Mediated share",
    "residual_share": "Residual share",
    "concurvity": "Concurvity",
}


def exhibits(
    data: Dataset,
    predictions: Predictions,
    threshold: float,
    alpha: float,
    leaning: Mapping[str, str],
) -> Section:
    """`threshold` is that of concurvity. `leaning` has, by confounder, a model that leans on it."""
    method, sample, found = predictions.request.method, HeldOut.pool(data, predictions), Section()
    obstacles = {name: _obstacle(data, sample, name) for name in data.z.columns}
    texts = [
        f'"{method}" gives no estimate of the effect of "{name}", because {reason}.'
        for name, reason in obstacles.items()
        if reason
    ]
    if sample and (names := [name for name, obstacle in obstacles.items() if obstacle is None]):
        found = _assess(sample, names, method, threshold, alpha, leaning)
        if left_out := len(predictions.rows("id")) - len(sample.rows):
            texts.append(
                f"{left_out:,} of {left_out + len(sample.rows):,} scored rows have a missing "
                f'confounder or a rare level, and are left out of the estimates by "{method}".'
            )
    scores, chart = compare_scores(data, predictions)
    remarks = TextBlock(text=" ".join(texts)) if texts else None
    return Section(
        findings=found.findings,
        measures=(*found.measures, *scores),
        blocks=(
            *found.blocks,
            *filter(None, [remarks, chart, sensitivity_maps(data, predictions)]),
        ),
    )


def _obstacle(data: Dataset, sample: HeldOut | None, name: str) -> str | None:
    """Why this confounder's effect cannot be estimated, if it cannot."""
    if data.z[name].nunique() == 1:
        return "it has only one value"
    if sample is None:
        return "the method does not report the effects of the inputs and the confounders"
    if name not in sample.columns:
        return "too few rows have a value for it, or a level shared with other rows"
    units = count_distinct(sample.rows.unit)
    if units < max(_FEWEST_UNITS, _UNITS_PER_COLUMN * sample.basis.shape[1]):
        return f"only {units} independent rows or subjects have every confounder"
    if not sample.basis[:, sample.columns[name]].size:
        return "it hardly varies among the rows that any one model was trained on"
    if np.ptp(sample.rows.y) == 0:
        return "the target does not vary among the rows that have every confounder"
    return None


def _assess(
    sample: HeldOut,
    names: list[str],
    method: str,
    threshold: float,
    alpha: float,
    leaning: Mapping[str, str],
) -> Section:
    """The findings, measures and charts of the confounders `names`."""
    effect, scale = DirectEffect.estimate(sample), sample.rows.task.link_unit
    estimates = {name: _estimates(effect, name, threshold) for name in names}
    concurvities = {name: found["concurvity"] for name, found in estimates.items()}
    entangled = judge_all(concurvities, threshold, alpha)
    units = {"confounder_effect": scale, "uncontrolled_bias": "standard deviations of the target"}
    findings, measures, blocks = [], [], [_table(estimates, scale, method)]
    for name, found in estimates.items():
        share, outcome = found["concurvity"], entangled[name]
        if outcome == "clear":
            blocks.append(effect_chart(effect, name))
        findings.append(_concurvity(name, outcome, share, len(names), method, leaning.get(name)))
        # A measure's p-value is against no effect, and this one is against the threshold.
        found["concurvity"] = replace(share, p_value=math.nan)
        measures += [
            Measure.of(measure, estimate, units.get(measure), confounder=name)
            for measure, estimate in found.items()
        ]
    robustness = sample.robustness_value()
    measures.append(Measure.of("robustness_value", robustness, method=method))
    text = (
        f"To explain away the link between the {method}'s score and the target, an unmeasured "
        f"confounder would have to account for a share of {format_estimate(robustness)} of the "
        "remaining variance of both."
    )
    blocks.append(TextBlock(title="Robustness value", text=text))
    return Section(findings=tuple(findings), measures=tuple(measures), blocks=tuple(blocks))


def _estimates(effect: DirectEffect, name: str, threshold: float) -> dict[str, Estimate]:
    """By measure. All but the concurvity are undefined unless that is below `threshold`."""
    concurvity = effect.sample.concurvity(name, threshold)
    if not concurvity.high < threshold:
        undefined = dict.fromkeys(_HEADINGS, Estimate(math.nan, n=concurvity.n))
        return undefined | {"concurvity": concurvity}
    mediated = effect.sample.mediated_share(name)
    return {
        "confounder_effect": effect.size(name),
        "uncontrolled_bias": effect.bias(name),
        "mediated_share": mediated,
        "residual_share": 1 - mediated,
        "concurvity": concurvity,
    }


def _table(estimates: dict[str, dict[str, Estimate]], scale: str, method: str) -> Block:
    return TableBlock(
        title="What each confounder does",
        caption=(
            f"The direct effect is the standard deviation of a confounder's own effect ({scale}). "
            "The bias is the part of it that an uncontrolled stand-in reads from the inputs, in "
            f"standard deviations of the target. The mediated share of the {method}'s score goes "
            "with the confounder, and the residual share does not. Intervals are 95%."
        ),
        columns=("Confounder", *_HEADINGS.values()),
        rows=tuple(
            (name, *(format_estimate(found[measure]) for measure in _HEADINGS))
            for name, found in estimates.items()
        ),
    )


def _concurvity(
    name: str, outcome: Outcome, share: Estimate, confounders: int, method: str, leans: str | None
) -> Finding:
    """It does no harm in itself, so it is a concern only for a model that `leans` on `name`."""
    source = "The inputs" if confounders == 1 else "The inputs and the other confounders"
    size, advice = f"held-out R² {format_estimate(share)}", None
    if outcome == "clear":
        fact = f'{source} leave enough of "{name}" unexplained to estimate its effect'
    else:
        verb = "all but determine" if outcome == "concern" else "may all but determine"
        fact = (
            f'{source} {verb} "{name}", or some part of it, so their effects cannot be told apart'
        )
        advice = (
            f'Only cases in which "{name}" and the inputs vary apart can separate them. If '
            f'"{name}" is also a covariate, or repeats another confounder, tag it only once.'
        )
    if outcome == "concern" and leans is None:
        outcome = "inconclusive"
    caveat = "" if outcome == "clear" else f' "{method}" may then remove too much or too little.'
    return Finding(
        code="concurvity",
        outcome=outcome,
        message=f"{fact}: {size}.{caveat}",
        brief=f"{fact} (R² {share.value:.2f}).",
        advice=advice,
        method=leans if outcome == "concern" else method,
        confounder=name,
    )
