"""What the user says each column is."""

from collections.abc import Mapping
from typing import Literal, cast, get_args

from pydantic import Field, FiniteFloat, field_validator

from auditor.api.record import Record
from auditor.api.requirements import parse_requirements
from auditor.api.stats import TaskName

OutputKind = Literal["probability", "percent", "logit", "score", "class"]
_TRAINED_ON = {
    None: "It was not stated whether your model was trained on these rows (--trained-on). If it "
    "was, its scores on them are too good.",
    "none": "Your model is stated not to have been trained on any of these rows.",
    "training": "Your model is stated to have been trained on the rows that are not held out, so "
    "its scores on them are too good, and part of any drop is overfitting.",
    "all": "Your model is stated to have been trained on these rows, so its scores are too good.",
}


class Roles(Record):
    """Column names by role, and the levels that matter. Empty means "work it out"."""

    target: str | None = None
    task: TaskName | None = None
    positive: tuple[str, ...] = ()
    """Levels of the target or, if there is an `event` column, of that."""
    event: str | None = None
    """A column that says how follow-up ended, where the target is a time. 0 is censored."""
    horizon: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The time by which models predict the event, in the target's units."""
    weight: str | None = None
    """A column of sampling weights."""
    environment: str | tuple[str, ...] | None = None
    """One column, or several whose values together name an environment, as site and year do."""
    bins: str | None = None
    """How to bin the environment column: "year", "month", a count, or edges such as "40,60"."""
    holdout: tuple[str, ...] = ()
    time: str | None = None
    """A column of dates or numbers that orders the rows. Models then learn only from the past."""
    where: tuple[str, ...] = ()
    """Conditions such as "age >= 18". A row is kept if it meets them all."""
    subject: str | None = None
    units: Literal["rows"] | None = None
    """With "rows", no days, wards or blocks are looked for to serve as the independent units."""
    confounders: tuple[str, ...] = ()
    orthogonalise: tuple[str, ...] = ()
    subgroups: tuple[str, ...] = ()
    """Columns whose groups are to be compared. Unlike a confounder, one stays an input."""
    covariates: tuple[str, ...] = ()
    causal: tuple[str, ...] = ()
    arguably_causal: tuple[str, ...] = ()
    anti_causal: tuple[str, ...] = ()
    predictions: tuple[str, ...] = ()
    """Each is a column of one model's output, or the stem of the columns NAME_LEVEL."""
    scale: tuple[str, ...] = ()
    """What a prediction column or a model's output holds, each as NAME=KIND: "risk=percent"."""
    classes: tuple[str, ...] = ()
    """The target's levels in the order of a model's outputs, for a model that names none.

    For an ordinal target in words, they are its grades from the lowest to the highest."""
    embedding: tuple[str, ...] = ()
    """Numeric covariates that are a model's learned features. A name may be a pattern: "emb_*"."""
    layer: str | None = None
    """The layer of the user's network whose features are checked and refitted, if not the last
    hidden one."""
    trained_on: Literal["none", "training", "all"] | None = None
    """Which of these rows the user's own models were trained on."""
    threshold: tuple[FiniteFloat, ...] = ()
    """Where the user acts: probabilities, or values of a plain score."""
    require: tuple[str, ...] = ()
    """What a model must achieve at a site, each such as "auc>=0.7"."""
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()

    @field_validator("environment")
    @classmethod
    def _one_name_as_text(cls, given: str | tuple[str, ...] | None) -> object:
        names = tuple(dict.fromkeys(given)) if isinstance(given, tuple) else (given,)
        return names if len(names) > 1 else next(iter(names), None)

    @field_validator("where", mode="before")
    @classmethod
    def _filters_as_list(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given

    @field_validator("scale", mode="before")
    @classmethod
    def _scales_as_text(cls, given: object) -> object:
        if isinstance(given, Mapping):
            return [f"{name}={kind}" for name, kind in given.items()]
        return [given] if isinstance(given, str) else given

    @field_validator("scale")
    @classmethod
    def _known_scales(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        kinds = get_args(OutputKind)
        for each in given:
            name, _, kind = each.rpartition("=")
            if not name or kind not in kinds:
                raise ValueError(f'"{each}" is not NAME=KIND, with a kind of {", ".join(kinds)}')
        names = [each.rpartition("=")[0] for each in set(given)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'"{twice[0]}" is given two scales. Give one')
        return given

    @field_validator("require")
    @classmethod
    def _known_requirements(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        parse_requirements(given)
        return given

    def scale_of(self, name: str) -> OutputKind | None:
        """What the user said that this prediction or model gives, if anything."""
        stated = dict(each.rsplit("=", 1) for each in self.scale)
        return cast(OutputKind | None, stated.get(name))

    @property
    def environment_columns(self) -> tuple[str, ...]:
        """None, one or several."""
        given = self.environment
        return given if isinstance(given, tuple) else (given,) if given else ()

    @property
    def environment_name(self) -> str:
        """For a sentence: the column's name, or such as "site / year"."""
        return " / ".join(self.environment_columns)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The covariates and the confounders, each once."""
        return tuple(dict.fromkeys(self.covariates + self.confounders))

    @property
    def tiered(self) -> tuple[str, ...]:
        """Covariates that were given a causal tier."""
        return self.causal + self.arguably_causal + self.anti_causal

    @property
    def training_statement(self) -> str:
        """`trained_on` as a sentence for the report."""
        return _TRAINED_ON[self.trained_on]
