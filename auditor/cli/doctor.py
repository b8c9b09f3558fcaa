"""`auditor doctor`. It prints without `terminal`, which needs the libraries under examination."""

import io
import itertools
import json
import sys
from dataclasses import asdict
from typing import Annotated

import typer

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Check versions, devices, Qt and plugins, and say how to mend each problem.

    The exit status is 1 if there is a problem.
    """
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
