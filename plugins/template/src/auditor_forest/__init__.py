"""The method `forest`."""

from typing import Any

from pydantic import Field

from auditor.api import WITH_SURVIVAL, Method, Needs, Settings, SklearnMethod, hookimpl

AUDITOR_API = 1


class ForestSettings(Settings):
    trees: int = Field(default=50, ge=1, description="More trees are steadier, and slower.")
    leaf: int = Field(default=5, ge=1, description="The fewest training rows in a leaf.")


class ForestMethod(SklearnMethod):
    """The mean of many decision trees, each grown on a resample of the training rows."""

    id = "forest"
    title = "Random forest"
    # Both estimators take a sample_weight, which is also all that survival needs.
    needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)
    settings: ForestSettings

    # Libraries are imported where they are used, so that the program starts quickly.
    def classifier(self) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(self.settings.trees, min_samples_leaf=self.settings.leaf)

    def regressor(self) -> Any:
        from sklearn.ensemble import RandomForestRegressor

        return RandomForestRegressor(self.settings.trees, min_samples_leaf=self.settings.leaf)


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [ForestMethod]
