import contextlib
import json
from pathlib import Path

import pytest
from sklearn.linear_model import LogisticRegression

import auditor as package
from auditor import python_api
from auditor.api import Section
from auditor.cli import auditing
from auditor.engine.reports.report_file import load_report, save_report
from auditor.engine.running import workers as pools
from auditor.engine.running.results_cache import ResultsCache
from auditor.tools.examples import example_study
from auditor.tools.verification import study_to_repeat
from exporters.pdf.sample_reports import finding, report, section
from sample_tables import clinic

QUICK = (
    "--target",
    "sick",
    "--environment",
    "site",
    "--method",
    "linear",
    "--check",
    "performance",
)


@pytest.fixture(autouse=True)
def table(monkeypatch, workers, tmp_path):
    monkeypatch.setattr(python_api, "open_workers", lambda *_: contextlib.nullcontext(workers))
    clinic().to_csv(tmp_path / "t.csv", index=False)


def test_a_pdf_verifies_after_its_folder_has_moved(auditor, monkeypatch):
    assert auditor("run", "t.csv", *QUICK, "--out", "a.pdf", "--out", "a.csv")[0] == 0
    Path("moved").mkdir()
    for name in ("t.csv", "a.pdf"):
        Path(name).rename(Path("moved", name))
    cached, get = [], ResultsCache.get
    monkeypatch.setattr(ResultsCache, "get", lambda *given: cached.append(get(*given)))
    status, said, _ = auditor("verify", "moved/a.pdf", "--out", "again.json")
    assert (status, set(cached)) == (0, {None})
    assert "Match: the data is the same" in said
    assert "not its printed pages" in said
    again = load_report(Path("again.json"))
    assert again.sections == load_report(Path("moved/a.pdf")).sections
    assert [each.id for each in again.provenance.statements] == ["performance", "linear"]
    assert auditor("verify", "again.json", "--out", "again.json")[0] == 2


def test_moved_data_is_asked_for_and_changed_data_is_a_mismatch(auditor):
    Path("out").mkdir()
    auditor("run", "t.csv", *QUICK, "--out", "out/a.json")
    status, _, error = auditor("verify", "out/a.json")
    assert status == 2
    assert 't.csv". Say where with --data FILE.' in error
    assert "once for each" in auditor("verify", "out/a.json", *["--data", "t.csv"] * 2)[2]
    Path("t.csv").rename("renamed.csv")
    assert auditor("verify", "out/a.json", "--data", "renamed.csv")[0] == 0

    clinic().iloc[10:].to_csv("fewer.csv", index=False)
    status, said, _ = auditor("verify", "out/a.json", "--data", "fewer.csv")
    assert status == 4
    for words in ('"fewer.csv" now has', "rows used: was 300, now 290", "Performance, auc"):
        assert words in said


def test_an_edited_report_is_a_mismatch_but_a_note_is_not(auditor):
    auditor("run", "t.csv", *QUICK, "--out", "a.json")
    content = json.loads(Path("a.json").read_bytes())
    [finding] = content["sections"][0]["findings"]
    finding["note"] = "Discussed."
    content["provenance"]["versions"]["numpy"] = "1.0"
    Path("a.json").write_text(json.dumps(content))
    status, said, _ = auditor("verify", "a.json")
    assert status == 0
    assert "numpy: was 1.0, now" in said

    finding["outcome"] = "clear"
    Path("a.json").write_text(json.dumps(content))
    status, said, _ = auditor("verify", "a.json")
    assert status == 4
    assert "performance-drop (method linear): was Clear, now Inconclusive" in said


def test_another_build_of_the_same_version_is_named(auditor):
    auditor("run", "t.csv", *QUICK, "--out", "a.json")
    content = json.loads(Path("a.json").read_bytes())
    content["provenance"]["builds"]["confound-auditor"] = "0123"
    Path("a.json").write_text(json.dumps(content))
    status, said, _ = auditor("verify", "a.json")
    assert status == 0 and "build of confound-auditor: was 0123, now" in said


