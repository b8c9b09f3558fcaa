"""The method `xgboost`."""

from copy import copy

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Context,
    Dataset,
    Method,
    Model,
    ModelState,
    Needs,
    Outline,
    Settings,
    hookimpl,
)

# Below this many rows, it pays to train again with the validation rows included.
_RETRAIN_BELOW = 20_000


class BoostingSettings(Settings):
    depth: int = Field(
        default=5,
        ge=1,
        le=16,
        description="Greatest depth of a tree.",
        json_schema_extra={"search": [2, 10]},
    )
    learning_rate: float = Field(
        default=0.1,
        gt=0,
        le=1,
        description="How much each tree adds. Smaller needs more rounds.",
        json_schema_extra={"search": [0.02, 0.3]},
    )
    rounds: int = Field(
        default=600,
        ge=1,
        le=100_000,
        description="Most boosting rounds. Training stops once more of them no longer help.",
    )
    retrain: bool = Field(
        default=True,
        description=f"With under {_RETRAIN_BELOW:,} rows, train again on them all once the number "
        "of rounds is chosen.",
        json_schema_extra={"while_searching": False},
    )


class Boosting(Method):
    """Gradient-boosted trees, stopped early on a fifth of the training rows."""

    id = "xgboost"
    title = "XGBoost"
    family = "Trees"
    needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)
    can_save = True
    uses_times = True
    how = (
        "Gradient-boosted trees. The number of rounds is chosen by early stopping on a fifth of "
        "the training rows, with each subject on one side. A category of many levels is also given "
        "as each level's rank by the outcome in other rows. For a time to an event they learn "
        "Cox's partial likelihood up to the horizon, and Breslow's baseline hazard gives the risk. "
        "A competing event has trees of its own, and the risk is then the cumulative incidence."
    )
    assumes = (
        "Trees do not extrapolate: beyond the training range of an input, its effect stays level."
    )
    settings: BoostingSettings
    _with_features = True

    def without_diagnostics(self) -> Method:
        plain = copy(self)
        plain._with_features = False
        return plain

    @classmethod
    def by_default(cls, study: Outline) -> bool:
        return not study.images

    def fit(self, train: Dataset, context: Context) -> Model:
        from auditor_plugins.methods.boosting.model import BoostedModel
        from auditor_plugins.methods.boosting.survival import BoostedHazards

        parameters = {
            "max_depth": self.settings.depth,
            "eta": self.settings.learning_rate,
            "seed": context.seed,
            "nthread": context.threads,
        }
        kind = BoostedHazards if train.follow_up else BoostedModel
        retrain = self.settings.retrain and len(train) < _RETRAIN_BELOW
        return kind.fit(train, parameters, self.settings.rounds, retrain, self._with_features)

    def restore(self, state: ModelState, context: Context) -> Model:
        from auditor_plugins.methods.boosting.model import BoostedModel
        from auditor_plugins.methods.boosting.survival import BoostedHazards

        kind = BoostedHazards if "causes" in state.description else BoostedModel
        return kind.restore(state)


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Boosting]
