"""Sign consistency, from Appendix B of "When Shift Happens - Confounding Is to Blame"."""

import math
from itertools import combinations

import numpy as np

from auditor.api import Estimate, SplitKind
from auditor_plugins.checks.decomposition.identity import TERMS

# Label shift does not depend on the covariates, so it has no direction to be consistent with.
SIGNS = {term.name: np.sign(term.weight) for term in TERMS if term.name != "label_shift"}


def sign_consistency(nested: list[dict[SplitKind, dict[str, Estimate]]]) -> dict[str, Estimate]:
    """For each term, the share of steps to a larger set in which it moves so as to raise I(Y;Ŷ).

    `nested` holds the terms of distinct sets, smallest first. A step is a pair of sets in one kind
    of split, and counts only where the term is defined. `n` is the number of steps.
    """
    shares = {}
    for name, sign in SIGNS.items():
        steps = [
            sign * (larger[kind][name].value - smaller[kind][name].value)
            for smaller, larger in combinations(nested, 2)
            for kind in smaller
        ]
        if defined := [step > 0 for step in steps if not math.isnan(step)]:
            shares[name] = Estimate(float(np.mean(defined)), n=len(defined))
    return shares
