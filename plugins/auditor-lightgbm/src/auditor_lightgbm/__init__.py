"""The method `lightgbm`."""

from typing import Any

from pydantic import Field

from auditor.api import WITH_SURVIVAL, Method, Needs, Settings, SklearnMethod, hookimpl

AUDITOR_API = 1


class LightGBMSettings(Settings):
    rounds: int = Field(default=100, ge=1, description="How many trees are added.")
    leaves: int = Field(
        default=15,
        ge=2,
        le=4096,
        description="The most leaves in a tree.",
        json_schema_extra={"search": [2, 64]},
    )
    learning_rate: float = Field(
        default=0.05,
        gt=0,
        le=1,
        description="How much each tree adds. Smaller needs more rounds.",
        json_schema_extra={"search": [0.01, 0.3]},
    )


class LightGBM(SklearnMethod):
    """Gradient-boosted trees that grow leaf by leaf, for a fixed number of rounds."""

    id = "lightgbm"
    title = "LightGBM"
    family = "Trees"
    # Both estimators take a sample_weight, which is also all that survival needs.
    needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)
    settings: LightGBMSettings

    def classifier(self) -> Any:
        from lightgbm import LGBMClassifier

        return LGBMClassifier(**self._parameters())

    def regressor(self) -> Any:
        from lightgbm import LGBMRegressor

        return LGBMRegressor(**self._parameters())

    def _parameters(self) -> dict[str, Any]:
        return {
            "n_estimators": self.settings.rounds,
            "num_leaves": self.settings.leaves,
            "learning_rate": self.settings.learning_rate,
            # Any number here is replaced by the job's threads. With none, it would take every core.
            "n_jobs": 1,
            # Otherwise a timing trial picks the algorithm, and the sums' order with it.
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [LightGBM]
