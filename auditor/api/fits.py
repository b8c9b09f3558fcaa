"""Splits, the fits that a check asks for, and what comes back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Ints
from auditor.api.blocks import Block
from auditor.api.control import ControlRecord, Gradients
from auditor.api.dataset import Dataset, Rows
from auditor.api.roles import OutputKind
from auditor.api.stats import Scale

SplitKind = Literal["id", "ood"]
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Split:
    """Positions in the dataset of the rows to train on and to score. No subject is in both.

    `left_out` holds the environments that are kept out of training. The test rows of an `ood`
    split come from them; those of an `id` split come from the training environments.
    """

    kind: SplitKind
    left_out: tuple[int, ...]
    train: Ints
    test: Ints
    window: int = 0
    """With a time column, which stretch of time it scores, from 0. Every training row is earlier.
    Splits with the same `left_out` and `window` learn from the same past, so compare only those."""
    later: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """For the first window's `id` splits, rows of the later ones, held out or not. Its model
    predicts them too, to show how it would have aged. They count in no score."""


@dataclass(frozen=True)
class Alteration:
    """A change to the test rows, such as another age. Each model predicts those rows too."""

    name: str
    change: Callable[[Rows], Rows]
    """It returns the same rows in the same order, with other `x`, `z` or `arrays`."""


@dataclass(frozen=True)
class FitRequest:
    """One method, fitted on every split, from these covariates (None for all).

    Its functions are pickled and compared: each is module-level, or a callable frozen dataclass.
    """

    method: str
    covariates: tuple[str, ...] | None = None
    select: Callable[[Dataset], tuple[str, ...]] | None = None
    """Chooses each fit's covariates from its training rows."""
    transforms: tuple[str, ...] = ()
    """Ids of transforms, fitted and applied in this order after the study's own."""
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Changes to the study's settings of the method."""
    weights: Callable[[Dataset, Rows], Floats] | None = None
    """Gives each training row a weight, from the training rows and the rows to be predicted."""
    alterations: tuple[Alteration, ...] = ()
    """They cost no further fit. `Predictions.altered` holds the results."""
    unlabelled: bool = False
    """Whether to predict `Dataset.unlabelled` too, at the cost of one more fit. A plain request
    always does."""

    @property
    def uses_all_covariates(self) -> bool:
        return self.covariates is None and self.select is None

    @property
    def is_plain(self) -> bool:
        """Whether this is the method just as the study has it."""
        return self == FitRequest(self.method)


@dataclass(frozen=True)
class UnlabelledOutputs:
    """A model's outputs for the rows of `Dataset.unlabelled`, in their order.

    A trained method's come from a model of all the rows that are not held out.
    """

    row: Ints
    """As `Rows.row`."""
    outputs: Arrays


@dataclass(frozen=True)
class Fit:
    """One model's output on `split.test`, and what `Model.describe` said of it."""

    split: Split
    outputs: Arrays
    details: Arrays
    covariates: tuple[str, ...] = ()
    """Those that the model was given."""
    altered: dict[str, Floats | RuntimeError] = field(default_factory=dict)
    """The output that is judged, for the test rows after each alteration, by its name."""
    control: ControlRecord | None = None
    """For the test rows, from a method that `controls_confounders`, if the study has any."""
    gradients: Gradients | None = None
    """From a model of scans that gives them, in an in-distribution fit of a method as it is."""
    later: Floats | None = None
    """The output that is judged for `split.later`, from a method as the study has it."""
    unlabelled: UnlabelledOutputs | None = None
    """Only a request's first fit carries them. Read them through `Predictions.unlabelled`."""
    exhibits: tuple[Block, ...] = ()
    """`Model.exhibits`, from all the rows that are not held out. Only a first fit carries them."""


@dataclass(frozen=True)
class Predictions:
    """Every fit of one request. A row is scored at most once in each kind of split."""

    request: FitRequest
    fits: tuple[Fit, ...]
    supplied: bool = False
    """Whether they come from a model that the user already has. Then no split has training rows,
    rows with a blank prediction are not scored, and only held-out environments are `ood`."""
    scale: Scale = "mean"
    written_as: OutputKind | None = None
    """What a supplied model's own numbers were, such as percentages, before they were converted."""
    negated: bool = False
    """Whether a supplied score changed its sign, so as to rise with the positive class."""

    def rows(self, kind: SplitKind) -> Ints:
        """Dataset positions of the scored rows, in the order that `output` uses."""
        tests = [fit.split.test for fit in self.fits if fit.split.kind == kind]
        return np.concatenate(tests) if tests else np.empty(0, dtype=int)

    def output(self, kind: SplitKind, name: str) -> NDArray[Any]:
        return np.concatenate([fit.outputs[name] for fit in self.fits if fit.split.kind == kind])

    @property
    def marginalised(self) -> bool:
        """Whether the method gives a prediction with the confounders averaged out."""
        return any("marginalised" in fit.outputs for fit in self.fits)

    @property
    def controlled(self) -> bool:
        """Whether it gives up on purpose what the confounders predict."""
        return self.marginalised or any(fit.control for fit in self.fits)

    def scored(self, kind: SplitKind) -> Floats:
        """The output that is judged: `marginalised` if the method gives it, else `prediction`."""
        return self.output(kind, "marginalised" if self.marginalised else "prediction")

    @property
    def unlabelled(self) -> Floats | None:
        """As `scored`, for each row of `Dataset.unlabelled`, with NaN for a blank prediction.

        None if there are no such rows, or the model failed on them. A note then says why.
        """
        if not self.fits or (found := self.fits[0].unlabelled) is None:
            return None
        return found.outputs["marginalised" if self.marginalised else "prediction"]

    def by_row(
        self, data: Dataset, kind: SplitKind, left_out: tuple[int, ...] | None = None
    ) -> Floats:
        """As `scored`, for every row of `data`, with NaN where there is none. With `left_out`, only
        from the fits that left out those. A supplied model is the same one in every fit."""
        values = np.full(data.task.shape(len(data)), np.nan)
        name = "marginalised" if self.marginalised else "prediction"
        for fit in self.fits:
            if self.supplied or (fit.split.kind == kind and left_out in (None, fit.split.left_out)):
                values[fit.split.test] = fit.outputs[name]
        return values

    def altered(self, kind: SplitKind, name: str) -> Floats:
        """As `scored`, for the same rows after the request's alteration of this name."""
        outputs = []
        for output in (fit.altered[name] for fit in self.fits if fit.split.kind == kind):
            if isinstance(output, RuntimeError):
                raise output
            outputs.append(output)
        return np.concatenate(outputs)

    def by_window(self) -> dict[int, "Predictions"]:
        """The fits of each `Split.window`. Without a time column there is one."""
        windows = sorted({fit.split.window for fit in self.fits})
        own = ([fit for fit in self.fits if fit.split.window == window] for window in windows)
        return {at: replace(self, fits=tuple(fits)) for at, fits in zip(windows, own, strict=True)}

    def in_shared_windows(self) -> "Predictions":
        """Only the fits of windows in which rows were scored both in and out of distribution."""
        kinds = {(fit.split.window, fit.split.kind) for fit in self.fits}
        shared = {window for window, kind in kinds if kind == "id" and (window, "ood") in kinds}
        return replace(self, fits=tuple(fit for fit in self.fits if fit.split.window in shared))

    def leaving_out(self, environments: tuple[int, ...]) -> "Predictions":
        """Only the fits that were trained without exactly these environments."""
        fits = tuple(fit for fit in self.fits if fit.split.left_out == environments)
        return replace(self, fits=fits)
