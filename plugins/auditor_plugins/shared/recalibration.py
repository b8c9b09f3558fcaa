"""Recalibration: a straight line from a model's prediction to the outcome, on the link scale.

The new margin is a + b u, where u is the model's standardised margin. Several classes have an
intercept each and one slope. Every number has the identity link, since squared error judges it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import FittedRemedy, Floats, ModelState, Record, Rows, Scale, TaskName, Training
from auditor.api.stats import (
    gapless,
    log_odds,
    newton,
    prediction_from_margin,
    relative_weights,
    standard_deviation,
    sum_by,
)

_LEAST_CHANCE = 1e-6
_VAGUE_SD = 5.0


class Scaling(Record):
    """From a model's predictions to u, and from the outcome to a scale of about 1."""

    task: TaskName
    classes: tuple[str, ...]
    scale: Scale
    centre: tuple[float, ...]
    spread: float = 1.0
    level: float = 0.0
    unit: float = 1.0
    """A numeric outcome is `level` + `unit` × the margin."""

    @classmethod
    def of(cls, training: Training) -> Self:
        rows, prediction = training.scored.rows, training.scored.prediction
        bare = cls(task=rows.task.name, classes=rows.classes, scale=training.scale, centre=(0,))
        margins = bare.margins(prediction)
        centre = np.average(margins, 0, rows.weight)
        spread = float(np.sqrt((standard_deviation(margins, rows.weight) ** 2).mean()))
        found = {"centre": tuple(centre.tolist()), "spread": spread if spread > 1e-9 else 1.0}
        if not rows.classes:
            unit = float(standard_deviation(rows.y, rows.weight)) if np.ptp(rows.y) else 1.0
            found |= {"level": float(np.average(rows.y, weights=rows.weight)), "unit": unit}
        return bare.model_copy(update=found)

    @property
    def takes_logs(self) -> bool:
        return bool(self.classes) and self.scale == "mean"

    def margins(self, prediction: Floats) -> Floats:
        """u: (n, 1), or (n, classes) for more than two."""
        values = prediction.astype(float)
        values = log_odds(values, _LEAST_CHANCE) if self.takes_logs else values
        values = values.reshape(len(values), -1)
        if values.shape[1] > 1:
            values = values - values.mean(axis=1, keepdims=True)
        return np.asarray((values - self.centre) / self.spread)

    def targets(self, y: Floats) -> Floats:
        """In the shape of u: indicators of the classes, or the standardised number."""
        if len(self.classes) > 2:
            return np.asarray(np.eye(len(self.classes))[y.astype(int)])
        return ((y - self.level) / self.unit)[:, None]

    def means(self, line: Floats, margins: Floats) -> Floats:
        """What `line`, which is the intercepts and then the slope, expects `targets` to be."""
        mean = prediction_from_margin(line[:-1] + line[-1] * margins, len(self.classes))
        return mean.reshape(margins.shape)


@dataclass(frozen=True)
class Outcomes:
    """The log-likelihood of a line, given some rows' `margins` and `targets`."""

    scaling: Scaling
    margins: Floats
    targets: Floats
    weights: Floats
    """How many independent rows each is worth, divided by the noise's variance for a number."""

    def derivatives(self, line: Floats) -> tuple[Floats, Floats]:
        """The gradient, and minus the Hessian."""
        u, weights = self.margins, self.weights[:, None]
        mean = self.scaling.means(line, u)
        residuals = weights * (self.targets - mean)
        gradient = np.append(residuals.sum(axis=0), (residuals * u).sum())
        # A row's targets have the covariance diag(μ) − μμᵀ for classes, and 1 for a number.
        diagonal = weights * (mean if self.scaling.classes else 1.0)
        curvature = np.diag(np.append(diagonal.sum(axis=0), (diagonal * u**2).sum()))
        curvature[-1, :-1] = curvature[:-1, -1] = (diagonal * u).sum(axis=0)
        if self.scaling.classes:
            moments = np.column_stack([mean, (mean * u).sum(axis=1)])
            curvature -= moments.T @ (weights * moments)
        return gradient, curvature

    def best_line(self, prior: Floats, sd: float = _VAGUE_SD) -> tuple[Floats, Floats]:
        """The posterior's mode and covariance. The prior keeps it finite with one class alone."""
        precision = np.eye(len(prior)) / sd**2

        def step_at(line: Floats) -> tuple[Floats, Floats]:
            gradient, curvature = self.derivatives(line)
            covariance = np.linalg.inv(curvature + precision)
            return covariance @ (gradient - precision @ (line - prior)), covariance

        return newton(step_at, prior, bool(self.scaling.classes), most_steps=50)[:2]


