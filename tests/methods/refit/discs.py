"""The paper's simulation as datasets, for the tests of the refit, its backbones and its check."""

import numpy as np

from auditor.api import Method
from auditor.testing import make_context, make_dataset
from benchmarks.methods.simulation import DISCS, render, with_scans


def as_table(truth, **roles):
    defaults = {"target": "y", "confounders": ("z",), "covariates": DISCS}
    return make_dataset(truth, **defaults | roles)


def as_scans(truth, folder, side=10, depth=1, **roles):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    return with_scans(as_table(truth, **roles), render(truth, side, depth), path)


def fit(data, method="refit", context=None, **settings):
    context = context or make_context()
    plugin = context.registry.create(Method, method, {method: settings})
    return plugin.fit(data, context)


def error(estimate, truth):
    return float(np.mean((estimate - truth) ** 2))
