"""How often `control` and `reliance` answer "Does it lean on a confounder?" rightly.

Each case draws a table and some models' predictions. A model named "sound" leans on nothing, and
one named "leaning" does. The checks have their shares of the 5% in a default audit.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import cross_val_predict

from auditor.api import Check, Fit, FitRequest, Floats, Predictions, Scale, Section, Split
from auditor.testing import make_context, make_dataset
from auditor_plugins.checks.control import Control
from auditor_plugins.checks.reliance import Reliance

ALPHAS = {"control": 0.006, "reliance": 0.002}


@dataclass(frozen=True)
class Case:
    """A table with the target `y` and the confounder `z`, and predictions by model."""

    table: pd.DataFrame
    models: Mapping[str, Any]
    scales: Mapping[str, Scale] = field(default_factory=dict)
    supplied: bool = True
    roles: Mapping[str, Any] = field(default_factory=dict)

    def section(self, check: Check, **roles: Any) -> Section:
        roles = {"target": "y", "confounders": ("z",), **self.roles, **roles}
        data = make_dataset(self.table, **roles)
        data = replace(data, supplied=tuple(self.models) * self.supplied)
        context, rows = make_context(), np.arange(len(data))
        context.alpha = ALPHAS[check.id]
        for name, prediction in self.models.items():
            fit = Fit(
                Split("id", (), rows[:0], rows), {"prediction": np.array(prediction, float)}, {}
            )
            request, scale = FitRequest(name), self.scales.get(name, "mean")
            context.predictions[request] = Predictions(request, (fit,), self.supplied, scale)
        context.analyses["control"] = Control().analyse(data, context)
        return check.run(data, context).declaring(check.concerns)


def inputs(random: np.random.Generator, rows: int, columns: int = 4) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")


def marked(
    seed: int, rows: int = 3000, effect: float = 1, through: float = 0.5, binary: bool = False
) -> Case:
    """x0 is z plus as much noise. f_X = `through` x0 + x1, and f_Z = `effect` z.

    So E[f_Z | x] = `effect` x0 / 2. With no effect, the leaning model gives x0 too much weight.
    """
    random = np.random.default_rng(seed)
    x, z = inputs(random, rows), random.normal(size=rows)
    x["x0"] += z
    own = through * x.x0 + x.x1
    margin, mean = own + effect * z, expit if binary else np.asarray
    y = random.binomial(1, expit(margin)) if binary else random.normal(margin)
    models = {
        "sound": mean(own),
        "sound, as a curved score": own**3,
        "leaning": mean(own + (effect or 1) * x.x0 / 2),
        "leaning, by z itself": mean(own + (z > 0)),
    }
    return Case(x.assign(z=z, y=y), models, {"sound, as a curved score": "score"})


def curved(seed: int, rows: int = 3000) -> Case:
    """z goes with a wave and a product of the inputs, and only those affect the target."""
    random = np.random.default_rng(seed)
    x = inputs(random, rows)
    shared = np.sin(2.5 * x.x0) + 0.6 * x.x1 * x.x2
    own = shared + x.x3.abs()
    table = x.assign(z=random.normal(shared, 0.7), y=random.normal(own))
    return Case(table, {"sound": own})


def wide(seed: int, rows: int = 200, columns: int = 200) -> Case:
    """z acts only through the inputs, which are too many to learn."""
    random = np.random.default_rng(seed)
    z = random.normal(size=rows)
    x = inputs(random, rows, columns) + z[:, None] / columns**0.5
    y = random.normal(x.sum(axis=1) / columns**0.5)
    fitted = cross_val_predict(RidgeCV(np.logspace(0, 4, 9)), x, y)
    return Case(x.assign(z=z, y=y), {"sound, trained": fitted}, supplied=False)


def scanners(seed: int, rows: int = 600) -> Case:
    """The inputs show which of two scanners was used, and nothing else about the target."""
    random = np.random.default_rng(seed)
    second = random.random(rows) < 0.5
    x = inputs(random, rows, 16) + 2.5 * second[:, None]
    y = random.binomial(1, np.where(second, 0.8, 0.2))
    risk = cross_val_predict(LogisticRegression(), x, y, method="predict_proba")[:, 1]
    return Case(x.assign(z=np.where(second, "new", "old"), y=y), {"leaning": risk})


def three_classes(seed: int, rows: int = 4000) -> Case:
    random = np.random.default_rng(seed)
    x, z = inputs(random, rows), random.normal(size=rows)
    x["x0"] += z
    own, effect = np.c_[np.zeros(rows), x.x1 + 0.4 * x.x0, x.x2], np.array([0, 1, -1])
    chances: Floats = softmax(own + np.outer(z, effect), axis=1)
    y = (random.random((rows, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    margins = {"sound": own, "leaning": own + np.outer(x.x0 / 2, effect)}
    models = {name: softmax(margin, axis=1) for name, margin in margins.items()}
    return Case(x.assign(z=z, y=np.array(list("abc"))[y]), models)


def crossed(seed: int, rows: int = 3000, by: str = "confounder", through: float = 0.5) -> Case:
    """As `marked`, but z acts one way where w is "a" and the other way elsewhere.

    w is a second confounder or the site.
    """
    random = np.random.default_rng(seed)
    x, z, sign = inputs(random, rows), random.normal(size=rows), random.choice([-1, 1], rows)
    x["x0"] += z * sign
    own = through * x.x0 + x.x1
    table = x.assign(z=z, w=np.where(sign > 0, "a", "b"), y=random.normal(own + z * sign))
    models = {"sound": own, "leaning": own + x.x0 / 2, "leaning, by z × x2": own + z * x.x2 / 2}
    roles = {"confounders": ("z", "w")} if by == "confounder" else {"environment": "w"}
    return Case(table, models, roles=roles)


def at_sites(seed: int, rows: int = 5000) -> Case:
    """As `marked`, at six sites. Where x0 reads high, the target is low for other reasons."""
    random = np.random.default_rng(seed)
    site, level = random.integers(6, size=rows), np.linspace(-1, 1, 6)
    x, z = inputs(random, rows), random.normal(size=rows)
    x["x0"] += z + level[site]
    own = 0.5 * x.x0 + x.x1
    table = x.assign(z=z, site=site, y=random.normal(own + z - level[site]))
    return Case(table, {"sound": own, "leaning": own + x.x0 / 2}, roles={"environment": "site"})


CASES: dict[str, Callable[[int], Case]] = {
    "confounded, numeric, 3,000": marked,
    "confounded, binary, 3,000": partial(marked, binary=True),
    "confounded, numeric, 400": partial(marked, rows=400),
    "mediated, numeric, 3,000": partial(marked, effect=0, through=1),
    "mediated, binary, 1,000": partial(marked, rows=1000, effect=0, through=1, binary=True),
    "unrelated, binary, 3,000": partial(marked, effect=0, through=0, binary=True),
    "mediated and curved, 3,000": curved,
    "mediated, 200 inputs, 200": wide,
    "scanners, 600": scanners,
    "three classes, 4,000": three_classes,
    "sites that differ, 5,000": at_sites,
    "crossed with a confounder, 3,000": crossed,
    "crossed with the site, 3,000": partial(crossed, by="site"),
    "crossed with the site, 400": partial(crossed, rows=400, by="site"),
}


def answers(*sections: Section) -> dict[str, str]:
    """By model. Any concern decides, and Clear needs every deciding finding to be clear."""
    deciding = {each.code for section in sections for each in section.concerns if each.decides}
    outcomes: dict[str, set[str]] = {}
    for finding in (each for section in sections for each in section.findings):
        if finding.code in deciding or finding.outcome == "concern":
            outcomes.setdefault(str(finding.method), set()).add(finding.outcome)
    order = "concern", "inconclusive", "clear", "not_applicable"
    return {model: min(found, key=order.index) for model, found in outcomes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--only", default="", help="Run the cases whose name holds this.")
    options = parser.parse_args()
    for name, draw in CASES.items():
        counts: dict[str, Counter[str]] = {}
        for case in map(draw, range(options.seeds * (options.only in name))):
            for model, outcome in answers(*map(case.section, (Control(), Reliance()))).items():
                counts.setdefault(model, Counter())[outcome] += 1
        for model, count in counts.items():
            print(f"{name}; {model}: {dict(sorted(count.items()))}", flush=True)


if __name__ == "__main__":
    main()
