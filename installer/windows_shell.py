"""The calls into Windows itself: the user's registry, and shortcuts."""

import contextlib
import ctypes
import importlib
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from virtual_environment import SetUpError, VirtualEnvironment

# Untyped, so that this module can be imported and checked on any system.
winreg: Any = importlib.import_module("winreg") if sys.platform == "win32" else None
_native: Any = ctypes

# pylnk3 0.4.3 writes a name outside ASCII as UTF-16, but marks it as such only if told.
_WRITE_SHORTCUT = """
import sys, pylnk3
path, target, arguments, summary, icon, folder = sys.argv[1:]
link = pylnk3.for_file(target, None, arguments, summary, icon, work_dir=folder)
for part in getattr(link.shell_item_id_list, "items", [])[2:]:
    if not part.full_name.isascii():
        part.type += " (UNICODE)"
link.save(path)
"""
_HWND_BROADCAST, _WM_SETTINGCHANGE, _SMTO_ABORTIFHUNG = 0xFFFF, 0x1A, 2
_SHCNE_ASSOCCHANGED = 0x08000000


def set_values(key: str, values: dict[str, str]) -> None:
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, key) as handle:
        for name, value in values.items():
            winreg.SetValueEx(handle, name, 0, winreg.REG_SZ, value)


def delete_value(key: str, name: str) -> None:
    with contextlib.suppress(FileNotFoundError), _open(key) as handle:
        winreg.DeleteValue(handle, name)


def delete_key(key: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        with _open(key) as handle:
            children = [winreg.EnumKey(handle, n) for n in range(winreg.QueryInfoKey(handle)[0])]
        for child in children:
            delete_key(rf"{key}\{child}")
        winreg.DeleteKey(winreg.HKEY_CURRENT_USER, key)


def edit_path(change: Callable[[str], str]) -> None:
    with _open("Environment") as handle:
        try:
            path, kind = winreg.QueryValueEx(handle, "Path")
        except FileNotFoundError:
            path, kind = "", winreg.REG_EXPAND_SZ
        winreg.SetValueEx(handle, "Path", 0, kind, change(path))


def announce() -> None:
    """Tells Explorer that PATH and the file types have changed."""
    everyone = ctypes.c_void_p(_HWND_BROADCAST)
    _native.windll.user32.SendMessageTimeoutW(
        everyone, _WM_SETTINGCHANGE, None, "Environment", _SMTO_ABORTIFHUNG, 1000, None
    )
    _native.windll.shell32.SHChangeNotify(_SHCNE_ASSOCCHANGED, 0, None, None)


def write_shortcut(
    path: Path, target: Path, arguments: str, icon: Path, summary: str, tools: VirtualEnvironment
) -> None:
    """`tools` has pylnk3, which the installer's own Python lacks."""
    command = tools.python(
        "-c", _WRITE_SHORTCUT, path, target, arguments, summary, icon, Path.home()
    )
    if subprocess.call(command):
        raise SetUpError(f'Could not write the shortcut "{path}": the cause is printed above.')


def _open(key: str) -> Any:
    return winreg.OpenKey(winreg.HKEY_CURRENT_USER, key, 0, winreg.KEY_READ | winreg.KEY_WRITE)
