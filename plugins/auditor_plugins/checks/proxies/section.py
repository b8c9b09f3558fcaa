"""Puts the section together."""

import math

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Measure,
    Section,
    Series,
    TableBlock,
    XYChart,
    format_estimate,
    format_names,
    format_number,
)
from auditor.api.environments import environment_groups, without_nested
from auditor.api.stats import FEWEST_UNITS, SCORE_NAMES, effective_units_by, gapless
from auditor_plugins.checks.proxies.selection import Selection, select_proxies

_MOST_ROWS = 20_000


def proxies_section(data: Dataset, most: int, minimum: float, context: CheckContext) -> Section:
    data = without_nested(data)
    if set(data.x.columns) <= set(data.roles.causal):
        message = "Every covariate is tagged causal or names a place, so none can be a proxy."
        return Section.only("proxies", "not_applicable", message)
    sample = data.sample(_MOST_ROWS, context.seed)
    if len(sample) < len(data):
        context.note(
            f"Proxies were ranked on a random sample of {len(sample):,} of {len(data):,} rows."
        )
    groups, _, whole = environment_groups(sample)
    group = gapless(groups[sample.environment])
    if (effective_units_by(sample.unit, group, sample.weight) >= FEWEST_UNITS).sum() < 2:
        message = f"Ranking proxies takes two environments of {FEWEST_UNITS} independent rows."
        finding = Finding(code="proxies", outcome="inconclusive", message=message, brief=message)
        return Section(findings=(finding,))
    if not whole:
        context.note("In ranking proxies, the smallest environments were taken together.")

    found = select_proxies(sample, group, most, minimum, context)
    measures = [
        Measure.of("proxy_gain", gain, "bits", feature=name)
        for name, gain in zip(found.chosen, found.gains, strict=True)
    ]
    measures += [
        Measure(name="proxy_gain", value=0, unit="bits", feature=f) for f in found.no_credit
    ]
    for name, left, loss in zip([None, *found.chosen], found.remaining, found.errors, strict=True):
        measures.append(Measure.of("remaining_concept_shift", left, "bits", feature=name))
        if not math.isnan(loss.value):
            measures.append(
                Measure.of(f"proxy_{data.task.proper_loss}", loss, feature=name, split="ood")
            )
    return Section(
        summary=_summary(found, data),
        measures=tuple(measures),
        blocks=tuple(_exhibits(found, data)),
    )


def _summary(found: Selection, data: Dataset) -> str:
    start, loss = found.remaining[0], SCORE_NAMES[data.task.proper_loss]
    given = "Given the causal covariates" if found.causal else "Before any covariate is used"
    if not start.low > 0:
        return (
            f"{given}, this check cannot tell the outcome's differences between environments from "
            "zero, so no covariate can be named as a proxy."
        )
    text = f"{given}, the outcome differs between environments by {format_estimate(start)} bits."
    if data.held_out and len(data.environments) > 2:
        text += " That compares every environment, and not only training with held out."
    if not found.total.low > 0:
        return f"{text} No covariate was shown to account for any of that."
    ranked = sorted(zip(found.chosen, found.gains, strict=True), key=lambda pair: -pair[1].low)
    sure = [name for name, gain in ranked if gain.low > 0]
    led = f", led by {format_names(sure[:3])}" if sure else ""
    text += f" The ranked covariates remove {format_estimate(found.total)} of them{led}."
    first, last = found.errors[0], found.errors[-1]
    if not math.isnan(first.value):
        text += (
            f" Adding them takes a linear model's {loss} in left-out environments from "
            f"{format_number(first.value)} to {format_number(last.value)}."
        )
    return text


def _exhibits(found: Selection, data: Dataset) -> list[Block]:
    loss = SCORE_NAMES[data.task.proper_loss].capitalize()
    start = "(the causal covariates)" if found.causal else "(none)"
    has_errors = not math.isnan(found.errors[0].value)
    columns = {
        "Added": [start, *found.chosen],
        "Bits removed": ["", *map(format_estimate, found.gains)],
        "Bits left": [*map(format_estimate, found.remaining)],
    }
    if has_errors:
        columns[f"{loss} in left-out environments"] = [*map(format_estimate, found.errors)]
    table = TableBlock(
        title="Covariates in order of the concept shift that they remove",
        caption=(
            "Each row adds one covariate to those above it. Only a covariate that also predicts "
            "the outcome within environments counts, so a site identifier does not. The order was "
            "chosen on half of the rows of every environment, and the figures, with 95% intervals, "
            "come from the other half. The models are additive: they measure differences in the "
            "outcome's level, not in effects. A proxy need not be a cause."
        ),
        columns=tuple(columns),
        rows=tuple(zip(*columns.values(), strict=True)),
    )
    if not found.chosen:
        return [table]
    names = tuple(columns["Added"])
    left = _curve("Concept shift", "Concept shift (bits)", names, found.remaining)
    if not has_errors:
        return [table, left]
    errors = _curve(
        "Error in left-out environments", f"{loss} of a linear model", names, found.errors
    )
    return [errors, table, left]


def _curve(name: str, axis: str, added: tuple[str, ...], estimates: list[Estimate]) -> XYChart:
    series = Series.of(name, list(range(len(estimates))), estimates)
    return XYChart(
        title=f"{name} as proxies are added",
        caption=(
            "Each covariate joins those to its left. Lower is better, and the band is a 95% "
            "interval."
        ),
        x_axis="Covariate added",
        x_names=added,
        y_axis=axis,
        series=(series,),
    )
