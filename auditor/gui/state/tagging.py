"""`Roles` seen a column at a time, and the edits that the role table makes to it."""

import fnmatch
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from auditor.api import Outline, OutputKind, Roles, TaskName, format_names
from auditor.engine.audit.preview import ColumnSummary, Preview
from auditor.engine.data.reading import Kind
from auditor.engine.data.role_rules import prediction_columns, with_embedding

Part = Literal[
    "target",
    "event",
    "environment",
    "time",
    "subject",
    "weight",
    "confounder",
    "covariate",
    "embedding",
    "prediction",
]
Role = tuple[Part, ...]
"""The parts that one column plays, in the order of `Part`. With none, it is ignored."""

ROLES: dict[Role, str] = {
    ("target",): "The outcome that a model predicts.",
    ("environment",): "The hospital, scanner or population that a row comes from.",
    ("time",): "When a row was gathered. Models then learn only from the past.",
    ("confounder",): "Something that a model should not lean on. It is no model's input.",
    ("covariate",): "An input to the models.",
    ("subject",): "Whose row it is. A subject's rows stay on one side of every split.",
    (): "Takes no part in the audit.",
    ("prediction",): "The output of a model that you already have.",
    ("event",): "How follow-up ended, where the target is a time. 0 is censored.",
    ("weight",): "A sampling weight: how many people of the population a row stands for.",
    ("covariate", "embedding"): "An input that is one of a model's learned features.",
    ("confounder", "covariate"): "A confounder that the models are also given as an input.",
    ("environment", "confounder"): "An environment that a model should not lean on.",
    ("environment", "time"): "A period, which is an environment and also orders the rows.",
}
SUBGROUP = "Checks may compare its groups. The column keeps its role, so an input stays one."
TIERS = {"causal": "Causal", "arguably_causal": "Arguably causal", "anti_causal": "Anti-causal"}
KINDS: tuple[Kind, ...] = ("categorical", "numeric")
ONE_COLUMN: tuple[Part, ...] = ("target", "event", "environment", "time", "subject", "weight")
"""Tagging a column as one of these displaces the last. Only `with_second_environment` adds one."""
_LISTS = ("confounders", "orthogonalise", "subgroups", "covariates", *TIERS, "ignore", *KINDS)
# Choices about a column's levels, which mean nothing once another column takes its part.
_LEVEL_CHOICES: dict[Part, dict[str, Any]] = {
    "target": {"task": None, "positive": (), "classes": (), "horizon": None},
    "event": {"task": None, "positive": ()},
    "environment": {"holdout": (), "bins": None},
}


def role_name(role: Sequence[str]) -> str:
    return " + ".join(role).capitalize() or "Ignored"


def is_shareable(role: Role) -> bool:
    """Whether several columns can have it at once."""
    return not set(role) & set(ONE_COLUMN)


def _never_subgroups(members: dict[Part, set[str]]) -> set[str]:
    return members["target"] | members["event"] | members["subject"]


def _as_field(names: list[str]) -> str | tuple[str, ...] | None:
    """As `Roles` holds a part's columns: one is its name alone."""
    return tuple(names) if len(names) > 1 else next(iter(names), None)


def with_scale(roles: Roles, model: str, kind: OutputKind | None) -> Roles:
    scale = [each for each in roles.scale if each.rpartition("=")[0] != model]
    if kind:
        scale.append(f"{model}={kind}")
    return roles.model_copy(update={"scale": tuple(scale)})


