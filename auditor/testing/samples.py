"""The small study and the made-up report on which the conformance suites try a plugin."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from auditor.api import (
    Dataset,
    FileDigest,
    Finding,
    HeatMap,
    Interval,
    IntervalChart,
    Measure,
    Needs,
    Outcome,
    Panel,
    PanelChart,
    Provenance,
    Report,
    Roles,
    RowArrays,
    Section,
    Series,
    TableBlock,
    TaskName,
    TextBlock,
    Volume,
    VolumeSlices,
    XYChart,
)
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
        "ordinal": 1 + np.digitize(signal, [-1.6, -0.5, 0.5, 1.6]),
        "count": rng.poisson(np.exp(1 + 0.4 * signal)),
        "continuous": (50 + 10 * signal).round(2),
    }
    if task == "survival":
        times = rng.exponential(size=rows) * np.exp(-signal), rng.exponential(4, rows)
        targets[task], frame["event"] = np.minimum(*times), np.less(*times).astype(int)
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
    if needs.time:
        frame["day"] = np.arange(len(frame)) % _ROWS_IN_A_SITE // 2
    data = make_dataset(
        frame,
        target="y",
        task=task,
        **({"event": "event", "horizon": 1} if task == "survival" else {}),
        environment="site",
        subject="subject",
        time="day" if needs.time else None,
        confounders=tuple(frame.filter(regex="^z")),
        causal=("x1",),
    ).known()
    if not needs.images:
        return data
    volumes = np.random.default_rng(1).normal(size=(len(data), *_VOLUME)).astype(np.float32)
    volumes[:, 2:6, 2:6, 2:6] += 3 + data.x["x1"].to_numpy()[:, None, None, None]
    path = folder / "volumes.npy"
    np.save(path, volumes)
    return replace(data, arrays=RowArrays(path, np.arange(len(data)), _VOLUME, np.eye(4)))


def sample_report(awkward: bool) -> Report:
    """Every outcome and kind of block. An awkward one has odd names and undefined values."""
    name, value = ("=âge <b>[年] $x_1\\", None) if awkward else ("age", 0.25)
    intervals = (Interval(label=name, value=value), Interval(label="x", value=1, low=0, high=2))
    line = Series(name=name, x=(0, 1, 2), y=(1, value, 2))
    blocks = (
        TextBlock(text=name),
        TableBlock(title="Table", columns=("Name", "Rows"), rows=((name, "60"),)),
        IntervalChart(title="Intervals", axis=name, intervals=intervals),
        XYChart(
            title="Line",
            x_axis=name,
            y_axis="y",
            series=(line,),
        ),
        PanelChart(
            title="Panels",
            x_axis=name,
            y_axis="y",
            panels=(Panel(title=name, series=(line,), edges=(0, 1, 2), heights=(1, 3)),),
        ),
        HeatMap(title="Map", rows=(name,), columns=("a", "b"), values=((value, 1),)),
        VolumeSlices(title="Slices", background=Volume.pack(name, np.indices((4, 4, 4))[0] / 3)),
    )
    section = Section(
        check="sample",
        title="Sample",
        summary="Nothing here was measured.",
        findings=tuple(
            Finding(code="sample", outcome=outcome, message=f"About {name}.", feature=name)
            for outcome in get_args(Outcome)
        ),
        measures=(Measure(name="sample", value=value, feature=name),),
        blocks=blocks,
    )
    provenance = Provenance(
        created="2025-01-01T00:00:00+00:00",
        data=(FileDigest(name="visits.csv", sha256="0" * 64, size=1000),),
        roles=Roles(target="y", task="binary", environment="site", covariates=(name,)),
        classes={"no": 70, "yes": 50},
        environments={"north": 60, "south": 60},
        rows_read=120,
        rows_used=120,
        rows_dropped={},
        notes=(),
        splits="Each environment is left out in turn.",
        methods=("linear",),
        checks={"sample": 0.05},
        estimator="crossfit",
        settings={},
        seed=0,
        device="cpu",
        versions={},
    )
    empty = Section(check="empty", title="Empty")
    return Report(provenance=provenance, sections=(section, empty) if awkward else (section,))
