import json
import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest

from auditor.api import Roles, Source
from auditor.cli import app, auditing
from auditor.engine.study import Study, command_line

NAMES = (
    "$(touch x)",
    "`id`",
    "a b",
    "it's",
    '"q"',
    "a;b",
    "-5",
    "%P%!",
    "a\\",
    "年龄",
    "*",
    "a\nb",
)


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_a_shell_passes_every_choice_back_unchanged(tmp_path, monkeypatch):
    single = {"task": "binary", "bins": "40,60", "trained_on": "none", "scale": ("a=b=logit",)}
    single |= dict.fromkeys(("target", "time", "subject", "layer"), "#x ~y") | {"units": "rows"}
    single |= {"threshold": (0.2, -1.5), "require": ("auc>=0.7",)}
    single |= {"event": "$died", "horizon": 1826.25, "weight": "w 1"}
    study = Study(
        preset="quick",
        transforms=("stable-features", "other"),
        methods=("linear", "xgboost"),
        models=(tmp_path / "my model.onnx",),
        checks=("shift",),
        estimator="knn",
        remedy="recalibrate",
        maps=tmp_path / "my maps",
        seed=7,
        device="cpu",
        data=Source(
            files=(tmp_path / "-a.csv", tmp_path.parent / "b $c.csv"),
            encoding="cp1252",
            images=tmp_path / "scans",
            image_column="path",
        ),
        roles=Roles(**dict.fromkeys(Roles.model_fields, NAMES) | single),
        settings={"whatif": {"features": ["a,b", "c"]}, "tiers": {"terms": False}},
    )
    assert study.model_fields_set == set(Study.model_fields) - {"format", "credit"}
    script = "import json, sys; print(json.dumps(sys.argv[1:]))"
    echo = f'auditor() {{ {shlex.join([sys.executable, "-Ic", script])} "$@"; }}\n'
    shell = ["sh", "-c", echo + command_line.command_for(study, tmp_path)]
    words = json.loads(subprocess.run(shell, cwd=tmp_path, capture_output=True).stdout)

    seen = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(auditing, "audit_to_files", lambda study, *_, **__: seen.append(study) or 0)
    app(words, standalone_mode=False)
    assert seen == [study]
    assert list(tmp_path.iterdir()) == []


def test_defaults_are_left_out_and_windows_gets_powershell_quotes(tmp_path, monkeypatch):
    monkeypatch.setattr(command_line, "os", SimpleNamespace(name="nt", path=os.path))
    roles = Roles(target="a&b", environment="$it's")
    study = Study(data=Source(files=(tmp_path / "data" / "t.csv",)), roles=roles)
    assert command_line.command_for(study, tmp_path) == (
        "auditor run data/t.csv --target \"a&b\" --environment '$it''s' --out audit.pdf"
    )
