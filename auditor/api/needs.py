"""What a plugin needs of a study, and whether a study has it."""

from dataclasses import dataclass
from typing import Literal, Self

from auditor.api.dataset import Dataset
from auditor.api.stats import TaskName

Preset = Literal["quick", "standard", "thorough"]
BASIC_TASKS: tuple[TaskName, ...] = ("binary", "multiclass", "ordinal", "count", "continuous")
"""Those whose target is one class or one number. No task will be added to these."""
WITH_SURVIVAL: tuple[TaskName, ...] = (*BASIC_TASKS, "survival")
"""To most plugins, survival is a binary task with weights. See `Dataset.known`."""


@dataclass(frozen=True)
class Outline:
    """The little about a study that decides which plugins apply. `task` is None until known."""

    task: TaskName | None
    environments: int = 1
    covariates: int = 0
    confounders: int = 0
    images: bool = False
    supplied: bool = False
    """Whether the user brings a model of their own."""
    unlabelled: int = 0
    """How many environments have no outcomes. They are not among `environments`."""
    subgroups: int = 0
    networks: int = 0
    """How many of the user's own models are networks whose last layer can be refitted."""
    time: bool = False
    """Whether a column orders the rows."""
    weighted: bool = False
    """Whether a column holds sampling weights."""

    @classmethod
    def of(cls, data: Dataset) -> Self:
        return cls(
            data.task.name,
            len(data.environments),
            data.x.shape[1],
            data.z.shape[1],
            data.arrays is not None,
            bool(data.supplied),
            len(data.unlabelled.environments) if data.unlabelled else 0,
            data.subgroups.shape[1],
            time=data.time is not None,
            weighted=data.roles.weight is not None,
            networks=sum(layer.obstacle is None for layer in data.networks if not data.external),
        )


@dataclass(frozen=True)
class Needs:
    """The least that a plugin can work with."""

    tasks: tuple[TaskName, ...] = ("binary", "multiclass", "count", "continuous")
    """A task that is added later is not among these, so a plugin must name it to be given it."""
    environments: int = 1
    covariates: int = 0
    confounders: int = 0
    images: bool = False
    outcomes_everywhere: bool = True
    """If false, environments with no outcomes count towards `environments`."""
    subgroups: int = 0
    unlabelled: bool = False
    """Whether it needs an environment that has no outcomes."""
    time: bool = False
    weights: bool = False
    """Whether it heeds `Dataset.weight`. If not, it gets no weighted study and no survival task."""

    def unaware(self, study: Outline) -> str | None:
        """A sentence saying that it would mistake the study's censoring or weights, or None."""
        if study.task == "survival" and not (self.weights and "survival" in self.tasks):
            return "It does not allow for censored times, so its results would be wrong."
        if study.weighted and not self.weights:
            return "It does not allow for sampling weights, so its results would be wrong."
        return None

    def unmet(self, study: Outline) -> str | None:
        """A sentence saying what the study lacks, or None."""
        if study.task == "survival" and "binary" in self.tasks and (why := self.unaware(study)):
            return why
        if study.task is not None and study.task not in self.tasks:
            wanted = " or ".join(self.tasks)
            article = "an" if wanted.startswith("ordinal") else "a"
            return f"It needs {article} {wanted} target, and this one is {study.task}."
        if study.environments < self.environments <= study.environments + study.unlabelled:
            if self.outcomes_everywhere:
                return f"It needs outcomes in at least {self.environments} environments."
        elif study.environments < self.environments:
            return f"It needs an environment column with at least {self.environments} values."
        if study.covariates < self.covariates:
            return f"It needs {self.covariates} or more columns tagged as covariates."
        if study.confounders < self.confounders:
            return f"It needs {self.confounders} or more columns tagged as confounders."
        if study.subgroups < self.subgroups:
            return f"It needs {self.subgroups} or more columns tagged as subgroups."
        if self.unlabelled and not study.unlabelled:
            return "It needs an environment that has no outcomes yet."
        if self.time and not study.time:
            return "It needs a column tagged as the time."
        if self.images and not study.images:
            return "It needs images."
        return self.unaware(study)
