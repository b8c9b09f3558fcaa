"""The options of `auditor run`, `verify` and `predict`. `auditing` does their work."""

from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import (
    Assignments,
    Details,
    Device,
    Encoding,
    ImageColumn,
    Images,
    Join,
    Many,
    One,
    Out,
    PluginFiles,
    option,
)
from auditor.engine.running.processes import start_server


def run(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...", help="A table, one table per environment, or a study."),
    ],
    target: Annotated[One, option("--target", "COL", "The column to predict.")] = None,
    task: Annotated[
        One, option("--task", "KIND", "binary, multiclass, ordinal, count, continuous or survival.")
    ] = None,
    positive: Annotated[
        Many, option("--positive", "LEVEL", "A positive level; makes the target binary. +")
    ] = None,
    event: Annotated[
        One, option("--event", "COL", "The target is a time, censored where this column is 0.")
    ] = None,
    horizon: Annotated[
        One, option("--horizon", "T", "Models predict the event by this time.")
    ] = None,
    weight: Annotated[One, option("--weight", "COL", "Each row's sampling weight.")] = None,
    environment: Annotated[
        Many, option("--environment", "COL", "Each row's hospital or scanner. Two are crossed. +")
    ] = None,
    bins: Annotated[
        One,
        option("--bin", "RULE", "Bin the environment: year, month, a count, or edges as 40,60."),
    ] = None,
    holdout: Annotated[
        Many,
        option("--holdout", "LEVEL", "Never train on this environment. Default: each in turn. +"),
    ] = None,
    time: Annotated[
        One, option("--time", "COL", "Orders the rows. Models then learn only from the past.")
    ] = None,
    where: Annotated[
        Many, option("--where", "'COL OP VALUE'", "Keep only rows such as 'age >= 18'. +")
    ] = None,
    subject: Annotated[
        One, option("--subject", "COL", "Keep each subject's rows on one side of every split.")
    ] = None,
    units: Annotated[
        One, option("--units", "rows", "Take rows as independent. Default: look for days or wards.")
    ] = None,
    confounders: Annotated[
        Many, option("--confounder", "COL", "A suspected confounder, to control for. +")
    ] = None,
    orthogonalise: Annotated[
        Many, option("--orthogonalise", "COL", "A confounder whose mediated effect goes too. +")
    ] = None,
    subgroups: Annotated[
        Many, option("--subgroup", "COL", "Groups to compare. It stays an input. +")
    ] = None,
    covariates: Annotated[
        Many, option("--covariate", "COL", "An input. Default: a table's untagged columns. +")
    ] = None,
    causal: Annotated[
        Many, option("--causal", "COL", "A covariate that causes the target. +")
    ] = None,
    arguably_causal: Annotated[
        Many, option("--arguably-causal", "COL", "A covariate that may cause it. +")
    ] = None,
    anti_causal: Annotated[
        Many, option("--anti-causal", "COL", "A covariate that the target causes. +")
    ] = None,
    ignore: Annotated[Many, option("--ignore", "COL", "Leave this column out. +")] = None,
    categorical: Annotated[Many, option("--categorical", "COL", "Read it as categories. +")] = None,
    numeric: Annotated[Many, option("--numeric", "COL", "Read it as numbers. +")] = None,
    images: Images = None,
    image_column: ImageColumn = None,
    atlas: Annotated[
        Path | None, option("--atlas", "FILE", "A label image, whose regions summarise the scans.")
    ] = None,
    join: Join = None,
    predictions: Annotated[
        Many, option("--prediction", "COL", "The output of a model that you already have. +")
    ] = None,
    scale: Annotated[
        Many,
        option("--scale", "COL=KIND", "It holds a probability, percent, logit, score or class. +"),
    ] = None,
    classes: Annotated[
        Many, option("--classes", "LEVEL", "The order of its outputs, or of ordinal grades. +")
    ] = None,
    embedding: Annotated[
        Many, option("--embedding", "COL", "That model's features, by name or as 'emb_*'. +")
    ] = None,
    models: Annotated[
        list[Path] | None, option("--model", "FILE", "An XGBoost .json or .ubj, or an .onnx. +")
    ] = None,
    layer: Annotated[
        One, option("--layer", "NAME", "The network's layer to refit. Default: the last hidden.")
    ] = None,
    trained_on: Annotated[
        One, option("--trained-on", "none|training|all", "Which of these rows it was trained on.")
    ] = None,
    threshold: Annotated[
        Many, option("--threshold", "T", "Where you act: a probability, or a score's value. +")
    ] = None,
    require: Annotated[
        Many, option("--require", "'auc>=0.7'", "What the model must achieve at a site. +")
    ] = None,
    preset: Annotated[
        One, option("--preset", "quick|standard|thorough", "How much runs by default.")
    ] = None,
    transforms: Annotated[
        Many, option("--transform", "ID", "Change the inputs before each fit. +")
    ] = None,
    methods: Annotated[
        Many, option("--method", "ID", "Or a family, or all. Default: chosen from the data. +")
    ] = None,
    checks: Annotated[Many, option("--check", "ID", "Default: every check that applies. +")] = None,
    estimator: Annotated[One, option("--estimator", "ID", "Default: crossfit.")] = None,
    assignments: Assignments = None,
    plugin_files: PluginFiles = None,
    seed: Annotated[int | None, option("--seed", "N", "Default: 0.")] = None,
    device: Device = None,
    encoding: Encoding = None,
    out: Out = None,
    predictions_file: Annotated[
        Path | None, option("--predictions", "FILE.csv", "Write every out-of-sample prediction.")
    ] = None,
    maps: Annotated[
        Path | None, option("--maps", "DIR", "Write the maps of scans there, as NIfTI files.")
    ] = None,
    save_study: Annotated[
        Path | None, option("--save-study", "FILE.toml", "Write these choices, to repeat them.")
    ] = None,
    save_model: Annotated[
        Path | None,
        option("--save-model", "FILE.safetensors", "Keep the mended model, for `predict`."),
    ] = None,
    remedy: Annotated[
        One, option("--remedy", "ID", "Also audit the model after it, and save it so.")
    ] = None,
    scheduler: Annotated[
        One, option("--scheduler", "ADDRESS", "Run the fits and checks on this Dask cluster.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no earlier result.")] = False,
    details: Details = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would run, and stop.")
    ] = False,
    fail_on_concern: Annotated[
        bool, typer.Option("--fail-on-concern", help="Exit with status 3 if there is a concern.")
    ] = False,
) -> None:
    """Audit data, or repeat a study, with no display.

    Options marked + may repeat. With a study, options replace its choices.
    """
    given = dict(locals())
    start_server()

    from auditor.cli import auditing

    registry = auditing.load_plugins()
    study = auditing.study_from(data, given, registry)
    if dry_run:
        auditing.show_workload(study, registry)
        return
    outputs = auditing.Outputs(tuple(out or ()), predictions_file, save_study, save_model)
    status = auditing.audit_to_files(
        study, registry, outputs, scheduler=scheduler, fresh=fresh, details=details
    )
    raise typer.Exit(0 if status == 3 and not fail_on_concern else status)


