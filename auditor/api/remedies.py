"""The kind of plugin that mends a model, and what it is given.

One sequence serves both the audit, which scores it in environments that it has not seen, and a
saved model:

    fitted = remedy.fit(training, context)          # or remedy.restore(state, context)
    prediction = fitted.adapt(site).predict(site.rows, site.prediction)
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask, ModelState
from auditor.api.dataset import Dataset, Rows, columns_of
from auditor.api.fits import FitRequest, Predictions
from auditor.api.needs import Outline
from auditor.api.plugins import Context, Plugin
from auditor.api.report import Finding
from auditor.api.stats import Scale

SiteNeed = Literal["nothing", "rows", "outcomes", "retraining"]
"""What a new site must supply, from least to most: nothing; its rows, without outcomes; a few of
its outcomes; or rows with outcomes, to be pooled with the training rows."""


@dataclass(frozen=True)
class Site:
    """The n rows of a place where the model is to be used."""

    rows: Rows
    prediction: Floats | None = None
    """What the model as it is says of them, with no blank. It may be None for a fitted remedy that
    `replaces_model`."""
    y: Floats | None = None
    """(n,) as in `Dataset.y`, with NaN where the outcome is not known. None if none is."""
    weight: Floats | None = None
    """By default those of `rows`. Where times are censored, a row with an outcome also stands for
    those that were lost before the horizon, which have none."""

    def __post_init__(self) -> None:
        if self.weight is None:
            object.__setattr__(self, "weight", self.rows.weight)

    @property
    def known(self) -> Mask:
        """The rows that have an outcome."""
        return np.zeros(len(self.rows), dtype=bool) if self.y is None else ~np.isnan(self.y)


@dataclass(frozen=True, kw_only=True)
class Training:
    """The model to be mended, and the rows that a remedy may learn from."""

    rows: Dataset
    """As they are, before any transform. A remedy's own weights multiply `rows.weight`."""
    model: str
    """The id of the method, or the name of the user's own model."""
    prediction: Floats
    """For each of `rows`, from a model that was not trained on it. NaN where there is none."""
    scale: Scale = "mean"
    supplied: bool = False
    """Whether it is the user's own model, which cannot be trained again."""
    transforms: tuple[str, ...] = ()
    """The ids of those that come before the method."""
    site: Rows | None = None
    """For a remedy that `fits_to_site`, the rows of the environments where it is to be used."""

    @classmethod
    def of(
        cls,
        data: Dataset,
        predictions: Predictions,
        train: Ints,
        transforms: tuple[str, ...] = (),
        left_out: tuple[int, ...] | None = None,
    ) -> Self:
        """For the rows of `data` at the positions `train`.

        A trained method's predictions are its cross-validated ones. With `left_out`, they come only
        from fits that never saw those environments: any other would let their outcomes in.
        """
        return cls(
            rows=replace(data, unlabelled=None).take(train),
            model=predictions.request.method,
            prediction=predictions.by_row(data, "id", left_out)[train],
            scale=predictions.scale,
            supplied=predictions.supplied,
            transforms=() if predictions.supplied else transforms,
        )

    @cached_property
    def scored(self) -> Self:
        """With only the rows that have a prediction."""
        known = np.asarray(~np.isnan(self.prediction.reshape(len(self.rows), -1)).any(axis=1))
        return self if known.all() else self.take(known)

    def take(self, rows: Ints | Mask) -> Self:
        """With these rows, by position."""
        return replace(self, rows=self.rows.take(rows), prediction=self.prediction[rows])


