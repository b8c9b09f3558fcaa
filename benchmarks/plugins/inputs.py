"""The generated studies. Each axis is a base study and the same with ten times of one thing."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from auditor.engine.study import Study, revise

FACTOR = 10
TABLES = ("table.csv", "table.parquet")
_VOLUME = (12, 12, 12)
_HIDDEN_UNITS = 16


@dataclass(frozen=True)
class Shape:
    rows: int = 4000
    columns: int = 20
    sites: int = 4
    classes: int = 2
    confounders: int = 2
    survival: bool = False
    scans: bool = False
    supplied: bool = False
    """Two models come as files, and the rows have dates and weights."""


@dataclass(frozen=True)
class Axis:
    base: Shape
    grows: str

    def shapes(self, scale):
        """The small one and the large one. `scale` multiplies the rows of both."""
        small = replace(self.base, rows=round(scale * self.base.rows))
        return small, replace(small, **{self.grows: FACTOR * getattr(small, self.grows)})


AXES = {
    "rows": Axis(Shape(), "rows"),
    "columns": Axis(Shape(), "columns"),
    "sites": Axis(Shape(), "sites"),
    "confounders": Axis(Shape(), "confounders"),
    "classes": Axis(Shape(classes=3), "classes"),
    "survival": Axis(Shape(rows=3000, survival=True), "rows"),
    "supplied": Axis(Shape(supplied=True), "rows"),
    "scans": Axis(Shape(rows=150, columns=5, scans=True), "rows"),
}


def write_study(shape, folder, seed):
    """The default audit of a new table, with every role tagged that the shape allows."""
    random = np.random.default_rng(seed)
    frame = _frame(shape, random)
    csv.write_csv(pa.table(frame), folder / TABLES[0])
    parquet.write_table(pa.table(frame), folder / TABLES[1])
    choices = {
        "files": [folder / TABLES[0]],
        "target": "y",
        "environment": "site",
        "subject": "subject",
        "confounders": list(frame.filter(regex="^z")),
        "subgroups": ["z1"],
        "causal": ["x0", "x1"],
    }
    if shape.survival:
        choices |= {"event": "event", "horizon": 1}
    if shape.scans:
        choices |= {"images": _write_scans(frame, folder / "scans", random)}
        choices["settings"] = {"brain_age": {"target_is_age": True}}
    if shape.supplied:
        x = frame.filter(regex="^x")
        network = write_network(folder / "network.onnx", x.shape[1:])
        choices |= {"models": [_write_trees(x, frame["y"], folder / "trees.json"), network]}
        choices |= {"covariates": list(x), "time": "day", "weight": "weight"}
    return revise(Study(seed=seed, device="cpu"), choices)


def _frame(shape, random):
    """The sites differ in their inputs and in one slope, and the confounders act on both sides, so
    that checks find something and go on to explain it."""
    rows = shape.rows
    subject = np.arange(rows) if shape.scans else np.arange(rows) // 2
    site = random.integers(shape.sites, size=rows)[subject]
    z = random.normal(size=(rows, shape.confounders))
    z[:, 1::2] = z[:, 1::2] > 0
    x = random.normal(size=(rows, shape.columns)) + 0.4 * random.normal(size=(rows, 1))
    x[:, ::3] += 0.4 * random.normal(size=(shape.sites, shape.columns))[site, ::3]
    confounding = z.sum(axis=1) / np.sqrt(shape.confounders)
    x[:, 2] += confounding
    slope = np.linspace(-0.5, 1, shape.sites)[site]
    signal = x[:, 0] + 0.5 * x[:, 1] ** 2 + slope * x[:, 3] + confounding
    signal = (signal - signal.mean()) / signal.std() + 0.7 * random.normal(size=rows)

    frame = pd.DataFrame(x.round(3)).add_prefix("x")
    if not shape.supplied:
        for name in frame.columns[4::5]:
            frame[name] = pd.qcut(frame[name], 6, labels=list("abcdef")).astype(str)
        for name in frame.columns[5::5]:
            frame[name] = frame[name].mask(random.random(rows) < 0.1)
    other = {"site": [f"site {each}" for each in site], "subject": [f"s{n:06}" for n in subject]}
    if shape.survival:
        times = random.exponential(size=rows) * np.exp(-signal), random.exponential(4, rows)
        other |= {"y": np.minimum(*times).round(4) + 1e-4, "event": np.less(*times).astype(int)}
    elif shape.scans:
        other["y"] = (55 + 8 * signal).round(1)
    else:
        y = pd.Series(pd.qcut(signal, shape.classes, labels=False))
        y = y if shape.classes == 2 else y.map("class {}".format)
        # The first site has no outcomes yet.
        other["y"] = y if shape.supplied else y.mask(site == 0)
    if shape.supplied:
        day = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(1000, size=rows), "D")
        other |= {"day": day.strftime("%Y-%m-%d"), "weight": random.uniform(1, 3, rows).round(2)}
    return pd.concat([frame, pd.DataFrame(z.round(3)).add_prefix("z"), pd.DataFrame(other)], axis=1)


def _write_scans(frame, folder, random):
    import nibabel

    folder.mkdir()
    radius = np.linalg.norm(np.indices(_VOLUME).T - (np.array(_VOLUME) - 1) / 2, axis=-1)
    for subject, age in zip(frame["subject"], frame["y"], strict=True):
        tissue = 100 + random.normal(0, 5, _VOLUME) - 0.5 * age * (radius < 2.5)
        volume = (tissue * (radius < 5.5)).astype(np.float32)
        nibabel.save(nibabel.Nifti1Image(volume, np.diag([8, 8, 8, 1])), folder / f"{subject}.nii")
    return folder


def _write_trees(x, y, path):
    import xgboost

    settings = {"objective": "binary:logistic", "max_depth": 3, "nthread": 1}
    xgboost.train(settings, xgboost.DMatrix(x[:1000], y[:1000]), 30).save_model(path)
    return path


def write_network(path, shape=(1, *_VOLUME)):
    """One hidden layer, whose first input raises the output."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    first = np.random.default_rng(0).normal(0, 0.1, (np.prod(shape), _HIDDEN_UNITS))
    first[0] = 1
    weights = {"first": first, "last": np.full((_HIDDEN_UNITS, 1), 1 / _HIDDEN_UNITS)}
    nodes = [
        helper.make_node("Flatten", ["in"], ["flat"]),
        helper.make_node("MatMul", ["flat", "first"], ["sums"]),
        helper.make_node("Tanh", ["sums"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "last"], ["logit"]),
        helper.make_node("Sigmoid", ["logit"], ["out"]),
    ]
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", *sizes])]
        for name, sizes in (("in", shape), ("out", (1,)))
    )
    tensors = [numpy_helper.from_array(each.astype("f4"), name) for name, each in weights.items()]
    graph = helper.make_graph(nodes, "network", *ends, tensors)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path
