"""The tables and forest plots of the check `validation`."""

import math
from collections.abc import Container, Sequence

import numpy as np

from auditor.api import (
    FEWEST_SUBJECTS,
    Block,
    Estimate,
    Interval,
    IntervalChart,
    TableBlock,
    format_number,
    format_p,
)
from auditor.api.formats import capitalised
from auditor.api.requirements import AT_A_THRESHOLD
from auditor.api.scorecard import by_horizon, weighting_note
from auditor.api.stats import FEWEST_SITES
from auditor_plugins.checks.validation import wording
from auditor_plugins.checks.validation.criteria import STATUSES
from auditor_plugins.checks.validation.curves import calibration_plots, decision_curves, rate_curves
from auditor_plugins.checks.validation.findings import Assessment
from auditor_plugins.checks.validation.incidence import incidence_charts
from auditor_plugins.checks.validation.kinds import Key
from auditor_plugins.checks.validation.sites import Site

_MOST_ROWS, _MOST_IN_A_FOREST, _MOST_RATE_ROWS, _MOST_CORRELATES = 40, 13, 12, 5
_MOST_MODELS = 2
"""That have exhibits of their own. The measures hold every model's."""
_MOST_PANELS, _MOST_UNUSUAL = 12, 9
_BESIDE_OUTCOMES = "brier", "calibration_intercept"
"""For survival these are in the table of outcomes, so that concordance has room in the first."""
_SHOWN_BY_RANKING = ("next-site", "performance-drop", "requirement")
_SHOWN_BY_LEVEL = ("next-site", "calibration-gap", "label-shift", "concept-shift")


