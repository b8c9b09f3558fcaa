"""The result of an audit: a frozen value, saved as JSON."""

from typing import Any, Literal, Self

import pandas as pd
from pydantic import Field

from auditor.api.blocks import Block
from auditor.api.fits import SplitKind
from auditor.api.record import Number, Record
from auditor.api.roles import Roles
from auditor.api.stats import Estimate, Outcome
from auditor.api.table import FileDigest


class About(Record):
    """What a finding or measure is about. None where a key does not apply."""

    method: str | None = None
    split: SplitKind | None = None
    environment: str | None = None
    feature: str | None = None
    confounder: str | None = None
    covariates: Literal["causal", "arguably_causal", "stable"] | None = None


class Finding(About):
    code: str
    outcome: Outcome
    message: str
    """The result, its size and its meaning, in plain words."""
    advice: str | None = None
    """What to do about it."""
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


class Section(Record):
    """What one check found. The engine fills in `check` and `title`."""

    check: str = ""
    title: str = ""
    summary: str = ""
    """What the section means for someone who wants to deploy a model."""
    findings: tuple[Finding, ...] = ()
    measures: tuple[Measure, ...] = ()
    blocks: tuple[Block, ...] = ()

    @property
    def is_check(self) -> bool:
        """False for the section that stands for a method that failed."""
        return all(finding.code != "method-failed" for finding in self.findings)


class Statement(Record):
    """A plugin's own account of its method, as it stood when the audit ran."""

    kind: str
    id: str
    title: str
    how: str
    assumes: str = ""
    references: tuple[str, ...] = ()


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
    environments: dict[str, int]
    rows_read: int
    rows_used: int
    rows_dropped: dict[str, int]
    notes: tuple[str, ...]
    """What was guessed, assumed, pooled or sampled."""
    splits: str
    methods: tuple[str, ...]
    checks: dict[str, float]
    """Each check's share of the audit's 5% chance of a false alarm."""
    estimator: str
    settings: dict[str, dict[str, Any]]
    seed: int
    device: str
    versions: dict[str, str]
    statements: tuple[Statement, ...] = ()
    """Of the checks, methods and estimator that ran."""
    supplied: tuple[str, ...] = ()
    """Those of `methods` that are the user's own models."""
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


class Report(Record):
    format: Literal[2] = 2
    provenance: Provenance
    sections: tuple[Section, ...]
    recipe: Recipe | None = None
    """Added when the report is saved, since it depends on the folder."""

    @property
    def findings(self) -> list[Finding]:
        return [finding for section in self.sections for finding in section.findings]

    @property
    def measures(self) -> pd.DataFrame:
        """One row per measure, with the check that made it."""
        rows = [
            {"check": section.check, **measure.model_dump()}
            for section in self.sections
            for measure in section.measures
        ]
        own = [name for name in Measure.model_fields if name not in About.model_fields]
        return pd.DataFrame(rows, columns=["check", *own, *About.model_fields])
