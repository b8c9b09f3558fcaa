import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import typer.core
from sklearn.metrics import roc_auc_score

import auditor as package
from auditor import cli
from auditor.cli import auditing
from auditor.engine.audit import jobs
from auditor.engine.audit.run import run_audit
from auditor.engine.reports.report_file import load_report
from auditor.engine.study import Study
from auditor.engine.study.study_file import load_study
from sample_tables import HEART, clinic

QUICK = ("--method", "linear", "--check", "performance")
ABSENT = "cuda" if sys.platform == "darwin" else "mps"


@pytest.fixture
def table(tmp_path):
    clinic().to_csv(tmp_path / "t.csv", index=False)
    return "t.csv"


def test_the_command_its_saved_study_and_python_give_the_same_numbers(auditor):
    options = ["--target", "num", "--positive", "0", "--environment", "hospital", "--seed", 3]
    options += ["--check", "shift", "--check", "performance", "--set", "xgboost.depth=2"]
    assert auditor("run", HEART, *options, "--out", "a.json", "--save-study", "s.toml")[0] == 0
    assert auditor("run", "s.toml", "--out", "b.json", "--fail-on-concern", "--fresh")[0] == 3
    report = package.audit(
        pd.read_csv(HEART),
        target="num",
        positive=0,
        environment="hospital",
        checks=["shift", "performance"],
        settings={"xgboost": {"depth": 2}},
        seed=3,
        fresh=True,
    )
    report.save("c.json")
    first, *others = (load_report(Path(f"{name}.json")) for name in "abc")
    assert all(other.sections == first.sections for other in others)
    assert len(first.answers) == 6 and all(other.answers == first.answers for other in others)
    assert first.provenance.settings["xgboost"]["depth"] == 2
    assert len(report.measures) == sum(len(section.measures) for section in first.sections)


def test_the_predictions_file_reproduces_the_scores(auditor, table):
    outputs = ["--out", "r.json", "--predictions", "p.csv"]
    auditor("run", table, "--target", "sick", "--environment", "site", *QUICK, *outputs)
    rows = pd.read_csv("p.csv").query("split == 'ood'")
    assert rows.row.tolist() == list(range(300))
    scores = load_report(Path("r.json")).measures
    auc = scores.query("name == 'auc' and split == 'ood' and environment.isna()").value.item()
    assert auc == pytest.approx(roc_auc_score(clinic().sick, rows.prediction))


def test_each_of_several_files_is_an_environment(auditor):
    for site, rows in clinic().groupby("site"):
        rows.drop(columns="site").to_csv(f"{site}.csv", index=False)
    assert auditor("run", "A.csv", "B.csv", "--target", "sick", *QUICK, "--out", "r.json")[0] == 0
    provenance = json.loads(Path("r.json").read_text())["provenance"]
    assert provenance["environments"] == clinic().site.value_counts().to_dict()
    assert [file["name"] for file in provenance["data"]] == ["A.csv", "B.csv"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv --target sick", 'absent.csv" does not exist'),
        ("empty.csv --target sick", "empty"),
        ("t.csv --target ill", 'no column "ill"'),
        ("t.csv --target same", "is constant"),
        ("t.csv --target sick --method forest", 'no method "forest"'),
        ("t.csv --target sick --set depth=3", "ID.OPTION=VALUE"),
        ("t.csv --target sick --set xgboost.depth=deep", "xgboost.depth cannot be 'deep'"),
        ("t.csv --target sick --task nominal", "task"),
        ("t.csv --target sick --out report.doc", ".pdf"),
        ("t.csv --target sick --out absent/r.pdf", "does not exist"),
        ("t.csv --target sick --predictions t.csv", "is an input"),
        ("t.csv --target sick --image-column a --image-column=b", "--image-column takes one value"),
        ("t.csv --target sick --set xgboost.depth=2 --set xgboost.depth=3", "more than once"),
        ("t.csv --target sick --out a.csv --predictions ./a.csv", "Two outputs"),
        ("t.csv --target sick --out a.pdf --out a.pdf", "Two outputs"),
    ],
)
def test_bad_input_gets_one_message(auditor, arguments, cause):
    clinic().assign(same=1).to_csv("t.csv", index=False)
    Path("empty.csv").touch()
    status, _, errors = auditor("run", *arguments.split())
    assert status == 2 and cause in errors and errors.count("\n") == 1


def test_every_command_refuses_a_repeated_option_but_not_a_repeated_flag(auditor):
    for line in ("verify r.pdf --device", "predict m t.csv --out", "new-plugin x --kind"):
        *start, option = line.split()
        status, _, errors = auditor(*start, option, "a", option, "b")
        assert status == 2 and f"{option} takes one value" in errors
    assert auditor("cache", "--clear", "--clear")[0] == 0


