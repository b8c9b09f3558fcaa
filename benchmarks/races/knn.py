"""The terms of the decomposition by `knn`, beside npeet-plus and tigramite. No import is timed."""

import importlib
import time

import numpy as np

from auditor.api import Sample
from auditor.testing import SCENARIOS, make_context
from benchmarks.races.shift import NAMES, estimates_by, worst_errors
from benchmarks.races.timing import faster

FORMULAS = {
    "conditional_informativeness": "x,y,e",
    "variation": "x,e,y",
    "label_shift": "y,e",
    "feature_shift": "x,e",
    "concept_shift": "y,e,x",
    "residual": "x,y,p",
}
# The peer, rows, columns, and how many times as fast `knn` must be. The peers search trees, which
# are at their best with few columns.
HEATS = (("npeet", 10_000, 50, 15), ("tigramite", 3000, 50, 2), ("npeet", 10_000, 2, 2))


def race(folder, heats=HEATS):
    scenario = SCENARIOS["binary, confounded"]
    truth = scenario.truth()
    truth["variation"] = truth["conditional_covariate_shift"]
    truth["feature_shift"] = truth["covariate_shift"]
    context = make_context(estimator="knn", device="cpu")
    importlib.import_module("auditor_plugins.estimators.knn.estimation")
    for peer, rows, columns, as_fast in heats:
        frame = scenario.draw(rows, seed=0, columns=columns)
        x, y, site = frame.drop(columns=["y", "site"]), frame.y.to_numpy(), frame.site.to_numpy()
        sample, prediction = Sample(x, y, True, site, np.arange(rows)), (x.x1 > 0).to_numpy(int)
        start = time.perf_counter()
        terms = context.estimator().decompose(sample, prediction, context)
        ours = time.perf_counter() - start

        theirs, seconds = estimates_by(peer, folder, FORMULAS, x=x, y=y, e=site, p=prediction)
        work = f"Six decomposition terms with `knn`, {rows:,} × {columns}"
        yield faster(work, ours, NAMES[peer], seconds, at_least=as_fast)
        found = {name: getattr(terms, name).value for name in FORMULAS}
        yield worst_errors(found, peer, theirs, truth)
