"""The paper's simulation as datasets, for the tests of the refit, its backbones and its check."""

import json

import numpy as np
import safetensors.numpy

from auditor.api import Method, ModelState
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


def restored(model, method, **settings):
    state, context = model.state(), make_context()
    description = json.loads(json.dumps(state.description, allow_nan=False))
    tensors = safetensors.numpy.load(safetensors.numpy.save(state.tensors))
    plugin = context.registry.create(Method, method, {method: settings})
    return plugin.restore(ModelState(description, tensors), context)


def error(estimate, truth):
    return float(np.mean((estimate - truth) ** 2))
