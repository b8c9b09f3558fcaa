"""What all plugins share, and each kind but the check and the remedy.

Importing a plugin's module must be quick: import torch, xgboost and the like inside the methods
that use them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeVar, get_type_hints

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Mask, Matrix, ModelState
from auditor.api.blocks import Block
from auditor.api.control import ControlRecord, Gradients
from auditor.api.dataset import Dataset, Rows
from auditor.api.fits import Arrays
from auditor.api.information import Decomposition, Information, Sample, decompose_by_exchange
from auditor.api.model_inputs import ModelInputs, ModelOutput
from auditor.api.needs import Needs, Outline
from auditor.api.record import Record
from auditor.api.report import Comparison, Report
from auditor.api.roles import Roles
from auditor.api.table import Source, Table

Device = Literal["auto", "cpu", "cuda", "mps"]
T = TypeVar("T")


class Context(Protocol):
    """How a running plugin reaches the engine and other plugins."""

    seed: int
    """The source of all randomness."""
    device: Device
    """As the user asked for it."""
    threads: int
    """This job's share of the cores."""
    supplied_model: bool
    """Whether a model of the user's own is given the inputs. A loader then alters none unasked."""

    def progress(self, fraction: float) -> None:
        """Say how much of this job is done, from 0 to 1."""

    def note(self, text: str) -> None:
        """Put an assumption or a sampling into the report's provenance. Repeats are shown once."""

    def used_device(self, name: str) -> None:
        """Call this before computing on a GPU. It waits while other jobs fill the card, and if
        the job then fails, it is run again with the device "cpu"."""

    def cache_folder(self, name: str) -> Path:
        """A folder that outlives the audit and that only this user can read."""

    def spill(self, arrays: T) -> T:
        """The same NumPy or Arrow arrays, moved to disk if a saved model is being applied to many
        rows. A loader that spills each piece as it reads then never holds the whole file."""

    def read_table(self, source: Source) -> Table:
        """The source's files as one table, without its images."""

    def read_column(self, cells: pd.Series, levels: Sequence[str] | None) -> pd.Series:
        """A table's column, read as the data's were: numbers or, given `levels`, a category that
        is spelled as those are. What was assumed goes into the report."""

    def backbone(self, id: str) -> "Backbone":
        """That backbone, with the study's settings."""

    def transform(self, id: str) -> "Transform":
        """That transform, with the study's settings."""

    def method(self, id: str, **changes: Any) -> "Method":
        """That method, with the study's settings and then these."""

    def estimator(self) -> "Estimator":
        """The study's estimator, with its settings."""

    def analyse(self, check: str, rows: Dataset) -> Any:
        """That check's analysis of these rows, made now. None if it is absent or does not apply."""


class Settings(Record):
    """A plugin's options. Give every field a default and a description: forms are made of them."""


class Plugin:
    """What all kinds share. Annotate `settings` with a `Settings` subclass to take options."""

    id: ClassVar[str]
    title: ClassVar[str]
    version: ClassVar[str] = "1"
    needs: ClassVar[Needs] = Needs()
    uses_torch: ClassVar[bool] = False
    """Such jobs get their own processes, since torch and xgboost crash each other on macOS."""
    how: ClassVar[str] = ""
    """Its method in a few sentences, for the report. Without it, the docstring is printed."""
    assumes: ClassVar[str] = ""
    """What must be true for its results to hold."""
    references: ClassVar[tuple[str, ...]] = ()
    glossary: ClassVar[Mapping[str, str]] = {}
    """A sentence that explains each of its technical words. Page one prints those that it uses."""

    settings: Settings

    def __init__(self, settings: Any = None) -> None:
        self.settings = settings or self.settings_model()()

    @classmethod
    def settings_model(cls) -> type[Settings]:
        plugin: type = cls
        return _annotated_settings(plugin)

    @classmethod
    def parts(cls, path: Path) -> tuple[Path, ...]:
        """The other files that this one consists of, if it is of a format that this plugin reads.

        They lie in or below its folder, and are hashed, cached and sent to a cluster with it.
        """
        return ()


@cache
def _annotated_settings(plugin: type) -> type[Settings]:
    model: type[Settings] = get_type_hints(plugin)["settings"]
    return model


