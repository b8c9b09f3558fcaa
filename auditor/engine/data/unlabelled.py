"""The environments that have no outcomes, which stay in the audit to be forecast."""

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, Dataset, Finding, Ints, Mask, count_units
from auditor.api.stats import FEWEST_UNITS

# The most that a handful of outcomes may be, of its environment's rows and of all the outcomes.
_HANDFUL = 0.1


def without_outcomes(sites: pd.Series, unit: Ints, labelled: Mask) -> Mask:
    """The rows of environments that have no outcomes, and subjects enough to be described.

    A handful of outcomes among many blanks counts as none. They are too few to give a score, and
    those that come in first are seldom typical.
    """
    codes = sites.cat.codes.to_numpy().astype(int) + 1
    rows, outcomes = np.bincount(codes), np.bincount(codes, labelled)
    handful = count_units(unit[labelled], codes[labelled], len(rows)) < FEWEST_UNITS
    handful &= outcomes <= _HANDFUL * rows
    # Where outcomes are scarce everywhere, the handfuls are all that there is to audit.
    if outcomes[handful].sum() > min(_HANDFUL * outcomes.sum(), outcomes.sum() - FEWEST_UNITS):
        handful = outcomes == 0
    return np.asarray(
        (handful & (count_units(unit, codes) >= FEWEST_SUBJECTS))[codes] & (codes > 0)
    )


def unlabelled_findings(data: Dataset, has_outcome: Mask) -> list[Finding]:
    """`has_outcome` marks the rows of `data.unlabelled` whose outcome was set aside."""
    if (new := data.unlabelled) is None:
        return []
    sizes, outcomes = (np.bincount(new.environment, each) for each in (None, has_outcome))
    findings = []
    for name, size, some in zip(new.environments, sizes, outcomes, strict=True):
        fact = f'"{name}" has no usable outcome in its {size:,} rows'
        if some:
            fact = f'"{name}" has too few outcomes to use among its {size:,} rows'
        findings.append(
            Finding(
                code="no-outcomes",
                outcome="inconclusive",
                environment=name,
                message=f"{fact}, so no model was scored there. Any score given for it is a "
                "forecast from its inputs and predictions, and cannot show whether they mean the "
                "same there as elsewhere.",
                brief=f"{fact}, so no model was scored there.",
                advice="Collect outcomes for a random sample of cases there, and audit again.",
            )
        )
    return findings
