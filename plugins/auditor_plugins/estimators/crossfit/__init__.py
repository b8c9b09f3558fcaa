"""The estimator `crossfit`."""

from typing import Any

from numpy.typing import NDArray
from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Context,
    Decomposition,
    Estimator,
    Information,
    Needs,
    Sample,
    Settings,
    hookimpl,
)
from auditor_plugins.shared.references import RESIDUAL_COVARIANCE


class CrossfitSettings(Settings):
    max_rows: int = Field(
        default=50_000,
        ge=100,
        description="A larger table is sampled to about this many rows, keeping subjects whole.",
    )


class Crossfit(Estimator):
    """Information as a gain in held-out log-likelihood, from linear models with trees on top."""

    id = "crossfit"
    title = "Cross-fitted models"
    needs = Needs(WITH_SURVIVAL, weights=True)
    how = (
        "Information is a difference in held-out log-likelihood between models that are given "
        "different variables. Each model is a ridge regression with curves and trees on top. The "
        "p-values come from products of residuals, whose bias is the product of two models' "
        "errors. A numeric target is never binned. The decomposition reads only a few features, "
        "so there products and smooth curves take the place of trees."
    )
    assumes = (
        "A dependence that the models cannot learn from these rows is missed, so each estimate is "
        "a lower bound. Concept shift and conditional covariate shift are tested soundly only if "
        "at least one of the two models behind each test is about right."
    )
    references = (RESIDUAL_COVARIANCE,)
    settings: CrossfitSettings

    def estimate(self, sample: Sample, context: Context) -> Information:
        from auditor_plugins.estimators.crossfit.estimation import estimate

        return estimate(sample, self.settings.max_rows, context)

    def decompose(
        self, sample: Sample, prediction: NDArray[Any], context: Context
    ) -> Decomposition:
        from auditor_plugins.estimators.crossfit.decomposition import decompose

        return decompose(sample, prediction, context)


@hookimpl
def auditor_estimators() -> list[type[Estimator]]:
    return [Crossfit]
