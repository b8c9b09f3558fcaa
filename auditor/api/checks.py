"""The kind of plugin that makes a section of the report, and what it is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from auditor.api.arrays import Floats
from auditor.api.dataset import Dataset
from auditor.api.fits import FitRequest, Predictions, Split
from auditor.api.plugins import Context, Plugin
from auditor.api.remedies import Remedy
from auditor.api.report import Concern, Question, Section
from auditor.api.stats import Estimate, Scale


@dataclass(frozen=True)
class Followed:
    """A survival study with all its rows, also those that were censored before the horizon."""

    data: Dataset
    """Its `weight` is for sampling alone. Read `follow_up`, since `y` is 0 where it is unknown."""
    predictions: dict[FitRequest, Predictions]
    """As `CheckContext.predictions`. A model after a remedy has none for the censored rows."""


class CheckContext(Context, Protocol):
    """Given to a check."""

    alpha: float
    """This check's share of the audit's 5% chance of a false alarm. Spend it through `holm`."""
    splits: tuple[Split, ...]
    predictions: dict[FitRequest, Predictions]
    """The fits that the check asked for, less any that failed: the engine reports those."""
    transforms: tuple[str, ...]
    """The ids of the study's."""
    sections: tuple[Section, ...]
    """For a check that `follows_findings`, those of all the checks that do not."""
    workings: dict[str, Any]
    """By their ids, those that the checks in `Check.builds_on` left."""
    steps: "dict[Step, Any]"
    """What each of `Check.steps` returned. One that failed has a `RuntimeError` with the cause."""
    followed: Followed | None
    """For survival, where the check's own rows are `Dataset.known`. Otherwise None."""
    chosen_remedy: str | None
    """The id of the one that the user means to use."""

    def remedies(self) -> list[Remedy]:
        """All that are installed, with the study's settings."""

    def analysis(self, check: str) -> Any:
        """The analysis of the audit's rows by a check in `Check.uses`, which runs once for all.

        None if that check is absent or does not apply. A check also gets its own analysis here,
        where another's need has made it already.
        """

    def score(
        self,
        rows: Dataset,
        prediction: Floats,
        weights: Floats | None = None,
        scale: Scale = "mean",
    ) -> dict[str, Estimate]:
        """Every score that the task and scale allow, with subjects as the independent units.

        The rows' own weights always count. `weights` multiply them.
        """


class Step(ABC):
    """A part of a check's work that runs as a job of its own, beside the others.

    It is pickled and compared, so it is a frozen dataclass.
    """

    label: str = "Checking"
    """What the progress display says."""
    uses_torch: bool = False
    trains: str | None = None
    """The id of a method that it may fit, which decides the process that it runs in."""

    @abstractmethod
    def run(self, data: Dataset, context: CheckContext) -> Any:
        """Given what `Check.run` is, but for `sections` and `steps`. The result is pickled."""


class Check(Plugin, ABC):
    """Turns data and stored predictions into a section of the report."""

    order: ClassVar[int] = 100
    """Sections appear in increasing order."""
    makes_tests: ClassVar[bool] = True
    """Whether it takes a share of the audit's chance of a false alarm."""
    question: ClassVar[Question | None] = None
    """The one whose share it draws on. By default, that of its gravest concern."""
    alpha_weight: ClassVar[float] = 1.0
    """The checks of one question divide its share in proportion to this."""
    least_threads: ClassVar[int] = 1
    """Threads that `run` gets even if all cores are busy. Raise it if the check finishes last."""
    uses_estimator: ClassVar[bool] = False
    uses_predictions: ClassVar[bool] = False
    """Whether it asks for each of the study's methods as it is. For other fits, write `fits`."""
    quick: ClassVar[bool] = False
    """Whether the quick preset runs it. The others run every check."""
    judges_requirements: ClassVar[bool] = False
    """Whether it judges `roles.require`. It then runs in any study that states a criterion."""
    brings: ClassVar[tuple[str, ...]] = ()
    """Ids of the checks that run beside it, wherever they apply."""
    makes_maps: ClassVar[bool] = False
    """Whether it gives `Section.maps`. It then runs in any study that names a folder for maps."""
    while_tagging: ClassVar[bool] = False
    """Whether the window also runs it as roles change. It must be quick and ask for no fit."""
    mends: ClassVar[bool] = False
    """Whether it implements `mend`."""
    concerns: ClassVar[tuple[Concern, ...]] = ()
    """One for each code that can be a concern. An undeclared code has no headline."""
    uses: ClassVar[tuple[str, ...]] = ()
    """The ids of the checks whose analyses it reads through `context.analysis`."""
    builds_on: ClassVar[tuple[str, ...]] = ()
    """The ids of checks of a lower `order` whose `Section.workings` spare it some work. It waits
    for those that are in the audit, and must be able to do without them."""
    sees_transforms: ClassVar[bool] = False
    """Whether it is about the inputs as methods get them, after the study's transforms. It is then
    given no splits, and should ask for no fit."""
    follows_findings: ClassVar[bool] = False
    """Whether it waits for the other checks, reads `context.sections` and may take `steps`."""

    def analyse(self, data: Dataset, context: CheckContext) -> Any:
        """The part of its work that other checks may use. It must be picklable."""
        return None

    def fits(self, data: Dataset, methods: tuple[str, ...]) -> list[FitRequest]:
        """The fits to finish before `run`. `methods` are the study's."""
        return [FitRequest(method) for method in methods] if self.uses_predictions else []

    def plan(
        self, data: Dataset, methods: tuple[str, ...], context: CheckContext
    ) -> list[FitRequest]:
        """Override this in place of `fits` where they depend on an analysis."""
        return self.fits(data, methods)

    def steps(self, data: Dataset, context: CheckContext) -> list[Step]:
        """For a check that `follows_findings`: the work that those call for, done before `run`."""
        return []

    def mend(self, model: Predictions, data: Dataset, context: CheckContext) -> Predictions | str:
        """The model's predictions after `context.chosen_remedy`, or else why there are none.

        No row's outcome may bear on its own prediction. The other checks then judge the result.
        """
        raise NotImplementedError

    @abstractmethod
    def run(self, data: Dataset, context: CheckContext) -> Section: ...