class Loader(Plugin, ABC):
    """Reads files. With several files, the engine asks for one at a time and joins the tables."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """Lower-case endings, with their dot, of the files it reads."""
    repeatable: ClassVar[bool] = False
    """Whether the same files always give the same table. An unchanged audit then reads none."""

    @classmethod
    def accepts(cls, source: Source) -> bool:
        return not source.has_images and source.files[0].name.lower().endswith(cls.suffixes)

    @abstractmethod
    def load(self, source: Source, roles: Roles, context: Context) -> Table: ...

    def preview(self, source: Source, roles: Roles, context: Context) -> Table:
        """The table for tagging columns. It may leave out what is slow to read, such as arrays."""
        return self.load(source, roles, context)

    def load_prepared(
        self, source: Source, roles: Roles, context: Context, preparation: ModelState
    ) -> Table:
        """New rows for a saved model. `preparation` is `Table.preparation` of its training rows."""
        return self.load(source, roles, context)


class ModelReader(Plugin, ABC):
    """Reads a file of a model that the user already has. The loaders' hook registers it."""

    suffixes: ClassVar[tuple[str, ...]]

    @classmethod
    def layers(cls, path: Path) -> tuple[str, ...]:
        """Of a network, the hidden layers that `ModelInputs.layer` may name, the last first."""
        return ()

    @abstractmethod
    def predict(
        self, path: Path, inputs: ModelInputs, context: Context
    ) -> NDArray[Any] | ModelOutput:
        """(rows,) values, scores or labels, or (rows, classes) probabilities or logits.

        A `ModelOutput` also says which classes they are of, and on which scale.
        """


class FittedTransform(ABC):
    """A transform that has learned what it needs from the training rows."""

    @abstractmethod
    def apply(self, rows: Rows) -> Rows:
        """The same rows in the same order, with other `x` or `arrays`. Nothing else is taken.

        Each row is treated on its own, unless its transform is `by_environment`.
        """

    def adapted_to(self, rows: Rows) -> "FittedTransform":
        """Having also learned what it needs of these rows' new environments, from their rows.

        The result treats each row of those environments on its own.
        """
        return self

    def untreated(self, rows: Rows) -> dict[str, Mask]:
        """The rows that `apply` cannot treat in full, by a reason that follows "rows with"."""
        return {}

    def columns_needed(self, kept: frozenset[str]) -> frozenset[str] | None:
        """The columns of `x` and `z` that `apply` needs, if later steps use only those `kept`.

        A saved model asks new rows for no others. None stands for every covariate.
        """
        return None

    def state(self) -> ModelState:
        """Needed only if its transform has `can_save`."""
        raise NotImplementedError


class Transform(Plugin, ABC):
    """Changes the inputs before a method sees them. It is fitted anew on each training set."""

    learns_from_target: ClassVar[bool] = True
    """Whether `fit` reads `train.y`. If so, checks of the inputs see only other rows."""
    by_environment: ClassVar[bool] = False
    """Whether `apply` reads each row's environment, and may learn one that is new to it from all
    of its rows. A saved model then asks new rows for their environment."""
    can_save: ClassVar[bool] = False
    """Whether it implements `FittedTransform.state` and `restore`."""

    @abstractmethod
    def fit(self, train: Dataset, context: Context) -> FittedTransform: ...

    def restore(self, state: ModelState, context: Context) -> FittedTransform:
        raise NotImplementedError


class Model(ABC):
    """A fitted method."""

    @abstractmethod
    def predict(self, rows: Rows) -> Arrays:
        """Named arrays with one entry per row.

        `prediction` is required: (n,) means or positive-class probabilities, or (n, classes)
        probabilities for a multiclass task.
        """

    def takes_batches(self) -> bool:
        """Whether no row's outputs depend on the other rows, so that many may come in batches."""
        return False

    def describe(self) -> Arrays:
        """Named arrays about the fit as a whole, for checks to read."""
        return {}

    def exhibits(self) -> list[Block]:
        """Needed only if its method `has_exhibits`: what it learned, such as its coefficients."""
        raise NotImplementedError

    def control_record(self, rows: Rows, outputs: Arrays) -> ControlRecord:
        """Needed only if its method has `controls_confounders`. `outputs` is `predict(rows)`."""
        raise NotImplementedError

    def contained(self, id: str) -> "Model":
        """Needed only if its method `contains` that one: its model of the same rows."""
        raise NotImplementedError

    def gradients(self, train: Rows) -> Gradients | None:
        """Over the rows that it was trained on, which have scans. None draws no maps."""
        return None

    def state(self) -> ModelState:
        """Needed only if its method has `can_save`."""
        raise NotImplementedError


