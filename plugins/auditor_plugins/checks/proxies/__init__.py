"""The check `proxies`."""

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Dataset,
    Estimator,
    Needs,
    Section,
    Settings,
    hookimpl,
)
from auditor_plugins.shared.references import HIDDEN_CONFOUNDING


class ProxiesSettings(Settings):
    most: int = Field(default=20, ge=1, le=100, description="The most covariates to rank.")
    minimum: float = Field(
        default=0.001,
        gt=0,
        le=1,
        description="Ranking stops when no covariate promises to remove this many bits.",
    )


class Proxies(Check):
    """Which covariates stand in for whatever makes the outcome differ between environments, and so
    are worth collecting."""

    id = "proxies"
    title = "Proxies for a hidden confounder"
    needs = Needs(WITH_SURVIVAL, environments=2, covariates=1, weights=True)
    order = 50
    makes_tests = False
    sees_transforms = True
    how = (
        "Covariates are added one at a time, each for the most concept shift that it removes. A "
        "candidate must also predict the target within environments, so a mere site code gains "
        "nothing. The order is chosen on half of the subjects and measured on the other half."
    )
    assumes = (
        "The models are additive: they see differences in the outcome's level, not in effects. "
        "Both halves include any held-out environments, so the order has seen some of their "
        "outcomes."
    )
    references = (HIDDEN_CONFOUNDING,)
    glossary = Estimator.glossary
    settings: ProxiesSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.proxies.section import proxies_section

        return proxies_section(data, self.settings.most, self.settings.minimum, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Proxies]
