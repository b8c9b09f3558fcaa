"""The option `--plugin FILE`."""

from pathlib import Path
from typing import Annotated

import typer


def _use(paths: list[Path] | None) -> None:
    if paths:
        from auditor.engine.plugins.origins import add_plugin_files

        add_plugin_files(paths)


# The option does its work as it is parsed, so a command needs only to declare it.
PluginFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        callback=_use,
        show_default=False,
        help="Load this file as a plugin. It runs with your rights. It may repeat.",
    ),
]
