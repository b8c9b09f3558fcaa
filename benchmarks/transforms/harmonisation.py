"""ComBat beside neuroCombat, what it wins back at an unseen site, and anchor regression's gain."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import FitRequest, Split
from auditor.engine.models.fitting import fit_split
from auditor.testing import make_context, make_dataset
from auditor_plugins.transforms.combat import Combat, CombatSettings
from benchmarks import peers

SEEDS, SITES, COLUMNS = 20, 5, 20
NAMES = [f"x{k}" for k in range(COLUMNS)]


def cohort(seed, rows, planted="whole", older=0.0):
    """The last site is `older` by this many standard deviations.

    A gain multiplies the "whole" of a column, or only its "residual" as ComBat supposes.
    """
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(SITES), rows)
    age, sex = rng.normal(older * (site == SITES - 1), 1), rng.integers(2, size=len(site))
    effect = np.column_stack([age, sex]) @ rng.normal(0, 0.5, (2, COLUMNS))
    residual = rng.normal(size=effect.shape)
    signal = (effect + residual) @ rng.normal(size=COLUMNS)
    y = signal / signal.std() + 0.7 * rng.normal(size=len(site))
    gain = np.exp(rng.normal(0, 0.3, (SITES, COLUMNS)))[site]
    offset = rng.normal(0, 1, (SITES, COLUMNS))[site]
    x = {
        None: effect + residual,
        "whole": gain * (effect + residual) + offset,
        "residual": effect + gain * residual + offset,
    }[planted]
    return pd.DataFrame(x, columns=NAMES).assign(age=age, sex=sex, site=site, y=y)


def dataset(frame, preserved=()):
    covariates = tuple(frame.filter(regex="^x"))
    roles = {"covariates": covariates, "confounders": preserved, "units": "rows"}
    return make_dataset(frame, target="y", environment="site", **roles)


def unseen_r2(data, method="linear", transforms=()):
    last = len(data.environments) - 1
    new = data.environment == last
    split = Split("ood", (last,), np.flatnonzero(~new), np.flatnonzero(new))
    fit = fit_split(data, FitRequest(method, transforms=transforms), split, make_context())
    return 1 - np.mean((fit.outputs["prediction"] - data.y[new]) ** 2) / data.y[new].var()


def agreement():
    gaps = []
    for seed, rows in enumerate((12, 50, 400)):
        frame = cohort(seed, rows)
        data = dataset(frame, ("age", "sex"))
        ours = Combat(CombatSettings(shape="linear")).fit(data, make_context()).apply(data).x
        with tempfile.TemporaryDirectory() as folder:
            given, result = Path(folder, "given.npz"), Path(folder, "result.npy")
            np.savez(given, x=frame[NAMES], site=frame["site"], age=frame["age"], sex=frame["sex"])
            script = peers.command("neurocombat", "neurocombat_sites.py")
            subprocess.run([*script, given, result], check=True)
            gaps.append((np.abs(ours - np.load(result)) / ours.std()).max(axis=None))
    print(f"Largest difference from neuroCombat, in standard deviations: {max(gaps):.1e}")


def recovery():
    cases = [(rows, "whole", 0, ()) for rows in (25, 200)] + [
        (200, "whole", 0, ("age", "sex")),
        (200, "whole", 1, ("age", "sex")),
        (200, "residual", 1, ("age", "sex")),
        (200, "whole", 1, ()),
    ]
    print("rows  gain on   older  preserved  clean  planted  combat  won back  on clean")
    for rows, planted, older, preserved in cases:
        scores = []
        for seed in range(SEEDS):
            both = [dataset(cohort(seed, rows, each, older), preserved) for each in (None, planted)]
            scores.append([unseen_r2(d, transforms=t) for t in ((), ("combat",)) for d in both])
        clean, spoilt, needless, mended = np.mean(scores, axis=0)
        print(
            f"{rows:4}  {planted:8}  {older:5}  {bool(preserved)!s:9}  {clean:5.3f}  {spoilt:7.3f}"
            f"  {mended:6.3f}  {(mended - spoilt) / (clean - spoilt):8.1%}  {needless:8.3f}"
        )


def shuffled_target():
    scores = []
    for seed in range(SEEDS):
        frame = cohort(seed, 200)
        frame["y"] = np.random.default_rng(seed).permutation(frame["y"])
        scores.append(unseen_r2(dataset(frame, ("age", "sex")), transforms=("combat",)))
    print(f"R² with a shuffled target: mean {np.mean(scores):.3f}, highest {max(scores):.3f}")


def anchor():
    """A hidden cause moves x and y. Five sites shift x by −1 to 1, and the unseen one by more."""
    for shift in (0, 2, 4):
        scores = []
        for seed in range(SEEDS):
            rng, site = np.random.default_rng(seed), np.repeat(np.arange(6), 300)
            hidden, other, noise, error = rng.normal(size=(4, len(site)))
            x = np.append(np.linspace(-1, 1, 5), shift)[site] + hidden + noise
            y = x + hidden + other + error
            data = dataset(pd.DataFrame({"x0": x, "x1": other, "site": site, "y": y}))
            scores.append([unseen_r2(data, method) for method in ("linear", "anchor")])
        print("Shift {}: R² of linear {:.3f}, of anchor {:.3f}".format(shift, *np.mean(scores, 0)))


if __name__ == "__main__":
    for study in (recovery, shuffled_target, anchor, agreement):
        study()
