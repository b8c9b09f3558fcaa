"""What a method that controls for the confounders shows about each: effects and scores."""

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
    format_estimate,
    judge_all,
)
from auditor_plugins.checks.control.charts import effect_chart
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
        blocks=tuple(filter(None, [chart, *found.blocks, remarks])),
    )


def _obstacle(data: Dataset, sample: HeldOut | None, name: str) -> str | None:
    """Why this confounder's effect cannot be estimated, if it cannot."""
    if data.z[name].nunique() == 1:
        return "it has only one value"
    if sample is None:
        return "the method does not report the effects of the inputs and the confounders"
    if name not in sample.columns:
        return "too few rows have a value for it, or a level shared with other rows"
    units = int(sample.units)
    if units < max(_FEWEST_UNITS, _UNITS_PER_COLUMN * sample.basis.shape[1]):
        worth = "" if data.weight is None else "the weighted equivalent of "
        return f"only {worth}{units} independent rows or subjects have every confounder"
    if not sample.basis[:, sample.columns[name]].size:
        return "it hardly varies among the rows that any one model was trained on"
    if np.ptp(sample.rows.y) == 0:
        return "the target does not vary among the rows that have every confounder"
    if not sample.by_class():
        return "no two classes have enough rows with every confounder"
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
    effects = [DirectEffect.estimate(each) for each in sample.by_class()]
    concurvities = {name: sample.concurvity(name, threshold) for name in names}
    entangled = judge_all(concurvities, threshold, alpha)
    estimates = {
        (name, effect.sample.level): _estimates(effect, name, concurvities[name].high < threshold)
        for name in names
        for effect in effects
    }
    units = {
        "confounder_effect": sample.scale,
        "uncontrolled_bias": "standard deviations of the target",
    }
    measures = [
        Measure.of(measure, estimate, units.get(measure), confounder=name, level=level)
        for (name, level), found in estimates.items()
        for measure, estimate in found.items()
    ]
    # The finding on concurvity says why a confounder has no row.
    told = {key: each for key, each in estimates.items() if concurvities[key[0]].high < threshold}
    findings, blocks = [], [_table(told, concurvities, effects[0].sample, method)] if told else []
    for name, share in concurvities.items():
        outcome = entangled[name]
        if outcome == "clear":
            blocks.append(effect_chart(effects, name))
        findings.append(_concurvity(name, outcome, share, len(names), method, leaning.get(name)))
        # A measure's p-value is against no effect, and this one is against the threshold.
        measures.append(Measure.of("concurvity", replace(share, p_value=math.nan), confounder=name))
    shares = []
    for own in (effect.sample for effect in effects):
        robustness = own.robustness_value()
        measures.append(Measure.of("robustness_value", robustness, method=method, level=own.level))
        pair = f' for "{own.level}" against "{own.against}"' if own.level else ""
        shares.append(format_estimate(robustness) + pair)
    text = (
        f"To explain away the link between the {method}'s score and the target, an unmeasured "
        "confounder would have to account for this share of the remaining variance of both: "
        f"{'; '.join(shares)}."
    )
    blocks.append(TextBlock(title="Robustness value", text=text))
    return Section(findings=tuple(findings), measures=tuple(measures), blocks=tuple(blocks))


def _estimates(effect: DirectEffect, name: str, separable: bool) -> dict[str, Estimate]:
    """By measure. They are undefined unless the confounder is `separable` from the inputs."""
    if not separable:
        return dict.fromkeys(_HEADINGS, Estimate(math.nan, n=len(effect.sample.rows)))
    mediated = effect.sample.mediated_share(name)
    return {
        "confounder_effect": effect.size(name),
        "uncontrolled_bias": effect.bias(name),
        "mediated_share": mediated,
        "residual_share": 1 - mediated,
    }


def _table(
    estimates: Mapping[tuple[str, str | None], Mapping[str, Estimate]],
    concurvities: Mapping[str, Estimate],
    sample: HeldOut,
    method: str,
) -> Block:
    """`estimates` are by confounder and class."""
    scale = sample.scale + (f' of each class against "{sample.against}"' if sample.against else "")
    return TableBlock(
        title="What each confounder does",
        caption=(
            f"The direct effect is the standard deviation of a confounder's own effect ({scale}). "
            "The bias is the part of it that an uncontrolled stand-in reads from the inputs, in "
            f"standard deviations of the target. The mediated share of the {method}'s score goes "
            "with the confounder, and the residual share does not. Intervals are 95%."
        ),
        columns=("Confounder", *_HEADINGS.values(), "Concurvity"),
        rows=tuple(
            (
                f'{name}, for "{level}"' if level else name,
                *(format_estimate(found[measure]) for measure in _HEADINGS),
                format_estimate(concurvities[name]),
            )
            for (name, level), found in estimates.items()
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
