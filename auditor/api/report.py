"""The result of an audit: a frozen value, saved as JSON."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import pandas as pd
from pydantic import Field

from auditor.api.actions import Action
from auditor.api.blocks import Block, TableBlock
from auditor.api.fits import SplitKind
from auditor.api.grouped_scores import GroupedScores
from auditor.api.record import Number, Record
from auditor.api.roles import Roles
from auditor.api.scan_maps import ScanMap
from auditor.api.stats import Estimate, Outcome
from auditor.api.sweeps import ThresholdSweep
from auditor.api.table import FileDigest

Question = Literal["data", "performance", "transfer", "confounding", "groups", "remedy"]
"""What the reader asks: Can these data be trusted? Does the model work here? Will it hold up
elsewhere? Does it lean on a confounder? Does it fail some group? What would help?"""
USUAL_GRAVITY = 50
VOIDS_ANY_MODEL, VOIDS_TRAINED_MODELS = 7, 19
"""Beside a concern on the data with a gravity up to this, no answer for such a model is Clear."""


class About(Record):
    """What a finding or measure is about. None where a key does not apply."""

    method: str | None = None
    split: SplitKind | None = None
    environment: str | None = None
    feature: str | None = None
    confounder: str | None = None
    covariates: Literal["causal", "arguably_causal", "stable"] | None = None
    threshold: float | None = None
    """From which a row is called positive: as the user gave it, or else a probability."""
    subgroup: str | None = None
    """A column whose groups are compared."""
    level: str | None = None
    """One group of that column."""
    remedy: str | None = None
    period: str | None = None
    """A stretch of time, such as "2021 Q3"."""


class Finding(About):
    code: str
    outcome: Outcome
    message: str
    """The result, its size and its meaning, in plain words."""
    brief: str | None = None
    """One plain sentence with the size, for an answer to quote in place of `message`."""
    figures: str | None = None
    """The model's scores in a sentence with no verdict, for an answer that others decide."""
    headline: str | None = None
    """For a concern, in place of that of its code, where it can be more exact."""
    places: tuple[str, ...] = ()
    """Every environment in which a concern was shown, the worst first."""
    question: Question | None = None
    """The one that it bears on. The engine fills in that of its code's `Concern`."""
    advice: str | None = None
    """What to do about it."""
    actions: tuple[Action, ...] = ()
    """The changes to the study that would follow that advice."""
    note: str | None = None
    """The auditor's own remark. No plugin sets it."""


class Measure(About):
    name: str
    value: Number
    low: Number = None
    high: Number = None
    p_value: Number = None
    unit: str | None = None
    n: int | None = None

    @classmethod
    def of(cls, name: str, estimate: Estimate, unit: str | None = None, **about: Any) -> Self:
        return cls(
            name=name,
            value=estimate.value,
            low=estimate.low,
            high=estimate.high,
            p_value=estimate.p_value,
            unit=unit,
            n=estimate.n,
            **about,
        )


class Concern(Record):
    """What a finding with this `code` means when it is a concern. Its check declares this."""

    code: str
    headline: str
    """One line, with no full stop. The gravest concern's headline leads page one."""
    gravity: int = Field(default=USUAL_GRAVITY, ge=1, le=100)
    """A rank, in which 1 is the gravest. Faults that void every score are 1 to 19, harm that was
    measured and its causes are 20 to 49, and differences that may do no harm are over 50."""
    question: Question
    remedy: str | None = None
    """The advice for a finding that gives none of its own."""
    decides: bool = True
    """Whether its question can be answered Clear only once this is ruled out. If not, it counts
    only when it is a concern, as a cause or a sign of harm that another code measures."""
    restates: tuple[str, ...] = ()
    """Graver codes that measure the same fact. Beside a concern with one of them, about the same
    model, column and confounder, this one takes no place of its own in a list of findings."""


class Advice(Record):
    """What was measured, to take the place of the untried advice on a concern of any check."""

    code: str
    method: str
    """The model that it was measured for."""
    text: str
    environments: tuple[str, ...] = ()
    """If given, a concern about any other environment keeps its advice, marked as untried."""
    actions: tuple[Action, ...] = ()


class Section(Record):
    """What one check found. The engine fills in `check`, `title` and `concerns`."""

    check: str = ""
    title: str = ""
    summary: str = ""
    """What the section means for someone who wants to deploy a model."""
    findings: tuple[Finding, ...] = ()
    measures: tuple[Measure, ...] = ()
    blocks: tuple[Block, ...] = ()
    sweeps: tuple[ThresholdSweep, ...] = ()
    """For the window's threshold slider, one for each model."""
    maps: tuple[ScanMap, ...] = Field(default=(), exclude=True)
    """For files of their own, from a check that `makes_maps`. No report holds them."""
    concerns: tuple[Concern, ...] = ()
    """Those that its check declared for the codes in `findings`."""
    is_check: bool = True
    """False for the section that stands for a method that failed."""
    leader: str | None = None
    """The trained method that this check finds best. The report's answers are then about it,
    unless the user brought a model."""
    advice: tuple[Advice, ...] = Field(default=(), exclude=True)
    """The engine moves these into the findings that they are for."""
    workings: Any = Field(default=None, exclude=True)
    """Something small and picklable for a check that `builds_on` this one. No report holds it."""

    @classmethod
    def only(cls, code: str, outcome: Outcome, message: str) -> Self:
        """A section of one finding, such as the reason why a check does not apply."""
        return cls(findings=(Finding(code=code, outcome=outcome, message=message),))

    def declaring(self, concerns: Iterable[Concern]) -> Self:
        """With those of `concerns` that it has findings for. Of two with one code, the first."""
        first = {concern.code: concern for concern in reversed(list(concerns))}
        codes = dict.fromkeys(finding.code for finding in self.findings)
        findings = tuple(_completed(each, first.get(each.code)) for each in self.findings)
        own = tuple(first[code] for code in codes if code in first)
        return self.model_copy(update={"findings": findings, "concerns": own})


