"""Rows that wait on disk, and are predicted in batches, give what they do all at once."""

import pickle
import tempfile
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
import xgboost

from auditor.api import FittedTransform, InputError, Transform, pipeline
from auditor.engine.data import loading
from auditor.engine.deploy import output_table
from auditor.engine.deploy.deployment import apply_model
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.running import spill
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study, revise
from auditor.testing import make_context, make_dataset
from auditor_plugins.loaders import tables
from auditor_plugins.loaders.user_models import xgboost_file

LINEAR = {"methods": ["linear"]}
MODELS = {
    "combat": LINEAR | {"transforms": ["combat", "stable-features"], "remedy": "base-rate"},
    "combat as a remedy": LINEAR | {"remedy": "combat"},
    "a file": {"remedy": "recalibrate-locally"},
}


class InThisProcess(Workers):
    """So that jobs see the patched sizes."""

    def submit_job(self, job):
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(job())))
        return future


def visits(sites, seed):
    random = np.random.default_rng(seed)
    site = random.integers(len(sites), size=400)
    frame = pd.DataFrame(random.normal(seed + site, size=(3, 400)).T.round(2), columns=list("abc"))
    return frame.assign(
        kind=random.choice(["p", "q"], 400),
        site=np.array(sites)[site],
        id=[f"s{row // 2}" for row in range(400)],
        sick=(frame["a"] - frame["b"] > random.normal(size=400)).astype(int),
    )


def awkward_files(folder):
    """A site with too few rows, odd cells, and files whose last lines bear on all the others."""
    new = visits(["D", "E"], 1)
    new.loc[[3, 390], "site"], new.loc[[5, 395], "kind"], new.loc[399, "a"] = "F", "r", 1000
    new.loc[:300, "c"], new.loc[40:, "sick"] = np.nan, np.nan
    new = new.astype({"sick": "Int64"})
    new.to_parquet(folder / "new.parquet")
    lines = new.to_csv(index=False, sep=";", decimal=",").splitlines()
    lines = ["Visits", *lines[:200], lines[0], "", *lines[200:], "", "Source: the registry"]
    (folder / "untidy.csv").write_text("\n".join(lines))
    new.to_csv(folder / "plain.csv", index=False)
    return [["untidy.csv"], ["plain.csv", "new.parquet"]]


def with_little_memory(patch):
    patch.setattr(spill, "BYTES_IN_MEMORY", 0)
    patch.setattr(spill, "_FILE_BYTES", 2**15)
    for module in (pipeline, output_table, xgboost_file):
        patch.setattr(module, "ROWS_AT_ONCE", 150)
    patch.setattr(loading, "_CELLS_AT_ONCE", 1000)
    for module in (tables, tables.typed_files):
        patch.setattr(module, "CELLS_AT_ONCE", 1000)


@pytest.mark.parametrize("choices", MODELS.values(), ids=MODELS)
def test_the_predictions_notes_and_warnings_are_the_same(choices, registry, tmp_path, monkeypatch):
    engine, old = (registry, InThisProcess(1, keep_tables=False)), visits(["A", "B", "C"], 0)
    old.to_csv(tmp_path / "old.csv", index=False)
    if "methods" not in choices:
        rows = xgboost.DMatrix(old[list("abc")], old["sick"])
        xgboost.train({"objective": "binary:logistic"}, rows, 3).save_model(tmp_path / "own.json")
        choices = choices | {"models": [tmp_path / "own.json"]}
    roles = {"files": [tmp_path / "old.csv"], "target": "sick", "environment": "site"}
    model = fit_final_model(revise(Study(), roles | choices), *engine)
    for names in awkward_files(tmp_path):
        study = revise(Study(), {"files": [tmp_path / name for name in names], "subject": "id"})
        whole = apply_model(model, study, *engine)
        with monkeypatch.context() as patch:
            with_little_memory(patch)
            parts = apply_model(model, study, *engine, out=tmp_path / "risks.csv")
        written = pd.read_csv(tmp_path / "risks.csv", keep_default_na=False)
        pd.testing.assert_frame_equal(written, whole.predictions, check_dtype=False, atol=1e-6)
        assert (parts.notes, parts.warnings) == (whole.notes, whole.warnings)
        assert parts.rows == len(written) == 400 * len(names) and parts.predictions.empty
        assert written["unlike_training"].nunique() > 2

    # A fault in the last row leaves the earlier output as it was, and nothing beside it.
    old.astype({"a": str}).replace({"a": {str(old["a"].iloc[-1]): "1 or 2"}}).to_csv(
        tmp_path / "plain.csv", index=False
    )
    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match='"a"'):
        apply_model(model, study, *engine, out=tmp_path / "risks.csv")
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}


def test_a_transform_that_learns_as_it_is_applied_gets_all_the_rows(monkeypatch):
    class Centred(FittedTransform):
        def apply(self, rows):
            return replace(rows, x=rows.x - rows.x.mean())

    class Centring(Transform):
        by_environment = True

        def fit(self, train, context):
            return Centred()

    monkeypatch.setattr(pipeline, "ROWS_AT_ONCE", 150)
    data, context = make_dataset(visits(["A"], 0)[["a", "sick"]], target="sick"), make_context()
    rows, model = data.without_target(), context.method("linear").fit(data, context)
    batches = list(pipeline.adapted_in_batches(rows, [Centring()], [Centred()], model)[0])
    assert len(batches) == 3
    np.testing.assert_allclose(pd.concat(each.x for each in batches), Centred().apply(rows).x)


@pytest.mark.parametrize(("population", "count"), [("training", 3), ("predicted", 1)])
def test_a_model_that_averages_over_the_rows_gets_them_all(population, count, monkeypatch):
    monkeypatch.setattr(pipeline, "ROWS_AT_ONCE", 150)
    frame, context = visits(["A"], 0)[["a", "b", "sick"]].sort_values("b"), make_context()
    data = make_dataset(frame, target="sick", confounders=("b",))
    model = context.method("refit", backbone="identity", population=population).fit(data, context)
    batches = list(pipeline.adapted_in_batches(data.without_target(), [], [], model)[0])
    assert len(batches) == count
    parts = np.concatenate([model.predict(each)["marginalised"] for each in batches])
    np.testing.assert_allclose(parts, model.predict(data)["marginalised"], atol=1e-6)


def test_spilled_arrays_keep_their_values_and_lie_in_a_file():
    def on_disk(address):
        return any(
            each.path.startswith(tempfile.gettempdir()) and int(low, 16) <= address < int(high, 16)
            for each in psutil.Process().memory_maps(grouped=False)
            for low, high in [each.addr.split("-")]
        )

    numbers, text = np.arange(spill.BYTES_IN_MEMORY // 8 + 1.0), pa.array(["a", None, "bc"])
    with spill.Spill() as spilled:
        assert spilled(text) is text
        moved, (words,) = spilled(numbers), spilled([text[1:]])
        assert np.shares_memory(spilled(moved), moved)
    moved[0] = 7
    assert np.array_equal(moved[1:], numbers[1:]) and words.to_pylist() == [None, "bc"]
    if psutil.LINUX:
        assert on_disk(moved.ctypes.data) and on_disk(words.buffers()[2].address)
