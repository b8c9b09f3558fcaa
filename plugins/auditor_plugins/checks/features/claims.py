"""The causal tier that the user claimed for each covariate."""

from auditor.api import Roles

CAUSAL, ARGUABLY_CAUSAL = "Causal", "Arguably causal"
TIERS = (CAUSAL, ARGUABLY_CAUSAL, "Anti-causal", "No tier")


def claimed_tier(feature: str, roles: Roles) -> str:
    tagged = roles.causal, roles.arguably_causal, roles.anti_causal, (feature,)
    return next(tier for tier, names in zip(TIERS, tagged, strict=True) if feature in names)
