"""`auditor predict`."""

from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.plugin_option import PluginFiles
from auditor.cli.run import Assignments, Device, Encoding, ImageColumn, Images, One, option


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file from `auditor run --save-model`.")
    ],
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help="Tables of new rows.")],
    out: Annotated[Path, option("--out", "FILE.csv", "Where to write the predictions.")],
    images: Images = None,
    image_column: ImageColumn = None,
    subject: Annotated[
        One,
        option("--subject", "COL", "An id to write beside each prediction. It also finds images."),
    ] = None,
    assignments: Assignments = None,
    device: Device = None,
    encoding: Encoding = None,
    plugins: PluginFiles = None,
) -> None:
    """Apply a saved model to new rows or scans."""
    given = locals()
    names = ("images", "image_column", "subject", "device", "encoding")
    choices = {name: given[name] for name in names if given[name] is not None}

    from auditor.cli import terminal
    from auditor.cli.assignments import parse_assignments
    from auditor.cli.auditing import Outputs
    from auditor.engine.deploy.deployment import apply_model
    from auditor.engine.deploy.saved_models import load_model
    from auditor.engine.files import write_atomically
    from auditor.engine.plugins.registry import Registry
    from auditor.engine.running.workers import open_workers
    from auditor.engine.study import revise
    from auditor.engine.study.study_file import starting_study

    registry, saved = Registry(), load_model(model)
    choices["settings"] = parse_assignments(assignments or [], registry)
    study = revise(starting_study(data), choices)
    Outputs(predictions=out).check(study, registry)
    with open_workers() as workers, terminal.progress_bar() as progress:
        applied = apply_model(saved, study, registry, workers, progress)
    write_atomically(out, applied.predictions.to_csv(index=False).encode())
    for note in applied.notes:
        terminal.say(note, "dim")
    terminal.show_unmatched(applied.matching)
    terminal.say(f"Wrote {len(applied.predictions):,} predictions to {out}")