def exhibits(found: Sequence[Assessment], controlled: Container[str]) -> list[Block]:
    """`controlled` names the methods that control for confounders."""
    foremost = sorted(found, key=lambda each: _standing(each, controlled))[:_MOST_MODELS]
    shown = [each for each in found if any(each is other for other in foremost)]
    first, *tables = (_site_table(each, _MOST_ROWS // len(shown)) for each in shown)
    forests = [_forest(shown, key) for key in _forest_keys(shown[0])]
    plots = [calibration_plots(e.model, _notable(e, _MOST_PANELS // len(shown))) for e in shown]
    model = shown[0].model
    by_risk, *curves = incidence_charts(model, _notable(shown[0], _MOST_PANELS // 2))
    # With a range for the next site, its chart carries the section. Otherwise the model's fit does.
    leads = *(forests if len(model.sites) >= FEWEST_SITES else ()), by_risk, *plots
    lead = next(filter(None, leads), None)
    rest = [
        *tables,
        _next_table(found),
        *forests,
        by_risk,
        *curves,
        *(_outcome_table(each, _MOST_ROWS // len(shown)) for each in shown),
        decision_curves([each.model for each in found]),
        *(_rate_table(each, _MOST_RATE_ROWS // len(shown)) for each in shown),
        rate_curves(model),
        *plots,
        _correlate_table(shown),
    ]
    return [block for block in (first, lead, *(b for b in rest if b is not lead)) if block]


def _standing(found: Assessment, controlled: Container[str]) -> tuple[int, float]:
    """Lowest for the models that the answers are about: the user's, or the best ordinary method."""
    model, key = found.model, found.model.keys[0]
    if model.method in found.data.supplied:
        return 0, 0.0
    score = model.ranges[key].mean if key in model.ranges else model.together.readings[key].estimate
    return 1 + (model.method in controlled), -float(np.nan_to_num(score.value, nan=-np.inf))


def _notable(found: Assessment, most: int) -> list[Site]:
    """Those that fail, those that seem to, and then the largest."""

    def rank(site: Site) -> tuple[int, bool, int]:
        verdict = found.verdicts[site]
        is_suspect = any(each.is_suspect for each in verdict.trials)
        return min(STATUSES.index(verdict.status), 2), not is_suspect, -site.rows

    def least_error(site: Site) -> float:
        """How far its risks surely are from its outcomes, as a ratio."""
        ratios = (site.readings[key].estimate for key in found.model.named("observed_expected"))
        return max([1.0, *(max(each.low, 1 / each.high) for each in ratios if each.high > 0)])

    seen = sorted(found.model.seen, key=least_error, reverse=True)
    return [*sorted(found.model.sites, key=rank), *seen][:most]


def _cut_short(shown: int, every: int) -> str:
    if shown >= every:
        return ""
    return (
        f" These are {shown} of {every} sites, failing and large ones first. The measures hold all."
    )


def _cell(key: Key, site: Site) -> str:
    found = site.readings[key].estimate
    in_units = key.name == "calibration_intercept" and not site.sample.task.classes
    if math.isnan(found.value) or found.n < FEWEST_SUBJECTS:
        return ""
    if key.kind.is_percent:
        ends = wording.ends(key, found).replace("%", "")
        return f"{key.kind.format(found.value)} ({ends})"
    numbers = found.value, found.low, found.high
    is_plain = key.name not in ("net_benefit", "mean_absolute_error", "brier") and not in_units
    value, low, high = (f"{each:z.2f}" if is_plain else format_number(each) for each in numbers)
    return f"{value} ({low} to {high})" if math.isfinite(found.low + found.high) else value


def _site_table(found: Assessment, most: int) -> TableBlock:
    model, is_binary = found.model, found.data.task.is_binary
    keys = [key for key in model.keys if not (key.threshold or key.of_class or key.of_means)]
    if found.data.follow_up:
        keys = [key for key in keys if key.name not in _BESIDE_OUTCOMES]
    sites = _notable(found, most)
    rows = []
    for site in sites:
        events = [_count(site.events)] if is_binary else []
        cells = [_cell(key, site) if site.readings[key].working else "" for key in keys]
        state = "Trained on" if site in model.seen else wording.status(found.verdicts[site])
        rows.append((site.name or "All rows", state, f"{site.rows:,}", *events, *cells))
    whose = "Your criteria" if found.criteria.are_stated else "Default criteria"
    caption = (
        f"{whose}: {wording.criteria(found.criteria)}. A site is fit for use if each 95% interval "
        "meets them. It needs recalibration, or is unfit, if a failure is beyond chance over all "
        "the sites. A number needed supposes that the estimates stay as they are. A blank has too "
        "few outcomes behind it."
    )
    if model.sites_are_new and model.method not in found.data.supplied:
        caption += " Each site that is judged was scored by a model that never saw it."
    if model.together.sample.times:
        caption += f" Events and scores are those{by_horizon(found.data)}, and allow for censoring."
    else:
        caption += weighting_note(found.data)
    headings = ["Site", "Status", "Rows", *(["Events"] if is_binary else [])]
    return TableBlock(
        title=f"{model.method} at each site",
        method=model.method,
        supports=("requirement",),
        caption=caption + _cut_short(len(sites), len(model.sites) + len(model.seen)),
        columns=(*headings, *(key.kind.heading for key in keys)),
        rows=tuple(rows),
    )


def _outcome_table(found: Assessment, most: int) -> TableBlock | None:
    """Where censoring or weights keep the outcome's rate from being events over rows."""
    model, data = found.model, found.data
    if not (data.task.is_binary and (data.follow_up or data.roles.weight)):
        return None
    notable = _notable(found, most)
    sites = [model.together, *notable] if len(model.sites) > 1 else notable
    columns = {
        "Site": [site.name or ("All judged" if model.seen else "All rows") for site in sites],
        "Rows": [f"{site.rows:,}" for site in sites],
        "Events": [_count(site.events) for site in sites],
    }
    if model.together.sample.times:
        columns["Censored"] = [_count(site.censored) for site in sites]
    columns["Effective size"] = [
        "–"
        if site.sample.times and site.censored is None
        else f"{site.sample.effective_units():,.0f}"
        for site in sites
    ]
    columns["Risk" if data.follow_up else "Weighted rate"] = [
        "–" if site.events is None else _percent(site.rate) for site in sites
    ]
    for key in model.named(*_BESIDE_OUTCOMES) if data.follow_up else ():
        cells = [_cell(key, site) if site.readings[key].working else "" for site in sites]
        columns[key.kind.heading] = cells
    caption = (
        "With 95% intervals. The effective size is the number of equal, independent rows that the "
        f"weighted ones are worth. A dash would tell of under {FEWEST_SUBJECTS} subjects."
    )
    if model.together.sample.times:
        caption += " Censored rows left before the horizon, and the risk allows for them."
    else:
        caption += weighting_note(data)
    return TableBlock(
        title=f"Outcomes{by_horizon(data)} among the rows that {model.method} scored",
        caption=caption + _cut_short(len(notable), len(model.sites) + len(model.seen)),
        columns=tuple(columns),
        rows=tuple(zip(*columns.values(), strict=True)),
    )


def _percent(share: Estimate) -> str:
    return f"{share.value:.1%} ({100 * share.low:.1f} to {100 * share.high:.1f})"


def _count(events: int | None) -> str:
    return "–" if events is None else f"{events:,}"


def _next_table(found: Sequence[Assessment]) -> TableBlock | None:
    rows = [
        (
            capitalised(key.words),
            each.model.method,
            f"{len(own.sites)}",
            f"{key.kind.format(own.mean.value)} ({wording.ends(key, own.mean)})",
            wording.ends(key, own.next),
        )
        for number, each in enumerate(found)
        for key, own in each.model.ranges.items()
        if own.has_next and (number < _MOST_MODELS or key == each.model.keys[0])
    ]
    if not rows:
        return None
    return TableBlock(
        title="The next site",
        caption="The range is a 95% prediction interval for the true value at a new site that is "
        "like these. It allows for how few the sites are. A sample from there adds its own error.",
        columns=(
            "Measure",
            "Method",
            "Sites",
            "Typical site (95% interval)",
            "Range at a new site",
        ),
        rows=tuple(rows),
    )


def _forest_keys(found: Assessment) -> list[Key]:
    model = found.model
    second = model.named("observed_expected" if found.data.task.is_binary else "calibration_slope")
    return [
        key for key in (model.keys[0], *second, *model.named("concordance")) if key in model.ranges
    ]


def _forest(found: Sequence[Assessment], key: Key) -> IntervalChart:
    """A small site's interval would take up the whole axis, so few are drawn."""
    first, models = found[0].model, [each.model for each in found if key in each.model.ranges]
    usable = [first.sites[at] for at in first.ranges[key].sites]
    # The sites that most surely stand out are those that findings will name. A ratio should be 1.
    fit = first.ranges[key].pooled
    centre = 0.0 if key.name == "observed_expected" else fit.prior[0]
    unusual = np.argsort(-((fit.values - centre) ** 2 / fit.variances), kind="stable")
    ranked = [
        *(usable[at] for at in unusual[:_MOST_UNUSUAL]),
        *sorted(usable, key=lambda site: -site.rows),
    ]
    sites = list(dict.fromkeys(ranked))[: 2 * _MOST_IN_A_FOREST // max(2, len(models))]
    sites.sort(key=lambda site: -site.readings[key].estimate.value)
    intervals = [
        Interval.of(f"{site.name}", model.method, own.readings[key].estimate)
        for site in sites
        for model in models
        for own in model.sites
        if own.code == site.code
    ]
    for model in models:
        own, pooled = model.ranges[key], "All sites" if len(models) == 1 else model.method
        intervals.append(Interval.of("Typical site (pooled)", pooled, own.mean))
        if own.has_next:
            intervals.append(Interval.of("Next site (95% range)", pooled, own.next))
    caption = f"Bars are 95% intervals. The typical site is an average over {len(usable)} sites."
    if len(sites) < len(usable):
        caption += " The largest and the most unusual are drawn."
    where = "at each site, and at the next" if first.ranges[key].has_next else "at each site"
    return IntervalChart(
        title=f"{capitalised(key.words)}{by_horizon(found[0].data)} {where}",
        supports=_SHOWN_BY_RANKING if key == first.keys[0] else _SHOWN_BY_LEVEL,
        caption=caption,
        axis=capitalised(key.words),
        intervals=tuple(intervals),
        reference=None if key.name in (first.keys[0].name, "concordance") else 1.0,
    )


def _rate_table(found: Assessment, most: int) -> TableBlock | None:
    model = found.model
    if not model.thresholds:
        return None
    names = [name for name in AT_A_THRESHOLD if model.named(name)]
    notable = _notable(found, max(2, most // len(model.thresholds)))
    sites = [site for site in notable if site.events is not None]
    sites = [model.together, *sites] if len(model.sites) > 1 else sites
    rows = [
        (
            site.name or "All rows",
            at.words,
            *(_cell(Key(name, at), site) for name in names),
        )
        for at in model.thresholds
        for site in sites
    ]
    caption = "With 95% intervals. PPV and NPV are the positive and negative predictive values."
    if not model.thresholds[0].is_given:
        caption = f"No threshold was given, so this is at the outcome's rate. {caption}"
    if model.home.sample.scale == "label":
        caption += " The model gives classes, so the threshold only weighs its net benefit."
    if not rows:
        return None
    when = by_horizon(found.data)
    return TableBlock(
        title=f"Acting on {model.method}{' for the event' if when else ''}{when}",
        caption=caption + _cut_short(len(notable), len(model.sites) + len(model.seen)),
        columns=("Site", "Threshold", *(Key(name).kind.heading for name in names)),
        rows=tuple(rows),
    )


def _correlate_table(found: Sequence[Assessment]) -> TableBlock | None:
    rows = [
        (
            capitalised(own.words),
            each.model.method,
            capitalised(own.key.words),
            f"{own.correlation:.2f}",
            format_p(own.p_value),
        )
        for each in found
        for own in each.correlates[: _MOST_CORRELATES // len(found)]
    ]
    if not rows:
        return None
    tried, sites = len(found[0].correlates), max(c.sites for e in found for c in e.correlates)
    verdict = "Only one with a p-value under 0.05 is more than luck, and even that is no cause."
    if all(own.p_value > 0.05 for each in found for own in each.correlates):
        verdict = "None is stronger than luck would give, though so few sites can hide a real one."
    return TableBlock(
        title="What goes with doing badly",
        caption=f"The strongest of {tried} correlations over {sites} sites. The p-values "
        f"allow for trying them all. {verdict}",
        columns=("A site's average", "Method", "Measure", "Correlation", "p-value"),
        rows=tuple(rows),
    )
