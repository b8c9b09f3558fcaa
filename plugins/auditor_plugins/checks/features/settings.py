"""The options of the check `features`."""

from pydantic import Field

from auditor.api import Settings


class FeaturesSettings(Settings):
    minimum: float = Field(
        default=0.1,
        gt=0,
        description=(
            "The smallest change of effect that is a concern, in standard deviations of the "
            "target. For a class, 0.1 is 0.18 in log-odds."
        ),
    )
    reversal: float = Field(
        default=0.03,
        gt=0,
        description="A reversal is a concern when both standardised slopes are steeper than this.",
    )
    detail: int = Field(
        default=3, ge=0, le=20, description="How many notable features get charts of their own."
    )
