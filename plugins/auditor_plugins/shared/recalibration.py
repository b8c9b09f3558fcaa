"""Recalibration: a straight line from a model's prediction to the outcome, on the link scale.

The new margin is a + b u, where u is the model's standardised margin. Several classes have an
intercept each and one slope. Every number has the identity link, since squared error judges it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from auditor.api import (
    FittedRemedy,
    Floats,
    Ints,
    ModelState,
    Record,
    Rows,
    Scale,
    TaskName,
    Training,
)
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
            return np.asarray(1.0 * (y[:, None] == np.arange(len(self.classes))))
        return ((y - self.level) / self.unit)[:, None]

    def means(self, line: Floats, margins: Floats) -> Floats:
        """What `line` expects `targets` to be. It is the intercepts and then the slope, for all
        the rows or in a row for each."""
        margin = line[..., :-1] + line[..., -1:] * margins
        mean = prediction_from_margin(margin, len(self.classes))
        return mean.reshape(margins.shape)


@dataclass(frozen=True)
class Outcomes:
    """The log-likelihoods of a line for each group of rows, given their `margins` and `targets`.

    Lines are (groups, coefficients). They are fitted together, since a group is often tiny.
    """

    scaling: Scaling
    margins: Floats
    targets: Floats
    weights: Floats
    """How many independent rows each is worth, divided by the noise's variance for a number."""
    sizes: Ints
    """The first so many rows are one group, the next so many another, and so on. None is empty."""

    def derivatives(self, lines: Floats) -> tuple[Floats, Floats]:
        """Each line's gradient, and minus its Hessian."""
        u, weights, ends = self.margins, self.weights[:, None], np.append(0, self.sizes.cumsum())

        def sums(values: Floats) -> Floats:
            return np.asarray(np.add.reduceat(values, ends[:-1]))

        def by_coefficient(values: Floats) -> Floats:
            return np.column_stack([sums(values), sums(values * u).sum(axis=1)])

        mean = self.scaling.means(lines.repeat(self.sizes, axis=0), u)
        gradient = by_coefficient(weights * (self.targets - mean))
        # A row's targets have the covariance diag(μ) − μμᵀ for classes, and 1 for a number.
        variance = mean * (1 - mean) if len(self.scaling.classes) == 2 else mean
        diagonal = weights * variance if self.scaling.classes else weights
        curvature = sums(diagonal)[:, None] * np.eye(lines.shape[1], u.shape[1])
        curvature = np.concatenate([curvature, by_coefficient(diagonal * u)[..., None]], axis=2)
        curvature[:, -1] = curvature[..., -1]
        if u.shape[1] > 1:
            moments = np.column_stack([mean, (mean * u).sum(axis=1)]) * np.sqrt(weights)
            curvature -= [moments[a:b].T @ moments[a:b] for a, b in pairwise(ends)]
        return gradient, curvature

    def climb(
        self,
        step_from: Callable[[Floats, Floats, Floats], Floats],
        start: Floats,
        tolerance: float = 1e-4,
        most_steps: int = 50,
    ) -> tuple[Floats, Floats]:
        """Where the steps from the lines and their `derivatives` end, and the last curvature."""

        def step_at(lines: Floats) -> tuple[Floats, Floats]:
            gradient, curvature = self.derivatives(lines)
            return step_from(lines, gradient, curvature), curvature

        lines, damped = np.tile(start, (len(self.sizes), 1)), bool(self.scaling.classes)
        return newton(step_at, lines, damped, tolerance, most_steps=most_steps)[:2]

    def best_lines(self, prior: Floats, sd: float, start: Floats) -> tuple[Floats, Floats]:
        """The posteriors' modes and covariances. The prior keeps one finite with a single class."""
        precision = np.eye(len(prior)) / sd**2

        def step_from(lines: Floats, gradient: Floats, curvature: Floats) -> Floats:
            pull = gradient - (lines - prior) @ precision
            return np.linalg.solve(curvature + precision, pull[..., None])[..., 0]

        lines, curvature = self.climb(step_from, start)
        return lines, np.linalg.inv(curvature + precision)


@dataclass(frozen=True)
class Recalibration(FittedRemedy):
    scaling: Scaling
    line: Floats
    """The intercepts, and then the slope."""

    @classmethod
    def fit(cls, training: Training, weights: Floats | None = None) -> "Recalibration":
        """One line for all the rows that have a prediction. `weights` multiply their own."""
        scaling = Scaling.of(training)
        flat = Recalibration(scaling, np.zeros(len(scaling.centre) + 1))
        return flat._refitted(training, weights)

    def _refitted(self, training: Training, weights: Floats | None) -> "Recalibration":
        """As `fit`, starting from this line."""
        rows, scaling = training.scored.rows, self.scaling
        margins, size = scaling.margins(training.scored.prediction), np.array([len(rows)])
        both = relative_weights(rows.weight, len(rows)) * relative_weights(weights, len(rows))
        outcomes = Outcomes(scaling, margins, scaling.targets(rows.y), both / both.mean(), size)
        # Rows are counted as if a number had little noise, so that the prior shrinks no slope.
        sd = _VAGUE_SD if rows.classes else 1e3
        return Recalibration(scaling, outcomes.best_lines(0 * self.line, sd, self.line)[0][0])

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
        return pooled._refitted(training, (sizes / totals / (1 + sizes * between))[site])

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
