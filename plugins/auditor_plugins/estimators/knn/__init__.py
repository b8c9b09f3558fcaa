"""The estimator `knn`."""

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


class KnnSettings(Settings):
    neighbours: int = Field(
        default=5,
        ge=1,
        le=100,
        description="More neighbours give a steadier estimate, which misses more fine detail.",
    )
    max_rows: int = Field(
        default=20_000,
        ge=100,
        description=(
            "A larger table is sampled to this many rows. With more than a few columns, time "
            "grows with its square."
        ),
    )


class Knn(Estimator):
    """Information from counts of nearest neighbours. It sees well only in a few dimensions."""

    id = "knn"
    title = "Nearest neighbours"
    needs = Needs(WITH_SURVIVAL, weights=True)
    uses_torch = True
    how = (
        "Information is estimated from counts of nearest neighbours, after Kraskov, Stögbauer and "
        "Grassberger, with ties broken at random and one row for each subject. A long, narrow "
        "table is cut into regions, within which neighbours are sought. The p-values come "
        "from permuting environments among rows that are alike in whatever is held fixed."
    )
    assumes = (
        "It sees well only in a few dimensions. With more, values that involve the inputs get no "
        "bounds, and concept shift gets no test. Under weights it keeps each row with a chance in "
        "proportion to its weight, so very uneven weights leave it few rows."
    )
    settings: KnnSettings

    def estimate(self, sample: Sample, context: Context) -> Information:
        from auditor_plugins.estimators.knn.estimation import estimate

        return estimate(sample, self.settings.neighbours, self.settings.max_rows, context)

    def decompose(
        self, sample: Sample, prediction: NDArray[Any], context: Context
    ) -> Decomposition:
        from auditor_plugins.estimators.knn.estimation import decompose

        settings = self.settings
        return decompose(sample, prediction, settings.neighbours, settings.max_rows, context)


@hookimpl
def auditor_estimators() -> list[type[Estimator]]:
    return [Knn]
