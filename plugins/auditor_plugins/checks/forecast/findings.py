"""The forecasts in words. None is ever clear, since none can see a changed relation."""

import numpy as np

from auditor.api import (
    Estimate,
    Finding,
    Outcome,
    format_count,
    format_in_full,
    format_names,
    format_number,
)
from auditor.api.stats import FEWEST_UNITS, SCORE_NAMES
from auditor_plugins.checks.forecast.forecasts import ModelForecast, SiteForecast

_MOST_CONCERNS = 10
_PLAIN_DRIFT = 0.1
"""In Kolmogorov's distance, beyond what chance gives."""
_COLLECT = "Collect outcomes for a random sample of cases there, and audit again."


def model_findings(
    model: ModelForecast, dropped: set[str], every: tuple[str, ...]
) -> list[Finding]:
    """`dropped` names the environments with a concern, and `every` all that have no outcomes."""
    sites = sorted(model.sites, key=lambda site: site.scores[model.score].value)
    worse = [site for site in sites if site.name in dropped]
    outside = [site for site in sites if site.is_outside]
    rest = [site for site in sites if not (site.name in dropped or site.is_outside)]
    findings = [_concern(model, site) for site in worse[:_MOST_CONCERNS]]
    if more := worse[_MOST_CONCERNS:]:
        names = format_names(site.name for site in more)
        message = f"{findings[-1].message} Smaller drops are forecast in {names}."
        findings[-1] = findings[-1].model_copy(update={"message": message})
    if outside:
        findings.append(_outside(model, outside))
    if rest:
        findings.append(
            _flattered(model, rest) if model.is_flattered else _unconfirmed(model, rest)
        )
    forecast = {site.name for site in sites}
    if blank := [name for name in every if name not in forecast]:
        findings.append(no_forecast(model.method, blank, "it has too few usable predictions there"))
    return findings


def no_forecast(method: str, names: list[str], why: str) -> Finding:
    place = _place(names)
    return _finding(
        method,
        names,
        "inconclusive",
        message=f'No score of "{method}" can be forecast in {place}: {why}.',
        brief=f"Nothing shows how it does in {place}, which cannot be scored or forecast.",
    )


def _concern(model: ModelForecast, site: SiteForecast) -> Finding:
    score, forecast = SCORE_NAMES[model.score], site.scores[model.score]
    return _finding(
        model.method,
        [site.name],
        "concern",
        message=f'In "{site.name}", the {score} of "{model.method}" is forecast at '
        f"{format_in_full(forecast)}, against {format_number(model.home.value)} where there are "
        "outcomes. This follows from its mix of cases, which are harder for the model or more "
        f"alike. {_allowance(model)}",
        brief=f'In "{site.name}", which has no outcomes yet, its {score} is forecast at '
        f"{_short(forecast)}, against {model.home.value:.2f} where there are outcomes.",
    )


def _unconfirmed(model: ModelForecast, sites: list[SiteForecast]) -> Finding:
    names, score = [site.name for site in sites], SCORE_NAMES[model.score]
    # A tiny site is often the lowest by luck alone.
    lead = next((site for site in sites if site.drop.units >= FEWEST_UNITS), sites[0])
    forecast, lowest = lead.scores[model.score], ""
    if len(sites) > 1:
        lowest = f' at the lowest, in "{lead.name}"' if lead is sites[0] else f' in "{lead.name}"'
    in_short = in_full = ""
    if moved := _moved(model, sites):
        in_short, in_full = f"; {moved}", f" Also, {moved}."
    return _finding(
        model.method,
        names,
        "inconclusive",
        message=f'In {_place(names)}, the {score} of "{model.method}" is forecast at '
        f"{format_in_full(forecast)}{lowest}, against {format_number(model.home.value)} where "
        "there are outcomes. A drop is neither shown nor ruled out: a forecast cannot see whether "
        f"the same inputs mean the same outcome there. {_allowance(model)}{in_full}",
        brief=f"Without outcomes in {_place(names)}, its {score} can only be forecast: "
        f"{_short(forecast)}{lowest}, against {model.home.value:.2f} where there are outcomes"
        f"{in_short}.",
        advice=_COLLECT,
    )


def _moved(model: ModelForecast, sites: list[SiteForecast]) -> str:
    """A clause on the site whose predictions are plainly unlike the others', if there is one.

    A ranking forecast does not show that, though it changes how many cases are flagged.
    """
    plain = (s for s in sites if s.drift > _PLAIN_DRIFT + 2 / max(1, s.drop.units) ** 0.5)
    site = max(plain, key=lambda each: each.drift, default=None)
    if site is None or np.isnan(site.mean_prediction):
        return ""
    here, there = map(format_number, (site.mean_prediction, model.home_prediction))
    return f'its predictions in "{site.name}" have shifted, to a mean of {here} from {there}'


def _outside(model: ModelForecast, sites: list[SiteForecast]) -> Finding:
    sites = sorted(sites, key=lambda site: -site.support.excess)
    names, worst = [site.name for site in sites], sites[0].support
    what = f'values of "{worst.column}"' if worst.column else "inputs or predictions"
    rows = "its rows" if len(sites) == 1 else f'the rows of "{names[0]}"'
    fact = f"{worst.outside:.0%} of {rows} have {what} that hardly any labelled row has"
    advice = _COLLECT
    if worst.column:
        advice += f' If "{worst.column}" only marks the place or the time, ignore that column.'
    return _finding(
        model.method,
        names,
        "inconclusive",
        message=f'A forecast cannot tell how "{model.method}" does in {_place(names)}: {fact}.',
        brief=f"A forecast cannot tell how it does in {_place(names)}: {fact}.",
        advice=advice,
    )


def _flattered(model: ModelForecast, sites: list[SiteForecast]) -> Finding:
    names = [site.name for site in sites]
    why = "it was trained on the rows with outcomes, which may flatter it"
    return _finding(
        model.method,
        names,
        "inconclusive",
        message=f'A forecast cannot tell how "{model.method}" does in {_place(names)}: {why}.',
        brief=f"A forecast cannot tell how it does in {_place(names)}: {why}.",
        advice="Add rows with outcomes that it was not trained on.",
    )


def _allowance(model: ModelForecast) -> str:
    """What the interval knows of a changed relation, and any doubt about the labelled rows."""
    if len(model.errors) > 1:
        text = (
            f"The interval allows for the errors of the same forecast in {len(model.errors)} "
            f"environments with outcomes, which averaged {np.abs(model.errors).mean():.3f}."
        )
    else:
        text = (
            "With only one environment that has outcomes enough to check a forecast, nothing shows "
            "how much the relation varies between places, so the interval's allowance for that is "
            "an assumption."
        )
    if model.doubt:
        text += " If the model was trained on the rows with outcomes, both scores may be too good."
    return text


def _finding(method: str, names: list[str], outcome: Outcome, **texts: str) -> Finding:
    environment = names[0] if len(names) == 1 else None
    about = {"method": method, "environment": environment, **texts}
    return Finding.model_validate({"code": "forecast-drop", "outcome": outcome, **about})


def _place(names: list[str]) -> str:
    return format_names(names) if len(names) < 3 else format_count(len(names), "environment")


def _short(estimate: Estimate) -> str:
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"
