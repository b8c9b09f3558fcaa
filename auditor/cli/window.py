"""The commands that open the window."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import Details, Out, PluginFiles
from auditor.engine.running.processes import start_server


def start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
    plugin_files: PluginFiles = None,
) -> None:
    if version:
        from importlib import metadata

        typer.echo(f"Confound Auditor {metadata.version('confound-auditor')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        raise typer.Exit(_launcher()())


def open_file(
    file: Annotated[Path, typer.Argument(metavar="FILE")], plugin_files: PluginFiles = None
) -> None:
    """Open the window on a table, a study, or a report as PDF or JSON."""
    if not file.exists():
        raise refusal(f'"{file}" does not exist.')
    raise typer.Exit(_launcher()(file.absolute()))


def example(
    name: Annotated[
        str,
        typer.Argument(
            metavar="[NAME]",
            help="heart, new-sites, shortcut, travelling, no-outcomes, hidden-confounder, "
            "causal-features or scans.",
        ),
    ] = "heart",
    out: Out = None,
    details: Details = False,
    plugin_files: PluginFiles = None,
) -> None:
    """Audit a built-in example.

    It opens in the window. With --out, or where there is no display, it is written to a file.
    """
    start_server()

    from auditor.api import InputError
    from auditor.cli.auditing import Outputs, audit_to_files, load_plugins
    from auditor.cli.terminal import say
    from auditor.tools.examples import example_study

    study = example_study(name)
    if not out and os.environ.get("QT_QPA_PLATFORM") != "offscreen":
        try:
            raise typer.Exit(_launcher()(study=study, run=True))
        except InputError:
            say("The window cannot open here, so the report goes to a PDF.")
    reports = tuple(out or [_unused_name(f"{name}-audit")])
    status = audit_to_files(study, load_plugins(), Outputs(reports), details=details)
    raise typer.Exit(0 if status == 3 else status)


def _launcher() -> Callable[..., int]:
    from auditor.engine.running.probes import is_headless

    if is_headless():
        raise refusal("There is no display for the window. `auditor run` needs none.")
    try:
        from auditor.gui.app import launch
    except ImportError as error:
        raise refusal(
            f"The window cannot open, because Qt does not load ({error}). `auditor doctor` says "
            "how to mend that, and `auditor run` needs no Qt."
        ) from None
    return launch


def refusal(message: str) -> Exception:
    # The API brings pandas with it, and the window must not wait for that.
    from auditor.api import InputError

    return InputError(message)


def _unused_name(stem: str) -> Path:
    names = (Path(f"{stem}{f'-{n}' if n > 1 else ''}.pdf") for n in itertools.count(1))
    return next(path for path in names if not path.exists())
