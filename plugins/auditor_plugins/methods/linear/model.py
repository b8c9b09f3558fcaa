"""A fitted linear model."""

from auditor.api import Arrays, Dataset, Encoder, Model, Rows, count_distinct
from auditor.api.stats import fit_ridge, to_prediction


class LinearModel(Model):
    def __init__(self, train: Dataset, penalty: float | None) -> None:
        self._classes = len(train.classes)
        self._encoder = Encoder.fit(train.x)
        # A numeric target is scaled, since residuals pass through float32.
        self._scale = 1.0 if train.classes else float(train.y.std()) or 1.0
        self._ridge = fit_ridge(
            self._encoder.transform(train.x),
            train.y if train.classes else train.y / self._scale,
            self._classes,
            rows_per_unit=len(train) / count_distinct(train.unit),
            penalty=penalty,
        )

    def predict(self, rows: Rows) -> Arrays:
        margin = self._ridge.margin(self._encoder.transform(rows.x)) * self._scale
        return {"prediction": to_prediction(margin, self._classes)}
