"""The six terms of the decomposition by `knn`, beside npeet-plus. Neither's imports are timed."""

import importlib
import time

import numpy as np

from auditor.api import Sample
from auditor.testing import SCENARIOS, make_context
from benchmarks import peers
from benchmarks.races.timing import faster, run

FORMULAS = ("x,y,e", "x,e,y", "y,e", "x,e", "y,e,x", "x,y,p")


def race(folder):
    frame = SCENARIOS["binary, confounded"].draw(10_000, seed=0, columns=50)
    x, y, site = frame.drop(columns=["y", "site"]), frame.y.to_numpy(), frame.site.to_numpy()
    prediction = (x.x1 > 0).to_numpy(int)
    context = make_context(estimator="knn", device="cpu")
    importlib.import_module("auditor_plugins.estimators.knn.estimation")
    start = time.perf_counter()
    context.estimator().decompose(Sample(x, y, True, site, np.arange(len(y))), prediction, context)
    ours = time.perf_counter() - start

    np.savez(folder / "rows.npz", x=x, y=y, e=site, p=prediction)
    theirs = run(*peers.command("npeet", "npeet_estimates.py"), folder / "rows.npz", *FORMULAS)
    work = "Six decomposition terms with `knn`, 10,000 × 50"
    yield faster(work, ours, "npeet-plus", theirs.answer["seconds"], at_least=15)
