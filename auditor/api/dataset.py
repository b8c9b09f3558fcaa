"""Rows with their roles applied: what methods and checks work on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Ints, Mask, RowArrays
from auditor.api.follow_up import FollowUp
from auditor.api.networks import HiddenLayer
from auditor.api.roles import Roles
from auditor.api.stats import Task, correlation_within, count_distinct, sample_units

FEWEST_SUBJECTS = 5
"""Nothing in a report or a saved model describes fewer subjects than this."""


@dataclass(frozen=True)
class Identifier:
    """A column that names rows or people, and measures nothing."""

    column: str
    kind: Literal["counter", "row", "subject", "people"]
    """It counts the rows, has an id for each, is a repeated subject id, or else names people."""
    sign: str
    """What gives it away, to follow its name in a sentence."""

    @property
    def is_personal(self) -> bool:
        """Whether its values must stay out of anything that is shared."""
        return self.kind != "counter"


@dataclass(frozen=True, kw_only=True)
class Rows:
    """n rows without their target: all that a model sees when it predicts.

    Columns of `x` and `z` are float64 or categorical, with NaN where a value is missing.
    """

    x: pd.DataFrame
    """Covariates. An imaging cohort may have none."""
    z: pd.DataFrame
    """Suspected confounders."""
    arrays: RowArrays | None
    environment: Ints
    """Positions in `environments`; all 0 when the study has no environment."""
    environments: tuple[str, ...]
    unit: Ints
    """A code for each independent unit: the subject, a group or block of dependent rows, or else
    the row with its copies. A unit may have rows in several environments."""
    row: Ints
    """0-based position among the input's data rows."""
    weight: Floats | None = None
    """How much each row counts, near 1 on average, or None if all count the same. It is a sampling
    weight, and never a count of rows. Only a plugin whose `needs` allow weights is given any.
    A weight can depend on the row's outcome, so it must not bear on that row's prediction."""

    def __len__(self) -> int:
        return len(self.row)

    def rows_by_environment(self) -> dict[str, int]:
        counts = np.bincount(self.environment, minlength=len(self.environments))
        return dict(zip(self.environments, counts.tolist(), strict=True))

    def take(self, rows: Ints | Mask) -> Self:
        """These rows, by position. Level lists are kept whole."""
        return replace(self, **self._parts_at(_positions(rows)))

    def _parts_at(self, rows: Ints) -> dict[str, Any]:
        return {
            "x": _rows_of(self.x, rows),
            "z": _rows_of(self.z, rows),
            "arrays": None if self.arrays is None else self.arrays.take(rows),
            "environment": self.environment[rows],
            "unit": self.unit[rows],
            "row": self.row[rows],
            "weight": None if self.weight is None else self.weight[rows],
        }

    def sample(self, most: int, seed: int, strata: Ints | None = None) -> Self:
        """About `most` rows, in whole units. With `strata`, the largest give way first."""
        return self if len(self) <= most else self.take(sample_units(self.unit, most, seed, strata))


