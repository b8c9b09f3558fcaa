"""The four kinds of shift, and the outcome for each from its bits and its sizes."""

from dataclasses import dataclass, replace

from auditor.api import Estimate, Information, Outcome
from auditor.api.stats import holm
from auditor_plugins.checks.shift.differences import Difference, Differences
from auditor_plugins.checks.shift.groups import Groups
from auditor_plugins.checks.shift.score_tests import any_of
from auditor_plugins.checks.shift.sizes import Sizes

LEAST_OVERLAP = 0.1


@dataclass(frozen=True)
class ShiftKind:
    term: str
    """The field of `Information` that holds it."""
    formula: str
    subject: str
    """What differs, as the subject of a sentence."""
    share: float
    """Of the check's chance of a false alarm."""
    weights: tuple[float, ...]
    """Of the estimator's test, and then of the test of each of its sizes. Grades are last."""

    @property
    def measure(self) -> str:
        return f"{self.term}_shift"

    @property
    def code(self) -> str:
        return self.measure.replace("_", "-")

    @property
    def name(self) -> str:
        return self.measure.replace("_", " ")


# Concept shift has most, since it does the most harm and takes the most rows to see.
LABEL = ShiftKind("label", "I(Y;E)", "the distribution of the outcome", 0.09, (0.2, 0.7, 0.1, 0.3))
COVARIATE = ShiftKind("covariate", "I(X;E)", "the distribution of the inputs", 0.05, (0.4, 0.6))
CONDITIONAL_COVARIATE = ShiftKind(
    "conditional_covariate",
    "I(X;E|Y)",
    "the distribution of the inputs among cases with the same outcome",
    0.02,
    (0.5, 0.5),
)
CONCEPT = ShiftKind(
    "concept", "I(Y;E|X)", "the relation between inputs and outcome", 0.84, (0.05, 0.6, 0.35, 0.3)
)
KINDS: tuple[ShiftKind, ...] = (LABEL, COVARIATE, CONDITIONAL_COVARIATE, CONCEPT)


@dataclass(frozen=True)
class ShiftVerdict:
    kind: ShiftKind
    estimate: Estimate
    """In bits, with the p-value of all its tests together."""
    rejected: bool
    outcome: Outcome
    shown: tuple[Difference, ...]
    """The worst of each of its sizes that is real and matters, the largest first."""
    bounds: tuple[Difference, ...]
    """Of each of its sizes, the one that could be largest."""
    unbounded: tuple[Difference, ...]
    """Those that could be above the minimum, and so stand in the way of a Clear."""
    complete: bool
    """Whether no class of the outcome was left out."""


def judge_shifts(
    information: Information,
    sizes: Sizes,
    groups: Groups,
    minimum: float,
    alpha: float,
    kinds: tuple[ShiftKind, ...] = KINDS,
) -> dict[ShiftKind, ShiftVerdict]:
    """With a chance of at most `alpha` that any absent one of `kinds` is a concern."""
    estimates = []
    for kind in kinds:
        bits: Estimate = getattr(information, kind.term)
        p_values = [bits.p_value, *(each.p_value for each in sizes.get(kind.term, []))]
        estimates.append(replace(bits, p_value=any_of(*zip(p_values, kind.weights, strict=False))))
    rejections = holm([e.p_value for e in estimates], alpha, [k.share for k in kinds])
    verdicts = {}
    for kind, estimate, rejected in zip(kinds, estimates, rejections, strict=True):
        own = sizes.get(kind.term, [])
        shown = _shown(own, minimum, alpha) if rejected else ()
        bounds = tuple(filter(None, (each.loosest() for each in own)))
        unbounded = tuple(filter(None, (each.doubt(minimum) for each in own)))
        complete = all(each.complete for each in own)
        visible = groups.can_be_clear and complete
        if kind is CONCEPT and information.overlap < LEAST_OVERLAP:
            visible = False
        outcome: Outcome = "inconclusive"
        if shown or (rejected and estimate.value > minimum):
            outcome = "concern"
        elif visible and estimate.high < minimum and not unbounded:
            outcome = "clear"
        verdicts[kind] = ShiftVerdict(
            kind, estimate, rejected, outcome, shown, bounds, unbounded, complete
        )
    return verdicts


def _shown(sizes: list[Differences], minimum: float, alpha: float) -> tuple[Difference, ...]:
    """A large shift of one sort upsets the tests of the others, so those must stand alone."""
    found = [(each, worst) for each in sizes if (worst := each.worst(minimum, alpha))]
    found.sort(key=lambda pair: -pair[1].least)
    others = (each.worst(minimum, alpha, alone=True) for each, _ in found[1:])
    return (found[0][1], *filter(None, others)) if found else ()


def is_label_shift_alone(verdicts: dict[ShiftKind, ShiftVerdict]) -> bool:
    """Whether the outcome's distribution moves, while cases with one outcome look alike."""
    given_outcome, concept = verdicts[CONDITIONAL_COVARIATE], verdicts[CONCEPT]
    if verdicts[LABEL].outcome != "concern":
        return False
    steady = all(each.subject != "slope" for each in concept.shown)
    return given_outcome.outcome == "clear" or (steady and given_outcome.estimate.p_value > 0.01)


def confounding_outcome(verdicts: dict[ShiftKind, ShiftVerdict]) -> Outcome:
    """A hidden confounder moves the inputs, and changes both conditional distributions.

    Each simple shift leaves one of those three alone. Label shift is not needed: sampling equal
    numbers of cases and controls removes it, whatever the confounding.
    """
    if all(verdict.outcome == "clear" for verdict in verdicts.values()):
        return "clear"
    both = verdicts[CONCEPT].outcome == verdicts[CONDITIONAL_COVARIATE].outcome == "concern"
    moved = verdicts[COVARIATE].rejected and verdicts[COVARIATE].outcome != "clear"
    return "concern" if both and moved else "inconclusive"