@dataclass(frozen=True)
class Recalibration(FittedRemedy):
    scaling: Scaling
    line: Floats
    """The intercepts, and then the slope."""

    @classmethod
    def fit(cls, training: Training, weights: Floats | None = None) -> "Recalibration":
        """One line for all the rows that have a prediction. `weights` multiply their own."""
        rows, scaling = training.scored.rows, Scaling.of(training)
        margins = scaling.margins(training.scored.prediction)
        both = relative_weights(rows.weight, len(rows)) * relative_weights(weights, len(rows))
        outcomes = Outcomes(scaling, margins, scaling.targets(rows.y), both / both.mean())
        # Rows are counted as if a number had little noise, so that the prior shrinks no slope.
        sd = _VAGUE_SD if rows.classes else 1e3
        return Recalibration(scaling, outcomes.best_line(np.zeros(margins.shape[1] + 1), sd)[0])

    @classmethod
    def over_sites(cls, training: Training) -> "Recalibration":
        """The line for a new site. The more the sites differ, the less a large one dominates it.

        A site of n rows has the weight of n / (1 + nρ), where ρ is the variance of the sites' mean
        residuals over that of one row's. With weights, n is the site's effective size.
        """
        pooled, rows = cls.fit(training), training.scored.rows
        site = gapless(rows.environment)
        weights = relative_weights(rows.weight, len(rows))
        totals = np.bincount(site, weights)
        sizes = totals**2 / np.bincount(site, weights**2)
        if not (np.ptp(sizes) or np.ptp(totals)):
            return pooled
        scaling = pooled.scaling
        fitted = scaling.means(pooled.line, scaling.margins(training.scored.prediction))
        residuals = scaling.targets(rows.y) - fitted
        squares = ((sum_by(residuals, site, weights) / totals[:, None]) ** 2).sum(axis=1)
        excess = squares / max((weights @ residuals**2).sum() / len(rows), 1e-12) - 1 / sizes
        between = max(0.0, np.average(excess, weights=sizes))
        return cls.fit(training, (sizes / totals / (1 + sizes * between))[site])

    def predict(self, rows: Rows, prediction: Floats | None) -> Floats:
        assert prediction is not None
        scaling = self.scaling
        mean = scaling.means(self.line, scaling.margins(prediction)).reshape(prediction.shape)
        mean = scaling.level + scaling.unit * mean
        return mean.clip(0) if scaling.task == "count" else mean

    def formula(self) -> str:
        """In p for a probability, and otherwise in s: a score, a number, or 1 for a class."""
        scaling = self.scaling
        slope = self.line[-1] / scaling.spread
        intercepts = self.line[:-1] - slope * np.array(scaling.centre)

        def line(intercept: float, term: str) -> str:
            a, b = scaling.level + scaling.unit * intercept, scaling.unit * slope
            return f"{a:.6g} {'-' if b < 0 else '+'} {abs(b):.6g} * {term}"

        if not scaling.classes:
            text = line(intercepts[0], "s")
            return f"max(0, {text})" if scaling.task == "count" else text
        if len(intercepts) == 1:
            term = "ln(p / (1 - p))" if scaling.takes_logs else "s"
            return f"1 / (1 + exp(-({line(intercepts[0], term)})))"
        term = "ln(p{})" if scaling.takes_logs else "s{}"
        parts = [f"w{k} = exp({line(a, term.format(k))})" for k, a in enumerate(intercepts, 1)]
        return f"{'; '.join(parts)}; divide each w by their sum"

    def state(self) -> ModelState:
        return ModelState({"scaling": self.scaling.model_dump(mode="json")}, {"line": self.line})

    @classmethod
    def restore(cls, state: ModelState) -> "Recalibration":
        return Recalibration(Scaling(**state.description["scaling"]), state.tensors["line"])
