"""A fitted model as one safetensors file, with its description as JSON in the header."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from auditor.api import Dataset, InputError, Method, ModelState, Record, Task
from auditor.engine.files import check_format, first_problem
from auditor.engine.reading import Kind

SUFFIX = ".safetensors"
_HEADER_KEY = "confound-auditor"


class ModelCard(Record):
    """What is needed to read new rows as the training rows were read."""

    format: Literal[1] = 1
    method: str
    method_version: str
    task: Task
    classes: tuple[str, ...]
    subject: str | None
    covariates: dict[str, Kind]
    confounders: dict[str, Kind]
    levels: dict[str, tuple[str, ...]]
    """The common levels of each category, to which other spellings are matched."""
    image_settings: dict[str, dict[str, Any]] | None
    """The image loader's settings, with the working grid. None for a model of a table."""
    description: dict[str, Any]


@dataclass(frozen=True)
class SavedModel:
    card: ModelCard
    state: ModelState
    notes: tuple[str, ...] = ()
    """For whoever saves it: which method it is, and what was kept out of it. Not in the file."""

    def to_bytes(self) -> bytes:
        tensors = {name: np.ascontiguousarray(a) for name, a in self.state.tensors.items()}
        return safetensors.numpy.save(tensors, {_HEADER_KEY: self.card.model_dump_json()})


def describe_model(
    method: Method, state: ModelState, train: Dataset, image_settings: dict[str, Any] | None
) -> SavedModel:
    columns = {str(name): values for frame in (train.x, train.z) for name, values in frame.items()}
    counts = {name: v.value_counts() for name, v in columns.items() if v.dtype == "category"}
    kinds: dict[str, Kind] = {k: "categorical" if k in counts else "numeric" for k in columns}
    card = ModelCard(
        method=method.id,
        method_version=method.version,
        task=train.task,
        classes=train.classes,
        subject=train.roles.subject,
        covariates={name: kinds[name] for name in train.x.columns},
        confounders={name: kinds[name] for name in train.z.columns},
        # A level of one row may be an id.
        levels={name: tuple(rows.index[rows > 1][:250]) for name, rows in counts.items()},
        image_settings=image_settings,
        description=state.description,
    )
    return SavedModel(card, state)


def load_model(path: Path) -> SavedModel:
    if not path.is_file():
        raise InputError(f'"{path}" does not exist.')
    try:
        with safetensors.safe_open(path, "numpy") as file:
            content = json.loads((file.metadata() or {}).get(_HEADER_KEY, "null"))
        check_format(path, content, "model that Confound Auditor saved", newest=1)
        card = ModelCard.model_validate(content)
        return SavedModel(card, ModelState(card.description, safetensors.numpy.load_file(path)))
    except ValidationError as error:
        raise InputError(f'The model "{path}" is damaged at {first_problem(error)}') from None
    except (safetensors.SafetensorError, json.JSONDecodeError, OSError) as error:
        raise InputError(
            f'"{path}" is not a whole {SUFFIX} file as `auditor run --save-model` writes: {error}'
        ) from None
