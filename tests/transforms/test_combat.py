import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from auditor.api import Alteration, FitRequest, InputError, RowArrays, Split
from auditor.api.environments import with_unlabelled
from auditor.engine.models.fitting import fit_split
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.shift import Shift
from auditor_plugins.transforms.combat import Combat, CombatSettings, estimation

NAMES = [f"x{k}" for k in range(8)]


def cohort(rows=300, seed=0, planted=True, curve=np.positive):
    """Sites 0 to 3, each older than the last, with gains and offsets of their own."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(4), rows)
    age = rng.normal(0.3 * site, 1)
    noise = rng.normal(size=(len(site), len(NAMES)))
    gain, offset = rng.uniform(0.6, 1.8, (4, len(NAMES))), rng.normal(0, 2, (4, len(NAMES)))
    effect = curve(age)[:, None] * np.linspace(-1, 1, len(NAMES))
    x = effect + (gain[site] * noise + offset[site] if planted else noise)
    y = (effect + noise)[:, :5].sum(axis=1) + rng.normal(size=len(site))
    return pd.DataFrame(x, columns=NAMES).assign(age=age, site=site, y=y)


def dataset(frame):
    return make_dataset(frame, target="y", environment="site", confounders=("age",), units="rows")


def harmonised(data, **settings):
    """Fitted without site 3."""
    train = data.take(data.environment != 3)
    return Combat(CombatSettings(**settings)).fit(train, make_context())


def plain_combat(x, site, age):
    design = np.column_stack([np.eye(site.max() + 1)[site], age])
    beta = np.linalg.lstsq(design, x)[0]
    expected = beta[site].mean(axis=0) + np.outer(age, beta[-1])
    sigma = (x - design @ beta).std(axis=0)
    z, out = (x - expected) / sigma, x.copy()
    for own in (site == each for each in np.unique(site)):
        n, g_hat, d_hat = own.sum(), z[own].mean(axis=0), z[own].var(axis=0, ddof=1)
        m, s2, t2, d = d_hat.mean(), d_hat.var(ddof=1), g_hat.var(ddof=1), d_hat
        for _ in range(50):
            g = (n * t2 * g_hat + d * g_hat.mean()) / (n * t2 + d)
            d = (((z[own] - g) ** 2).sum(axis=0) / 2 + m + m**3 / s2) / (n / 2 + 1 + m**2 / s2)
        out[own] = expected[own] + sigma * (z[own] - g) / np.sqrt(d)
    return out


def test_it_agrees_with_a_plain_version():
    data = dataset(cohort(rows=25))
    fitted = Combat(CombatSettings(shape="linear")).fit(data, make_context())
    plain = plain_combat(data.x.to_numpy(), data.environment, data.z["age"].to_numpy())
    np.testing.assert_allclose(fitted.apply(data.without_target()).x, plain, atol=1e-5)


def unseen_r2(frame, *transforms, **request):
    data = dataset(frame)
    new = data.environment == 3
    split = Split("ood", (3,), np.flatnonzero(~new), np.flatnonzero(new))
    fit = fit_split(
        data, FitRequest("linear", transforms=transforms, **request), split, make_context()
    )
    return 1 - np.mean((fit.outputs["prediction"] - data.y[new]) ** 2) / data.y[new].var(), fit


def test_it_wins_back_what_gain_and_offset_cost_at_an_unseen_site():
    clean, spoilt = unseen_r2(cohort(planted=False))[0], unseen_r2(cohort())[0]
    assert unseen_r2(cohort(), "combat")[0] - spoilt > 0.9 * (clean - spoilt)


def test_a_shuffled_target_shows_no_skill():
    frame = cohort()
    frame["y"] = np.random.default_rng(1).permutation(frame["y"])
    prediction = unseen_r2(frame, "combat")[1].outputs["prediction"]
    assert abs(np.corrcoef(prediction, frame["y"][-300:])[0, 1]) < 3.5 / np.sqrt(300)


def test_a_curved_effect_is_preserved_at_a_new_site():
    data = dataset(cohort(rows=1500, curve=lambda age: 3 * np.sin(1.5 * age)))
    new = data.take(data.environment == 3).without_target()
    truth = 3 * np.sin(1.5 * new.z["age"])
    slope = np.polyfit(truth, harmonised(data).apply(new).x["x7"], 1)[0]
    assert slope == pytest.approx(1, abs=0.1)


def test_an_alteration_is_not_taken_for_a_trait_of_the_site():
    raised = Alteration("up", lambda rows: replace(rows, x=rows.x.assign(x0=rows.x["x0"] + 1)))
    fit = unseen_r2(cohort(), "combat", alterations=(raised,))[1]
    assert (fit.altered["up"] - fit.outputs["prediction"]).mean() > 0.3


def test_a_column_in_another_unit_spoils_no_other():
    frame = cohort()
    frame.loc[frame["site"] == 3, "x0"] *= 1000
    data = dataset(frame)
    after = harmonised(data, preserve=()).apply(data.without_target()).x.groupby(data.environment)
    np.testing.assert_allclose(after.std().loc[3], after.std().loc[0], rtol=0.1)


def test_blanks_categories_flags_and_constants():
    frame, rng = cohort(rows=60), np.random.default_rng(2)
    frame = frame.assign(kind=rng.choice(["a", "b"], 240), flag=rng.integers(2, size=240), one=1.0)
    frame.loc[rng.random(240) < 0.3, "x0"] = np.nan
    frame.loc[rng.random(240) < 0.2, "age"] = np.nan
    frame.loc[frame["site"] == 1, "x1"] = np.nan
    frame.loc[frame["site"].isin([2, 3]), "x2"] = 0
    data = dataset(frame)
    after = harmonised(data).apply(data.without_target()).x
    pd.testing.assert_frame_equal(after.isna(), data.x.isna())
    same = data.x.columns.difference(NAMES)
    pd.testing.assert_frame_equal(after[same], data.x[same])
    assert after["x2"][data.environment == 3].std() < 1e-9
    assert np.ptp(after["x0"].groupby(data.environment).mean()) < 2


def test_too_few_new_rows_stay_as_they_are_and_known_sites_need_none():
    data = dataset(cohort())
    fitted, rows = harmonised(data), data.without_target()
    few = rows.take(np.r_[0, 900:909])
    after = fitted.apply(few).x
    np.testing.assert_array_equal(after[1:], few.x[1:])
    np.testing.assert_allclose(after[:1], fitted.apply(rows).x[:1])
    [(reason, which)] = fitted.untreated(few).items()
    assert "under 10 rows" in reason and list(which) == [False] + [True] * 9


@pytest.mark.parametrize(("name", "words"), [("y", "the target"), ("nowhere", "neither")])
def test_what_cannot_be_preserved(name, words):
    with pytest.raises(InputError, match=words):
        harmonised(dataset(cohort(rows=20)), preserve=(name,))


def with_scans(data, volumes, folder):
    np.save(folder / "scans.npy", volumes.astype(np.float32))
    scans = RowArrays(folder / "scans.npy", np.arange(len(data)), volumes.shape[1:])
    return replace(data, x=data.x[[]], arrays=scans)


def test_voxels_are_harmonised_as_columns_are(tmp_path, monkeypatch):
    monkeypatch.setattr(estimation, "_CELLS_AT_ONCE", 100)
    table = dataset(cohort(rows=40))
    volumes = np.column_stack([table.x, np.zeros((160, 4))]).reshape(-1, 2, 2, 3)
    scans = with_scans(table, volumes, tmp_path)
    fitted = Combat().restore(harmonised(scans).state(), make_context())
    wanted = harmonised(table).apply(table.without_target()).x.to_numpy()
    seen, new = (fitted.apply(scans.take(at)) for at in (np.arange(120), np.arange(120, 160)))
    both = with_unlabelled(replace(seen, unlabelled=new.without_target())).arrays
    after = both.take(np.arange(160)[::-1]).read().reshape(160, -1)[::-1]
    np.testing.assert_allclose(after[:, :8], wanted, atol=1e-4)
    assert not after[:, 8:].any()


def test_a_cohort_is_never_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(estimation, "_CELLS_AT_ONCE", 2**15)
    volumes = np.random.default_rng(0).random((1200, 16, 16, 16), dtype=np.float32)
    scans = with_scans(dataset(cohort()), volumes, tmp_path)
    harmonised(scans.sample(80, 0))  # What is imported on first use must not count.
    tracemalloc.start()
    for _ in harmonised(scans).apply(scans.without_target()).arrays.batches(megabytes=0):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < volumes.nbytes / 5


def test_chance_differences_that_it_takes_from_the_inputs_are_no_concept_shift():
    def outcomes(seed, offset):
        rng, site = np.random.default_rng(seed), np.repeat(np.arange(4), 200)
        x = rng.normal(size=(800, 6))
        frame = pd.DataFrame(x + rng.normal(size=(4, 6))[site]).add_prefix("v")
        y = x.sum(axis=1) + rng.normal(size=800) + offset * (site == 0)
        data = make_dataset(frame.assign(site=site, y=y), target="y", environment="site")
        findings = run_check(Shift(), data, transforms=("combat",)).findings
        return {each.outcome for each in findings if each.code == "concept-shift"}

    assert sum("concern" in outcomes(seed, 0) for seed in range(6)) <= 1
    assert "concern" in outcomes(0, 2)


def test_whole_weights_act_as_repeated_rows_at_old_and_new_sites():
    data = dataset(cohort(600))
    counts = np.where((data.y > 0) & (data.environment % 2 == 1), 4, 1)
    repeats = np.arange(len(data)).repeat(counts)

    def inputs(rows):
        return harmonised(rows, shape="linear").apply(rows).x.to_numpy()

    weighted, repeated = inputs(replace(data, weight=counts / 7)), inputs(data.take(repeats))
    # Only the pull of the priors differs, which weights leave stronger than copies do.
    assert np.abs(weighted[repeats] - repeated).mean() < 0.01
    assert np.abs(inputs(data)[repeats] - repeated).mean() > 0.05