@dataclass(frozen=True)
class Tagging:
    """Every edit returns new `Roles`, and takes time linear in the number of columns."""

    roles: Roles
    preview: Preview
    images: bool = False

    @cached_property
    def columns(self) -> dict[str, ColumnSummary]:
        return {column.name: column for column in self.preview.columns}

    @cached_property
    def numbers(self) -> list[str]:
        """The columns that hold numbers, and not dates."""
        return [n for n, c in self.columns.items() if c.kind == "numeric" and not c.is_date]

    @cached_property
    def members(self) -> dict[Part, set[str]]:
        """The columns that play each part once the defaults are filled in.

        Unlike `complete_roles`, this also answers for roles that are faulty and need editing.
        """
        roles, file_column = self.roles, self.preview.file_column
        single = roles.target, roles.event, file_column, roles.time, roles.subject, roles.weight
        members = {p: {name} if name else set() for p, name in zip(ONE_COLUMN, single, strict=True)}
        members["environment"] = set(roles.environment_columns) or members["environment"]
        members["confounder"] = {*roles.confounders, *roles.orthogonalise}
        names = list(self.columns)
        outputs = {c for name in roles.predictions for c in prediction_columns(name, names)}
        embedding = {
            column
            for name in with_embedding(roles, self.preview.embedding).embedding
            for column in (
                [name] if name in self.columns else fnmatch.filter(names, name) or [name]
            )
        }
        covariates = {*roles.covariates, *roles.tiered, *embedding}
        if not roles.covariates and not self.images:
            covariates |= set(self.columns).difference(
                *members.values(), outputs, roles.ignore, [file_column]
            )
        members["covariate"], members["embedding"] = covariates, embedding
        members["prediction"] = outputs
        return members

    @cached_property
    def subgroups(self) -> set[str]:
        return set(self.roles.subgroups)

    def role(self, name: str) -> Role:
        return tuple(part for part, names in self.members.items() if name in names)

    @property
    def untagged(self) -> Role:
        """What a column is until it is tagged."""
        return () if self.images else ("covariate",)

    def label(self, name: str) -> str:
        """Its role as the table shows it. Being a subgroup is no `Part`: it goes with any role."""
        role = self.role(name)
        return role_name((*role, "subgroup") if name in self.subgroups else role)

    def column(self, part: Part) -> ColumnSummary | None:
        """The one that plays this part, which is among `ONE_COLUMN`."""
        if part == "environment" and len(self.members[part]) > 1:
            crossed = self.preview.crossed
            return crossed if crossed and crossed.name == self.roles.environment_name else None
        return next((self.columns[n] for n in self.members[part] if n in self.columns), None)

    def tier(self, name: str) -> str | None:
        return next((tier for tier in TIERS if name in getattr(self.roles, tier)), None)

    def kind(self, name: str) -> Kind | None:
        """The type that the user asked for, if any."""
        return next((kind for kind in KINDS if name in getattr(self.roles, kind)), None)

    @property
    def task(self) -> TaskName | None:
        if self.roles.event:
            return "survival"
        target = self.column("target")
        guess = target.task if target else None
        return self.roles.task or ("binary" if self.roles.positive else guess)

    @property
    def outline(self) -> Outline:
        environment, target = self.column("environment"), self.column("target")
        return Outline(
            self.task,
            environment.distinct if environment else 1,
            len(self.members["covariate"]),
            len(self.members["confounder"]),
            self.images,
            bool(self.roles.predictions),
            # Whether the blanks fill a whole environment is known only once the rows are bound.
            unlabelled=int(bool(environment and target and target.missing)),
            subgroups=len(self.subgroups),
            time=bool(self.roles.time),
            weighted=bool(self.roles.weight),
        )

    @property
    def absence(self) -> str:
        return f"The study tags {format_names(self.absent)}, but the data has no such column."

    @cached_property
    def absent(self) -> list[str]:
        """Tagged columns that the data lacks."""
        roles = self.roles
        named = [roles.target, *roles.environment_columns, roles.time, roles.subject]
        named += [roles.event, roles.weight]
        named += [name for field in _LISTS for name in getattr(self.roles, field)]
        named += sorted(self.members["embedding"] | self.members["prediction"])
        return [name for name in dict.fromkeys(named) if name and name not in self.columns]

    def with_role(self, names: Collection[str], role: Role) -> Roles:
        """A column that loses the only part it had to one of `names` is ignored from then on."""
        chosen = set(names)
        members = {part: held - chosen for part, held in self.members.items()}
        for part in role:
            members[part] = chosen if part in ONE_COLUMN else members[part] | chosen
        if self.members["target"] and members["target"] != self.members["target"]:
            # The event was the former target's, and as an input it would give the answer away.
            members["event"] = members["event"] & chosen
        members = self._with_default_environment(members)
        # An ignored column takes no part, and some parts cannot be subgroups.
        leaving = _never_subgroups(members) | (set() if role else chosen)
        subgroups = tuple(name for name in self.roles.subgroups if name not in leaving)
        return self._with_members(members).model_copy(update={"subgroups": subgroups})

    def with_subgroups_toggled(self, names: Collection[str]) -> Roles:
        """Those that can be subgroups become so. If all are already, they cease to be."""
        barred = _never_subgroups(self.members)
        able = [name for name in names if name not in barred or name in self.subgroups]
        to = None if self.subgroups.issuperset(able) else "subgroups"
        return self._moved(able, ["subgroups"], to)

    def with_column(self, part: Part, name: str | None) -> Roles:
        """Give `name` this part of `ONE_COLUMN`, or have none. Of environments, it is the first."""
        if part == "environment":
            return self._with_environment([name, *self.environments[1:]] if name else [])
        if name is not None and part in self.role(name):
            return self.roles
        if part == "time" and (name is None or name in self.members["environment"]):
            return self._with_members(self.members | {part: {name} if name else set()})
        return self.with_role([name], (part,)) if name else self.with_role(self.members[part], ())

    def with_second_environment(self, name: str | None) -> Roles:
        """Cross the environment with this column, or with none."""
        return self._with_environment([*self.environments[:1], *filter(None, [name])])

    @property
    def environments(self) -> tuple[str, ...]:
        """The columns of the environment, in the order in which its levels are named."""
        return self.roles.environment_columns or tuple(self.members["environment"])

    def _with_environment(self, names: list[str]) -> Roles:
        """A column that joins keeps only the part of the time. One that leaves keeps only that."""
        names, old = list(dict.fromkeys(names)), self.members["environment"]
        if tuple(names) == self.environments:
            return self.roles
        moving = old.symmetric_difference(names) - self.members["time"]
        leaving = moving & old
        members = {part: held - moving for part, held in self.members.items()}
        members["environment"] = set(names)
        update = {
            "environment": _as_field(names),
            "subgroups": tuple(name for name in self.roles.subgroups if name not in leaving),
        }
        roles = self._with_members(self._with_default_environment(members))
        return roles.model_copy(update=update | _LEVEL_CHOICES["environment"])

    def without_control(self, names: Collection[str]) -> Roles:
        """For confounders that follow from the inputs or the outcome: their groups are compared.

        None becomes an input by this, as one that follows from the outcome would be a leak.
        """
        members = dict(self.members)
        members["confounder"] = members["confounder"].difference(names)
        groups = [name for name in names if name not in members["environment"]]
        tagging = replace(self, roles=self._with_members(members))
        return tagging._moved(groups, ["subgroups"], "subgroups")

    def with_parts(self, parts: dict[str, Part]) -> Roles:
        tagging = self
        for name, part in parts.items():
            tagging = replace(tagging, roles=tagging.with_role([name], (part,)))
        return tagging.roles

    def with_tier(self, names: Collection[str], tier: str | None) -> Roles:
        return self._moved([n for n in names if n in self.members["covariate"]], TIERS, tier)

    def with_kind(self, names: Collection[str], kind: Kind | None) -> Roles:
        return self._moved(names, KINDS, kind)

    def with_orthogonalised(self, names: Collection[str], on: bool) -> Roles:
        confounders = [name for name in names if name in self.members["confounder"]]
        roles = self._moved(confounders, ["orthogonalise"], "orthogonalise" if on else None)
        return roles.model_copy(update={"confounders": self._confounders(self.members)})

    def without_absent(self) -> Roles:
        present = {part: held & set(self.columns) for part, held in self.members.items()}
        roles = self._with_members(present)
        return Tagging(roles, self.preview)._moved(self.absent, _LISTS, None)

    def _with_default_environment(self, members: dict[Part, set[str]]) -> dict[Part, set[str]]:
        """Several files are the environments, unless a column is."""
        if members["environment"] or not (file_column := self.preview.file_column):
            return members
        others = {part: held - {file_column} for part, held in members.items()}
        return others | {"environment": {file_column}}

    def _confounders(self, members: dict[Part, set[str]]) -> tuple[str, ...]:
        in_order = dict.fromkeys(
            [*self.roles.confounders, *self.roles.orthogonalise, *self.columns]
        )
        return tuple(name for name in in_order if name in members["confounder"])

    def _models(self, members: dict[Part, set[str]]) -> tuple[str, ...]:
        """Tagged columns named STEM_LEVEL, for levels of the target, are together one model."""
        names, tagged = list(self.columns), members["prediction"]
        targets = [self.columns[name] for name in members["target"] if name in self.columns]
        endings = [f"_{level}" for target in targets for level in target.levels]
        stems = [n.removesuffix(e) for n in sorted(tagged) for e in endings if n.endswith(e)]
        known = [name for name in self.roles.predictions if name not in self.columns]
        models, left = [], set(tagged)
        for model in dict.fromkeys([*known, *stems, *filter(tagged.__contains__, names)]):
            if left.issuperset(own := prediction_columns(model, names)):
                models.append(model)
                left.difference_update(own)
        return tuple(models)

    def _scales(self, models: tuple[str, ...]) -> tuple[str, ...]:
        """A scale follows its columns, under whichever name they go, and leaves with them."""
        names, roles = list(self.columns), self.roles
        of_column = {
            column: kind
            for model in roles.predictions
            if (kind := roles.scale_of(model))
            for column in prediction_columns(model, names)
        }
        for model in roles.predictions:
            if model not in models:
                roles = with_scale(roles, model, None)
        for model in models:
            kinds = {of_column[c] for c in prediction_columns(model, names) if c in of_column}
            if len(kinds) == 1 and not roles.scale_of(model):
                roles = with_scale(roles, model, kinds.pop())
        return roles.scale

    def _moved(self, names: Collection[str], among: Collection[str], to: str | None) -> Roles:
        leaving = set(names)
        update = {
            field: (
                *(name for name in getattr(self.roles, field) if name not in leaving),
                *(names if field == to else ()),
            )
            for field in among
        }
        return self.roles.model_copy(update=update)

    def _with_members(self, members: dict[Part, set[str]]) -> Roles:
        old, covariates = self.roles, members["covariate"]
        update: dict[str, Any] = {"confounders": self._confounders(members)}
        for part in ONE_COLUMN:
            if members[part] != self.members[part]:
                in_order = dict.fromkeys([*self.environments, *members[part]])
                names = [name for name in in_order if name in members[part]]
                update |= {part: _as_field(names), **_LEVEL_CHOICES.get(part, {})}
        if self.members["event"] and not members["event"]:
            update["horizon"] = None
        if members["embedding"] != self.members["embedding"]:
            update["embedding"] = tuple(n for n in self.columns if n in members["embedding"])
        if any(members[part] != self.members[part] for part in ("prediction", "target")):
            update["predictions"] = self._models(members)
            update["scale"] = self._scales(update["predictions"])
        # `classes` may also order the bands of a prediction, such as Low, Medium and High.
        for name in (self.members["prediction"] - members["prediction"]) & set(self.columns):
            if old.classes and set(old.classes) == set(self.columns[name].levels):
                update["classes"] = ()
        update["orthogonalise"] = tuple(n for n in old.orthogonalise if n in members["confounder"])
        update |= {tier: tuple(n for n in getattr(old, tier) if n in covariates) for tier in TIERS}

        # An empty list of covariates means "every untagged column", so it stays empty only while
        # that is what the user has tagged.
        tagged = {self.preview.file_column}.union(*members.values())
        unused = tuple(name for name in self.columns if name not in tagged)
        unwanted = dict.fromkeys([*old.ignore, *self.preview.embedding])
        ignored = tuple(name for name in unwanted if name not in tagged)
        implicit = old.model_copy(
            update=update | {"covariates": (), "ignore": ignored if self.images else unused}
        )
        same = Tagging(implicit, self.preview, self.images).members["covariate"] == covariates
        if same and not (old.covariates and covariates):
            return implicit
        # A user's model may take its inputs in the order in which the study lists them.
        in_order = dict.fromkeys([*old.covariates, *self.columns])
        update["covariates"] = tuple(name for name in in_order if name in covariates)
        return old.model_copy(update=update | {"ignore": ignored})
