"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


def _add_plugin_files(paths: list[Path] | None) -> None:
    if paths:
        from auditor.engine.plugins.origins import add_plugin_files

        add_plugin_files(paths)


One = str | None
Many = list[str] | None
Images = Annotated[
    Path | None, option("--images", "DIR", "Folder of scans, matched to rows by --subject.")
]
ImageColumn = Annotated[
    One, option("--image-column", "COL", "Column of paths to scans, relative to the table.")
]
Join = Annotated[
    list[Path] | None,
    option("--join", "FILE", "A table, .npy or .npz of more columns, matched by the subject. +"),
]
Encoding = Annotated[One, option("--encoding", "NAME", "The tables' encoding. Default: UTF-8.")]
Device = Annotated[One, option("--device", "auto|cpu|cuda|mps", "Where networks are run.")]
Assignments = Annotated[
    Many, option("--set", "ID.OPTION=VALUE", "A plugin's setting: see `auditor plugins`. +")
]
Out = Annotated[
    list[Path] | None, option("--out", "FILE", "Write the report, as .pdf, .json or .csv. +")
]
Details = Annotated[
    bool, typer.Option("--details", help="Print every finding and note, and not only the answers.")
]
# The option does its work as it is parsed, so a command needs only to declare it.
PluginFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        callback=_add_plugin_files,
        show_default=False,
        help="Load this file as a plugin. It runs with your rights. It may repeat.",
    ),
]