@dataclass(frozen=True, kw_only=True)
class Dataset(Rows):
    """Rows with their target, which is never missing."""

    y: NDArray[Any]
    """Positions in `classes` (1 is the positive class of a binary task), or else float values."""
    task: Task
    """Its losses, scores and decisions. It also equals its name, such as "binary"."""
    classes: tuple[str, ...]
    """Empty for an ordinal, count or continuous target."""
    held_out: tuple[int, ...]
    """Positions in `environments` of those never trained on."""
    roles: Roles
    """With every default filled in."""
    supplied: tuple[str, ...] = ()
    """The method ids of the user's own models, which cannot be fitted again."""
    networks: tuple[HiddenLayer, ...] = ()
    """A layer of each of those that is a network. It finds any of these rows by `row`."""
    identifiers: tuple[Identifier, ...] = ()
    """Columns that look like ids or names, apart from the tagged subject. Some are no input."""
    suspected_subject: Ints | None = None
    """A code for each row, from the identifier of the kind "subject" if there is one."""
    ungrouped: Ints | None = None
    """Where `unit` joins dependent rows, such as a day's, what it was before. Otherwise None."""
    variance_seen: float = 1.0
    """The share of a mean's variance that `unit` shows: under 1 for blocks of a series, since
    neighbouring blocks are still alike. `CheckContext.alpha` allows for it already."""
    grades: tuple[str, ...] = ()
    """The labels of an ordinal target that is written in words. `y` holds their positions."""
    copies: int = 0
    """How many rows repeat another row in every input and the target."""
    nested: tuple[str, ...] = ()
    """Inputs each of whose values occurs in one environment only, as a hospital in a country.

    Such a column is a finer name for the place, so comparisons of environments leave it out.
    """
    unlabelled: Rows | None = None
    """The rows of environments with no outcomes, or a mere handful, and a list of those."""
    subgroups: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The columns whose groups are to be compared, typed as those of `x`. Some are inputs too."""
    dates: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The table's columns of dates, whatever their role, in days since 1970. None is of birth."""
    time: Floats | None = None
    """Each row's value of `roles.time`, never missing. A date is in days since 1970."""
    time_is_date: bool = False
    external: bool = False
    """Whether the user held out every environment, as new to their own model. None is then a home
    to compare the others with, so `held_out` is empty, `roles.trained_on` is "none", and checks get
    all rows as one `id` split. The report calls that split `ood`."""
    follow_up: FollowUp | None = None
    """The times of a survival task. `y` is then whether the event happened by the horizon."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "task", Task(self.task, self.classes))

    @property
    def is_held_out(self) -> Mask:
        """For each row, whether its environment is never trained on."""
        return np.isin(self.environment, self.held_out)

    @property
    def subjects(self) -> Ints:
        """A code for whom each row is about, as far as can be told. A day is never a subject."""
        if self.suspected_subject is not None:
            return self.suspected_subject
        return self.unit if self.ungrouped is None else self.ungrouped

    @property
    def clusters(self) -> Ints:
        """The coarser of `unit` and `subjects`, for standard errors."""
        return self.subjects if self.ungrouped is None else self.unit

    @property
    def rows_per_subject(self) -> float:
        """How many rows may be near copies. A day's rows are not."""
        return len(self) / count_distinct(self.unit if self.ungrouped is None else self.ungrouped)

    @property
    def rows_worth_one(self) -> float:
        """How many rows tell as much of the target as one independent row, for choosing a penalty.

        That is `rows_per_subject` where a subject has one outcome, and near 1 for a large cluster
        whose members are hardly alike: 1 + (rows − 1) × their correlation.
        """
        if (rows := self.rows_per_subject) == 1:
            return 1.0
        errors = self.task.residuals(self.y, self.task.constant(self.y, len(self)))
        unit = self.unit if self.ungrouped is None else self.ungrouped
        alike = correlation_within(errors.reshape(len(self), -1), unit)
        return 1 + (rows - 1) * (1.0 if alike is None else alike)

    def _parts_at(self, rows: Ints) -> dict[str, Any]:
        groups, dates = self.subgroups, self.dates
        return super()._parts_at(rows) | {
            "y": self.y[rows],
            "suspected_subject": None if self.suspected_subject is None else self.subjects[rows],
            "ungrouped": None if self.ungrouped is None else self.ungrouped[rows],
            "subgroups": groups if groups.empty else _rows_of(groups, rows),
            "dates": dates if dates.empty else _rows_of(dates, rows),
            "time": None if self.time is None else self.time[rows],
            "follow_up": self.follow_up and self.follow_up.take(rows),
        }

    def known(self) -> Self:
        """The rows whose outcome at the horizon is known, weighted to stand for the others too.

        Plugins are given only these, unless they ask for more. Other tasks keep every row.
        """
        if (times := self.follow_up) is None or times.censoring_weight is None:
            return self
        weight = times.censoring_weight * (1 if self.weight is None else self.weight)
        weight = weight / weight[times.is_known].mean()
        cut = replace(times.to_horizon(), censoring_weight=None)
        return replace(self, weight=weight, follow_up=cut).take(times.is_known)

    def without_inputs(self) -> Self:
        """Enough to score predictions, and far quicker to `take` from."""
        bare = replace(self, x=self.x.iloc[:, :0], z=self.z.iloc[:, :0], networks=())
        return replace(bare, arrays=None, unlabelled=None, dates=pd.DataFrame())

    def without_target(self) -> Rows:
        return Rows(**{each.name: getattr(self, each.name) for each in fields(Rows)})


def columns_of(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """As `frame[list(names)]`, which takes long even to pick all of the columns, or none."""
    if frame.columns.tolist() == list(names):
        return frame.copy(deep=False)
    return frame[list(names)] if names else frame.iloc[:, :0]


def _positions(rows: Ints | Mask) -> Ints:
    """A mask takes several times as long as positions do to pick from each array."""
    return np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.asarray(rows, dtype=int)


def _rows_of(frame: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    # With no columns there is nothing to pick, and an index of any length may be set.
    taken = frame.take(rows) if len(frame.columns) else frame.copy(deep=False)
    taken.index = pd.RangeIndex(len(rows))
    return taken
