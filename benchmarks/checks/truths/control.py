"""z ~ N(0, 1) moves x1, and the target follows x1 + x2 + effect × z, with the backbone `identity`.

The direct effect, the bias and the concurvity are exact. The shares, the robustness value and the
scores are those of the fitted models on new rows. Reweighted scores are for new rows under their
own balancing weights.
"""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special

from auditor.api import balancing_weights
from auditor.testing import make_dataset
from auditor_plugins.checks.control import Control
from benchmarks.checks.truths._replay import reading, replay, score
from benchmarks.checks.truths._world import normals, subjects


@dataclass(frozen=True)
class Confounded:
    binary: bool
    effect: float
    revealed: float
    """The correlation of z with x1."""
    visits: int = 1
    rows: int = 1000
    backbone: str = "identity"

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        return self.at(np.zeros(self.rows, dtype=int), rng, subjects(self.rows, self.visits, rng))

    def at(self, site, rng, subject=None):
        subject = np.arange(len(site)) if subject is None else subject
        z, x1, x2, x3, of_y = normals(subject, 5, rng)
        x1 = self.revealed * z + (1 - self.revealed**2) ** 0.5 * x1
        margin = x1 + x2 + self.effect * z
        y = (special.ndtr(of_y) < special.expit(margin)) * 1 if self.binary else margin + 2 * of_y
        columns = {"x1": x1, "x2": x2, "x3": x3, "z": z, "y": y}
        return pd.DataFrame(columns).assign(site=site, subject=subject)

    def tagged(self, frame):
        roles = {"target": "y", "confounders": ("z",), "subject": "subject"}
        return make_dataset(frame.drop(columns="site"), **roles)

    def balancing(self, rows):
        data = make_dataset(rows[["x1", "z", "y"]], target="y", confounders=("z",))
        return balancing_weights(data).weights


def robustness(rows):
    r = np.linalg.inv(np.corrcoef([rows.input_effect, rows.y, rows.z]))
    f2 = r[0, 1] ** 2 / (r[0, 0] * r[1, 1] - r[0, 1] ** 2)
    return ((f2**2 + 4 * f2) ** 0.5 - f2) / 2


def readings(case, seed):
    run = replay(Control(), case, seed, (), {"refit": {"backbone": case.backbone}})
    rows = run.scored("refit")
    weights, spread = case.balancing(rows), rows.y.std()
    truths = {
        "confounder_effect": case.effect,
        "uncontrolled_bias": case.effect * case.revealed * (spread if case.binary else 1 / spread),
        "concurvity": case.revealed**2,
        "mediated_share": rows.input_effect.corr(rows.z) ** 2,
        "robustness_value": robustness(rows),
    }
    outputs = {"refit": rows.marginalised, "uncontrolled": rows.uncontrolled_prediction}
    scored = cache(lambda method: rows.assign(prediction=outputs[method]))
    for each in run.section.measures:
        if each.name in truths:
            yield reading(each, truths[each.name])
        elif each.name.startswith("reweighted_"):
            name = each.name.removeprefix("reweighted_")
            yield reading(each, score(name, scored(each.method), weights))
        elif each.split:
            yield reading(each, score(each.name, scored(each.method)))


CASES = {
    "binary, confounded": partial(readings, Confounded(True, 0.7, 0.6)),
    "numeric, confounded, subjects": partial(readings, Confounded(False, 0.7, 0.6, visits=4)),
    "numeric, mediated only": partial(readings, Confounded(False, 0, 0.6)),
    "numeric, unrelated confounder": partial(readings, Confounded(False, 0.7, 0)),
}
