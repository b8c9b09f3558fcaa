"""The logit path of the refit's last layer, and how often a refit would wait for a GPU.

All solvers minimise one objective, and each is timed from the raw features. adelie is far quicker
on principal axes, so it is given those, and their time is added to its own. The peers have one
penalty for all columns, so the confounders' columns are scaled up until it all but spares them, and
ours penalises them likewise. An error is the largest in any row's risk, beside an exact solution.
"""

import time
from unittest import mock

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from auditor.testing import make_context, make_dataset
from auditor_plugins.methods.refit import ensemble
from auditor_plugins.shared.last_layer.solver import TOLERANCE, Problem
from benchmarks import peers
from benchmarks.gpu.cohort import draw
from benchmarks.methods.host_waits import HostWaits
from benchmarks.races.timing import Line, faster, run

PENALTIES = 100
TARGETS = {(4000, 512): 10, (14_617, 2048): 30}
MOST_WAITS = 300
# The penalties at which errors are measured.
_CHECKED = slice(9, None, 10)
# scikit-learn takes a second or more a step at the larger size, so it solves this stretch only.
_STRETCH = slice(55, 60)


def timed(work, repeats=1):
    """The median seconds, and the result."""
    times = []
    for _ in range(repeats):
        start, result = time.perf_counter(), work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def principal_scores(features, terms):
    """The principal components of the terms, and then of what they leave of the features."""
    terms, features = (each - each.mean(axis=0) for each in (terms, features))
    features -= terms @ np.linalg.solve(terms.T @ terms, terms.T @ features)
    return np.hstack([m @ np.linalg.eigh(m.T @ m)[1][:, ::-1].copy() for m in (terms, features)])


def newton_cholesky(design, y, penalties, start):
    """The coefficients at the last penalty. `start` is the exact solution before the first."""
    model = LogisticRegression(solver="newton-cholesky", warm_start=True, tol=1e-6)
    model.intercept_, model.coef_ = start[:1], start[None, 1:]
    for penalty in penalties:
        model.set_params(C=1 / penalty).fit(design, y)
    return np.r_[model.intercept_, model.coef_[0]]


def paths(folder, rows, columns):
    features, terms, y = draw(rows, columns)
    scale = np.sqrt(features.var(axis=0).sum() / terms.var(axis=0).mean())

    def our_path():
        problem = Problem(features, terms, y, "logit")
        penalties = problem.penalties(PENALTIES)
        return problem, penalties, problem.solve(penalties, penalties / scale**2, None, TOLERANCE)

    ours, (problem, penalties, path) = timed(our_path, repeats=3)
    checked = penalties[_CHECKED]
    exact = expit(problem.solve(checked, checked / scale**2).linear_predictor(features, terms))
    error = np.abs(expit(path.linear_predictor(features, terms)[:, _CHECKED]) - exact).max()
    work = f"Logit refit path, {rows:,} × {columns:,}, {PENALTIES} penalties (error {error:.0e})"

    rotation, scores = timed(lambda: principal_scores(features, scale * terms))
    np.savez(folder / "path.npz", scores=scores, y=y, penalties=penalties)
    taken = run(*peers.command("adelie", "adelie_path.py"), folder / "path.npz").answer
    for precision, seconds in taken.items():
        theta = np.load(folder / f"{precision}.npy")[:, _CHECKED]
        error = np.abs(expit(theta[0] + scores @ theta[1:]) - exact).max()
        peer = f"adelie on principal axes, {precision} (error {error:.0e})"
        yield faster(work, ours, peer, rotation + seconds, TARGETS[rows, columns])

    stretch, start = penalties[_STRETCH], np.load(folder / "float64.npy")[:, _STRETCH.start - 1]
    seconds, theta = timed(lambda: newton_cholesky(scores, y, stretch, start))
    expected = exact[:, list(checked).index(stretch[-1])]
    error = np.abs(expit(theta[0] + scores @ theta[1:]) - expected).max()
    peer = f"scikit-learn's newton-cholesky, scaled up from {len(stretch)} (error {error:.0e})"
    yield faster(work, ours, peer, seconds * PENALTIES / len(stretch), 5)


def waits_of_a_refit():
    """Of the default refit of a table, with its solver made to work on torch's tensors."""
    features, terms, y = draw(500, 20)
    frame = pd.DataFrame(features).add_prefix("x").assign(age=terms[:, 0], y=y)
    data, context = make_dataset(frame, target="y", confounders=("age",)), make_context()
    with (
        mock.patch.object(ensemble, "_gpu", return_value=torch.device("cpu")),
        HostWaits() as waits,
    ):
        context.method("refit").fit(data, context)
    return waits.count


def race(folder):
    waits, work = waits_of_a_refit(), "Waits for a GPU in a 500-row refit, counted on the CPU"
    yield Line(work, str(waits), "", "", f"under {MOST_WAITS}", waits < MOST_WAITS)
    for size in TARGETS:
        yield from paths(folder, *size)
