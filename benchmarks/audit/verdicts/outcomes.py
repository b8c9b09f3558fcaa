"""How each task's outcome follows from a linear predictor, eta."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit


class Family(ABC):
    strengths: tuple[float, float]
    """The range of the standard deviation of the inputs' effect on eta."""
    level: float
    """The outcome's mean, for a task that has no base rate."""

    @abstractmethod
    def mean(self, eta: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def variance(self, eta: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def draw(self, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...

    def offset(self, eta: np.ndarray, mean: float, weight: np.ndarray | None = None) -> float:
        """What must be added to eta for the outcome to have this mean."""
        return brentq(
            lambda c: np.average(self.mean(eta + c), weights=weight) - mean, -15, 15, xtol=1e-5
        )


class Binary(Family):
    """An AUC of about 0.73 to 0.83. Of three classes, this decides whether a row has the last."""

    strengths = (1.0, 1.5)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta)

    def variance(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta) * expit(-eta)

    def draw(self, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(1, expit(eta))


class Continuous(Family):
    """The noise has a variance of 1, and is skewed to the right."""

    strengths = (0.6, 1.2)
    level = 8.0
    _SHAPE = 9

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def variance(self, eta: np.ndarray) -> np.ndarray:
        return np.ones_like(eta)

    def draw(self, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return eta + (rng.gamma(self._SHAPE, size=len(eta)) - self._SHAPE) / np.sqrt(self._SHAPE)


class Count(Family):
    """Negative binomial."""

    strengths = (0.4, 0.6)
    level = 4.0
    _SHAPE = 8

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def variance(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta) + np.exp(2 * eta) / self._SHAPE

    def draw(self, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.negative_binomial(self._SHAPE, self._SHAPE / (self._SHAPE + np.exp(eta)))


class Ordinal(Family):
    """Grades from 0 to 4, by proportional odds."""

    strengths = (1.1, 1.8)
    level = 1.7
    _CUTS = np.array([-2.0, -0.6, 0.6, 2.0])[:, None]

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta - self._CUTS).sum(axis=0)

    def variance(self, eta: np.ndarray) -> np.ndarray:
        # E[y²] = Σ (2k − 1) P(y ≥ k)
        return np.array([1, 3, 5, 7]) @ expit(eta - self._CUTS) - self.mean(eta) ** 2

    def draw(self, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (eta + rng.logistic(size=len(eta)) > self._CUTS).sum(axis=0)


FAMILIES: dict[str, Family] = {
    "binary": Binary(),
    "multiclass": Binary(),
    "continuous": Continuous(),
    "count": Count(),
    "ordinal": Ordinal(),
}


def three_classes(eta: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Probabilities, (3, rows). `side` is the log odds between the first two classes."""
    return np.array([expit(-eta) * expit(side), expit(-eta) * expit(-side), expit(eta)])
