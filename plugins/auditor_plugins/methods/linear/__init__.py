"""The method `linear`."""

from pydantic import Field

from auditor.api import Context, Dataset, Method, Model, Needs, Outline, Settings, hookimpl


class LinearSettings(Settings):
    penalty: float | None = Field(
        default=None,
        gt=0,
        description="Ridge penalty on standardised columns. Left empty, the data chooses it.",
        json_schema_extra={"search": [0.01, 10_000]},
    )


class Linear(Method):
    """Logistic or linear regression with a ridge penalty."""

    id = "linear"
    title = "Linear model"
    needs = Needs(covariates=1)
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
        from auditor_plugins.methods.linear.model import LinearModel

        return LinearModel(train, self.settings.penalty)


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Linear]
