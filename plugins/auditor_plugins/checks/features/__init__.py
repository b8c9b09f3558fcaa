"""The check `features`."""

from auditor.api import (
    Check,
    CheckContext,
    Concern,
    Dataset,
    FeatureEffects,
    Needs,
    Section,
    hookimpl,
)
from auditor_plugins.checks.features.settings import FeaturesSettings
from auditor_plugins.shared.references import (
    CAUSAL_FEATURES,
    HIDDEN_CONFOUNDING,
    RESIDUAL_COVARIANCE,
)


class Features(Check):
    """Which features differ between environments, and whose effect on the outcome changes."""

    id = "features"
    title = "Features"
    needs = Needs(environments=2, covariates=1)
    order = 40
    concerns = (
        Concern(
            code="tier-conflict",
            headline="An input that was tagged as a cause does not act like one",
            gravity=28,
            question="transfer",
            remedy="Review the tier, and how the input is measured at each site.",
        ),
        Concern(
            code="unstable-feature",
            headline="An input's effect changes between environments",
            gravity=30,
            question="transfer",
            remedy="Check the input's coding, then compare models with and without it.",
        ),
        Concern(
            code="reversal",
            headline="Pooling the environments reverses an effect",
            gravity=32,
            question="confounding",
            remedy="Do not read the pooled slope as an effect.",
        ),
    )
    how = (
        "One flexible model, with an intercept for each environment, is fitted to all rows. A "
        "feature is unstable if the model's residuals show that its effect differs by environment, "
        "given the changes already found in other features. A reversal is a least-squares slope "
        "whose sign within environments is clearly opposite to its sign in the pooled rows."
    )
    assumes = (
        "A feature's values must overlap between environments. A change in the noise, or in how "
        "two features act together, is not seen here. Of near copies, only one is flagged. Causal "
        "tiers are the user's claims."
    )
    references = (CAUSAL_FEATURES, HIDDEN_CONFOUNDING, RESIDUAL_COVARIANCE)
    sees_transforms = True
    settings: FeaturesSettings

    def analyse(self, data: Dataset, context: CheckContext) -> FeatureEffects:
        from auditor_plugins.checks.features.section import analyse_effects

        return analyse_effects(data, self.settings, context)

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.features.section import features_section

        found = context.analysis(self.id) or self.analyse(data, context)
        return features_section(data, found, self.settings, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Features]