def test_transforms_and_subgroups_are_shown_and_repeated(auditor):
    choices = ("--transform", "stable-features", "--subgroup", "kind")
    shown = "Transforms: stable-features\nSubgroups: kind\n"
    assert shown in auditor("run", "t.csv", *QUICK, *choices, "--dry-run")[1]
    assert shown in auditor("run", "t.csv", *QUICK, *choices, "--out", "a.json")[1]
    command = load_report(Path("a.json")).recipe.command
    assert {"--transform stable-features", "--subgroup kind"} <= set(command)
    status, said, _ = auditor("verify", "a.json", "--out", "again.json")
    assert status == 0 and shown in said
    again = load_report(Path("again.json")).provenance
    assert (again.transforms, again.roles.subgroups) == (("stable-features",), ("kind",))

    content = json.loads(Path("a.json").read_bytes())
    content["provenance"]["transforms"] = []
    Path("a.json").write_text(json.dumps(content))
    status, said, _ = auditor("verify", "a.json")
    assert status == 4 and "transforms: was ()" in said


def test_an_edited_headline_is_a_mismatch_but_those_given_to_format_1_are_not(auditor):
    auditor("run", "t.csv", *QUICK, "--out", "a.json")
    content = json.loads(Path("a.json").read_bytes())
    [section] = content["sections"]
    section["concerns"][0]["headline"] = "All is well"
    Path("a.json").write_text(json.dumps(content))
    status, said, _ = auditor("verify", "a.json")
    assert status == 4 and "the headlines or ranks of its concerns" in said

    del section["concerns"], section["is_check"], content["provenance"]["transforms"]
    content["format"] = 1
    content["provenance"]["builds"]["confound-auditor"] = "0123"
    content["recipe"]["study"] = content["recipe"]["study"].replace("format = 2", "format = 1")
    Path("a.json").write_text(json.dumps(content))
    assert load_report(Path("a.json")).sections[0].concerns
    assert auditor("verify", "a.json")[0] == 0


def test_a_plugin_file_is_in_the_command_and_is_loaded_only_when_named(auditor, monkeypatch):
    Path("mine.py").write_text(
        "from auditor.api import *\n"
        "class Says(Check):\n"
        "    id = title = 'says'\n"
        "    def run(self, data, context): return Section(summary='Hello')\n"
        "@hookimpl\n"
        "def auditor_checks(): return [Says]\n"
    )
    monkeypatch.setattr(auditing, "open_workers", lambda *_: pools.Workers(1))
    monkeypatch.setenv("AUDITOR_PLUGIN_FILES", "")
    options = ["--target", "sick", "--check", "says", "--out", "a.json"]
    assert auditor("run", "t.csv", *options, "--plugin", "mine.py")[0] == 0
    assert load_report(Path("a.json")).recipe.command[-1] == "--plugin mine.py"
    monkeypatch.setenv("AUDITOR_PLUGIN_FILES", "")
    status, _, errors = auditor("verify", "a.json")
    assert status == 2 and '"mine.py"' in errors and "--plugin" in errors
    status, _, errors = auditor("verify", "a.json", "--plugin", "mine.py")
    assert (status, errors) == (0, "")


def test_a_data_frame_or_a_live_model_cannot_be_run_again(auditor):
    roles = {"target": "sick", "environment": "site", "covariates": "x", "checks": "performance"}
    package.audit(clinic(), methods="linear", **roles).save("frame.json")
    model = LogisticRegression().fit(clinic()[["x"]], clinic().sick)
    package.audit("t.csv", model={"mine": model}, **roles).save("live.json")
    for name, words in (("frame.json", "a data frame"), ("live.json", 'the model "mine"')):
        status, _, error = auditor("verify", name)
        assert status == 2
        assert f"cannot be run again from the report: it used {words}" in error
    assert load_report(Path("live.json")).provenance.supplied == ("mine",)


def test_an_examples_data_is_found_and_only_the_reports_checks_run(registry, tmp_path):
    study, path = example_study("heart"), tmp_path / "a.json"
    failed = Section(
        check="forest", findings=(finding("failed", "No.", "method-failed"),), is_check=False
    )
    save_report(report(section(), failed), path, registry, {}, study)
    again = study_to_repeat(load_report(path, registry), path, {})
    assert again == study.model_copy(update={"checks": ("drift",)})
