"""What a method shows about each confounder: the estimates, their outcomes and their words."""

import math
from collections.abc import Sequence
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
    format_names,
    format_number,
    holm,
    judge,
    judge_all,
)
from auditor_plugins.checks.control.charts import effect_chart, sensitivity_maps
from auditor_plugins.checks.control.direct_effect import DirectEffect
from auditor_plugins.checks.control.held_out import HeldOut
from auditor_plugins.checks.control.scores import compare_scores

_BIAS = "omitted-variable-bias"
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


def method_section(
    data: Dataset, predictions: Predictions, minimum: float, threshold: float, alpha: float
) -> Section:
    """What one method shows. A bias above `minimum` or a concurvity above `threshold` matters."""
    method, sample, found = predictions.request.method, HeldOut.pool(data, predictions), Section()
    obstacles = {name: _obstacle(data, sample, name) for name in data.z.columns}
    blocks: list[Block] = []
    if sample and (names := [name for name, obstacle in obstacles.items() if obstacle is None]):
        found = _assess(sample, names, method, minimum, threshold, alpha)
        if left_out := len(predictions.rows("id")) - len(sample.rows):
            text = (
                f"{left_out:,} of {left_out + len(sample.rows):,} scored rows have a missing "
                "confounder or a rare level, and are left out of the estimates above."
            )
            blocks.append(TextBlock(text=text))
    findings = (*found.findings, *filter(None, obstacles.values()))
    scores, chart = compare_scores(data, predictions)
    maps = sensitivity_maps(data, predictions)
    return Section(
        summary=_summary(findings, method),
        findings=findings,
        measures=(*found.measures, *scores),
        blocks=(*found.blocks, *blocks, chart, *filter(None, [maps])),
    )


def joined(sections: dict[str, Section]) -> Section:
    """One section from those of each method. With several, every part says whose it is."""
    if len(sections) == 1:
        return next(iter(sections.values()))
    findings, measures, blocks = [], [], []
    for method, section in sections.items():
        findings += [
            each.model_copy(update={"method": method, "message": f'By "{method}": {each.message}'})
            for each in section.findings
        ]
        measures += [m.model_copy(update={"method": m.method or method}) for m in section.measures]
        blocks += [TextBlock(title=f'By "{method}"', text=section.summary), *section.blocks]
    return Section(
        summary=" ".join(f'By "{method}": {each.summary}' for method, each in sections.items()),
        findings=tuple(findings),
        measures=tuple(measures),
        blocks=tuple(blocks),
    )


def _obstacle(data: Dataset, sample: HeldOut | None, name: str) -> Finding | None:
    """Why this confounder's effect cannot be estimated, if it cannot."""
    outcome: Outcome = "inconclusive"
    units = count_distinct(sample.rows.unit) if sample else 0
    if data.z[name].nunique() == 1:
        outcome, reason = "not_applicable", "it has only one value"
    elif sample is None:
        reason = "the method does not report the effects of the inputs and the confounders"
    elif name not in sample.columns:
        reason = "too few rows have a value for it, or a level shared with other rows"
    elif units < max(_FEWEST_UNITS, _UNITS_PER_COLUMN * sample.basis.shape[1]):
        reason = f"only {units} independent rows or subjects have every confounder"
    elif not sample.basis[:, sample.columns[name]].size:
        reason = "it hardly varies among the rows that any one model was trained on"
    elif np.ptp(sample.rows.y) == 0:
        reason = "the target does not vary among the rows that have every confounder"
    else:
        return None
    message = f'The effect of "{name}" was not estimated, because {reason}.'
    return Finding(code=_BIAS, outcome=outcome, message=message, confounder=name)


