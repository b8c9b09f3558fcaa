"""The small study on which the conformance suites try a plugin."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import Dataset, Needs, RowArrays, TaskName
from auditor.testing.in_process import make_dataset

_ROWS_IN_A_SITE = 60
_VOLUME = (8, 8, 8)


def sample_frame(task: TaskName, needs: Needs, awkward: bool) -> pd.DataFrame:
    """Columns subject, site, y, colour, x1 onwards and z1 onwards. y rises with x1.

    An awkward one has missing values, and its last site has a colour and blanks of its own.
    """
    rng = np.random.default_rng(0)
    sites = max(3, needs.environments + 1)
    rows = sites * _ROWS_IN_A_SITE
    site = np.repeat(np.arange(sites), _ROWS_IN_A_SITE)
    names = [f"x{n + 1}" for n in range(max(3, needs.covariates))]
    names += [f"z{n + 1}" for n in range(max(1, needs.confounders))]
    frame = pd.DataFrame(rng.normal(size=(rows, len(names))).round(3), columns=names)
    frame["x2"] += 0.5 * site
    signal = 1.5 * frame["x1"] + 0.5 * frame["z1"] + rng.normal(size=rows)
    targets = {
        "binary": (signal > 0).astype(int),
        "multiclass": np.array(["a", "b", "c"])[np.digitize(signal, [-0.8, 0.8])],
        "count": rng.poisson(np.exp(1 + 0.4 * signal)),
        "continuous": (50 + 10 * signal).round(2),
    }
    frame["y"], frame["site"] = targets[task], [f"site {n + 1}" for n in site]
    frame["subject"] = [f"s{row // 2:03}" for row in range(rows)]
    frame["colour"] = rng.choice(["red", "green", "blue"], rows)
    if awkward:
        last = site == sites - 1
        frame.loc[last & (rng.random(rows) < 0.4), "colour"] = "amber"
        frame.loc[last & (rng.random(rows) < 0.3), "x3"] = np.nan
        for name in ("x2", "colour", "z1"):
            frame.loc[rng.random(rows) < 0.1, name] = np.nan
    return frame


def sample_dataset(task: TaskName, needs: Needs, awkward: bool, folder: Path) -> Dataset:
    """With a volume for each row, kept in `folder`, if the plugin needs images."""
    frame = sample_frame(task, needs, awkward)
    data = make_dataset(
        frame,
        target="y",
        task=task,
        environment="site",
        subject="subject",
        confounders=tuple(frame.filter(regex="^z")),
        causal=("x1",),
    )
    if not needs.images:
        return data
    volumes = np.random.default_rng(1).normal(size=(len(data), *_VOLUME)).astype(np.float32)
    volumes[:, 2:6, 2:6, 2:6] += 3 + data.x["x1"].to_numpy()[:, None, None, None]
    path = folder / "volumes.npy"
    np.save(path, volumes)
    return replace(data, arrays=RowArrays(path, np.arange(len(data)), _VOLUME, np.eye(4)))
