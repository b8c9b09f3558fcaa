"""The method `linear`."""

from dataclasses import dataclass

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Arrays,
    Context,
    Dataset,
    Encoder,
    Method,
    Model,
    ModelState,
    Needs,
    Outline,
    Rows,
    Settings,
    hookimpl,
)
from auditor.api.stats import Ridge, fit_ridge, prediction_from_margin


class LinearSettings(Settings):
    penalty: float | None = Field(
        default=None,
        gt=0,
        description="Ridge penalty on standardised columns. Left empty, the data chooses it.",
        json_schema_extra={"search": [0.01, 10_000]},
    )


@dataclass(frozen=True)
class LinearModel(Model):
    encoder: Encoder
    ridge: Ridge
    classes: int

    def takes_batches(self) -> bool:
        return True

    def predict(self, rows: Rows) -> Arrays:
        margin = self.ridge.margin(self.encoder.design(rows.x))
        return {"prediction": prediction_from_margin(margin, self.classes)}

    def state(self) -> ModelState:
        description = {"encoder": self.encoder.model_dump(mode="json"), "classes": self.classes}
        tensors = {"coefficients": self.ridge.coefficients, "intercept": self.ridge.intercept}
        return ModelState(description, tensors)


class Linear(Method):
    """Logistic or linear regression with a ridge penalty."""

    id = "linear"
    title = "Linear model"
    family = "Linear models"
    needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)
    can_save = True
    how = (
        "Logistic or linear regression on the standardised covariates, with indicators for "
        "categories and blanks. Unless it is set, the ridge penalty is chosen by the marginal "
        "likelihood of the training rows."
    )
    assumes = "Effects are straight lines that add up."
    settings: LinearSettings

    @classmethod
    def by_default(cls, study: Outline) -> bool:
        return not study.images and study.task != "survival"

    def fit(self, train: Dataset, context: Context) -> Model:
        encoder, classes = Encoder.fit(train.x), len(train.classes)
        ridge = fit_ridge(
            encoder.design(train.x),
            train.y,
            classes,
            weights=train.weight,
            rows_per_unit=train.rows_worth_one,
            penalty=self.settings.penalty,
        )
        return LinearModel(encoder, ridge, classes)

    def restore(self, state: ModelState, context: Context) -> Model:
        saved, tensors = state.description, state.tensors
        ridge = Ridge(tensors["coefficients"], tensors["intercept"])
        return LinearModel(Encoder(**saved["encoder"]), ridge, saved["classes"])


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Linear]
