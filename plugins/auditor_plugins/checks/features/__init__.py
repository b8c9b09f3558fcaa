"""The check `features`."""

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Estimator,
    FeatureEffects,
    Needs,
    Section,
    Settings,
    hookimpl,
)
from auditor_plugins.shared.references import (
    CAUSAL_FEATURES,
    HIDDEN_CONFOUNDING,
    RESIDUAL_COVARIANCE,
)


class FeaturesSettings(Settings):
    minimum: float = Field(
        default=0.1,
        gt=0,
        description=(
            "The smallest change of effect that is a concern, in standard deviations of the "
            "target. For a class, 0.1 is an odds ratio of 1.2."
        ),
    )
    reversal: float = Field(
        default=0.03,
        gt=0,
        description="A reversal is a concern when both standardised slopes are steeper than this.",
    )
    detail: int = Field(
        default=3, ge=0, le=20, description="How many notable features get charts of their own."
    )


class Features(Check):
    """Which features differ between environments, and whose effect on the outcome changes."""

    id = "features"
    title = "Features"
    needs = Needs(WITH_SURVIVAL, environments=2, covariates=1, weights=True)
    order = 40
    concerns = (
        Concern(
            code="tier-conflict",
            headline="An input that was tagged as a cause does not act like one",
            gravity=28,
            question="transfer",
            remedy="Review the tiers, and look for an unrecorded cause that differs between sites.",
            decides=False,
            restates=("concept-shift",),
        ),
        Concern(
            code="unstable-feature",
            headline="An input's effect changes between environments",
            gravity=30,
            question="transfer",
            remedy="Check that each unstable feature is measured and coded alike everywhere. If "
            "it is, compare models with and without it in new environments before relying on it.",
            decides=False,
            restates=("concept-shift", "tier-conflict"),
        ),
        Concern(
            code="reversal",
            headline="Pooling the environments reverses an effect",
            gravity=32,
            question="confounding",
            remedy="Do not read a reversed feature's pooled slope as its effect. Give the model "
            "the environment, or covariates that stand in for what differs between environments.",
            decides=False,
        ),
    )
    how = (
        "One flexible model, with an intercept for each environment, is fitted to all rows. A "
        "feature is unstable if the model's residuals show that its effect differs by environment, "
        "given the changes already found in other features. A reversal is a least-squares slope "
        "whose sign within environments is clearly opposite to its sign in the pooled rows, "
        "and which still reverses once the other inputs are allowed for."
    )
    assumes = (
        "A feature's values must overlap between environments. A change in the noise, or in how "
        "two features act together, is not seen here. Of near copies, only one is flagged. Causal "
        "tiers are the user's claims."
    )
    references = (CAUSAL_FEATURES, HIDDEN_CONFOUNDING, RESIDUAL_COVARIANCE)
    glossary = Estimator.glossary
    sees_transforms = True
    settings: FeaturesSettings

    def analyse(self, data: Dataset, context: CheckContext) -> FeatureEffects:
        from auditor_plugins.checks.features.section import analyse_effects

        return analyse_effects(data, self.settings.minimum, context)

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.features.section import features_section

        found = context.analysis(self.id) or self.analyse(data, context)
        return features_section(data, found, context=context, **self.settings.model_dump())


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Features]
