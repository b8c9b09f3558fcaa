import json
import os
import subprocess
import sys

import pytest

from auditor.engine.running.probes import ProbeError, probe
from auditor.tools import doctor
from auditor.tools.doctor import Diagnosis

linux = pytest.mark.skipif(sys.platform != "linux", reason="describes a Linux machine")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder whose modules come before the installed ones, in every probe."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return folder


def by_subject(found):
    return {diagnosis.subject: diagnosis for diagnosis in found}


def test_a_sound_installation_has_no_problem(auditor):
    status, output, _ = auditor("doctor")
    assert status == 0, output
    for words in ("numpy: 2.", "cpu: this processor, torch 2.", "plugin offscreen", " loaded"):
        assert words in output
    assert "Problems found: none." in output


def test_a_problem_is_shown_as_text_with_its_remedy_and_sets_the_status(auditor, monkeypatch):
    found = Diagnosis("Plugins", "[red]mine", "problem", "It\x1b[2J fails.", "Remove it.")
    monkeypatch.setattr(doctor, "examine", lambda: [found])
    status, output, _ = auditor("doctor")
    assert status == 1
    assert "[red]mine: It [2J fails.\n           Remove it." in output
    status, output, _ = auditor("doctor", "--json")
    assert (status, [Diagnosis(**result) for result in json.loads(output)]) == (1, [found])


def test_it_needs_none_of_the_libraries_that_it_examines():
    code = "import sys, auditor.cli, auditor.tools.doctor; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "pydantic", "torch", "PySide6"} & set(loaded)


def test_a_probe_survives_chatter_and_a_crash_and_ignores_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "csv.py").write_text("raise SystemExit(9)")
    assert probe("import csv; print('hello'); answer = ['é']") == ["é"]
    with pytest.raises(ProbeError, match="crashed with status 11"):
        probe("import os; os._exit(11)")


def test_missing_old_and_broken_libraries_are_told_apart(site, monkeypatch):
    (site / "typst.py").write_text("raise ImportError('bad ELF header')")
    monkeypatch.setattr(doctor, "_COMPILED", {"typst": "typst", "safetensors": "safetensors"})
    needs = ["absent>=1", "rich>=999", "typst", "safetensors", "spare; extra == 'onnx'"]
    needs += ["tool; extra == 'dev'", "other; sys_platform == 'none'"]
    monkeypatch.setattr(doctor.metadata, "requires", lambda name: needs)
    found = by_subject(doctor.examine_versions()[3:])
    assert {name: diagnosis.status for name, diagnosis in found.items()} == {
        **dict.fromkeys(["absent", "rich", "typst"], "problem"),
        "safetensors": "ok",
        "spare": "note",
    }
    assert 'pip install "rich>=999"' in found["rich"].remedy
    assert found["typst"].detail.endswith("does not load. ImportError: bad ELF header")
    assert "--force-reinstall --no-deps typst==" in found["typst"].remedy


def test_a_torch_that_does_not_load_is_a_problem(site):
    (site / "torch.py").write_text("raise OSError('libtorch_cpu.so is missing')")
    (found,) = doctor.examine_devices()
    assert found.status == "problem"
    assert "libtorch_cpu.so is missing" in found.detail


@pytest.mark.parametrize(
    ("build", "card", "status", "words"),
    [
        (None, {}, "note", "for the CPU only"),
        ("13.0", {}, "note", "no card that it can use with CUDA 13.0"),
        ("13.0", {"cuda": ["P100", "no kernel image"]}, "problem", "P100: no kernel image"),
        ("13.0", {"cuda": ["A100", ""]}, "ok", "A100"),
    ],
)
def test_a_card_that_torch_cannot_use_is_explained(monkeypatch, build, card, status, words):
    torch = {"version": "2", "cuda_build": build, "devices": {"cpu": ["", ""], **card}}
    monkeypatch.setattr(doctor, "probe", lambda code: torch)
    monkeypatch.setattr(doctor.shutil, "which", lambda name: name)
    found = by_subject(doctor.examine_devices())["cuda"]
    assert (found.status, "--torch auto" in found.remedy) == (status, status != "ok")
    assert words in found.detail


def test_a_broken_plugin_is_named_with_its_package(site):
    details = site / "my_package-1.dist-info"
    details.mkdir()
    (details / "METADATA").write_text("Name: my-package\nVersion: 1\n")
    (details / "entry_points.txt").write_text("[auditor]\nmine = mine\n")
    (site / "mine.py").write_text("import absent_library")
    (found,) = [d for d in doctor.examine_plugins() if d.status == "problem"]
    assert found.subject == "mine"
    assert "absent_library" in found.detail
    assert found.remedy.endswith("pip uninstall my-package")


@linux
@pytest.mark.parametrize(("platform", "status"), [("absent", "problem"), ("", "note")])
def test_qts_missing_libraries_come_with_a_command(tmp_path, monkeypatch, platform, status):
    listing = "libxcb-cursor.so.0 => not found\nlibc.so.6 => /lib/c\nlibEGL.so.1 => not found"
    for name in ("ldd", "apt-get"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{listing}'")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.setenv("QT_QPA_PLATFORM", platform)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    found = by_subject(doctor.examine_qt())["libraries"]
    assert found.status == status
    assert found.remedy == "Run: sudo apt-get install libegl1 libxcb-cursor0"


def test_a_platform_plugin_that_qt_lacks_is_named(monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "absent")
    monkeypatch.setattr(doctor, "missing_libraries", list)
    (found,) = doctor.examine_qt()
    assert found.status == "problem"
    assert 'platform plugin "absent"' in found.detail


def test_debians_names_follow_from_the_libraries():
    names = {
        "libGL.so.1": "libgl1",
        "libdbus-1.so.3": "libdbus-1-3",
        "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
        "libgthread-2.0.so.0": "libglib2.0-0",
    }
    assert {library: doctor.debian_name(library) for library in names} == names
