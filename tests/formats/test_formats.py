"""Files of every format version still open, whole. Each folder beside this file is one version."""

import json
from pathlib import Path

import pandas as pd
import pytest
import safetensors.numpy

from auditor.api import InputError, topics
from auditor.engine.deploy.deployment import apply_model
from auditor.engine.deploy.saved_models import load_model
from auditor.engine.reports.report_file import load_report
from auditor.engine.study.study_file import data_problems, load_study, starting_study

FIRST, SECOND = (Path(__file__).with_name(number) for number in "12")
each_format = pytest.mark.parametrize("folder", [FIRST, SECOND], ids=lambda folder: folder.name)


def test_a_study():
    study = load_study(FIRST / "study.toml")
    assert study.data.files == (FIRST.resolve() / "clinic.csv",)
    assert (study.roles.holdout, study.roles.confounders) == (("B",), ("age",))
    assert study.settings == {"refit": {"shape": "linear"}}
    assert data_problems(FIRST / "study.toml") == []


def test_a_study_of_format_2():
    study = load_study(SECOND / "study.toml")
    assert (study.transforms, study.roles.subgroups) == (("combat", "stable-features"), ("kind",))
    assert study.remedy == "recalibrate-locally"
    assert data_problems(SECOND / "study.toml") == []


@each_format
def test_a_report(folder):
    saved = json.loads((folder / "report.json").read_text(encoding="utf-8"))
    assert holds(load_report(folder / "report.json").model_dump(mode="json"), saved | {"format": 2})


def test_the_files_of_a_weighted_survival_audit(registry, workers):
    roles = load_study(SECOND / "survival-study.toml").roles
    assert (roles.event, roles.horizon, roles.weight) == ("event", 5, "w")
    saved = json.loads((SECOND / "survival-report.json").read_text(encoding="utf-8"))
    assert holds(load_report(SECOND / "survival-report.json").model_dump(mode="json"), saved)
    model = load_model(SECOND / "survival-model.safetensors")
    applied = apply_model(model, starting_study([SECOND / "follow-up.csv"]), registry, workers)
    expected = pd.read_csv(SECOND / "survival-predictions.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(applied.predictions, expected, check_dtype=False, atol=1e-5)


def test_only_format_2_has_answers():
    assert [len(load_report(each / "report.json").answers) for each in (FIRST, SECOND)] == [0, 6]


def holds(opened, saved):
    """Whether all that was saved is there. A record may have gained keys."""
    if isinstance(saved, dict):
        return all(key in opened and holds(opened[key], value) for key, value in saved.items())
    if isinstance(saved, list):
        return len(opened) == len(saved) and all(map(holds, opened, saved))
    return opened == saved


def test_a_report_of_format_1_gets_its_headlines_and_their_order(tmp_path):
    saved = json.loads((FIRST / "report.json").read_text(encoding="utf-8"))
    codes = ("covariate-shift", "theirs", "leak")
    findings = [{"code": code, "outcome": "concern", "message": "So."} for code in codes]
    failed = [{"code": "method-failed", "outcome": "failed", "message": "So."}]
    saved["sections"] = [{"findings": findings}, {"findings": failed}]
    (tmp_path / "old.json").write_text(json.dumps(saved))
    sections = load_report(tmp_path / "old.json").sections
    assert [topic.headline for topic in topics(sections[:1])] == [
        "An input gives the outcome away",
        None,
        "The inputs differ between environments",
    ]
    assert [section.is_check for section in sections] == [True, False]
    assert "bits" in load_report(FIRST / "report.json").provenance.statements[0].glossary


# Format 2 has trees after two transforms and before a remedy; a refit; a user's mended file; and
# trees on the ranks of a category's levels.
MODELS = [(FIRST, ""), (SECOND, ""), (SECOND, "refit-"), (SECOND, "own-"), (SECOND, "wards-")]


@pytest.mark.parametrize(("folder", "which"), MODELS, ids=[f"{f.name} {w}" for f, w in MODELS])
def test_a_model(folder, which, registry, workers):
    model = load_model(folder / f"{which}model.safetensors")
    table = folder / ("wards.csv" if which == "wards-" else "clinic.csv")
    applied = apply_model(model, starting_study([table]), registry, workers)
    saved = pd.read_csv(folder / f"{which}predictions.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(applied.predictions, saved, check_dtype=False, atol=1e-5)


def test_a_model_reads_one_row_as_it_reads_them_all(registry, workers, tmp_path):
    header, _, second, *_ = (FIRST / "clinic.csv").read_text(encoding="utf-8").splitlines()
    (tmp_path / "one.csv").write_text(f"{header}\n{second}\n", encoding="utf-8")
    model, study = load_model(FIRST / "model.safetensors"), starting_study([tmp_path / "one.csv"])
    applied = apply_model(model, study, registry, workers)
    saved = pd.read_csv(FIRST / "predictions.csv")
    assert applied.predictions.prediction[0] == pytest.approx(saved.prediction[1], abs=1e-5)
    assert any("format 1" in note for note in applied.notes)


def test_later_formats_are_refused_by_name(tmp_path):
    (tmp_path / "r.json").write_text('{"format": 3}')
    safetensors.numpy.save_file(
        {}, tmp_path / "m.safetensors", {"confound-auditor": '{"format": 3}'}
    )
    for load, name in ((load_report, "r.json"), (load_model, "m.safetensors")):
        with pytest.raises(InputError, match="format 3"):
            load(tmp_path / name)
