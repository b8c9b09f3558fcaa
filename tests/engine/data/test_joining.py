"""Columns and embeddings from other files reach the rows that they belong to, or are refused."""

import hashlib

import numpy as np
import pandas as pd
import pytest

import auditor
from auditor.api import InputError, Roles, Source
from auditor.engine.audit.run import run_audit
from auditor.engine.data.binding import bind
from auditor.engine.deploy.deployment import apply_model
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.running.context import JobContext
from auditor.engine.running.kept_tables import KeptTables
from auditor.engine.study import Study, revise
from auditor.engine.study.sharing import shareable
from auditor.tools.verification import study_to_repeat

NUMBER = np.arange(1, 41)
IDS = [f"sub-{n:03}" for n in NUMBER]
FEATURES = np.c_[NUMBER + 0.5, np.cos(NUMBER)]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"id": IDS, "y": NUMBER + 0.5}).to_csv("people.csv", index=False)

    def study(*files, **roles):
        source = Source(files=("people.csv",), join=files)
        return revise(
            Study(data=source, roles=Roles(**{"target": "y", "subject": "id"} | roles)), {}
        )

    return study


@pytest.fixture
def bound(study, registry):
    def bound(*files, **roles):
        own = study(*files, **roles)
        return bind(JobContext(own, registry).load_table(), own.roles, own.data)

    return bound


@pytest.mark.parametrize("ids", [IDS, np.array(IDS, "S"), NUMBER, NUMBER * 1.0])
def test_an_embedding_follows_its_ids_and_rows_without_one_are_counted(bound, ids):
    order = np.random.default_rng(0).permutation(40)[:37]
    np.savez("e.npz", ids=np.asarray(ids)[order], z=FEATURES[order, :, None], version=2)
    binding = bound("e.npz")
    assert binding.data.roles.embedding == ("emb_0", "emb_1")
    assert (binding.data.x.emb_0 == binding.data.y).all()
    assert binding.dropped == {"no row in e.npz": 3} and "sub-" not in str(binding.notes)


def test_a_table_leaves_blanks_unless_it_is_the_embedding(bound):
    more = pd.DataFrame({"ID": [*IDS[3:], "other"], "size": [*NUMBER[3:] + 0.5, 0], "kind": "a"})
    pd.concat([more, more[:1]])[::-1].to_csv("more.csv", index=False, sep=";", decimal=",")
    binding = bound("more.csv")
    assert np.array_equal(binding.data.x["size"], [np.nan] * 3 + [*binding.data.y[3:]], True)
    for count in ("exactly: 1.", "match none here: 1.", "blank in its columns: 3 of 40"):
        assert count in " ".join(binding.notes)
    assert len(bound("more.csv", embedding=("s*",)).data) == 37


def test_repeated_ids_need_a_column_that_tells_them_apart(bound):
    visits = pd.DataFrame({"id": IDS[:20] * 2, "visit": np.repeat([1, 2], 20), "y": NUMBER + 0.5})
    visits.to_csv("people.csv", index=False)
    more = visits.rename(columns={"y": "size"})
    more[::-1].to_parquet("by_visit.parquet")
    more.drop(columns="visit").to_csv("in_turn.csv", index=False)
    for file in ("by_visit.parquet", "in_turn.csv"):
        data = bound(file).data
        assert (data.x["size"] == data.y).all()
    more.drop(columns="visit")[:20].to_csv("once.csv", index=False)
    assert "share its row with another: 40." in " ".join(bound("once.csv").notes)
    more.drop(columns="visit")[::-1].to_csv("more.csv", index=False)
    with pytest.raises(InputError, match="several different rows for 20 ids"):
        bound("more.csv")


def test_ids_that_differ_only_in_their_zeros_are_not_guessed(bound):
    np.savez("e.npz", ids=[*IDS[1:], "1", "01"], z=np.vstack([FEATURES[1:], FEATURES[:2]]))
    assert bound("e.npz").dropped == {"no row in e.npz": 1}


