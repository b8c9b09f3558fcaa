"""The six terms that sum to I(Y;Ŷ), from "When Shift Happens - Confounding Is to Blame"."""

from dataclasses import dataclass

PREDICTIVE = "predictive_information"
FROM_ENVIRONMENT = "environment_information"
"""The sum of the four halves, I(φ;Y) − I(φ;Y|E)."""


@dataclass(frozen=True)
class Term:
    name: str
    """Of its measure, and of its field in `Decomposition`."""
    formula: str
    weight: float
    """In the sum."""


WITHIN = Term("conditional_informativeness", "I(φ;Y|E)", 1.0)
HALVES = (
    Term("variation", "I(φ;E|Y)", -0.5),
    Term("label_shift", "I(Y;E)", 0.5),
    Term("feature_shift", "I(φ;E)", 0.5),
    Term("concept_shift", "I(Y;E|φ)", -0.5),
)
RESIDUAL = Term("residual", "I(φ;Y|Ŷ)", -1.0)
TERMS = (WITHIN, *HALVES, RESIDUAL)