def test_on_windows_only_the_data_is_a_pattern_of_files(auditor, monkeypatch):
    for name in ("site_a.csv", "site_b.csv", "emb_notes.txt"):
        Path(name).touch()
    seen = []
    monkeypatch.setattr(auditing, "audit_to_files", lambda study, *_, **__: seen.append(study) or 0)
    monkeypatch.setattr(cli, "sys", SimpleNamespace(platform="win32", exit=sys.exit))
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    assert auditor("run", "site_*.csv", "--embedding", "emb_*")[0] == 0
    assert [file.name for file in seen[0].data.files] == ["site_a.csv", "site_b.csv"]
    assert seen[0].roles.embedding == ("emb_*",)


def test_what_cannot_be_written_is_rescued_whole_and_outlasts_the_cache(
    auditor, table, monkeypatch
):
    def lose_the_disk(*given, **options):
        Path("disk").rmdir()
        return run_audit(*given, **options)

    Path("disk").mkdir()
    monkeypatch.setattr(auditing, "run_audit", lose_the_disk)
    outputs = "--out disk/a.json --predictions disk/p.csv --save-model disk/m.safetensors"
    model = SimpleNamespace(to_bytes=lambda: b"weights", notes=("It is uncontrolled.",))
    monkeypatch.setattr(auditing, "fit_final_model", lambda *_, **__: model)
    status, output, errors = auditor("run", table, "--target", "sick", *QUICK, *outputs.split())
    assert model.notes[0] in output
    assert status == 2 and errors.count("Cannot write") == 3
    path = Path(re.search("also in (.*)", output)[1])
    assert auditor("cache", "--clear")[0] == 0
    assert "--target sick" in load_report(path).recipe.command
    assert load_study(path.with_name("study.toml")).data.files == (Path(table).resolve(),)
    assert pd.read_csv(path.with_name("predictions.csv")).row.nunique() == 300
    assert path.with_name("model.safetensors").read_bytes() == b"weights"


def test_a_gpu_that_nothing_would_use_is_refused_if_absent(auditor, table):
    status, output, errors = auditor("run", table, "--target", "sick", *QUICK, "--device", ABSENT)
    assert (status, output) == (2, "") and f'device "{ABSENT}" is not available' in errors


def test_a_gpu_that_nothing_used_is_noted(monkeypatch, tmp_path):
    monkeypatch.setattr(jobs, "probe", lambda code: True)
    result = jobs.IdleDeviceJob(study=Study(device="cuda"), store=tmp_path)()
    assert result.notes == ('Nothing in this audit uses torch, so the device "cuda" stood idle.',)


def test_names_reach_the_terminal_as_typed(auditor):
    clinic().assign(**{"[bold]年龄\x1b[2J": 1}).to_csv("t.csv", index=False)
    _, output, _ = auditor("run", "t.csv", "--target", "sick", *QUICK, "--details")
    assert "[bold]年龄" in output and "\x1b" not in output


def test_with_no_display_the_example_goes_to_a_new_pdf(auditor):
    Path("heart-audit.pdf").write_text("mine")
    assert auditor("example")[0] == 0
    assert Path("heart-audit.pdf").read_text() == "mine"
    assert Path("heart-audit-2.pdf").read_bytes().startswith(b"%PDF")


def test_the_generated_example_shows_hidden_confounding(auditor):
    assert auditor("example", "hidden-confounder", "--out", "r.json")[0] == 0
    concerns = {f.code for f in load_report(Path("r.json")).findings if f.outcome == "concern"}
    assert {"hidden-confounding", "performance-drop"} <= concerns


def test_plugins_are_listed_with_their_settings(auditor):
    status, output, _ = auditor("plugins")
    assert status == 0 and "xgboost.depth=5" in output and "Failed" not in output


def test_readmission_reaches_the_published_accuracy(auditor, real_data):
    options = "--target readmitted --positive <30 --positive >30 --holdout 7 --method xgboost"
    options += " --environment admission_source_id --ignore encounter_id --ignore patient_nbr"
    options += " --check shift --check performance --out r.json --out r.pdf"
    data = real_data / "readmission" / "diabetic_data.csv.gz"
    assert auditor("run", data, *options.split())[0] == 0
    scores = load_report(Path("r.json")).measures
    scores = scores.query("name == 'accuracy' and method == 'xgboost' and environment.isna()")
    accuracy = dict(zip(scores.split, scores.value, strict=True))
    assert accuracy["id"] >= 0.651 and accuracy["ood"] >= 0.605
    assert Path("r.pdf").read_bytes().startswith(b"%PDF")


def test_the_terminal_prints_the_answers_and_the_rest_on_request(auditor, table):
    run = ("run", table, "--target", "sick", "--environment", "site", *QUICK, "--out", "r.json")
    short, long = (" ".join(auditor(*run, *more)[1].split()) for more in ((), ("--details",)))
    report = load_report(Path("r.json"))
    assert all(answer.message in short and answer.message in long for answer in report.answers)
    assert all(section.summary in long for section in report.sections)
    assert "What to do next" in short and "--details" in short and len(short) < len(long)
