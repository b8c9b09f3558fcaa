"""Blanks: how many each column has, and whether that depends on the environment."""

import numpy as np
import pandas as pd

from auditor.api import (
    Block,
    Dataset,
    Finding,
    HeatMap,
    Measure,
    Outcome,
    Section,
    format_names,
    holm,
    judge,
)
from auditor_plugins.checks.data_quality.shares import Contrast, Sites

_CODE = "missingness-shift"
_MOST_COLUMNS = 30
_MOST_ENVIRONMENTS = 20


def missingness(
    columns: pd.DataFrame, data: Dataset, sites: Sites, minimum: float, alpha: float
) -> Section:
    blanks = {str(name): values.isna().to_numpy() for name, values in columns.items()}
    blanks = {name: blank for name, blank in blanks.items() if blank.any()}
    findings, order = [], sorted(blanks, key=lambda name: -blanks[name].mean())
    if len(data.environments) > 1:
        contrasts = {name: sites.contrast(each) for name, each in blanks.items() if not each.all()}
        findings = _findings(contrasts, data, minimum, alpha)
        order.sort(key=lambda name: -contrasts[name].size.low if name in contrasts else 0)

    shares = {name: sites.estimates(blanks[name]) for name in order[:_MOST_COLUMNS]}
    named = np.isin(data.environments, [each.environment for each in findings if each.environment])
    largest = np.sort(np.lexsort((-sites.rows, ~named))[:_MOST_ENVIRONMENTS])
    places = {data.environments[code]: int(code) for code in largest if len(largest) > 1}
    measures = [
        Measure.of("missing_fraction", own[code], feature=name, environment=environment)
        for name, own in shares.items()
        for environment, code in ((None, -1), *places.items())
    ]
    caption = "Columns with no blank are left out."
    if len(shares) < len(blanks):
        caption += f" Shown are {len(shares)} of the {len(blanks)} others."
    if len(largest) < len(sites.rows):
        caption += f" Shown are {len(largest)} of {len(sites.rows)} environments."
    chart: Block = HeatMap(
        title="Share of blank values",
        caption=caption,
        rows=tuple(shares),
        columns=(*places, "All rows"),
        values=tuple(
            tuple(own[c].value for c in (*places.values(), -1)) for own in shares.values()
        ),
        scale="Share blank",
    )
    blocks = (chart,) if shares else ()
    return Section(findings=tuple(findings), measures=tuple(measures), blocks=blocks)


def _findings(
    contrasts: dict[str, Contrast], data: Dataset, minimum: float, alpha: float
) -> list[Finding]:
    rejected = holm([each.size.p_value for each in contrasts.values()], alpha)
    outcomes: dict[str, Outcome] = {
        name: judge(each.size, real, minimum)
        for (name, each), real in zip(contrasts.items(), rejected, strict=True)
    }
    concerns = [name for name in contrasts if outcomes[name] == "concern"]
    if concerns:
        concerns.sort(key=lambda name: -contrasts[name].size.low)
        return [_concern(name, contrasts[name], data) for name in concerns]
    if unsure := [name for name in contrasts if outcomes[name] == "inconclusive"]:
        bound = max(contrasts[name].size.high for name in unsure)
        message = (
            "No column is clearly blank more often in one environment, but a difference of up to "
            f"{100 * bound:.0f} percentage points is not ruled out for {format_names(unsure)}."
        )
        return [Finding(code=_CODE, outcome="inconclusive", message=message)]
    message = (
        f"No column's share of blanks differs between environments by {100 * minimum:g} points."
    )
    return [Finding(code=_CODE, outcome="clear", message=message)]


def _concern(name: str, contrast: Contrast, data: Dataset) -> Finding:
    environment = data.environments[contrast.environment]
    some = f"blank in {contrast.there:.1%} of the rows of"
    there = {0.0: "never blank in", 1.0: "blank throughout"}.get(contrast.there, some)
    return Finding(
        code=_CODE,
        outcome="concern",
        feature=name,
        environment=environment,
        message=(
            f'"{name}" is {there} "{environment}", against {abs(contrast.elsewhere):.1%} of the '
            "other rows. A model can read the environment from its blanks."
        ),
        advice="Find out why blanks differ by environment. Ignore columns that new ones will lack.",
    )
