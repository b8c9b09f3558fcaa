"""Each loss does what it is for, with the plain network `mlp` as the control."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import ndtri, rel_entr
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from auditor.api import Task
from auditor.neural.objective import Batch
from auditor.testing import make_dataset
from auditor_tableshift.losses import ShiftedClassesLoss, TailLoss


def dataset(**columns):
    roles = {"environment": "site"} if "site" in columns else {}
    return make_dataset(pd.DataFrame(columns), target="y", **roles)


def predicted(model, rows):
    return model.predict(rows.without_target())["prediction"]


def accuracy(model, rows):
    return np.mean((predicted(model, rows) > 0.5) == rows.y)


def classes(rng, share, rows=3000):
    y = rng.random(rows) < share
    return dataset(x=rng.normal(1.5 * y), y=1 * y)


def test_the_label_losses_help_under_label_shift_as_far_as_each_allows(fit, rng):
    """At 10% positives, the best rule for those shares gets 61% of even classes right, and the
    best rule for even classes 77%."""
    train, test = classes(rng, 0.1), classes(rng, 0.5)
    models = [fit(id, train) for id in ("mlp", "adversarial-label-dro", "label-dro")]
    plain, limited, unlimited = (accuracy(model, test) for model in models)
    assert plain < 0.68 and limited > plain + 0.05 and unlimited > 0.74
    # A divergence of 0.1 from a share of 10% reaches 26%, and no further.
    called = [predicted(model, test).mean() for model in models]
    assert called[0] + 0.05 < called[1] < called[2] - 0.05


def test_the_worst_class_shares_within_the_radius_are_found(rng):
    data = classes(rng, 0.2)
    y = torch.tensor(data.y, dtype=torch.float32)
    batch, loss = (
        Batch(torch.full((len(y), 1), -2.0), y, 0 * y),
        ShiftedClassesLoss(data, 0.01, 0.1),
    )
    usual = data.y.mean()
    edge = brentq(lambda p: rel_entr([p, 1 - p], [usual, 1 - usual]).sum() - 0.1, usual, 1)
    worst = np.logaddexp(0, [2, -2]) @ [edge, 1 - edge]
    assert loss.validation_loss(batch).item() == pytest.approx(worst, abs=0.002)
    steps = [loss.training_loss(batch).item() for _ in range(200)]
    assert np.mean(steps[100:]) == pytest.approx(worst, abs=0.05)


def test_dro_serves_a_minority_that_no_column_marks(fit, rng):
    x, minority = rng.choice([-1.0, 1.0], 2000), rng.random(2000) < 0.15
    data = dataset(x=x, y=rng.normal(np.where(minority, -x, x), 0.1))
    plain, robust = (
        np.mean((predicted(model, data) - data.y)[minority] ** 2)
        for model in (fit("mlp", data), fit("dro", data, share=0.5))
    )
    # The slope is 0.7 for the mean loss and 0.4 for the worst half: errors of 2.89 and 1.96.
    assert robust < (2.89 + 1.96) / 2 < plain


def test_the_tail_is_a_share_of_the_weight_and_not_of_the_rows():
    errors = torch.tensor([4.0, 2.0, 0.0])
    batch = Batch(errors[:, None], 0 * errors, 0 * errors, torch.tensor([1.0, 3.0, 4.0]))
    assert TailLoss(Task("continuous"), 0.25).risk(batch).item() == pytest.approx((8 + 2) / 2)


def marked_sites(rng, rows):
    site, signal = np.arange(rows) % 2, rng.normal(size=rows)
    y = rng.normal(1.4 * signal) > 0
    return dataset(signal=signal, marker=rng.normal(3.0 * site), site=site, y=1 * y)


def test_causirl_hides_the_site_from_its_features(fit, rng):
    train, test = marked_sites(rng, 1200), marked_sites(rng, 2000)

    def beyond_guessing(model):
        x, site = model.predict(test)["features"], test.environment
        probe = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)
        return probe.fit(x[:1000], site[:1000]).score(x[1000:], site[1000:]) - 0.5

    plain, aligned = fit("mlp", train), fit("causirl", train)
    assert beyond_guessing(aligned) < beyond_guessing(plain) / 2
    assert accuracy(aligned, test) > accuracy(plain, test) - 0.03


def test_the_bottleneck_narrows_the_features_and_keeps_the_target(fit, rng):
    train, test = marked_sites(rng, 1200), marked_sites(rng, 2000)
    plain, narrow = fit("mlp", train), fit("ib-erm", train)

    def entropy_beside_the_prediction(model):
        """The features' variance, less that along their first axis."""
        return np.linalg.eigvalsh(np.cov(model.predict(test)["features"].T))[:-1].sum()

    assert entropy_beside_the_prediction(narrow) < entropy_beside_the_prediction(plain) / 4
    assert accuracy(narrow, test) > accuracy(plain, test) - 0.03


def test_ib_irm_survives_a_flip_with_narrower_features_than_irm(fit, rng):
    def shortcut(strengths):
        site, y = np.arange(2000) % 2, rng.choice([-1, 1], 2000)
        stable, flips = np.sign(rng.normal(y * ndtri(0.8))), rng.normal(y * ndtri(strengths)[site])
        return dataset(stable=stable, flips=flips, site=site, y=y)

    train, test = shortcut([0.95, 0.75]), shortcut([0.1, 0.1])
    plain, irm, both = (fit(id, train) for id in ("mlp", "irm", "ib-irm"))
    assert accuracy(plain, test) < 0.5 and accuracy(both, test) > 0.7
    wide, narrow = (each.predict(test)["features"].var(axis=0).mean() for each in (irm, both))
    assert narrow < wide / 2


def test_mixup_is_linear_between_the_sites(fit, rng):
    """y falls with x within each site. The sites' centres lie far apart on the line y = x."""
    site, own = np.arange(1000) % 2, rng.uniform(-0.5, 0.5, 1000)
    train = dataset(x=6 * site + own, site=site, y=rng.normal(6 * site - 2 * own, 0.05))
    between = replace(train.take(np.arange(4)), x=pd.DataFrame({"x": [1.5, 2, 4, 4.5]}))
    plain, mixed = (
        np.abs(predicted(fit(id, train, steps=600), between) - between.x["x"]).mean()
        for id in ("mlp", "mixup")
    )
    assert mixed < plain / 2


def test_expgrad_evens_out_sensitivity(fit, rng):
    def sample(rows):
        """`biased` tells the class at both sites, but reads higher at one."""
        site, y = np.arange(rows) % 2, 1 * (rng.random(rows) < 0.5)
        return dataset(fair=rng.normal(y), biased=rng.normal(2 * y + 2 * site), site=site, y=y)

    train, test = sample(2000), sample(8000)

    def gap(model):
        found = (predicted(model, test) > 0.5)[test.y == 1]
        return np.ptp([found[test.environment[test.y == 1] == site].mean() for site in (0, 1)])

    plain, even = fit("mlp", train), fit("expgrad", train)
    assert gap(even) < gap(plain) - 0.1
    assert accuracy(even, test) > 0.65


def test_expgrad_does_not_chase_the_chance_differences_of_tiny_sites(fit, rng):
    data = marked_sites(rng, 1200)
    tiny = replace(data, environment=np.arange(1200) // 4, environments=tuple(range(300)))
    assert accuracy(fit("expgrad", tiny), data) > 0.75
