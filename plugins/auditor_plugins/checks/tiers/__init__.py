"""The check `tiers`."""

from pydantic import Field

from auditor.api import (
    Check,
    CheckContext,
    Concern,
    Dataset,
    FitRequest,
    Needs,
    Section,
    Settings,
    hookimpl,
)
from auditor_plugins.checks.tiers.trials import has_stable_set, requests_for
from auditor_plugins.shared.references import CAUSAL_FEATURES, HIDDEN_CONFOUNDING


class TiersSettings(Settings):
    minimum: float = Field(
        default=0.01,
        gt=0,
        le=1,
        description=(
            "The smallest gain from dropping covariates that is a concern: in accuracy, or in "
            "R² for a numeric target."
        ),
    )
    terms: bool = Field(
        default=True,
        description="Also decompose each tier's information, for sign consistency.",
    )


class Tiers(Check):
    """Whether a model does better in new environments with only the causal, arguably causal or
    stable covariates than with all of them."""

    id = "tiers"
    title = "Covariate sets"
    needs = Needs(covariates=1)
    order = 45
    uses_estimator = True
    uses = ("features",)
    concerns = (
        Concern(
            code="smaller-set-wins",
            headline="Fewer inputs carry over better",
            gravity=36,
            question="remedy",
            remedy="Prefer the smaller covariate set for new environments. Cross-validation alone "
            "would not have shown its advantage.",
        ),
    )
    how = (
        "Each method is trained again on the causal, the arguably causal and the stable "
        "covariates, and compared on the same rows with its fit on all of them. Each fit chooses "
        "its stable set from its own training rows, by the test of the check features. A smaller "
        "set wins if it gains in new environments, and by more than it does in the training ones."
    )
    assumes = (
        "Causal tiers are the user's claims. A set that wins in these environments need not win in "
        "one that differs in another way."
    )
    references = (CAUSAL_FEATURES, HIDDEN_CONFOUNDING)
    settings: TiersSettings

    def plan(
        self, data: Dataset, methods: tuple[str, ...], context: CheckContext
    ) -> list[FitRequest]:
        trainable = [method for method in methods if method not in data.supplied]
        stable = bool(trainable) and has_stable_set(data, context)
        requests = [r for id in trainable for r in requests_for(id, data, stable).values()]
        return [] if all(r.is_plain for r in requests) else list(dict.fromkeys(requests))

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.tiers.section import tiers_section

        return tiers_section(data, self.settings.minimum, self.settings.terms, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Tiers]
