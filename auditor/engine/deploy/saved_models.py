"""A fitted model as one safetensors file, with its description as JSON in the header."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import Field, ValidationError

from auditor.api import InputError, ModelState, Record, TaskName, format_names
from auditor.engine.data.reading import Kind
from auditor.engine.deploy.saved_columns import SavedColumn
from auditor.engine.deploy.saved_score import Files, SavedScore
from auditor.engine.deploy.saved_sites import SavedEnvironment, SavedTarget
from auditor.engine.files import check_format, first_problem

SUFFIX = ".safetensors"
_HEADER_KEY = "confound-auditor"
_PREPARATION = "preparation/"
"""Starts the names of the loader's tensors, which lie in one file with the method's."""
_TRANSFORM, _REMEDY, _FILE = "transform/{}/", "remedy/", "file/"


class SavedTransform(Record):
    id: str
    version: str
    description: dict[str, Any]


class SavedRemedy(Record):
    id: str
    version: str
    model: str
    """The id of the method that it mends, or the name of the user's own model."""
    replaces_model: bool
    serves: tuple[str, ...] = ()
    """The environments that it was fitted for. Empty if it serves any."""
    formula: str | None = None
    """Where one holds for every environment."""
    description: dict[str, Any]


class ModelCard(Record):
    """What is needed to read new rows as the training rows were read."""

    format: Literal[2] = 2
    method: str | None
    """None where the remedy holds a model of its own, or mends the user's."""
    method_version: str | None
    task: TaskName
    classes: tuple[str, ...]
    grades: tuple[str, ...] = ()
    """The labels of an ordinal target in words, for which 0, 1, 2 and so on stand."""
    subject: str | None
    covariates: dict[str, SavedColumn]
    confounders: dict[str, SavedColumn]
    required: tuple[str, ...] = ()
    """The confounders that new rows must have."""
    knows_readings: bool = True
    """False for a model of format 1, which kept only each column's kind and common levels."""
    takes_images: bool
    settings: dict[str, dict[str, Any]]
    """By loader, settings that it is run with. Those that the user gives go on top."""
    table_settings: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """`Table.settings`, which the loaders are given back."""
    preparation: dict[str, Any] | None = None
    """The description in `Table.preparation`."""
    transforms: tuple[SavedTransform, ...] = ()
    description: dict[str, Any]
    remedy: SavedRemedy | None = None
    uses_torch: bool = False
    """Whether it was fitted with torch, as a model inside a remedy may have been."""
    score: SavedScore | None = None
    """The user's own model, where the remedy needs its predictions."""
    environment: SavedEnvironment | None = None
    """Where a transform or the remedy needs each row's."""
    target: SavedTarget | None = None
    """Where the remedy needs a few outcomes."""
    weight: str | None = None
    """The study's column of sampling weights, if it `learns_from_site`."""
    learns_from_site: bool = False
    """Whether a transform or the remedy adapts to the rows or the outcomes that it is given."""

    def worded(self, formula: str) -> str:
        """A remedy's formula, with what it gives and what it takes."""
        of = f' of "{self.classes[1]}"' if len(self.classes) == 2 else ""
        text = f"The mended {'probability' if self.classes else 'prediction'}{of} = {formula}"
        given = self.score.expression if self.score else "the model's own prediction"
        if len(self.classes) > 2:
            return f"{text}. The inputs are {given} for {format_names(self.classes, most=50)}."
        letter = "p" if re.search(r"\bp\b", formula) else "s"
        return f"{text}, where {letter} is {given}."


@dataclass(frozen=True)
class SavedModel:
    card: ModelCard
    state: ModelState
    preparation: ModelState | None = None
    """What the loader did to the training rows' arrays."""
    notes: tuple[str, ...] = ()
    """For whoever saves it: which method it is, and what was kept out of it. Not in the file."""
    transforms: tuple[ModelState, ...] = ()
    """The state of each of `card.transforms`."""
    remedy: ModelState | None = None
    files: Files = field(default_factory=dict)
    """Of the user's own model."""

    def to_bytes(self) -> bytes:
        parts = {"": self.state} | ({_PREPARATION: self.preparation} if self.preparation else {})
        parts |= {_TRANSFORM.format(at): state for at, state in enumerate(self.transforms)}
        parts |= {_FILE: ModelState({}, self.files), _REMEDY: self.remedy or ModelState({}, {})}
        tensors = {start + k: a for start, part in parts.items() for k, a in part.tensors.items()}
        tensors = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
        return safetensors.numpy.save(tensors, {_HEADER_KEY: self.card.model_dump_json()})


class _FirstCard(Record):
    """The keys of format 1 that have changed since."""

    covariates: dict[str, Kind]
    confounders: dict[str, Kind]
    levels: dict[str, tuple[str, ...]]
    image_settings: dict[str, dict[str, Any]] | None


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    rest = {key: value for key, value in content.items() if key not in _FirstCard.model_fields}
    old = _FirstCard(**{key: value for key, value in content.items() if key not in rest})

    def columns(kinds: dict[str, Kind]) -> dict[str, SavedColumn]:
        return {n: SavedColumn(kind=k, levels=old.levels.get(n, ())) for n, k in kinds.items()}

    return rest | {
        "format": 2,
        "covariates": columns(old.covariates),
        "confounders": columns(old.confounders),
        "knows_readings": False,
        "takes_images": old.image_settings is not None,
        "settings": old.image_settings or {},
    }


def load_model(path: Path) -> SavedModel:
    if not path.is_file():
        raise InputError(f'"{path}" does not exist.')
    try:
        with safetensors.safe_open(path, "numpy") as file:
            content = json.loads((file.metadata() or {}).get(_HEADER_KEY, "null"))
        check_format(path, content, "model that Confound Auditor saved", newest=2)
        card = ModelCard(**(_from_format_1(content) if content["format"] == 1 else content))
        tensors = safetensors.numpy.load_file(path)
    except ValidationError as error:
        raise InputError(f'The model "{path}" is damaged at {first_problem(error)}') from None
    except (safetensors.SafetensorError, json.JSONDecodeError, OSError) as error:
        raise InputError(
            f'"{path}" is not a whole {SUFFIX} file as `auditor run --save-model` writes: {error}'
        ) from None

    def part(start: str, description: dict[str, Any]) -> ModelState:
        names = [name for name in tensors if name.startswith(start)]
        return ModelState(description, {k.removeprefix(start): tensors.pop(k) for k in names})

    preparation = None if card.preparation is None else part(_PREPARATION, card.preparation)
    steps = [part(_TRANSFORM.format(at), t.description) for at, t in enumerate(card.transforms)]
    remedy = part(_REMEDY, card.remedy.description) if card.remedy else None
    files = part(_FILE, {}).tensors
    if card.score and card.score.file and set(card.score.file.names) != set(files):
        raise InputError(
            f'The model "{path}" is damaged: it lacks the file of "{card.score.name}".'
        )
    if not (card.method or (card.remedy and (card.remedy.replaces_model or card.score))):
        raise InputError(f'The model "{path}" is damaged: it names no method.')
    state = part("", card.description)
    return SavedModel(card, state, preparation, (), tuple(steps), remedy, files)
