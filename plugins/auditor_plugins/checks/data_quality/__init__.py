"""The check `data`."""

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Needs,
    Section,
    Settings,
    hookimpl,
)


class DataSettings(Settings):
    leak_error: float = Field(
        default=0.01,
        ge=0,
        le=0.04,
        description="Columns that tell the class with at most this balanced error rate are a leak.",
    )
    leak_variance: float = Field(
        default=0.001,
        ge=0,
        le=0.3,
        description=(
            "A column that leaves at most this share of a numeric target's variance is a leak. "
            "Several columns together must leave a tenth of it."
        ),
    )
    near_leak_error: float = Field(
        default=0.1,
        ge=0,
        le=0.15,
        description=(
            "One column that tells the class with at most this balanced error rate is a concern. "
            "Lower it for a very strong predictor that is known at the time of prediction."
        ),
    )
    near_leak_variance: float = Field(
        default=0.1,
        ge=0,
        le=0.2,
        description="The same for the share of a numeric target's variance that a column leaves.",
    )
    missingness_minimum: float = Field(
        default=0.05,
        gt=0,
        le=1,
        description="The smallest difference in a column's share of blanks that is a concern.",
    )
    least_overlap: float = Field(
        default=0.2,
        gt=0,
        lt=1,
        description="Overlap between environments' inputs below this, on 0 to 1, is a concern.",
    )


class Data(Check):
    """Faults in the table itself: leaks, stuck outcomes, ids, uneven blanks and poor overlap."""

    id = "data"
    title = "Data"
    needs = Needs(WITH_SURVIVAL, weights=True)
    order = 5
    while_tagging = True
    concerns = (
        Concern(
            code="site-determines-target",
            headline="The environment alone gives the outcome away",
            gravity=4,
            question="data",
            decides=False,
        ),
        Concern(
            code="leak",
            headline="An input gives the outcome away",
            gravity=6,
            question="data",
            remedy="Ignore any column that is not known at the time of prediction.",
        ),
        Concern(
            code="stuck-outcome",
            headline="The outcome stops varying over a period or a run of rows",
            gravity=7,
            question="data",
            remedy="Find out how the outcome was recorded there, and leave out the rows "
            "whose outcome is not known.",
            decides=False,
            restates=("leak",),
        ),
        Concern(
            code="duplicate-rows",
            headline="Many rows are copies of others",
            gravity=8,
            question="data",
            remedy="Find where the copies come from, such as a join, and remove them.",
            decides=False,
        ),
        Concern(
            code="identifier",
            headline="An identifier is among the inputs",
            gravity=10,
            question="data",
            remedy="Ignore columns that only identify a row (--ignore).",
            restates=("leak",),
        ),
        Concern(
            code="bad-scan",
            headline="Some scans look faulty or repeated",
            gravity=37,
            question="data",
        ),
        Concern(
            code="subject-overlap",
            headline="The same subjects appear in more than one environment",
            gravity=38,
            question="data",
            remedy="Split by subject wherever else these rows are used.",
        ),
        Concern(
            code="constant-outcome",
            headline="A large group of rows has only one outcome",
            gravity=39,
            question="data",
            remedy="Find out why those rows have one outcome. Leave them out if it is wrong, or "
            "if no one would need a model for them.",
            decides=False,
        ),
        Concern(
            code="placeholder",
            headline="A number seems to stand for a missing value",
            gravity=40,
            question="data",
            remedy="Check the codebook. Then list the number in table.missing or table.keep.",
            decides=False,
        ),
        Concern(
            code="poor-overlap",
            headline="An environment's cases are unlike the others'",
            gravity=62,
            question="transfer",
            remedy="Ignore columns that only record the site, or collect training rows like these.",
            decides=False,
        ),
        Concern(
            code="missingness-shift",
            headline="Blanks depend on the environment",
            gravity=64,
            question="transfer",
            remedy="Find out why blanks differ by environment. Ignore columns that new ones will "
            "lack.",
            decides=False,
        ),
    )
    how = (
        "A leak is a covariate that comes close to reproducing the target, or a small tree or "
        "formula of several that does so all but exactly. Error rates weigh the classes equally. "
        "Faults in recording are sought in the rows as they are, without sampling weights. "
        "A period, range or level with one outcome is tested against the trend or the spread of "
        "the other rows. Identifiers are recognised by their names and by how their values are "
        "spread. Each environment is tested against the rest for its share of blanks, and for "
        "codes such as 0 or -9999 that may stand for one. Overlap runs from 0 to 1, and comes from "
        "a cross-fitted classifier that tells an environment from the others. Each scan is "
        "compared with the cohort's average and with the other scans."
    )
    assumes = (
        "The rows cannot tell a near leak from a very strong predictor, nor an outcome that was "
        "filled in from one that could not be otherwise. A column that gives away only a small "
        "part of the target is not found. Names are matched in English. A weak classifier "
        "overstates overlap."
    )
    settings: DataSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.data_quality.section import data_section

        return data_section(data, self.settings, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Data]
