"""What the bootstrap script can do: audit the example, test, lint, and install for the user."""

import io
import os
import platform
import subprocess
import sys
from pathlib import Path

from checkout import Checkout
from install_commands import COMMANDS, run_install_command
from system_packages import DISPLAYS, QT_OFFSCREEN, QT_WINDOW, has_display, provide_qt
from virtual_environment import SetUpError

ROOT = Path(__file__).resolve().parent.parent
_LINTERS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("mypy",),
    ("lint-imports",),
)


def run_command(arguments: list[str], usage: str) -> int:
    """The exit status: the command's own, or 2 if it could not be started."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    checkout = Checkout(ROOT)
    try:
        if arguments[:1] not in (["uninstall"], ["-h"], ["--help"]):
            refuse_intel_mac()
        match arguments:
            case []:
                return audit_example(checkout)
            case ["test", *options]:
                return run_tests(checkout, options)
            case ["lint"]:
                return lint(checkout)
            case [command, *_] if command in COMMANDS:
                run_install_command(arguments, ROOT)
                return 0
            case ["-h" | "--help"]:
                print(usage)
                return 0
            case _:
                raise SetUpError(f'There is no command "{" ".join(arguments)}".\n\n{usage}')
    except SetUpError as error:
        print(error, file=sys.stderr)
        return 2
    except OSError as error:
        print(f"{error}\nCheck the free disk space and that you may write there.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to carry on.", file=sys.stderr)
        return 130


def refuse_intel_mac() -> None:
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        raise SetUpError(
            "Confound Auditor cannot be installed on a Mac with an Intel processor: it needs torch "
            "2.10 or later, and the last build for those is 2.2. Use a Mac with Apple silicon, "
            "Linux or Windows. If this Mac has Apple silicon, this Python is an Intel one that "
            "runs under Rosetta: run the installer with an arm64 Python."
        )


def audit_example(checkout: Checkout) -> int:
    variables = dict(os.environ)
    # Qt is looked at first, so that any question comes before the long download.
    if sys.platform == "linux" and not (has_display() and provide_qt(QT_WINDOW)):
        print("No window can open here, so the example goes to a PDF.", flush=True)
        for name in (*DISPLAYS, "QT_QPA_PLATFORM"):
            variables.pop(name, None)
    checkout.set_up(dev=False)
    auditor = checkout.program("auditor")
    print(f"Auditing the example. For your own data, run {auditor}", flush=True)
    return subprocess.call([auditor, "example"], env=variables)


def run_tests(checkout: Checkout, options: list[str]) -> int:
    if not provide_qt(QT_OFFSCREEN):
        raise SetUpError("The tests need Qt's system libraries. Install them, and try again.")
    checkout.set_up(dev=True)
    return subprocess.call([checkout.program("pytest"), *options], cwd=checkout.root)


def lint(checkout: Checkout) -> int:
    """Runs every linter, even after one has failed."""
    checkout.set_up(dev=True)
    failed = []
    for name, *options in _LINTERS:
        command = " ".join([name, *options])
        print(f"$ {command}", flush=True)
        if subprocess.call([checkout.program(name), *options], cwd=checkout.root):
            failed.append(command)
    if failed:
        print(f"Failed: {'; '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0
