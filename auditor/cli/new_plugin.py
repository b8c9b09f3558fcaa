"""`auditor new-plugin`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

_KINDS = "method, loader, transform, backbone, estimator, check or exporter."


def new_plugin(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The plugin's id, and its folder.")],
    kind: Annotated[str, typer.Option("--kind", metavar="KIND", help=_KINDS)] = "method",
) -> None:
    """Write a working plugin package, with its tests, into ./NAME."""
    from auditor.cli.terminal import say
    from auditor.engine.plugins.registry import Registry
    from auditor.tools.plugin_package import write_package

    folder = write_package(name, kind, Path(), Registry())
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    say(f'Wrote the {kind} "{name}" into ./{folder}. To install and test it:', "bold")
    say(f'  {python} -m pip install -e "./{folder}[test]"')
    say(f"  {python} -m pytest {folder}")
