"""Concept shift given a set of proxies is exact, in a normal model with a hidden cause.

U ~ N(±shift, 1) by site, each proxy is a multiple of U plus N(0, 1), and y is U + N(0, 1) or its
sign. The error in new environments is that of the linear model with the same training rows.
"""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special, stats

from auditor.api.stats import fit_ridge, prediction_from_margin
from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.proxies import Proxies
from benchmarks.checks.truths._replay import reading, score
from benchmarks.checks.truths._world import entropy, normals, subjects, thin

_LOADINGS = {"x1": 1.0, "x2": 0.6, "x3": 0.0}


@dataclass(frozen=True)
class Hidden:
    binary: bool
    shift: float
    visits: int = 1
    thinned: bool = False

    def draw(self, rows, visits, rng):
        subject = subjects(rows, visits, rng)
        site = rng.integers(2, size=rows)[subject]
        u, of_y, *noise = normals(subject, 2 + len(_LOADINGS), rng)
        u += self.shift * (2 * site - 1)
        x = {name: a * u + e for (name, a), e in zip(_LOADINGS.items(), noise, strict=True)}
        y = (u + of_y > 0).astype(int) if self.binary else u + of_y
        return pd.DataFrame(x).assign(y=y, site=site, subject=subject)


@cache
def concept_shift(case, given):
    """The proxies act through one number, t = Σ loading × proxy = pU + N(0, p)."""
    p = sum(_LOADINGS[name] ** 2 for name in given) + 1e-9
    t = np.linspace(-7, 7, 300)[:, None] * (p**2 + p) ** 0.5
    centre = case.shift * np.array([-1, 1])[:, None, None]
    mean, spread = (centre + t) / (1 + p), (1 + 1 / (1 + p)) ** 0.5
    if case.binary:
        of_y = special.ndtr(mean / spread * [-1, 1])
    else:
        of_y = stats.norm.pdf(np.linspace(-12, 12, 300), mean, spread)
    joint = stats.norm.pdf(t, p * centre, (p**2 + p) ** 0.5) * of_y
    return entropy(joint, 0) + entropy(joint, 2) - entropy(joint, 0, 2) - entropy(joint)


def new_error(case, name, given, train, new):
    x, later = (np.ascontiguousarray(rows[list(given)], np.float32) for rows in (train, new))
    classes, copies = 2 * case.binary, len(train) / train.subject.nunique()
    weights = train.weight.to_numpy() if case.thinned else None
    model = fit_ridge(x, train.y.to_numpy(), classes, weights=weights, rows_per_unit=copies)
    return score(name, new.assign(prediction=prediction_from_margin(model.margin(later), classes)))


def readings(case, seed):
    rng = np.random.default_rng(seed)
    frame, new = case.draw(1500, case.visits, rng), case.draw(30_000, 1, rng)
    roles = {"environment": "site", "holdout": ("1",), "subject": "subject"}
    if case.thinned:
        frame, roles["weight"] = thin(frame, seed), "weight"
    data = make_dataset(frame, target="y", **roles)
    measures = run_check(Proxies(), data, seed=seed).measures
    order = [each.feature for each in measures if each.name == "remaining_concept_shift"]
    for each in (each for each in measures if each.low is not None):
        given = tuple(order[1 : order.index(each.feature) + 1])
        if each.name == "proxy_gain":
            truth = concept_shift(case, given[:-1]) - concept_shift(case, given)
        elif each.name == "remaining_concept_shift":
            truth = concept_shift(case, given)
        else:
            sides = frame[frame.site == 0], new[new.site == 1]
            truth = new_error(case, each.name.removeprefix("proxy_"), given, *sides)
        yield reading(each, truth)


CASES = {
    "binary, no shift": partial(readings, Hidden(True, 0)),
    "binary, hidden cause": partial(readings, Hidden(True, 1)),
    "numeric, weak hidden cause": partial(readings, Hidden(False, 0.3)),
    "numeric, hidden cause, subjects": partial(readings, Hidden(False, 1, visits=4)),
    "binary, hidden cause, weighted": partial(readings, Hidden(True, 1, thinned=True)),
}