def verify(
    file: Annotated[Path, typer.Argument(metavar="REPORT", help="A PDF or JSON report.")],
    data: Annotated[
        list[Path] | None, option("--data", "FILE", "Where each table is now, in order. +")
    ] = None,
    images: Annotated[Path | None, option("--images", "DIR", "Where the scans are now.")] = None,
    join: Annotated[
        list[Path] | None, option("--join", "FILE", "Where each joined file is now, in order. +")
    ] = None,
    models: Annotated[
        list[Path] | None, option("--model", "FILE", "Where each model file is now, in order. +")
    ] = None,
    assignments: Assignments = None,
    plugin_files: PluginFiles = None,
    where: Annotated[
        Many, option("--where", "'COL OP VALUE'", "All the filters, if the report withheld ids. +")
    ] = None,
    device: Device = None,
    out: Out = None,
) -> None:
    """Run a report's audit again, and compare data, numbers and outcomes.

    Exits with status 4 if they differ. Options marked + may repeat.
    """
    start_server()

    from auditor.cli.auditing import verify_report

    moved: dict[str, object] = {"files": data, "images": images, "models": models, "join": join}
    moved |= {"where": where, "device": device}
    raise typer.Exit(0 if verify_report(file, moved, assignments or [], tuple(out or ())) else 4)


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier report, PDF or JSON.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The later report.")],
    old_model: Annotated[
        One, option("--old-model", "NAME", "The model to take from OLD. Default: by its name.")
    ] = None,
    new_model: Annotated[One, option("--new-model", "NAME", "The model to take from NEW.")] = None,
    out: Annotated[
        list[Path] | None, option("--out", "FILE", "Write the comparison, as .pdf or .json. +")
    ] = None,
    assignments: Assignments = None,
    plugin_files: PluginFiles = None,
) -> None:
    """Set two reports side by side: their studies, answers and scores.

    It reads no data and runs no audit. Options marked + may repeat.
    """
    from auditor.cli.auditing import compare_files

    compare_files(old, new, (old_model, new_model), assignments or [], tuple(out or ()))


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file from `auditor run --save-model`.")
    ],
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help="Tables of new rows.")],
    out: Annotated[Path, option("--out", "FILE.csv", "Where to write the predictions.")],
    images: Images = None,
    image_column: ImageColumn = None,
    join: Join = None,
    subject: Annotated[
        One,
        option("--subject", "COL", "An id to write beside each prediction. It also finds images."),
    ] = None,
    environment: Annotated[
        Many, option("--environment", "COL", "Each row's site, if needed. Default: as in training.")
    ] = None,
    target: Annotated[
        One, option("--target", "COL", "A few outcomes, if needed. Default: as in training.")
    ] = None,
    event: Annotated[
        One, option("--event", "COL", "How their times ended, if needed. Default: as in training.")
    ] = None,
    weight: Annotated[
        One, option("--weight", "COL", "Sampling weights, if needed. Default: as in training.")
    ] = None,
    assignments: Assignments = None,
    device: Device = None,
    encoding: Encoding = None,
    plugins: PluginFiles = None,
) -> None:
    """Apply a saved model to new rows or scans."""
    given = dict(locals())
    start_server()

    from auditor.cli.auditing import predict_to_file

    predict_to_file(model, data, given, out)
