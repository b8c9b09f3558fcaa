"""The check `validation`: whether a model is fit for use at each site, and at the next."""

import math
from typing import Any, ClassVar

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Estimate,
    Measure,
    Needs,
    Section,
    hookimpl,
)
from auditor.api.stats import RANK_SCORES
from auditor_plugins.checks.validation.correlates import (
    FEWEST_SITES_TO_CORRELATE,
    column_averages,
    find_correlates,
)
from auditor_plugins.checks.validation.criteria import criteria_for, judge_sites
from auditor_plugins.checks.validation.exhibits import exhibits
from auditor_plugins.checks.validation.findings import Assessment
from auditor_plugins.checks.validation.kinds import Key
from auditor_plugins.checks.validation.next_site import chance_of_meeting
from auditor_plugins.checks.validation.sites import ModelAtSites, Site
from auditor_plugins.checks.validation.sweep import Sweeper
from auditor_plugins.checks.validation.wording import events_needed

_WITHIN_SITES = (*RANK_SCORES, "concordance", "r2", "calibration_slope")
"""Over several sites, these leave out the differences between them."""
_MOST_CORRELATES = 10
_DEFAULTS_ALPHA = 0.05
"""Over all sites. The default criteria give no finding, so this is none of the audit's 5%."""


class Validation(Check):
    """Whether a model is fit for use at each site, and what to expect at the next one."""

    id = "validation"
    title = "Validation at each site"
    needs = Needs(WITH_SURVIVAL, weights=True)
    order = 22
    question = "transfer"
    alpha_weight = 0.3
    uses_predictions = True
    judges_requirements = True
    concerns = (
        # Its findings about sites that are new to the model name `transfer` themselves.
        Concern(
            code="requirement",
            headline="The model fails your criteria",
            gravity=21,
            question="performance",
            remedy="Do not use the model where it fails your criteria. It needs another "
            "threshold, other inputs or new training rows.",
        ),
    )
    how = (
        "Each environment is a site. A trained method is scored there by a model that never saw "
        "it. The calibration intercept and slope are Cox's, and net benefit is that of decision "
        "curve analysis. A failure of a criterion is tested with Holm's correction over all sites "
        "and criteria. The sites are pooled by random effects, on the logit scale for shares and "
        "the log scale for ratios. The range for the next site integrates over the standard "
        "deviation between sites, which has a half-t prior. With censored times, concordance is "
        "Harrell's, on follow-up up to the horizon, and all else is about the event by then."
    )
    assumes = (
        "The next site is drawn from the same population of sites as these, whose true values are "
        "about normal on the scale of pooling, and whose errors are independent. The range says "
        "nothing of a later time or another kind of site."
    )
    glossary: ClassVar = {
        "observed over expected": "Observed over expected is the number of outcomes divided by the "
        "number predicted: below 1, the predictions are too high.",
        "concordance": "Concordance is the share of pairs in which the one who has the event "
        "sooner was given the higher risk. It also moves with the length of follow-up.",
        "net benefit": "Net benefit is the true positives, less the false ones at the threshold's "
        "odds, per row.",
    }

    def run(self, data: Dataset, context: CheckContext) -> Section:
        scored = (each for each in context.predictions.values() if each.fits)
        models = [ModelAtSites.of(each, data, context.followed) for each in scored]
        if not models:
            message = "There are no predictions to validate."
            return Section.only("requirement", "not_applicable", message)
        criteria = {model: criteria_for(model, data) for model in models}
        alpha = context.alpha if data.roles.require else _DEFAULTS_ALPHA
        verdicts = judge_sites(criteria, alpha)
        many = any(len(model.sites) >= FEWEST_SITES_TO_CORRELATE for model in models)
        averages = column_averages(data) if many else {}
        found = [
            Assessment(
                model,
                criteria[model],
                verdicts[model],
                chance_of_meeting(criteria[model].limits, model.ranges, context.seed),
                find_correlates(model, averages, context.seed) if many else [],
                data,
            )
            for model in models
        ]
        controlled = {r.method for r, each in context.predictions.items() if each.controlled}
        return Section(
            summary=" ".join(
                each.summary(found[0].criteria if number else None)
                for number, each in enumerate(found)
            ),
            findings=tuple(finding for each in found for finding in each.findings()),
            measures=tuple(measure for each in found for measure in _measures(each)),
            blocks=tuple(exhibits(found, controlled)),
            sweeps=Sweeper(found, list(context.predictions.values()), data, alpha).sweeps(),
        )


def _measures(found: Assessment) -> list[Measure]:
    model, measures = found.model, []

    def add(name: str, estimate: Estimate, at: Site | None = None, **about: Any) -> None:
        if at:
            about |= {"environment": at.name, "split": at.split}
        measures.append(Measure.of(name, estimate, method=model.method, **about))

    def threshold(key: Key) -> float | None:
        at = key.threshold
        return at.value if at and (at.is_given or not key.of_labels) else None

    alone = dict.fromkeys([*model.sites, *model.seen])
    for site in alone | {model.together: None}:
        is_whole = site not in alone
        for key, reading in site.readings.items():
            name = f"{key.name}_within" if is_whole and key.name in _WITHIN_SITES else key.measure
            add(name, reading.estimate, site, threshold=threshold(key))
        if found.data.task.is_binary and site.events is not None:
            add("events", Estimate(site.events, n=site.rows), site)
            add("outcome_rate", site.rate, site)
        if site.censored is not None:
            add("censored", Estimate(site.censored, n=site.rows), site)
        if (times := site.sample.times) and model.named("concordance"):
            if is_whole:
                add("concordance", times.concordance(within_sites=False), site)
            whole_follow_up = times.concordance(to_horizon=False, within_sites=False)
            add("concordance_all_follow_up", whole_follow_up, site)
    for verdict in found.at_sites:
        met = {"fit": 1.0, "unsettled": math.nan}.get(verdict.status, 0.0)
        add("meets_criteria", Estimate(met, n=verdict.site.rows), verdict.site)
        if verdict.status == "unsettled":
            add(
                "events_needed", Estimate(events_needed(verdict), n=verdict.site.rows), verdict.site
            )
    for key, own in model.ranges.items():
        add(f"pooled_{key.measure}", own.mean, threshold=threshold(key))
        if own.has_next:
            add(f"next_{key.measure}", own.next, threshold=threshold(key))
    if not math.isnan(found.chance) and not found.criteria.unmeasured:
        add("next_meets_criteria", Estimate(found.chance, n=model.together.rows))
    for each in found.correlates[:_MOST_CORRELATES]:
        correlation = Estimate(each.correlation, p_value=each.p_value, n=model.together.rows)
        name = f"site_correlation[{each.key.name}]"
        add(name, correlation, feature=each.column, level=each.level if each.column else each.words)
    return measures


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Validation]