def _completed(finding: Finding, concern: Concern | None) -> Finding:
    if concern is None:
        return finding
    advice = finding.advice or (concern.remedy if finding.outcome == "concern" else None)
    question = finding.question or concern.question
    return finding.model_copy(update={"advice": advice, "question": question})


class Answer(Record):
    """What all the findings together say to one question about one model."""

    question: Question
    method: str | None = None
    """None if the audit has no model."""
    outcome: Outcome
    """`not_applicable` if the question was not examined. The message then says why."""
    in_part: bool = False
    """Whether a question that is `not_applicable` was examined, but too narrowly for a verdict."""
    message: str
    evidence: tuple[str, ...] = ()
    """The ids of the checks that it rests on, the weightiest first."""


class Statement(Record):
    """A plugin's own account of its method, as it stood when the audit ran."""

    kind: str
    id: str
    title: str
    how: str
    assumes: str = ""
    references: tuple[str, ...] = ()
    glossary: dict[str, str] = Field(default_factory=dict)


class Provenance(Record):
    """What is needed to trust the audit and to repeat it. It holds no row and no subject id."""

    created: str
    """ISO 8601, in UTC."""
    data: tuple[FileDigest, ...]
    credit: str | None = None
    roles: Roles
    """With every default filled in."""
    classes: dict[str, int]
    """Rows in each class; the later of two is the positive one."""
    follow_up: dict[str, int] = Field(default_factory=dict)
    """For survival, rows by how they stood at the horizon. `classes` leaves out the censored."""
    effective_size: float | None = None
    """With weights or censoring, how many equally weighted rows would be as precise (Kish)."""
    environments: dict[str, int]
    unlabelled: dict[str, int] = Field(default_factory=dict)
    """Rows in each environment that has no outcomes. They count among `rows_dropped`."""
    unpredicted: dict[str, int] = Field(default_factory=dict)
    """For each supplied model, the rows among `rows_used` that it left blank, if there are any."""
    cohort: TableBlock | None = None
    """Each environment's size, outcome and main inputs. Format 1 had none."""
    rows_read: int
    rows_used: int
    rows_dropped: dict[str, int]
    """By reason, in the order of the steps from `rows_read` to `rows_used`."""
    notes: tuple[str, ...]
    """What was guessed, assumed, pooled or sampled."""
    splits: str
    methods: tuple[str, ...]
    transforms: tuple[str, ...] = ()
    checks: dict[str, float]
    """Each check's share of the audit's 5% chance of a false alarm."""
    estimator: str
    settings: dict[str, dict[str, Any]]
    seed: int
    device: str
    versions: dict[str, str]
    statements: tuple[Statement, ...] = ()
    """Of the checks, transforms, methods and estimator that ran."""
    supplied: tuple[str, ...] = ()
    """Those of `methods` that are the user's own models."""
    remedy: str | None = None
    """The one that the study chose."""
    mended: dict[str, str] = Field(default_factory=dict)
    """For each model that was audited after that remedy, the one of `methods` that it mends."""
    in_memory: tuple[str, ...] = ()
    """Inputs that only the calling program held, such as "a data frame". No study repeats those."""
    builds: dict[str, str] = Field(default_factory=dict)
    """A digest of each package's source, the same for the same code wherever it is installed."""
    worker_versions: dict[str, str] = Field(default_factory=dict)
    """Those on the cluster that ran the fits and checks. `versions` are where the data was read."""


class Recipe(Record):
    """How to repeat the audit. A path is relative to the saved report, or is a bare name."""

    study: str
    """The text of a study file."""
    command: tuple[str, ...]
    """The same as a command: the program, each file, then each option, quoted for a shell."""


class Comparison(Record):
    """Two reports side by side. Its sections have no findings."""

    before: str
    """What the reader knows the older report by, such as its file's name."""
    after: str
    created: str
    """When the later of the two audits ran, as in `Provenance`."""
    summary: str
    """Those of its sections, a line each."""
    sections: tuple[Section, ...]

    @property
    def measures(self) -> pd.DataFrame:
        """One row per difference in a score, such as `auc_change`: after less before."""
        return _measures(self.sections)


class Report(Record):
    format: Literal[2] = 2
    provenance: Provenance
    answers: tuple[Answer, ...] = ()
    """Six for each of the user's models, or else for the leading method. Format 1 had none."""
    sections: tuple[Section, ...]
    scores: tuple[GroupedScores, ...] = ()
    """What a comparison with another report needs to pair the models' scores."""
    recipe: Recipe | None = None
    """Added when the report is saved, since it depends on the folder."""

    @property
    def findings(self) -> list[Finding]:
        return [finding for section in self.sections for finding in section.findings]

    @property
    def measures(self) -> pd.DataFrame:
        """One row per measure, with the check that made it."""
        return _measures(self.sections)


def _measures(sections: Iterable[Section]) -> pd.DataFrame:
    rows = [
        {"check": section.check, **measure.model_dump()}
        for section in sections
        for measure in section.measures
    ]
    own = [name for name in Measure.model_fields if name not in About.model_fields]
    return pd.DataFrame(rows, columns=["check", *own, *About.model_fields])
