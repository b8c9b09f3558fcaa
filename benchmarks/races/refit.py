"""The logit path of the refit's last layer, and the speed of the backbone `cnn`.

All three solvers minimise the same objective, from the same features, with no work done for them
by another. scikit-learn has one penalty for all columns, so the confounders' columns are scaled
up until it all but spares them, and the other two penalise them likewise.
"""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from auditor.api.confounder_terms import ConfounderTerms
from auditor.testing import make_context, make_dataset
from auditor_plugins.methods.refit.layer import TOLERANCE
from auditor_plugins.methods.refit.solver import Problem
from benchmarks.methods.simulation import with_scans
from benchmarks.races.timing import Line, faster, seconds

ROWS, FEATURES, PENALTIES = 14_617, 2_048, 100
VOLUME = (40, 48, 34)  # A head at 4 mm.


@dataclass(frozen=True)
class Cohort:
    features: np.ndarray
    terms: np.ndarray
    y: np.ndarray

    @classmethod
    def draw(cls, rows, columns):
        """Like a wide network's pooled features: rectified mixtures of factors of falling size.

        Age, sex and site move some factors, and age and sex also affect the target directly.
        """
        random = np.random.default_rng(0)
        age, sex = random.normal(size=rows), random.integers(2, size=rows)
        site = random.integers(4, size=rows)
        factors = random.normal(size=(rows, 256))
        factors[:, :12] += np.c_[age, sex, site == 0] @ random.normal(size=(3, 12)) / 2
        loadings = random.normal(size=(256, columns)) / np.arange(1, 257)[:, None] ** 0.75
        features = (factors @ loadings + 0.2 * random.normal(size=(rows, columns))).clip(0)
        effect = factors[:, :32] @ random.normal(size=32)
        y = random.binomial(1, expit(1.5 * effect / effect.std() + 0.7 * age + 0.5 * sex - 1))
        z = pd.DataFrame({"age": age, "sex": pd.Categorical(sex), "site": pd.Categorical(site)})
        return cls(features, ConfounderTerms.fit(z, most_knots=5).basis(z), y.astype(float))

    @property
    def scale(self):
        """Gives a column of the terms as much variance as all the features have together."""
        return float(np.sqrt(self.features.var(axis=0).sum() / self.terms.var(axis=0).mean()))

    def design(self):
        """The scaled terms, and what they leave of the features. Both are centred."""
        terms, features = (each - each.mean(axis=0) for each in (self.terms, self.features))
        features -= terms @ np.linalg.solve(terms.T @ terms, terms.T @ features)
        return np.hstack([self.scale * terms, features])


def our_path(cohort, device="cpu"):
    """Seconds from arrays in main memory to coefficients there, the penalties and risks (n, L)."""
    arrays, scale = (cohort.features, cohort.terms, cohort.y), cohort.scale
    start = time.perf_counter()
    features, terms, y = (torch.as_tensor(each, device=device) for each in arrays)
    problem = Problem(features, terms, y, "logit")
    penalties = problem.penalties(PENALTIES)
    path = problem.solve(penalties, penalties / scale**2, tolerance=TOLERANCE)
    path.beta.cpu()
    taken = time.perf_counter() - start
    risks = path.linear_predictor(features, terms).sigmoid()
    return taken, penalties.cpu().numpy(), risks.cpu().numpy()


def scikit_learn_path(design, y, penalties):
    """With its default solver and tolerance. Our accuracy would take it three times as long."""
    model = LogisticRegression(max_iter=10_000, warm_start=True)
    for penalty in penalties:
        model.set_params(C=1 / penalty).fit(design, y)
        yield np.r_[model.intercept_, model.coef_[0]]


def irls_path(design, y, penalties):
    """Warm-started, with a symmetric product and Cholesky's factors. It stops by our rule."""
    design = np.c_[np.ones(len(y)), design]
    theta, weighted = np.zeros(design.shape[1]), np.empty_like(design)
    for penalty in penalties:
        ridge, gain = np.r_[0, np.full(len(theta) - 1, penalty)], np.inf
        while gain > TOLERANCE * y.sum():
            risk = expit(design @ theta)
            np.multiply(design, np.sqrt(risk * (1 - risk))[:, None], out=weighted)
            hessian = weighted.T @ weighted
            hessian[np.diag_indices_from(hessian)] += ridge
            descent = (y - risk) @ design - ridge * theta
            step = cho_solve(cho_factor(hessian.T, overwrite_a=True, check_finite=False), descent)
            theta, gain = theta + step, step @ descent
        yield theta


def volumes_per_second(device, folder, steps):
    """Training `cnn` with its default batch, reading and standardising the volumes included."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": 0.0, "y": random.normal(size=384)})
    scans = random.standard_normal((len(table), *VOLUME), np.float32)
    data = with_scans(make_dataset(table, target="y"), scans, folder / "scans.npy")
    for count in (3, steps):  # The first loads the device's libraries.
        context = make_context(device=device, settings={"cnn": {"steps": count, "patience": count}})
        context.threads = torch.get_num_threads()
        backbone, start = context.backbone("cnn"), time.perf_counter()
        backbone.fit(data, context)
    return f"{steps * backbone.settings.batch / (time.perf_counter() - start):,.0f} a second"


def race(folder, rows=ROWS, columns=FEATURES):
    cohort = Cohort.draw(rows, columns)
    work = f"Logit refit path, {rows:,} × {columns:,}, {PENALTIES} penalties"
    ours, penalties, risks = sorted((our_path(cohort) for _ in range(3)), key=lambda run: run[0])[1]
    design = cohort.design()
    for peer, path, target in (
        ("scikit-learn's warm-started path", scikit_learn_path, 5),
        ("warm-started IRLS per penalty", irls_path, 30),
    ):
        start = time.perf_counter()
        theta = np.array(list(path(design, cohort.y, penalties))).T
        theirs = time.perf_counter() - start
        gap = np.abs(expit(theta[0] + design @ theta[1:]) - risks).max()
        yield faster(work, ours, f"{peer} (risks within {gap:.0e} of ours)", theirs, target)

    training = f"Volumes of {' × '.join(map(str, VOLUME))} that `cnn` trains on"
    yield Line(f"{training}, CPU", volumes_per_second("cpu", folder, 100), "", "", "", None)
    on_gpu, target = "The logit refit path on a CUDA GPU", "under 1 s on an H100"
    if not torch.cuda.is_available():
        yield Line(on_gpu, "not run: no CUDA device", "", "", target, None)
        return
    name = torch.cuda.get_device_name()
    our_path(cohort, "cuda")  # Loads the device's libraries.
    taken, _, found = our_path(cohort, "cuda")
    result = f"{name}; risks within {np.abs(found - risks).max():.0e} of the CPU's"
    yield Line(on_gpu, seconds(taken), "", result, target, taken < 1 if "H100" in name else None)
    yield Line(f"{training}, {name}", volumes_per_second("cuda", folder, 1000), "", "", "", None)
