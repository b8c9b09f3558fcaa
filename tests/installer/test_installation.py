"""Installing, upgrading and removing, with real environments and a stand-in for the program."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import commands
import installation
import kept_plugins
import pip
import platformdirs
import pytest
from bundle import Bundle, copy_installer, write_manifest
from desktop_linux import STUDY_TYPE, LinuxDesktop
from open_window import ADVICE
from virtual_environment import VirtualEnvironment

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="describes a Linux machine")
PROGRAM = """
import json, sys
if sys.argv[1:] == ["doctor", "--json"]:
    problem = dict(topic="Plugins", status="problem", detail="It fails.", remedy="Mend it.")
    print(json.dumps([problem | dict(subject=subject) for subject in {problems}]))
else:
    print(json.dumps(["{version}", *sys.argv[1:]]))
"""


@pytest.fixture
def user(home, tmp_path, monkeypatch, make_wheel, capfd):
    """Runs the installer. Wheels are unzipped and this pip is borrowed, which is far quicker."""

    def unzip(bundle, venv):
        venv.create(with_pip=False)
        (venv.site_packages[0] / "pip").symlink_to(Path(pip.__file__).parent)
        for name in bundle.wheels:
            with zipfile.ZipFile(bundle.folder / "wheels" / name) as wheel:
                wheel.extractall(venv.site_packages[0])

    monkeypatch.setattr(Bundle, "install_into", unzip)
    monkeypatch.setenv("PIP_NO_INDEX", "1")

    class User:
        desktop = LinuxDesktop()

        def release(self, version, problems=(), program=PROGRAM):
            folder = tmp_path / f"release {version}"
            files = {f"auditor_resources/icons/icon.{kind}": kind for kind in ("png", "svg")}
            files["auditor/__main__.py"] = program.format(version=version, problems=problems)
            make_wheel(folder / "wheels", "confound-auditor", version, files)
            copy_installer(ROOT, folder)
            write_manifest(folder)
            monkeypatch.setattr(commands, "ROOT", folder)
            return folder

        def run(self, *arguments):
            status = commands.run_command(list(map(str, arguments)), usage="")
            self.saw = "".join(capfd.readouterr())
            return status

        def auditor(self, *arguments, cwd=None):
            command = [home / ".local/bin/auditor", *arguments]
            return json.loads(subprocess.check_output(command, cwd=cwd))

        @property
        def venv(self):
            (folder,) = self.desktop.root.glob("env-*")
            return VirtualEnvironment(folder)

    user = User()
    user.release("1")
    assert user.run("install") == 0, user.saw
    return user


def test_the_command_passes_arguments_and_loads_nothing_from_beside_the_data(user, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit(9)")
    assert user.auditor("run", "a b.csv", "$HOME", cwd=tmp_path) == ["1", "run", "a b.csv", "$HOME"]
    assert json.loads(subprocess.check_output([user.desktop.opener])) == ["1"]


def test_a_launch_from_the_menu_that_fails_shows_why(user, tmp_path):
    viewer = tmp_path / "xdg-open"
    viewer.write_text('#!/bin/sh\ncat "$1"')
    viewer.chmod(0o755)

    def shown():
        variables = os.environ | {"PATH": f"{tmp_path}:{os.defpath}"}
        return subprocess.check_output([user.desktop.opener], env=variables, text=True)

    assert "auditor doctor" not in shown()
    (user.venv.site_packages[0] / "auditor/__main__.py").write_text("raise SystemExit('No Qt.')")
    assert shown() == f"No Qt.\n\n{ADVICE}\n"
    user.venv.program("python").unlink()
    assert "bin/python" in shown() and "No Qt." not in shown()
    user.run("uninstall", "--yes")
    assert not user.desktop.root.exists()


@pytest.mark.skipif(
    not all(map(shutil.which, ("gio", "update-mime-database", "update-desktop-database"))),
    reason="needs the desktop's tools",
)
def test_a_double_click_opens_a_study_and_no_other_toml(user, home):
    study, other = home / 'my "études" $1.audit.toml', home / "pyproject.toml"
    for path in (study, other):
        path.write_text("format = 1\n")

    def gio(*arguments):
        return subprocess.check_output(["gio", *arguments], text=True)

    assert STUDY_TYPE in gio("info", "-a", "standard::content-type", study)
    assert STUDY_TYPE not in gio("info", "-a", "standard::content-type", other)
    assert "confound" not in gio("mime", "application/toml") + gio("mime", "text/plain")
    assert json.loads(gio("open", study)) == ["1", "open", "--", str(study)]
    entry = user.desktop.data / "applications/confound-auditor.desktop"
    assert subprocess.check_output(["desktop-file-validate", entry]) == b""
    user.run("uninstall", "--yes")
    assert STUDY_TYPE not in gio("info", "-a", "standard::content-type", study)


def test_an_upgrade_keeps_plugins_and_what_they_need_with_their_sources_gone(
    user, make_wheel, tmp_path
):
    # The library came with release 2 only, so the user never added it.
    release = user.release("2")
    make_wheel(release / "wheels", "Old.Library", "3", {"old_library.py": "VALUE = 7"})
    write_manifest(release)
    user.run("install")
    files = {
        "mine.py": "import old_library\ndef main(): print(old_library.VALUE)",
        "mine-1.data/data/share/mine/atlas, é.txt": "atlas",
        "mine-1.data/scripts/plain": "#!python\nimport sys; print(sys.prefix)",
    }
    wheel = make_wheel(
        tmp_path, "mine", "1", files, ["old-library>=3"], "[console_scripts]\nmine = mine:main"
    )
    assert user.run("add", wheel) == 0, user.saw
    wheel.unlink()
    for version in "34":
        user.release(version)
        assert user.run("install") == 0, user.saw
        assert user.auditor() == [version]
        assert subprocess.check_output([user.venv.program("mine")]) == b"7\n"
        assert (user.venv.folder / "share/mine/atlas, é.txt").read_text() == "atlas"
        assert user.venv.folder.name in user.venv.program("plain").read_text()


def test_a_plugin_that_does_not_fit_stops_the_upgrade_until_it_is_left_behind(
    user, make_wheel, tmp_path
):
    user.run("add", make_wheel(tmp_path, "My-Plugin", "1", {}, ["confound-auditor<2"]))
    user.release("2")
    assert user.run("install") == 2
    assert "(My-Plugin) does not fit" in user.saw
    assert user.auditor() == ["1"]
    assert user.run("install", "--without", "typo") == 2
    assert "You added: my_plugin" in user.saw
    assert user.run("install", "--without", "my-plugin") == 0
    assert list(user.venv.packages()) == ["confound_auditor"]


def test_a_plugin_cannot_replace_what_the_release_came_with(user, make_wheel, tmp_path):
    assert user.run("add", make_wheel(tmp_path, "confound-auditor", "5", {})) == 2
    assert user.venv.packages()["confound_auditor"].version == "1"


def test_with_another_python_only_compiled_public_packages_are_fetched_again(
    user, make_wheel, tmp_path, monkeypatch
):
    for name, tag in {"pure": "py3-none-any", "compiled": "cp39-cp39-linux_x86_64"}.items():
        with zipfile.ZipFile(make_wheel(tmp_path, name, "1", {}, tag=tag)) as wheel:
            wheel.extractall(user.venv.site_packages[0])
    fetched = []
    monkeypatch.setattr(VirtualEnvironment, "pip", lambda _, *words: fetched.append(words[-1]))
    monkeypatch.setattr(kept_plugins, "PYTHON", "3.99")
    monkeypatch.setattr(subprocess, "call", lambda command: 0)
    new = VirtualEnvironment(tmp_path / "new")
    kept_plugins.carry_over({"pure", "compiled"}, user.venv, new, tmp_path, online=True)
    assert fetched == ["compiled==1"]
    assert [wheel.name for wheel in tmp_path.glob("kept/*")] == ["pure-1-py3-none-any.whl"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("crash", "does not start"),
        ("problem", "Problem with mine: It fails. Mend it."),
        ("damaged", "is missing or damaged"),
        ("machine", "This bundle is for Python 2."),
        ("full disk", "No space left"),
        ("interrupt", "Stopped."),
    ],
)
def test_a_failed_upgrade_leaves_the_old_one_working(user, monkeypatch, fault, message):
    program = "raise SystemExit(1)" if fault == "crash" else PROGRAM
    release = user.release("2", ["mine"] if fault == "problem" else [], program)
    manifest = release / "bundle.json"

    def fail(*_):
        raise KeyboardInterrupt if fault == "interrupt" else OSError(28, "No space left")

    if fault == "damaged":
        next(release.glob("wheels/*")).write_bytes(b"PK")
    elif fault == "machine":
        manifest.write_text(manifest.read_text().replace("Python 3.", "Python 2."))
    elif fault in ("full disk", "interrupt"):
        # The very last step, when the command already points at the new environment.
        monkeypatch.setattr(installation, "write_file", fail)
    assert user.run("install") != 0
    assert message in user.saw
    assert "Your installation is as it was" in user.saw
    assert user.auditor() == ["1"]
    assert user.venv.folder.name == "env-1"


def test_a_problem_that_was_there_before_or_is_accepted_does_not_stop_an_upgrade(user):
    user.run("uninstall", "--yes")
    for version in "23":
        user.release(version, problems=["display"])
        assert user.run("install") == 0
        assert "Problem with display" in user.saw
        assert user.auditor() == [version]
    user.release("4", problems=["another"])
    assert user.run("install", "--force") == 0
    assert user.auditor() == ["4"]


def test_a_checkout_is_bundled_first_with_the_last_choice_of_torch(user, monkeypatch):
    asked = []
    (user.release("2") / "bundle.json").unlink()

    def build(checkout, folder, torch):
        asked.append(torch)
        return Bundle(checkout, tuple(wheel.name for wheel in checkout.glob("wheels/*")))

    monkeypatch.setattr(installation, "build_bundle", build)
    assert [user.run("install", *words) for words in ([], ["--torch", "cpu"], [])] == [0, 0, 0]
    assert asked == ["auto", "cpu", "cpu"]


def test_nothing_is_taken_from_under_a_running_program_or_another_installer(user):
    import fcntl

    waiting = user.venv.python("-c", "print(flush=True); input()")
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as window:
        window.stdout.readline()
        for command in (["install"], ["uninstall", "--yes"]):
            assert user.run(*command) == 2
            assert "is running" in user.saw
        window.communicate(b"\n")
    with (user.desktop.root / "installer.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert user.run("install") == 2
        assert "Another installer" in user.saw
    assert user.auditor() == ["1"]


def test_uninstalling_needs_no_download_and_removes_only_its_own(user, home, tmp_path):
    assert user.desktop.cache == platformdirs.user_cache_path("confound-auditor")
    mine = [
        home / "a.audit.toml",
        home / ".config/confound-auditor/window.conf",
        user.desktop.root / "saved here.pdf",
        user.desktop.cache / "rescued" / "report.json",
        user.desktop.root / "env-notes" / "sites.csv",
    ]
    for path in [*mine, user.desktop.cache / "fits" / "auditor.npy"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    shutil.rmtree(tmp_path / "release 1")
    subprocess.run([home / ".local/bin/auditor-uninstall", "--yes"], check=True)
    left = {path for path in home.rglob("*") if path.is_file()}
    databases = (user.desktop.data / "mime", user.desktop.data / "applications")
    assert {path for path in left if not any(map(path.is_relative_to, databases))} == set(mine)
    assert not any(b"confound" in path.read_bytes() for path in left)


def test_another_programs_auditor_command_is_left_alone(user, home):
    command = home / ".local/bin/auditor"
    command.write_text("theirs")
    user.release("2")
    assert user.run("install") == 0
    assert "belongs to another program" in user.saw
    user.run("uninstall", "--yes")
    assert command.read_text() == "theirs"
