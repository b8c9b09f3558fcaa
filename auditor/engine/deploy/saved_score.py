"""What a saved remedy keeps of the user's own model, and how it gets that model's predictions."""

import tempfile
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, field_validator

from auditor.api import Floats, InputError, ModelInputs, ModelOutput, Record, Table, format_names
from auditor.api.networks import ScanPreparation
from auditor.engine.data.spellings import LIST_AS_MISSING
from auditor.engine.deploy.saved_columns import Marks, SavedColumn
from auditor.engine.models.output_reading import TOPS, OutputReading, within
from auditor.engine.models.user_models import column_numbers, reader_for
from auditor.engine.plugins.registry import configure
from auditor.engine.running.context import JobContext

Files = dict[str, NDArray[np.uint8]]
"""The bytes of a model's file and of its parts, by their names in `ModelFile.names`."""

_SCALES: dict[str | None, str] = {
    "probability": "probabilities, from 0 to 1",
    "percent": "percentages, from 0 to 100",
    "logit": "log-odds",
}
_FEWEST_TO_SHOW_A_SCALE = 10


class ModelFile(Record):
    """How the user's model file is run."""

    names: tuple[str, ...] = Field(min_length=1)
    """The file's, and then those of its parts."""
    order: tuple[str, ...]
    """As `ModelInputs.order`."""
    settings: dict[str, Any]
    """Those of its reader."""
    preparation: ScanPreparation | None
    """None if it reads no scans."""
    needs_whole_table: bool = False
    """Whether its reader works out from the rows something that the file does not say."""

    @field_validator("names")
    @classmethod
    def _stay_in_one_folder(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            path = PurePosixPath(name)
            if not path.parts or path.is_absolute() or ".." in path.parts or set(name) & set("\\:"):
                raise ValueError(f'"{name}" is not a file in the folder of a model')
        return names

    def run(self, files: Files, inputs: ModelInputs, context: JobContext) -> ModelOutput:
        """By the reader of its ending, so a file that could run code is refused as ever."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name in self.names:
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                files[name].tofile(Path(folder, name))
            path = Path(folder, self.names[0])
            kind = reader_for(path, context.registry)
            output = configure(kind, {kind.id: self.settings}).predict(path, inputs, context)
        context.notes += ModelOutput.of(output).notes
        return ModelOutput.of(output)


class SavedScore(Record):
    """The user's own model: a column of predictions, one for each class, or a file."""

    name: str
    columns: dict[str, SavedColumn]
    """Those that hold its outputs, in their order, or else the inputs of `file`."""
    file: ModelFile | None = None
    reading: OutputReading
    labels: SavedColumn | None = None
    """Where it gives classes or bands, their names. They are the outputs of `reading`."""

    @property
    def description(self) -> str:
        """What it takes from new rows, to follow "needs"."""
        scale = None if self.file else _SCALES.get(self.reading.kind)
        parts = ["the scans"] if self.file and self.file.preparation else []
        if self.columns:
            parts.append(f"the column {format_names(self.columns)}")
        return " and ".join(parts) + (f" ({scale})" if scale else "")

    @property
    def expression(self) -> str:
        """Its prediction in terms of what it gives, for use in a formula."""
        reading, own = self.reading, f'"{self.name}"'
        if self.labels and np.ndim(reading.meanings) == 1:
            pairs = zip(self.labels.levels, reading.meanings, strict=True)
            return ", ".join(f'{value:g} where {own} is "{level}"' for level, value in pairs)
        if self.file or self.labels or len(self.columns) > 1:
            return f"the prediction of {own}"
        forms: dict[str | None, str] = {
            "percent": f"{own} / 100",
            "logit": f"1 / (1 + exp(-{own}))",
        }
        value = forms.get(reading.kind, own)
        if reading.meanings and np.ravel(reading.meanings)[0] > 0:
            return f"-{value}" if reading.kind == "score" else f"1 - {value}"
        return value

    @property
    def doubt(self) -> str | None:
        """A warning that holds for any new rows."""
        if not (self.file and self.file.needs_whole_table):
            return None
        return (
            f'The file of "{self.name}" does not say how all of its inputs were coded, so that is '
            "worked out from the rows. It is right only for a table that is as complete as the "
            "audited one, with the same levels."
        )

    def predict(
        self, table: Table, files: Files, marks: Marks, context: JobContext
    ) -> tuple[Floats, list[str]]:
        """As `Predictions.scored`, with NaN where it gives nothing, and any warnings."""
        warnings = [self.doubt] if self.doubt else []
        values: Any
        if self.file:
            values = self.file.run(files, self._inputs(table, marks), context).values
            values = values[:, 0] if values.shape[1:] == (1,) else values
        else:
            read = [column.read_from(table, name, marks) for name, column in self.columns.items()]
            values = read[0] if len(read) == 1 else np.column_stack(read)
        if self.labels:
            if self.file:
                values, _ = self.labels.read(
                    pd.Series(values, name=self.name), self.labels.notation
                )
            codes = pd.Index(self.labels.levels).get_indexer(values.astype(object))
            meanings = np.array(self.reading.meanings)
            return np.concatenate([meanings, np.nan * meanings[:1]])[codes], warnings
        if (kind := self.reading.kind) in TOPS and not within(values, TOPS[kind]):
            raise InputError(
                f'The remedy was saved for "{self.name}" as {_SCALES[kind]}, and the new rows have '
                "values outside that. Put them on that scale, or list any code as missing.",
                LIST_AS_MISSING,
            )
        if not self.file and self._look_like_probabilities(values):
            warnings.append(
                f'Every "{self.name}" of the new rows lies between 0 and 1, and the audited ones '
                "did not. If these are on another scale, every prediction is wrong."
            )
        return self.reading.apply(self.name, values), warnings

    def _look_like_probabilities(self, values: Floats) -> bool:
        # The limits reach half of the range beyond each end.
        were_wider = any(np.ptp(each.limits or 0) > 4 for each in self.columns.values())
        many = len(np.unique(values[~np.isnan(values)])) >= _FEWEST_TO_SHOW_A_SCALE
        return were_wider and many and within(values, 1.0)

    def _inputs(self, table: Table, marks: Marks) -> ModelInputs:
        assert self.file is not None

        def numbers(name: str) -> Floats:
            if self.columns[name].kind == "categorical":
                return column_numbers(table, name)
            return np.asarray(self.columns[name].read_from(table, name, marks))

        def text(name: str) -> pd.Series:
            cells = table.cells[name].astype("string")
            return cells.mask(cells.isin(self.columns[name].notation.missing))

        how = self.file.preparation
        inputs = ModelInputs(len(table.cells), tuple(self.columns), self.file.order, numbers, text)
        return replace(inputs, arrays=table.arrays, preparation=how) if how else inputs
