"""Judges every model's forecasts, and puts the section together."""

import math

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Interval,
    IntervalChart,
    Measure,
    Section,
    TableBlock,
    format_count,
    format_estimate,
    format_number,
    judge_all,
)
from auditor.api.formats import capitalised
from auditor.api.stats import SCORE_NAMES
from auditor_plugins.checks.forecast.cases import AllInputs
from auditor_plugins.checks.forecast.findings import model_findings, no_forecast
from auditor_plugins.checks.forecast.forecasts import (
    ModelForecast,
    NoForecastError,
    SiteForecast,
    forecast_model,
)

_MOST_CHARTED, _MOST_LISTED = 12, 45


def forecast_section(
    data: Dataset, minimum: float, most_outside: float, context: CheckContext
) -> Section:
    if data.unlabelled is None or not context.predictions:
        message = "A forecast needs a model, and an environment that has no outcomes."
        return Section.only("forecast-drop", "not_applicable", message)
    inputs, every = AllInputs.of(data, context), data.unlabelled.environments
    models, refused = [], []
    for request, predictions in context.predictions.items():
        try:
            models.append(forecast_model(data, predictions, inputs, most_outside, context))
        except NoForecastError as why:
            refused.append(no_forecast(request.method, list(every), str(why)))
    if not models:
        return Section(summary="No score could be forecast.", findings=tuple(refused))

    drops = {(model.method, site.name): site.drop for model in models for site in model.sites}
    outcomes = judge_all(drops, minimum, context.alpha)
    dropped = [key for key, outcome in outcomes.items() if outcome == "concern"]
    findings = []
    for model in models:
        own = {name for method, name in dropped if method == model.method}
        findings += model_findings(model, own, every)
    return Section(
        summary=_summary(models, {name for _, name in dropped}, len(every), inputs),
        findings=(*findings, *refused),
        measures=tuple(m for model in models for s in model.sites for m in _measures(model, s)),
        blocks=tuple(_exhibits(models)),
    )


def _summary(models: list[ModelForecast], dropped: set[str], count: int, inputs: AllInputs) -> str:
    outside = {site.name for model in models for site in model.sites if site.is_outside}
    sentences = [
        f"Scores in {format_count(count, 'environment')} without outcomes were forecast, not "
        "measured. A forecast follows a change in the mix of cases, and is blind to a change in "
        "what the inputs mean."
    ]
    if dropped:
        sentences.append(f"A drop is forecast in {len(dropped)} of {count}.")
    if outside:
        sentences.append(
            f"In {len(outside)} of {count} it cannot tell, as many rows are unlike any with "
            "outcomes."
        )
    if inputs.columns.columns.empty:
        sentences.append(
            "With no inputs, it rests on the predictions alone, and cannot see cases of a new kind."
        )
    return " ".join(sentences)


def _measures(model: ModelForecast, site: SiteForecast) -> list[Measure]:
    about = {"method": model.method, "environment": site.name}
    thresholds = {"accuracy": model.threshold}
    measures = [
        Measure.of(f"estimated_{name}", each, None, threshold=thresholds.get(name), **about)
        for name, each in site.scores.items()
    ]
    plain = {
        "prediction_drift": site.drift,
        "mean_prediction": site.mean_prediction,
        "outside_share": site.support.outside,
    }
    for name, value in plain.items():
        if math.isfinite(value):
            fields = {"name": name, "value": value, "n": site.drop.n}
            measures.append(Measure.model_validate(fields | about))
    return measures


def _exhibits(models: list[ModelForecast]) -> list[Block]:
    """A chart for each score in which drops are judged, then a table for each model."""
    charts = [
        _chart([model for model in models if model.score == score])
        for score in dict.fromkeys(model.score for model in models)
    ]
    most = max(_MOST_CHARTED, _MOST_LISTED // len(models))
    return [*filter(None, charts), *(_table(model, most) for model in models)]


def _can_tell(model: ModelForecast, site: SiteForecast) -> bool:
    return not (site.is_outside or model.is_flattered)


def _chart(models: list[ModelForecast]) -> IntervalChart | None:
    score = models[0].score
    told = [(model, site) for model in models for site in model.sites if _can_tell(model, site)]
    if not told:
        return None
    by_drop = sorted(told, key=lambda pair: -pair[1].drop.value)
    names = list(dict.fromkeys(site.name for _, site in by_drop))
    intervals = [Interval.of("(measured, with outcomes)", m.method, m.home) for m in models]
    for name in names[:_MOST_CHARTED]:
        intervals += [
            Interval.of(name, m.method, s.scores[score]) for m, s in told if s.name == name
        ]
    caption = (
        "The first row is the mean within the environments that have outcomes. The others are "
        "forecasts, with 95% intervals for the score that their outcomes will show."
    )
    if len(names) > _MOST_CHARTED:
        caption += f" These are the lowest {_MOST_CHARTED} of {len(names)}."
    return IntervalChart(
        title=f"Forecast {SCORE_NAMES[score]} where there are no outcomes",
        caption=caption,
        axis=capitalised(SCORE_NAMES[score]),
        intervals=tuple(intervals),
        reference=models[0].home.value if len(models) == 1 else None,
        supports=("forecast-drop",),
    )


def _table(model: ModelForecast, most: int) -> TableBlock:
    sites = sorted(model.sites, key=lambda site: (not site.is_outside, -site.drop.value))
    scores = [name for name in sites[0].scores if all(name in site.scores for site in sites)]
    has_mean = math.isfinite(model.home_prediction)

    def row(site: SiteForecast) -> tuple[str, ...]:
        told = _can_tell(model, site)
        return (
            site.name,
            f"{site.drop.n:,}",
            *(format_estimate(site.scores[name]) if told else "cannot tell" for name in scores),
            *([format_number(site.mean_prediction)] if has_mean else []),
            f"{site.drift:.2f}",
            f"{site.support.outside:.0%}",
        )

    caption = (
        "Drift is the largest gap between the distributions of the predictions here and in the "
        "rows with outcomes, from 0 to 1; chance alone gives about 1 over the root of the rows. "
        "Outside is the share of rows where hardly any labelled row lies."
    )
    if model.threshold is not None and "accuracy" in scores:
        caption += f" Accuracy is at the threshold {model.threshold:g}."
    if has_mean:
        caption += f" With outcomes, the mean prediction is {format_number(model.home_prediction)}."
    if len(sites) > most:
        caption += f" These are the worst {most} of {len(sites)}, and the measures hold all."
    return TableBlock(
        title=f'Forecasts for "{model.method}"',
        method=model.method,
        supports=("forecast-drop",),
        caption=caption,
        columns=(
            "Environment",
            "Rows",
            *(capitalised(SCORE_NAMES[name]) for name in scores),
            *(["Mean prediction"] if has_mean else []),
            "Drift",
            "Outside",
        ),
        rows=tuple(map(row, sites[:most])),
    )
