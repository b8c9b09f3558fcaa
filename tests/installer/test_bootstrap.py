"""The bootstrap script's decisions. Every program that it starts is replaced by a recorder."""

import ast
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import bootstrap
import commands
import pytest
import system_packages
import virtual_environment

INSTALLER = Path(__file__).parents[2] / "installer"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="describes a Linux machine")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A checkout on a machine with apt and Qt's libraries but no display, as root."""
    root = tmp_path / "my checkout"
    (root / "installer").mkdir(parents=True)
    (root / "pyproject.toml").write_text("")
    (root / "installer" / "constraints.txt").write_text("numpy==2.0\ntorch==2.13.0\n")
    state = SimpleNamespace(root=root, ran=[], fails=(), lacks=(), variables=None)

    def call(command, cwd=None, env=None):
        line = " ".join([Path(command[0]).name, *map(str, command[1:])])
        state.ran.append(line)
        state.variables = env
        if "-m venv" in line:
            (root / ".venv" / "bin").mkdir(parents=True)
            for name in ("python", "pip"):
                (root / ".venv" / "bin" / name).touch()
        return 5 if any(words in line for words in state.fails) else 0

    monkeypatch.setattr(subprocess, "call", call)
    monkeypatch.setattr(commands, "ROOT", root)
    monkeypatch.setattr(virtual_environment, "_is_tested_platform", lambda: True)
    monkeypatch.setattr(system_packages, "_loads", lambda library: library not in state.lacks)
    monkeypatch.setattr(system_packages, "_has_font", lambda: True)
    monkeypatch.setattr(system_packages.shutil, "which", lambda name: name)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        state.ran.clear()
        return commands.run_command(list(arguments), usage="Usage.")

    state.run = run
    return state


def test_a_fresh_machine_gets_torch_then_the_project_then_the_example(machine):
    assert machine.run() == 0
    venv, torch, project, example = machine.ran
    assert "-m venv" in venv
    assert torch.endswith("--constraint installer/constraints.txt torch==2.13.0")
    assert project.endswith("--constraint installer/constraints.txt --editable .")
    assert example == "auditor example"
    assert "QT_QPA_PLATFORM" not in machine.variables


def test_set_up_is_repeated_only_when_something_changed(machine):
    machine.run()
    machine.run()
    assert machine.ran == ["auditor example"]
    machine.run("test")
    assert machine.ran[-3].endswith("constraints.txt --editable .[dev]")
    assert machine.ran[-2].endswith("constraints.txt --editable ./plugins/auditor-tableshift")
    machine.run()
    assert machine.ran == ["auditor example"]
    for name in ("pyproject.toml", "installer/constraints.txt"):
        with (machine.root / name).open("a") as file:
            file.write("# changed\n")
        machine.run("test")
        assert len(machine.ran) == 4


def test_pytest_gets_its_arguments_and_gives_its_status(machine):
    machine.fails = ("pytest -k",)
    assert machine.run("test", "-k", "pdf", "--help") == 5
    assert machine.ran[-1] == "pytest -k pdf --help"


def test_every_linter_runs_even_after_one_fails(machine, capsys):
    machine.fails = ("ruff check",)
    assert machine.run("lint") == 1
    assert machine.ran[-4:] == ["ruff check .", "ruff format --check .", "mypy", "lint-imports"]
    assert "Failed: ruff check ." in capsys.readouterr().err


def test_a_failed_pip_is_explained_and_tried_again_next_time(machine, capsys):
    machine.fails = ("--editable",)
    assert machine.run() == 2
    assert "pip could not install" in capsys.readouterr().err
    machine.fails = ()
    assert machine.run() == 0
    assert "--editable" in machine.ran[-2]


def test_pins_that_another_platform_lacks_do_not_stop_it(machine, monkeypatch, capsys):
    monkeypatch.setattr(virtual_environment, "_is_tested_platform", lambda: False)
    machine.fails = ("constraints.txt --editable",)
    assert machine.run() == 0
    assert machine.ran[-2].endswith("--prefer-binary --editable .")
    assert "have not been tested" in capsys.readouterr().out


def test_root_installs_only_the_missing_libraries(machine, monkeypatch):
    monkeypatch.setenv("DISPLAY", ":7")
    machine.lacks = ("libEGL.so.1", "libxcb-cursor.so.0")
    machine.run()
    assert machine.ran[1] == "apt-get install -y --no-install-recommends libegl1 libxcb-cursor0"
    assert machine.variables["DISPLAY"] == ":7"


@pytest.mark.parametrize(("terminal", "answer"), [(False, "y"), (True, ""), (True, "y")])
def test_sudo_needs_consent_and_a_pdf_needs_no_qt(machine, monkeypatch, capsys, terminal, answer):
    monkeypatch.setenv("DISPLAY", ":7")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: terminal))
    monkeypatch.setattr("builtins.input", lambda prompt: answer)
    machine.lacks = ("libEGL.so.1",)
    assert machine.run() == 0
    command = "sudo apt-get install -y --no-install-recommends libegl1"
    agreed = terminal and answer == "y"
    assert (command in machine.ran) == ("DISPLAY" in machine.variables) == agreed
    assert agreed or command in capsys.readouterr().out
    assert machine.ran[-1] == "auditor example"


def test_a_missing_venv_module_is_named(machine, monkeypatch, capsys):
    monkeypatch.setattr(virtual_environment, "find_spec", lambda name: None)
    machine.fails = ("apt-get",)
    assert machine.run() == 2
    printed = capsys.readouterr()
    assert f"python3.{sys.version_info.minor}-venv" in printed.out
    assert "cannot create a virtual environment" in printed.err


def test_an_unknown_command_installs_nothing(machine, capsys):
    assert machine.run("tset") == 2
    assert machine.ran == []
    assert 'There is no command "tset"' in capsys.readouterr().err


def test_an_old_python_can_read_the_script_and_is_told_what_to_do(monkeypatch):
    ast.parse((INSTALLER / "bootstrap.py").read_text(), feature_version=(3, 5))
    old = SimpleNamespace(version_info=(3, 8, 10), executable="python3", exit=sys.exit)
    monkeypatch.setattr(bootstrap, "sys", old)
    with pytest.raises(SystemExit, match=r"3\.11 or later, and python3 is Python 3\.8"):
        bootstrap.main()


def test_it_needs_only_the_standard_library():
    command = [sys.executable, "-S", INSTALLER / "bootstrap.py", "--help"]
    assert "test [PYTEST ARGS]" in subprocess.check_output(command, text=True)
