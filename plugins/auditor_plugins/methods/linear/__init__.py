"""The method `linear`."""

from pydantic import Field

from auditor.api import (
    BASIC_TASKS,
    Arrays,
    Context,
    Dataset,
    Encoder,
    Method,
    Model,
    Needs,
    Outline,
    Rows,
    Settings,
    hookimpl,
)
from auditor.api.stats import fit_ridge, prediction_from_margin


class LinearSettings(Settings):
    penalty: float | None = Field(
        default=None,
        gt=0,
        description="Ridge penalty on standardised columns. Left empty, the data chooses it.",
        json_schema_extra={"search": [0.01, 10_000]},
    )


class LinearModel(Model):
    def __init__(self, train: Dataset, penalty: float | None) -> None:
        self._classes = len(train.classes)
        self._encoder = Encoder.fit(train.x)
        self._ridge = fit_ridge(
            self._encoder.transform(train.x),
            train.y,
            self._classes,
            weights=train.weight,
            rows_per_unit=train.rows_per_subject,
            penalty=penalty,
        )

    def predict(self, rows: Rows) -> Arrays:
        margin = self._ridge.margin(self._encoder.transform(rows.x))
        return {"prediction": prediction_from_margin(margin, self._classes)}


class Linear(Method):
    """Logistic or linear regression with a ridge penalty."""

    id = "linear"
    title = "Linear model"
    needs = Needs(BASIC_TASKS, covariates=1)
    takes_weights = True
    how = (
        "Logistic or linear regression on the standardised covariates, with indicators for "
        "categories and blanks. Unless it is set, the ridge penalty is chosen by the marginal "
        "likelihood of the training rows."
    )
    assumes = "Effects are straight lines that add up."
    settings: LinearSettings

    @classmethod
    def by_default(cls, study: Outline) -> bool:
        return not study.images

    def fit(self, train: Dataset, context: Context) -> Model:
        return LinearModel(train, self.settings.penalty)


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Linear]