class Method(Plugin, ABC):
    """Learns to predict the target. It is given training rows only."""

    family: ClassVar[str] = "Other methods"
    """A short heading. Lists of methods are grouped by it, and `--method` takes it for them all."""
    brings: ClassVar[tuple[str, ...]] = ()
    """Ids of the baselines that always run beside it."""
    contains: ClassVar[tuple[str, ...]] = ()
    """Ids of the baselines that it fits along the way. They are taken from `Model.contained`, and
    not fitted again, unless they have settings of their own."""
    thorough: ClassVar[bool] = False
    """Whether the thorough preset adds it to the default methods."""
    can_save: ClassVar[bool] = False
    """Whether it implements `Model.state` and `restore`."""
    uses_times: ClassVar[bool] = False
    """Whether, for survival, `fit` reads `train.follow_up`. It may then be given the rows that were
    censored before the horizon too, whose `y` means nothing. `train.known()` leaves those out."""
    has_exhibits: ClassVar[bool] = False
    """Whether it implements `Model.exhibits`. The report shows those of one more fit, on all the
    rows that are not held out."""
    controls_confounders: ClassVar[bool] = False
    """Whether it implements `Model.control_record`, so that the check `control` reports on it."""

    @classmethod
    def by_default(cls, study: Outline) -> bool:
        """Whether it runs when the user names no method."""
        return False

    def unaware(self, study: Outline) -> str | None:
        """As `Needs.unaware`. Override it where that depends on the settings."""
        return self.needs.unaware(study)

    def wraps(self) -> str | None:
        """The id of the method that this one fits through `context.method`, if any."""
        return None

    def loads_torch(self, study: Outline, context: Context) -> bool:
        """As `uses_torch`. Override it where some studies or settings do without torch."""
        return self.uses_torch

    def without_diagnostics(self) -> "Method":
        """For a model that will only predict or be saved. It may skip what else a report needs."""
        return self

    @abstractmethod
    def fit(self, train: Dataset, context: Context) -> Model: ...

    def restore(self, state: ModelState, context: Context) -> Model:
        raise NotImplementedError


class FeatureMap(ABC):
    """A fitted backbone."""

    @abstractmethod
    def transform(self, rows: Rows) -> Floats:
        """(n, q) features."""

    def design(self, rows: Rows) -> Matrix:
        """The same in float32, for a linear fit. It may be a sparse `csr_array`."""
        return self.transform(rows).astype(np.float32, copy=False)

    def gradient(self, rows: Rows, weights: Floats) -> Floats | None:
        """The mean gradient of features @ `weights` (q,) in each voxel. None draws no maps."""
        return None

    def narrowed(self, weights: Floats) -> tuple["FeatureMap", Floats]:
        """What to save in place of this map and `weights` (q, m): any pair with the same product.

        Override it to leave out what the product does not need, and might give a subject away.
        """
        return self, weights

    def state(self) -> ModelState:
        """Needed only to save a model that is built on it."""
        raise NotImplementedError


class Backbone(Plugin, ABC):
    """Learns features of the inputs, for methods to build on. It never looks at `train.z`."""

    learns_from_target: ClassVar[bool] = True
    """Whether `fit` reads `train.y`. If so, the refit cross-fits its features."""

    @abstractmethod
    def fit(self, train: Dataset, context: Context) -> FeatureMap: ...

    def restore(self, state: ModelState, context: Context) -> FeatureMap:
        raise NotImplementedError


class Estimator(Plugin, ABC):
    """Measures what inputs and target say about the environment."""

    glossary: ClassVar[Mapping[str, str]] = {
        "bits": "Bits: 0 is no difference, and 1 tells two equally large groups apart without "
        "error."
    }

    @abstractmethod
    def estimate(self, sample: Sample, context: Context) -> Information: ...

    def decompose(
        self, sample: Sample, prediction: NDArray[Any], context: Context
    ) -> Decomposition:
        """`sample.x` is one fit's features, score first; `prediction` its classes or values, (n,).

        There may be only one environment. Override this to be quicker than three estimates.
        """
        return decompose_by_exchange(lambda each: self.estimate(each, context), sample, prediction)


class Exporter(Plugin, ABC):
    """Turns a report into a file. The engine does the writing."""

    suffix: ClassVar[str]
    can_read: ClassVar[bool] = False
    """Whether it implements `read`."""
    can_compare: ClassVar[bool] = False
    """Whether it implements `render_comparison`."""
    reword: Callable[[str], str] = str
    """For sentences that it prints. In the window, this names controls in place of options."""

    def prepare(self) -> None:
        """Optional. Load what `render` will need. It may be called in a thread during the audit."""

    @abstractmethod
    def render(self, report: Report) -> bytes: ...

    def render_comparison(self, comparison: Comparison) -> bytes:
        raise NotImplementedError

    def read(self, content: bytes) -> bytes:
        """The JSON report inside a file that may be a stranger's. Raises `InputError` if none."""
        raise NotImplementedError
