"""The predictions file: one line per predicted row, method and split."""

from pathlib import Path
from typing import Any, get_args

import pandas as pd

from auditor.api import Arrays, SplitKind
from auditor.engine.audit.result import Audit
from auditor.engine.files import write_atomically

_OUTPUTS = ("prediction", "input_effect", "confounder_effect", "residual_effect", "marginalised")


def public_outputs(outputs: Arrays) -> Arrays:
    """Those that are written to a file, which a model's features are not."""
    return {name: outputs[name] for name in _OUTPUTS if name in outputs}


def output_columns(outputs: Arrays, classes: tuple[str, ...]) -> dict[str, Any]:
    """A model's public outputs as columns. A class follows a prefix, so it is never a formula."""
    columns: dict[str, Any] = {}
    for name, values in public_outputs(outputs).items():
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {f"{name}_{label}": values[:, k] for k, label in enumerate(classes)}
    return columns


def predictions_frame(audit: Audit) -> pd.DataFrame:
    frames = []
    for request, predictions in audit.predictions.items():
        for kind in get_args(SplitKind):
            rows = predictions.rows(kind)
            if not request.is_plain or not len(rows):
                continue
            names = [name for name in _OUTPUTS if name in predictions.fits[0].outputs]
            outputs = {name: predictions.output(kind, name) for name in names}
            keys = {"row": audit.row[rows], "method": request.method, "split": kind}
            frame = pd.DataFrame(keys | output_columns(outputs, audit.classes))
            frames.append(frame.sort_values("row"))
        if request.is_plain and predictions.fits and (new := predictions.fits[0].unlabelled):
            keys = {"row": new.row, "method": request.method, "split": "unlabelled"}
            frame = pd.DataFrame(keys | output_columns(new.outputs, audit.classes))
            frames.append(frame.dropna())
    if not frames:
        return pd.DataFrame(columns=["row", "method", "split", "prediction"])
    return pd.concat(frames, ignore_index=True)


def save_predictions(audit: Audit, path: Path) -> None:
    write_atomically(path, predictions_frame(audit).to_csv(index=False).encode())