class FittedRemedy(ABC):
    """A remedy that has learned what it can before it meets a new site."""

    replaces_model: bool = False
    """Whether it holds a model of its own, and needs no prediction from the one that it mends."""
    covariates: tuple[str, ...] = ()
    """The columns of `rows.x` that `adapt` and `predict` read."""
    confounders: tuple[str, ...] = ()
    """The columns of `rows.z` that they read."""
    reads_scans: bool = False

    def reads(self, site: Site) -> Site:
        """The site with only what is declared above, which is all that a saved model is given."""
        rows = replace(
            site.rows,
            x=columns_of(site.rows.x, self.covariates),
            z=columns_of(site.rows.z, self.confounders),
            arrays=site.rows.arrays if self.reads_scans else None,
        )
        return replace(site, rows=rows, prediction=None if self.replaces_model else site.prediction)

    def adapt(self, site: Site) -> "FittedRemedy":
        """For use at this one site. It must change nothing in place.

        Only a remedy that needs "outcomes" is given `site.y`, and it must cope with none.
        """
        return self

    def adapt_each(self, sites: Sequence[Site]) -> Sequence["FittedRemedy"]:
        """As `adapt`, for each of these. Override it where they are quicker done together."""
        return [self.adapt(site) for site in sites]

    @abstractmethod
    def predict(self, rows: Rows, prediction: Floats | None) -> Floats:
        """Means or probabilities, in the shape of `Task.shape`, for all the rows of a site.

        Unless `adapt` is overridden, several sites may come at once, in `rows.environment`.
        `prediction` is that of the model as it is, on the scale that it had in training.
        """

    def knows(self, site: Site) -> bool:
        """Whether it learned this site's outcomes in `fit`, and so needs no more from there."""
        return False

    def can_lack(self) -> tuple[str, ...]:
        """Those of `confounders` that new rows need not have. They are then blank."""
        return ()

    def untreated(self, site: Site) -> dict[str, Mask]:
        """The rows that `predict` cannot mend in full, by a reason that follows "rows with"."""
        return {}

    def formula(self) -> str | None:
        """What `predict` computes, as text to type into another system, where that is possible."""
        return None

    def state(self) -> ModelState:
        """Needed only if its remedy has `can_save`. It must hold no row."""
        raise NotImplementedError


class Remedy(Plugin, ABC):
    """Mends a model. The check `remedies` scores it in environments that it has not seen."""

    site_needs: ClassVar[SiteNeed] = "nothing"
    fits_to_site: ClassVar[bool] = False
    """Whether `fit` needs `training.site`. What is fitted then serves that site alone. With the
    need "retraining", `training.rows` hold that site's labelled rows too."""
    treats: ClassVar[tuple[str, ...]] = ()
    """The codes of the concerns that call for it."""
    advised_by: ClassVar[tuple[str, ...]] = ()
    """The codes whose usual advice is to use it. Once it is tried, the result replaces that."""
    always_tried: ClassVar[bool] = False
    """Whether it is tried with no concern too. It must then be quick, and train no model."""
    removes_confounding: ClassVar[bool] = False
    """Whether it gives up on purpose what the confounders predict. It is then also judged on rows
    weighted so that they are unrelated to the target."""
    keeps_order: ClassVar[bool] = False
    """Whether it only rescales a site's predictions, and so cannot repair how they rank cases."""
    condition: ClassVar[str] = ""
    """A sentence on when it must not be used, which is printed wherever it is recommended."""
    order: ClassVar[int] = 100
    """Of remedies that tie and need the same, the lower changes less, and is preferred."""
    can_save: ClassVar[bool] = False
    """Whether it implements `FittedRemedy.state` and `restore`."""

    def is_called_for(self, findings: Sequence[Finding]) -> bool:
        """From all findings about the model or the data. If none rules on a code that it `treats`,
        as when that check was not chosen, it is tried."""
        ruled = [f for f in findings if f.code in self.treats and f.question != "groups"]
        return self.always_tried or not ruled or any(f.outcome == "concern" for f in ruled)

    def loads_torch(self, study: Outline, context: Context) -> bool:
        """As `uses_torch`, for its trial. Override it where some studies do without torch."""
        return self.uses_torch

    def obstacle(self, training: Training, context: Context) -> str | None:
        """Why it cannot mend this model, as a sentence. Its `needs` are known to be met."""
        return None

    def amounts_to(self, training: Training) -> FitRequest | None:
        """A fit that predicts just as it would. If the audit has that fit, it is not made again."""
        return None

    @abstractmethod
    def fit(self, training: Training, context: Context) -> FittedRemedy | None:
        """None if these rows show nothing for it to change."""

    def fit_twin(self, training: Training, context: Context) -> FittedRemedy | None:
        """For a remedy that brings another learner: that learner without the remedy, so that a
        gain from a mere change of learner can be told apart."""
        return None

    def restore(self, state: ModelState, context: Context) -> FittedRemedy:
        raise NotImplementedError
