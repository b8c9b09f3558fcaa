"""The check `whatif`."""

from pydantic import Field

from auditor.api import (
    Check,
    CheckContext,
    Dataset,
    FitRequest,
    InputError,
    Needs,
    Option,
    Section,
    Settings,
    format_names,
    hookimpl,
)
from auditor_plugins.shared.references import CAUSAL_FEATURES


class WhatIfSettings(Settings):
    features: tuple[str, ...] = Field(
        default=(),
        description=(
            "The covariates whose effects are scaled. Left empty: the unstable ones, or else those "
            "not tagged causal."
        ),
    )


class WhatIf(Check):
    """How far some features' effects could weaken or reverse before a model does better without
    them."""

    id = "whatif"
    title = "What if effects reverse?"
    needs = Needs(covariates=1)
    order = 47
    makes_tests = False
    uses = ("features",)
    sees_transforms = True
    how = (
        "A linear model is fitted to each covariate set. The effects of the chosen features are "
        "then multiplied by a strength s, which is 1 as trained, 0 when gone and −1 when reversed, "
        "and each model's expected loss is computed. The crossover is the strength below which a "
        "smaller set does better. Unless some are named, the chosen features are those that the "
        "check features finds unstable, or else those outside the causal tiers."
    )
    assumes = (
        "This is a scenario, not an observation. Effects are linear and additive, the chosen ones "
        "change by one factor, and the inputs and the noise stay as they are."
    )
    references = (CAUSAL_FEATURES,)
    settings: WhatIfSettings

    def fits(self, data: Dataset, methods: tuple[str, ...]) -> list[FitRequest]:
        """None are needed. A mistyped name is refused here, before the audit's fits begin."""
        if unknown := [name for name in self.settings.features if name not in data.x.columns]:
            raise InputError(
                f"The list of effects to scale names {format_names(unknown)}, but the covariates "
                f"are {format_names(data.x.columns, most=20)}.",
                Option("whatif.features"),
            )
        return []

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.whatif.section import whatif_section

        return whatif_section(data, self.settings.features, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [WhatIf]
