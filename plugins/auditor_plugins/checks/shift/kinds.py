"""The four kinds of shift, in words for someone who wants to deploy a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    term: str
    """The field of `Information` that holds it."""
    formula: str
    subject: str
    """What differs, as the subject of a sentence."""
    meaning: str
    advice: str
    limited_by_target: bool
    """Whether it can never exceed the target's entropy."""

    @property
    def measure(self) -> str:
        return f"{self.term}_shift"

    @property
    def code(self) -> str:
        return self.measure.replace("_", "-")

    @property
    def name(self) -> str:
        return self.measure.replace("_", " ")


LABEL = Kind(
    "label",
    "I(Y;E)",
    "the distribution of the outcome",
    "Predicted risks and decision thresholds may be off in a new environment.",
    "Check calibration in each new environment, and reset decision thresholds there.",
    limited_by_target=True,
)
COVARIATE = Kind(
    "covariate",
    "I(X;E)",
    "the distribution of the inputs",
    "A model will meet cases unlike most of those it learned from.",
    "Check that the training data covers the cases that a new environment will see.",
    limited_by_target=False,
)
CONDITIONAL_COVARIATE = Kind(
    "conditional_covariate",
    "I(X;E|Y)",
    "the distribution of the inputs among cases with the same outcome",
    "Adjusting for the outcome's rate alone will not correct this.",
    "Look for differences in how the inputs are measured or recorded, and in who is included.",
    limited_by_target=False,
)
CONCEPT = Kind(
    "concept",
    "I(Y;E|X)",
    "the relation between inputs and outcome",
    "Reweighting by the inputs alone will not correct this.",
    "Validate on labelled cases from each new environment before use, and expect to recalibrate "
    "or refit there.",
    limited_by_target=True,
)
KINDS = (LABEL, COVARIATE, CONDITIONAL_COVARIATE, CONCEPT)