def _assess(
    sample: HeldOut, names: list[str], method: str, minimum: float, threshold: float, alpha: float
) -> Section:
    """The findings, measures and charts of the confounders `names`."""
    effect, scale = DirectEffect.estimate(sample), sample.rows.task.link_unit
    estimates = {name: _estimates(effect, name, threshold) for name in names}
    concurvities = {name: found["concurvity"] for name, found in estimates.items()}
    entangled = judge_all(concurvities, threshold, alpha * _ALPHA_FOR_CONCURVITY)
    biased = holm(
        [found["uncontrolled_bias"].p_value for found in estimates.values()],
        alpha * (1 - _ALPHA_FOR_CONCURVITY),
    )
    units = {"confounder_effect": scale, "uncontrolled_bias": "standard deviations of the target"}
    findings, measures, blocks = [], [], [_table(estimates, scale, method)]
    for (name, found), is_biased in zip(estimates.items(), biased, strict=True):
        share, bias, outcome = found["concurvity"], found["uncontrolled_bias"], entangled[name]
        if outcome == "clear":
            verdict = judge(bias, is_biased, minimum)
            findings.append(_bias_finding(name, verdict, bias, is_biased, method))
            blocks.append(effect_chart(effect, name))
        else:
            findings.append(_entangled_finding(name))
        findings.append(_concurvity_finding(name, outcome, share, len(names) == 1, method))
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
            "The bias is the part of it that an uncontrolled model reads from the inputs, in "
            f"standard deviations of the target. The mediated share of the {method}'s score goes "
            "with the confounder, and the residual share does not. Intervals are 95%."
        ),
        columns=("Confounder", *_HEADINGS.values()),
        rows=tuple(
            (name, *(format_estimate(found[measure]) for measure in _HEADINGS))
            for name, found in estimates.items()
        ),
    )


def _bias_finding(
    name: str, outcome: Outcome, bias: Estimate, rejected: bool, method: str
) -> Finding:
    size = f"{format_estimate(bias)} standard deviations of the target"
    bound = f"{format_number(bias.high)} standard deviations of the target"
    advice = None
    if outcome == "concern":
        message = (
            f'The uncontrolled model leans on "{name}": it predicts the target beyond what the '
            f"inputs do, and the inputs reveal it. This biases the model's score by {size}."
        )
        advice = (
            f'Wherever "{name}" may relate differently to the target, use the {method}\'s '
            "marginalised prediction in place of the uncontrolled one."
        )
    elif outcome == "clear":
        message = f'Leaving out "{name}" biases the model\'s score by no more than {bound}.'
    else:
        seen = "A small bias" if rejected else "No bias"
        message = (
            f'{seen} from leaving out "{name}" was shown, but one as large as {bound} cannot be '
            "ruled out."
        )
        advice = f"More rows would narrow this. Until then the {method} is the safer model."
    return Finding(code=_BIAS, outcome=outcome, message=message, advice=advice, confounder=name)


def _entangled_finding(name: str) -> Finding:
    message = (
        f'Whether the model leans on "{name}" cannot be judged: with concurvity this high, its '
        "effect cannot be told from that of the inputs."
    )
    return Finding(code=_BIAS, outcome="inconclusive", message=message, confounder=name)


def _concurvity_finding(
    name: str, outcome: Outcome, share: Estimate, alone: bool, method: str
) -> Finding:
    source = "The inputs" if alone else "The inputs and the other confounders"
    size = f"(held-out R² {format_number(share.value)}, 95% interval {format_number(share.low)} to "
    size += f"{format_number(share.high)})"
    advice = None
    if outcome == "clear":
        message = f'{source} leave enough of "{name}" unexplained to estimate its effect {size}.'
    else:
        verb = "all but determine" if outcome == "concern" else "may all but determine"
        message = (
            f'{source} {verb} "{name}", or some part of it {size}. Their effects cannot be told '
            f"apart, so the {method} may remove too much or too little."
        )
        advice = (
            f'If "{name}" is also a covariate, or repeats another confounder, tag it only once. '
            "Otherwise rely on the residual effect, which leaves out all that it explains."
        )
    return Finding(
        code="concurvity", outcome=outcome, message=message, advice=advice, confounder=name
    )


def _summary(findings: Sequence[Finding], method: str) -> str:
    sentences = {
        "concern": "An ordinary model of these data leans on {}, and can be expected to do worse "
        "in a population where that relates differently to the target. The {} controls for it.",
        "inconclusive": "These data cannot settle whether an ordinary model leans on {}.",
        "clear": "Leaving out {} does not bias an ordinary model to a degree that matters.",
        "not_applicable": "There is nothing to control for in {}.",
    }
    parts = []
    for outcome, sentence in sentences.items():
        names = [str(f.confounder) for f in findings if (f.code, f.outcome) == (_BIAS, outcome)]
        if names:
            parts.append(sentence.format(format_names(names), method))
    return " ".join([*parts, "Confounders that were not tagged are not covered."])
