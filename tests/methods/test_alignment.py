from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from auditor.api import RowArrays
from auditor.neural.alignment import discrepancy, gaussian_kernel, moment_kernel
from auditor.testing import make_context, make_dataset

METHODS = ["coral", "mmd", "dann"]


def sites(rows=1200, seed=0, **roles):
    """`signal` predicts y, 80% of rows at best. `marker` gives the site away, and does no more."""
    rng = np.random.default_rng(seed)
    site, signal = np.arange(rows) % 2, rng.normal(size=rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 3))).assign(
        signal=signal, marker=rng.normal(3.0 * site), site=site, y=rng.normal(1.4 * signal) > 0
    )
    return make_dataset(frame, target="y", environment="site", **roles)


def scores(method, train, test, **settings):
    """The shares of new rows whose site the features give away, and whose class is right."""
    context = make_context(device="cpu")
    outputs = context.method(method, **settings).fit(train, context).predict(test.without_target())
    features, site = outputs["features"], test.environment
    probe = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)
    told = probe.fit(features[:1000], site[:1000]).score(features[1000:], site[1000:])
    return told, np.mean((outputs["prediction"] > 0.5) == test.y)


@pytest.fixture(scope="module")
def plain():
    return scores("mlp", sites(), sites(2000, seed=1))


@pytest.mark.parametrize("method", METHODS)
def test_the_features_tell_the_sites_apart_less_and_still_predict(method, plain):
    told, right = scores(method, sites(), sites(2000, seed=1))
    # At least half of what the plain network's features give away, beyond guessing, is gone.
    assert plain[0] > 0.8
    assert told - 0.5 < (plain[0] - 0.5) / 2
    assert right > plain[1] - 0.03


def test_scans_are_aligned_too(tmp_path):
    data = sites(3200)
    scans = np.random.default_rng(0).normal(0, 0.1, (len(data), 8, 8, 1)).astype(np.float32)
    scans[:, 1:3, 1:3] += data.x["signal"].to_numpy()[:, None, None, None]
    scans[:, 5:7, 5:7] += data.x["marker"].to_numpy()[:, None, None, None]
    np.save(tmp_path / "scans.npy", scans)
    arrays = RowArrays(tmp_path / "scans.npy", data.row, (8, 8, 1))
    data = replace(data, x=data.x[[]], arrays=arrays)
    parts = data.take(data.row < 1200), data.take(data.row >= 1200)
    (told, right), (usual, _) = scores("coral", *parts), scores("mlp", *parts)
    assert told - 0.5 < (usual - 0.5) / 2
    assert right > 0.75


@pytest.mark.parametrize("method", METHODS)
def test_many_tiny_sites_and_no_tensor_on_the_default_device(method):
    train = replace(sites(), environment=np.arange(1200) // 4, environments=tuple(range(300)))
    with torch.device("meta"):
        assert scores(method, train, sites(2000, seed=1), steps=100)[1] > 0.75


def test_the_moment_kernel_gives_the_gaps_in_means_and_second_moments():
    rng = np.random.default_rng(0)
    group = np.arange(2000) % 2
    x = rng.normal(group[:, None] * [1.0, 0.0], 1 + group[:, None] * [0.0, 1.0])
    moments = np.column_stack([x / 2**0.5, np.einsum("ij,ik->ijk", x, x).reshape(-1, 4) / 2])
    plain = ((moments[group == 1].mean(axis=0) - moments.mean(axis=0)) ** 2).sum()
    chance = moments.var(axis=0).sum() / 1999
    shares = torch.full((2000,), 1 / 2000, dtype=torch.float64)
    found = discrepancy(moment_kernel, torch.tensor(x), torch.tensor(group), 2, shares)
    assert found.item() == pytest.approx(plain - chance)


def test_groups_that_differ_only_in_how_they_were_sampled_have_no_discrepancy():
    rng, found = np.random.default_rng(0), []
    for _ in range(40):
        x, group = rng.normal(size=400), np.arange(400) % 4
        chance = np.where((group == 0) & (x < 0), 0.25, 1)
        kept = rng.random(400) < chance
        given = gaussian_kernel, torch.tensor(x[kept, None]), torch.tensor(group[kept]), 4
        both = (torch.tensor(each / each.sum()) for each in (1 / chance[kept], np.ones(kept.sum())))
        found.append([discrepancy(*given, shares).item() for shares in both])
    (weighted, unweighted), errors = np.mean(found, axis=0), np.std(found, axis=0) / 40**0.5
    assert abs(weighted) < 4 * errors[0]
    assert unweighted > 4 * errors[1]
