"""The check `features`."""

from auditor.api import Check, CheckContext, Dataset, Needs, Section, hookimpl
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
    settings: FeaturesSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.features.section import features_section

        return features_section(data, self.settings, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Features]
