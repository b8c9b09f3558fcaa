"""The commands that look after the installation: `cache`, `plugins`, `new-plugin` and `doctor`."""

import inspect
import io
import itertools
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import PluginFiles

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}
_KINDS = "method, loader, transform, backbone, estimator, check, remedy or exporter."


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete everything in it.")] = False,
) -> None:
    """Show or clear the cache of resampled scans and finished results."""
    from auditor.cli.terminal import say
    from auditor.engine.running.caches import cache_root, cache_sizes, clear_caches

    if clear:
        clear_caches()
    sizes = cache_sizes()
    say(f"{cache_root()}: {sum(sizes.values()) / 1e6:,.1f} MB")
    for name, size in sizes.items():
        say(f"  {name}: {size / 1e6:,.1f} MB")


def plugins(plugin_files: PluginFiles = None) -> None:
    """List the plugins with their settings, and why any failed to load."""
    from auditor.cli.terminal import say
    from auditor.engine.plugins.declarations import PLURALS, shown_settings
    from auditor.engine.plugins.registry import Registry

    registry = Registry()
    for kind, plural in PLURALS.items():
        say(plural.capitalize(), "bold")
        for entry in (entry for entry in registry.entries if entry.kind == kind):
            plugin = entry.plugin
            say(f"  {plugin.id}: {plugin.title} ({entry.package} {entry.package_version})", "cyan")
            if plugin.__doc__:
                say(f"    {' '.join(inspect.cleandoc(plugin.__doc__).split())}")
            model = plugin.settings_model()
            defaults = model().model_dump(mode="json")
            for name, field in shown_settings(model).items():
                value = json.dumps(defaults.get(name), ensure_ascii=False)
                say(f"    {plugin.id}.{name}={value}  {field.description or ''}", "dim")
    if registry.disabled:
        say("Disabled in the window's plugin manager", "bold")
        say(f"  {', '.join(registry.disabled)}")
    if registry.failures:
        say("Failed to load", "bold red")
    for name, cause in registry.failures.items():
        say(f"  {name}: {cause}")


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


def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Check versions, devices, Qt and plugins, and say how to mend each problem.

    The exit status is 1 if there is a problem.
    """
    # It prints without `terminal`, which needs the libraries under examination.
    from auditor.tools.doctor import examine

    found = examine()
    problems = sum(diagnosis.status == "problem" for diagnosis in found)
    if as_json:
        typer.echo(json.dumps([asdict(diagnosis) for diagnosis in found], indent=1))
        raise typer.Exit(1 if problems else 0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for topic, group in itertools.groupby(found, lambda diagnosis: diagnosis.topic):
        typer.secho(topic, bold=True)
        for diagnosis in group:
            status = typer.style(f"{diagnosis.status:<8}", fg=_COLOURS[diagnosis.status])
            typer.echo(f"  {status} {_plain(f'{diagnosis.subject}: {diagnosis.detail}')}")
            if diagnosis.remedy:
                typer.echo(f"{'':11}{_plain(diagnosis.remedy)}")
    typer.secho(f"\nProblems found: {problems or 'none'}.", bold=True)
    raise typer.Exit(1 if problems else 0)


def _plain(text: str) -> str:
    """A plugin's message may hold line breaks and control sequences."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
