"""The refit's solver in torch on the device, beside the same code in numpy."""

from functools import partial
from typing import get_args

import numpy as np
import torch

from auditor.neural.devices import CPU
from auditor_plugins.shared.last_layer.arrays import to_device, to_host
from auditor_plugins.shared.last_layer.layer import LayerRows
from auditor_plugins.shared.last_layer.links import Link
from auditor_plugins.shared.last_layer.solver import TOLERANCE, Problem
from benchmarks.gpu.cohort import draw
from benchmarks.gpu.measuring import host_waits, timed
from benchmarks.methods.host_waits import HostWaits
from benchmarks.races.timing import Line, seconds

PENALTIES = 100
_MOST_WAITS = 300
_FOLDS = 5
# A layer is solved in float64, and a path only as far as choosing a penalty needs.
_LAYERS_AGREE, _PATHS_AGREE = 1e-5, 0.01


def checks(device):
    rehearsal = device.type == "cpu"
    tall, wide = ((200, 12), (40, 60)) if rehearsal else ((2000, 100), (200, 500))
    for link in get_args(Link):
        yield partial(same_layer, link, tall, False)
        yield partial(same_layer, link, tall, True)
    yield partial(same_layer, "logit", wide, True)
    yield waits_of_a_refit
    yield partial(path, (300, 20) if rehearsal else (4000, 512), None)
    if not rehearsal:
        yield partial(path, (14_617, 2048), 1.0)


def layer_rows(features, device, weights=None, note=print):
    folds = np.array_split(np.arange(len(features)), _FOLDS)
    return LayerRows(features, len(features), lambda strata: folds, weights, device, note)


def refitted(rows, terms, y, link):
    """What a refit asks of one layer, with its penalty chosen by cross-validation."""
    layer = rows.fit(terms, y, link)
    readouts = [layer.readout, rows.reveal(terms)[0], rows.absorb(terms, np.ones(len(y)))]
    margins = [each(rows.features) for each in readouts]
    return np.column_stack([*margins, terms @ layer.gamma])


def same_layer(link, size, weighted, device):
    features, terms, y = draw(*size, link)
    weights = np.random.default_rng(0).lognormal(0, 0.5, len(y)) if weighted else None
    (theirs, expected), (ours, found) = (
        timed(partial(refitted, layer_rows(features, on, weights), terms, y, link), device)
        for on in (None, device)
    )
    work = f"Last layer, {link}{', weighted' if weighted else ''}, {size[0]:,} × {size[1]:,}"
    gap = np.abs(found - expected).max()
    times = seconds(ours), f"numpy, {seconds(theirs)}"
    return Line(work, *times, f"within {gap:.0e}", f"{_LAYERS_AGREE:.0e}", gap < _LAYERS_AGREE)


def waits_of_a_refit(device):
    features, terms, y = draw(500, 40)
    halves = np.array_split(np.arange(len(y)), 2)

    def cross_fitted():
        for half in halves:
            rows = layer_rows(features[half], device)
            refitted(rows, terms[half], y[half], "logit")
            rows.fit(terms[half, :0], y[half], "logit")

    work, waits = "Host waits of a 500-row refit's layers", host_waits(cross_fitted, device)
    if waits is None:
        with HostWaits() as calls:
            cross_fitted()
        work, waits = f"{work}, judged from its calls", calls.count
    return Line(work, str(waits), "", "", f"under {_MOST_WAITS}", 0 < waits < _MOST_WAITS)


def path(size, seconds_on_an_h100, device):
    """From arrays in main memory to coefficients there."""
    features, terms, y = draw(*size)

    def solved(on):
        problem = Problem(*(to_device(each, on) for each in (features, terms, y)), "logit")
        found = problem.solve(problem.penalties(PENALTIES), 0.01, tolerance=TOLERANCE)
        return [to_host(each) for each in (found.intercept, found.beta, found.gamma)]

    def risks(intercept, beta, gamma):
        return (1 + np.tanh((intercept + features @ beta + terms @ gamma) / 2)) / 2

    runs = [timed(partial(solved, device), device) for _ in range(3)]
    ours, (theirs, expected) = sorted(run[0] for run in runs)[1], timed(partial(solved, None), CPU)
    gap = np.abs(risks(*runs[0][1]) - risks(*expected)).max()
    target, met = f"{_PATHS_AGREE}", gap < _PATHS_AGREE
    if seconds_on_an_h100 and "H100" in torch.cuda.get_device_name():
        target, met = f"{target}, under {seconds_on_an_h100:g} s", met and ours < seconds_on_an_h100
    work = f"Logit path, {size[0]:,} × {size[1]:,}, {PENALTIES} penalties"
    times = seconds(ours), f"numpy, {seconds(theirs)}"
    return Line(work, *times, f"risks within {gap:.0e}", target, met)
