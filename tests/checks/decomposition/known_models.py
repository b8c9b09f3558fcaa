"""Data and predictions whose decomposition has an exact answer."""

import itertools

import numpy as np
import pandas as pd
from scipy import special, stats

from auditor.api import Fit, FitRequest, Predictions, Split


def as_predictions(prediction, features=None, fits=2, method="known", **extra):
    parts = []
    for test in np.array_split(np.arange(len(prediction)), fits):
        outputs = {"prediction": prediction[test]}
        if features is not None:
            outputs["features"] = features[test]
        parts.append(Fit(Split("id", (), test[:0], test), outputs, {}))
    return Predictions(FitRequest(method), tuple(parts), **extra)


def cells(sites=2):
    """Every (site, a, b, y) with its chance. Sites repeat in pairs, and differ in all four ways."""
    table = pd.DataFrame(itertools.product(range(sites), *[(0, 1)] * 3), columns=[*"eaby"])
    u = table.e % 2
    chances = {
        "a": 0.25 + 0.5 * u,
        "b": 0.6 - 0.1 * u,
        "y": special.expit(2.5 * table.a + (0.3 + u) * table.b - 2 * u - 1),
    }
    mass = np.prod([np.where(table[k], p, 1 - p) for k, p in chances.items()], axis=0)
    return table.assign(mass=mass / sites)


def draw(table, rows, seed):
    drawn = table.sample(rows, weights=table.mass, replace=True, random_state=seed)
    return drawn[[*"eaby"]].reset_index(drop=True)


def exact_terms(table):
    """With φ = (a, b), and Ŷ in the column `p`."""

    def entropy(names):
        return stats.entropy(table.groupby([*names]).mass.sum(), base=2) if names else 0.0

    def information(a, b, given=""):
        return entropy(a + given) + entropy(b + given) - entropy(a + b + given) - entropy(given)

    return {
        "predictive_information": information("y", "p"),
        "conditional_informativeness": information("ab", "y", "e"),
        "variation": information("ab", "e", "y"),
        "label_shift": information("y", "e"),
        "feature_shift": information("ab", "e"),
        "concept_shift": information("y", "e", "ab"),
        "residual": information("ab", "y", "p"),
        "environment_information": information("ab", "y") - information("ab", "y", "e"),
    }


def gaussian(rows, seed):
    """y = a + b + e + N(0, 1) with e = ±1, φ = (a, b) and Ŷ = a, with the exact terms."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=[*"ab"])
    frame["e"] = rng.choice([-1, 1], rows)
    frame["y"] = frame.a + frame.b + frame.e + rng.normal(size=rows)

    def entropy(variance, centres=(-1, 1)):
        grid = np.linspace(-15, 15, 3001)[:, None]
        return stats.entropy(stats.norm.pdf(grid, centres, variance**0.5).sum(axis=1), base=2)

    return frame, {
        "predictive_information": entropy(3) - entropy(2),
        "conditional_informativeness": np.log2(3) / 2,
        "variation": (entropy(1) - entropy(1, [0])) - (entropy(3) - entropy(3, [0])),
        "label_shift": entropy(3) - entropy(3, [0]),
        "feature_shift": 0.0,
        "concept_shift": entropy(1) - entropy(1, [0]),
        "residual": entropy(2) - entropy(1),
    }
