"""The conformance suites of loaders, model readers and exporters."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import InputError, ModelInputs, ModelOutput, Report, Roles, Source, Table, TaskName
from auditor.engine.data.columns import type_column
from auditor.engine.running.context import JobContext
from auditor.testing.samples import sample_frame, sample_report
from auditor.testing.suite import Snapshot, Suite, snapshot

_NOT_DATA = b"\x00\xff\xfe damaged"


@dataclass(frozen=True)
class SampleFiles:
    """`frame` is the sample table, and `contents` are the files' bytes as they stand."""

    source: Source
    frame: pd.DataFrame

    @property
    def contents(self) -> list[bytes]:
        return [path.read_bytes() for path in self.source.files]


class _ReadingSuite(Suite):
    varies_by_task = False

    def cases(self) -> tuple[str, ...]:
        return (*super().cases(), "damaged_file")

    def inputs(self, task: TaskName, awkward: bool, folder: Path) -> SampleFiles:
        assert self.example, "conformance_cases needs an example: a file, or a function."
        frame = sample_frame(task, self.plugin.needs, awkward)
        made = self.example(frame.copy(), folder) if callable(self.example) else self.example
        source = made if isinstance(made, Source) else Source(files=(Path(made).absolute(),))
        return SampleFiles(source, frame)

    def copy_of(self, inputs: SampleFiles) -> Snapshot:
        return snapshot(inputs.contents, ".files")

    def damaged_file(self) -> None:
        """It may make something of the file, but its only way to fail is `InputError`."""
        given: SampleFiles = self.first.inputs
        path = self.new_folder() / given.source.files[0].name
        whole = given.contents[0]
        for content in (b"", _NOT_DATA, whole[: len(whole) // 2]):
            path.write_bytes(content)
            source = given.source.model_copy(update={"files": (path,)})
            with contextlib.suppress(InputError):
                self.run(SampleFiles(source, given.frame), self.context())


class LoaderSuite(_ReadingSuite):
    def run(self, inputs: SampleFiles, context: JobContext) -> Table:
        assert self.plugin.accepts(inputs.source), "It does not accept the example."
        roles = Roles(target="y", subject="subject") if callable(self.example) else Roles()
        table: Table = self.instance().load(inputs.source, roles, context)
        return table

    def verify(self, inputs: SampleFiles, outputs: Table) -> None:
        assert isinstance(outputs, Table), "load must return a Table."
        cells, index = outputs.cells, outputs.cells.index
        assert cells.columns.is_unique and all(isinstance(name, str) for name in cells.columns), (
            "Column names must be unique text."
        )
        rows = len(cells) + sum(outputs.dropped.values())
        assert len(cells) and index.is_unique and index.isin(range(rows)).all(), (
            "The index must be each row's position in the input, counting dropped rows."
        )
        assert outputs.arrays is None or len(outputs.arrays) == len(cells), (
            "There must be one array for each row."
        )
        assert outputs.files, "Give a FileDigest for each input, for the report's provenance."
        if callable(self.example):
            _verify_cells(cells, inputs.frame.loc[index])


class ModelReaderSuite(_ReadingSuite):
    """The model's inputs are x1, x2 and x3, in that order."""

    def run(self, inputs: SampleFiles, context: JobContext) -> NDArray[Any]:
        frame = inputs.frame
        offered = ModelInputs(
            rows=len(frame),
            columns=tuple(frame.columns),
            order=("x1", "x2", "x3"),
            numbers=lambda name: type_column(frame[name], "numeric").values.to_numpy(dtype=float),
            text=lambda name: frame[name].astype("string"),
        )
        output = self.instance().predict(inputs.source.files[0], offered, context)
        return ModelOutput.of(output).values

    def verify(self, inputs: SampleFiles, outputs: NDArray[Any]) -> None:
        rows = len(inputs.frame)
        assert outputs.ndim in (1, 2) and len(outputs) == rows, (
            f"It returned shape {outputs.shape}, not ({rows},) or ({rows}, classes)."
        )

    def missing_and_unseen(self) -> None:
        """The user's model may be unable to take a missing value: the reader then says so."""
        with contextlib.suppress(InputError):
            super().missing_and_unseen()


class ExporterSuite(Suite):
    varies_by_task = False
    is_killed = False

    def inputs(self, task: TaskName, awkward: bool, folder: Path) -> Report:
        return sample_report(awkward)

    def run(self, inputs: Report, context: JobContext) -> bytes:
        content: bytes = self.instance().render(inputs)
        return content

    def verify(self, inputs: Report, outputs: bytes) -> None:
        assert isinstance(outputs, bytes) and outputs, "render must return bytes."
        suffix = self.plugin.suffix
        assert suffix == suffix.lower() and suffix[0] == ".", 'A suffix is written as in ".txt".'
        if self.plugin.can_read:
            read = Report.model_validate_json(self.instance().read(outputs))
            assert read == inputs, "read must give back the report that was rendered."

    def determinism(self) -> None:
        """Only for text: a binary container, such as a workbook, stamps the time on its parts."""
        try:
            self.first.outputs.decode()
        except UnicodeDecodeError:
            self.verify(self.repeat.inputs, self.repeat.outputs)
        else:
            super().determinism()


def _verify_cells(cells: pd.DataFrame, written: pd.DataFrame) -> None:
    for name in ("x2", "colour"):
        if name not in cells:
            continue
        expected = written[name]
        read = type_column(cells[name], "numeric" if name == "x2" else "categorical").values
        assert np.array_equal(read.isna(), expected.isna()), f'"{name}" has other cells missing.'
        found, wanted = read.dropna().to_numpy(), expected.dropna().to_numpy()
        same = np.allclose(found, wanted, atol=1e-4) if name == "x2" else (found == wanted).all()
        assert same, f'"{name}" has other values than were written.'
