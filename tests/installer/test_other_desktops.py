"""What macOS and Windows are given. Their own tools and registry are replaced by stand-ins."""

import os
import platform
import plistlib
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import commands
import desktop_macos
import open_window
import pylnk3
import pytest
import windows_shell
from desktop_windows import WindowsDesktop, with_folder, without_folder
from PIL import Image
from platformdirs.macos import MacOS
from virtual_environment import SetUpError, VirtualEnvironment

ICONS = Path(__file__).parents[2] / "resources" / "auditor_resources" / "icons"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs HOME and symbolic links")


def installed(desktop):
    venv = VirtualEnvironment(desktop.root / "env-1")
    site = venv.folder / "Lib" / "site-packages"
    (site / "confound_auditor-7.dist-info").mkdir(parents=True)
    (site / "confound_auditor-7.dist-info/METADATA").write_text(
        "Name: confound-auditor\nVersion: 7"
    )
    (site / "auditor_resources").symlink_to(ICONS.parent)
    venv.program("auditor").parent.mkdir()
    venv.program("auditor").write_text("launcher")
    return venv


@pytest.mark.parametrize(("kind", "side"), [("png", 256), ("ico", 256), ("icns", 1024)])
def test_each_system_has_its_icon(kind, side):
    with Image.open(ICONS / f"icon.{kind}") as icon:
        assert (icon.format.lower(), icon.size) == (kind, (side, side))


@posix
def test_the_mac_application_is_an_alternative_for_toml_and_survives_a_failure(home, monkeypatch):
    def tool(command):
        if command[0] == "osacompile":
            (command[2] / "Contents" / "Resources").mkdir(parents=True)
            stock = {"CFBundleExecutable": "droplet", "CFBundleIconName": "droplet"}
            (command[2] / "Contents" / "Info.plist").write_bytes(plistlib.dumps(stock))
        return 0

    desktop = desktop_macos.MacDesktop()
    assert desktop.cache == MacOS("confound-auditor").user_cache_path
    venv = installed(desktop)
    monkeypatch.setattr(subprocess, "call", tool)
    desktop.register(venv)
    monkeypatch.setattr(subprocess, "call", lambda command: 1)
    with pytest.raises(SetUpError, match="osacompile"):
        desktop.register(venv)

    contents = home / "Applications" / "Confound Auditor.app" / "Contents"
    plist = plistlib.loads((contents / "Info.plist").read_bytes())
    assert (plist["CFBundleExecutable"], plist["CFBundleShortVersionString"]) == ("droplet", "7")
    assert "CFBundleIconName" not in plist
    assert (contents / "Resources" / f"{plist['CFBundleIconFile']}.icns").is_file()
    assert [kind["LSHandlerRank"] for kind in plist["CFBundleDocumentTypes"]] == ["Alternate"]
    desktop.unregister()
    assert not [*home.glob("Applications/*"), *home.glob(".local/bin/*")]


@posix
def test_the_applet_quotes_its_path_for_the_shell_and_for_applescript():
    script = desktop_macos.applet_script(Path("/Users/O'Neil/open window"))
    assert script.count(r'''"cd; '/Users/O'\"'\"'Neil/open window' "''') == 2
    assert "quoted form of POSIX path of study" in script


@posix
def test_windows_is_offered_the_program_and_left_as_it_was(home, monkeypatch):
    open_with = r"Software\Classes\.toml\OpenWithProgids"
    keys, path = {open_with: {"Editor.toml": ""}}, [r"%USERPROFILE%\bin;"]

    def delete_key(key):
        for name in [name for name in keys if f"{name}\\".startswith(f"{key}\\")]:
            del keys[name]

    stand_ins = {
        "set_values": lambda key, values: keys.setdefault(key, {}).update(values),
        "delete_value": lambda key, name: keys[key].pop(name),
        "delete_key": delete_key,
        "edit_path": lambda change: path.append(change(path[-1])),
        "write_shortcut": lambda file, *_: file.touch(),
        "announce": lambda: None,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(windows_shell, name, stand_in)
    for name in ("LOCALAPPDATA", "APPDATA"):
        monkeypatch.setenv(name, str(home / name))
    desktop = WindowsDesktop()
    venv = installed(desktop)
    desktop.register(venv)
    desktop.register(venv)

    assert path[1] == path[2] == f"{path[0]};{desktop.commands}"
    assert (desktop.commands / "auditor.exe").read_text() == "launcher"
    assert r"Software\Classes\.toml" not in keys
    (study,) = keys[open_with].keys() - {"Editor.toml"}
    command = keys[rf"Software\Classes\{study}\shell\open\command"][""]
    script = venv.folder / "installer" / "open_window.py"
    assert command == f'"{venv.program("pythonw")}" -I "{script}" "%1"'
    desktop.unregister()
    assert (keys, path[-1]) == ({open_with: {"Editor.toml": ""}}, path[0])
    assert not desktop.shortcut.exists()
    assert not desktop.commands.exists()


@pytest.mark.parametrize("status", [0, 2])
def test_windows_shows_why_a_launch_failed(tmp_path, monkeypatch, status):
    def program(command, stderr):
        stderr.write(" ".join(command[1:]).encode())
        return status

    shown = []
    monkeypatch.setattr(subprocess, "call", program)
    monkeypatch.setattr(os, "startfile", lambda log: shown.append(log.read_text()), raising=False)
    open_window.main(["a.toml"], tmp_path / "launch.txt")
    assert shown == [f"-I -m auditor open -- a.toml\n{open_window.ADVICE}\n"] * bool(status)


def test_a_shortcut_keeps_names_that_are_in_no_code_page(tmp_path):
    target = PureWindowsPath(r"C:\Users\Zoë 家\env-1\Scripts\pythonw.exe")
    arguments, tools = r'-I "C:\Zoë 家\open_window.py"', VirtualEnvironment(Path(sys.prefix))
    windows_shell.write_shortcut(tmp_path / "a.lnk", target, arguments, target, "About", tools)
    with (tmp_path / "a.lnk").open("rb") as file:
        link = pylnk3.Lnk(file)
    assert (link.path, link.arguments, link.description) == (str(target), arguments, "About")
    with pytest.raises(SetUpError, match="Could not write the shortcut"):
        windows_shell.write_shortcut(tmp_path / "no" / "a.lnk", target, "", target, "", tools)


@pytest.mark.parametrize(("processor", "status"), [("x86_64", 2), ("arm64", 0)])
def test_an_intel_mac_is_refused_but_can_uninstall(monkeypatch, capsys, processor, status):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: processor)
    monkeypatch.setattr(commands, "run_install_command", lambda *_: None)
    assert commands.run_command(["install"], "") == status
    assert ("Intel processor" in capsys.readouterr().err) == bool(status)
    assert commands.run_command(["uninstall"], "") == 0


def test_path_entries_are_compared_as_windows_does():
    folder = PureWindowsPath(r"C:\Zoë\bin")
    assert with_folder("", folder) == r"C:\Zoë\bin"
    assert with_folder("c:\\ZOË\\bin\\;D:", folder) == "c:\\ZOË\\bin\\;D:"
    assert without_folder(r"C:\Zoë\bin2;c:\zoë\BIN;;D:", folder) == r"C:\Zoë\bin2;;D:"