def test_an_array_with_no_ids_is_taken_in_order_and_said_to_be(bound):
    np.save("a.npy", FEATURES.astype(">f4"))
    np.save("risk.npy", NUMBER)
    binding = bound("a.npy", "a.npy", "risk.npy", subject=None, ignore=("id", "emb_1"))
    assert binding.data.roles.embedding == ("emb_0", "emb2_0", "emb2_1")
    assert (binding.data.x.risk + 0.5 == binding.data.y).all()
    assert '"a.npy" holds no ids' in binding.notes[0]


REFUSED = {
    "39 rows and no ids": lambda: np.savez("f.npz", FEATURES[1:]),
    "can run any code": lambda: np.savez("f.npz", ids=np.array(IDS, object), z=FEATURES),
    "one row for each case": lambda: np.savez("f.npz", ids=IDS[1:], z=FEATURES),
    "not clear which": lambda: np.savez("f.npz", NUMBER, FEATURES),
    "Spell them alike": lambda: np.savez("f.npz", ids=NUMBER + 100, z=FEATURES),
    "matrix of real numbers": lambda: np.savez("f.npz", ids=IDS, z=np.ones((40, 2, 2))),
    "differ in 40 rows": lambda: np.savez("f.npz", ids=IDS, y=NUMBER),
    "no whole file": lambda: pd.DataFrame(FEATURES).to_pickle("f.npz"),
    "does not exist": lambda: None,
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_matched_for_sure_is_refused(bound, message):
    REFUSED[message]()
    with pytest.raises(InputError, match=message):
        bound("f.npz")


def test_the_columns_can_be_tagged_before_the_subject_is(study, registry, tmp_path):
    np.savez("e.npz", ids=IDS, z=FEATURES)
    kept = KeptTables(tmp_path, "software")
    untagged = JobContext(study("e.npz", subject=None), registry, kept_tables=kept)
    assert "joined by the subject" in untagged.load_table(preview=True).notes[0]
    with pytest.raises(InputError, match="--subject"):
        untagged.load_table()
    for factor in (1, 2):
        np.savez("e.npz", ids=IDS, z=factor * FEATURES)
        table = JobContext(study("e.npz"), registry, kept_tables=kept).load_table()
        assert table.cells.emb_0[0] == factor * 1.5


def test_a_joined_file_is_hashed_verified_and_given_to_a_saved_model(
    study, registry, workers, tmp_path
):
    np.savez("train.npz", ids=IDS, features=FEATURES)
    own = revise(study("train.npz"), {"methods": ["linear"], "checks": ["data"]})
    model = fit_final_model(own, registry, workers)
    np.save("new.npy", FEATURES[::-1])
    applied = apply_model(model, study("new.npy", subject=None), registry, workers)
    assert applied.predictions.prediction.to_numpy() == pytest.approx(FEATURES[::-1, 0], abs=1)
    np.save("new.npy", np.c_[FEATURES, FEATURES])
    with pytest.raises(InputError, match="has 4 values, and the model learned from one of 2"):
        apply_model(model, study("new.npy"), registry, workers)

    report = shareable(run_audit(own, registry, workers).report, own, tmp_path, registry)
    digest = hashlib.sha256((tmp_path / "train.npz").read_bytes()).hexdigest()
    assert report.provenance.data[1].sha256 == digest and digest in report.recipe.study
    moved = (tmp_path / "train.npz").rename(tmp_path / "moved.npz")
    with pytest.raises(InputError, match="--join FILE"):
        study_to_repeat(report, tmp_path / "r.json", {})
    assert study_to_repeat(report, tmp_path / "r.json", {"join": [moved]}).data.join == (moved,)


def test_a_data_frame_is_joined_too(study):
    np.savez("e.npz", ids=IDS, z=FEATURES)
    with pytest.raises(InputError, match="Spell them alike"):
        auditor.audit(pd.DataFrame({"id": ["a"], "y": 1}), target="y", subject="id", join="e.npz")
