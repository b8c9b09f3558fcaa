"""Which drop of each method is real enough to share out, and what its parts mean, in words."""

import math
from dataclasses import dataclass
from functools import partial

from auditor.api import Dataset, Estimate, Finding, format_in_full, format_names, format_number
from auditor.api.stats import judge_all
from auditor_plugins.checks.attribution.contributions import Contributions, feature_contributions
from auditor_plugins.checks.attribution.parts import Comparison, Parts
from auditor_plugins.shared.densities import separating_columns

CODE = "drop-attribution"
_THIN_OVERLAP = 0.3
_INPUTS = "the inputs being different"
_RELATION = "a changed relation between inputs and outcome"
_ADVICE = {
    None: "Refit on labelled rows from the new environment, which helps whatever the cause.",
    _INPUTS: "Collect training rows like those of the new environment, or reweight towards them.",
    _RELATION: "Reweighting will not mend a changed relation. Look for an unmeasured cause or a "
    "column that is recorded differently, or refit on labelled rows from the new environment.",
}


@dataclass(frozen=True)
class Drops:
    """One method's drops. `groups` is empty if `overall` is the only one."""

    method: str
    overall: Parts
    groups: tuple[Parts, ...]
    real: tuple[Parts, ...]
    """Those of the above whose total is clearly above zero, the one to explain first."""
    features: Contributions | None

    @property
    def explained(self) -> Parts:
        return self.real[0] if self.real else self.overall

    @property
    def cause(self) -> str | None:
        """The part that is clearly the larger, if either is."""
        share = self.real[0].concept_share if self.real else Estimate(math.nan)
        return _RELATION if share.low > 0.5 else _INPUTS if share.high < 0.5 else None


def attribute(
    comparisons: dict[str, list[Comparison]], data: Dataset, minimum: float, alpha: float
) -> list[Drops]:
    """`minimum` is in units of the loss. A drop in one group can cancel a gain in another, so
    each group is tested as well as their average."""
    parts = {}
    for method, own in comparisons.items():
        groups = [Parts.of([each]) for each in own] if len(own) > 1 else []
        parts[method] = [Parts.of(own), *groups]
    totals = {each: each.total for drops in parts.values() for each in drops}
    outcomes = judge_all(totals, minimum, alpha)
    found = []
    for method, drops in parts.items():
        real = [each for each in drops if outcomes[each] == "concern"]
        real.sort(key=lambda p: (not p.is_split, p is not drops[0], -p.total.low))
        features = None
        if real and real[0].is_split:
            among = drops[1:] if real[0] is drops[0] and drops[1:] else real[:1]
            largest = max(among, key=lambda each: each.total.value * each.total.n)
            features = feature_contributions(largest.comparisons[0], data)
        found.append(Drops(method, drops[0], tuple(drops[1:]), tuple(real), features))
    return found


def place_name(left_out: tuple[int, ...], data: Dataset) -> str:
    names = format_names((data.environments[code] for code in left_out), most=3)
    return f"{names} together" if len(left_out) > 1 else names


def where(parts: Parts, data: Dataset) -> str:
    first, *others = parts.comparisons
    return "new environments" if others else place_name(first.left_out, data)


def explain(each: Drops, data: Dataset) -> Finding:
    parts, finding = each.explained, partial(Finding, code=CODE, method=each.method)
    change = f"In {where(parts, data)}, the {data.task.error_name} of {each.method}"
    if not each.real:
        allowing = "Allowing for this audit's many tests, that" if parts.total.low > 0 else "That"
        message = (
            f"{change} changes by {format_in_full(parts.total)}. {allowing} is not clearly a drop "
            "in performance, so there is nothing to share out."
        )
        return finding(outcome="not_applicable", message=message)
    rise = f"{change} rises by {format_in_full(parts.total)}."
    if not parts.is_split:
        return finding(outcome="inconclusive", message=f"{rise} {_too_far_apart(each, data)}")

    assert each.features is not None
    sentences = [
        rise,
        f"Of that, {format_number(parts.concept.value)} comes from {_RELATION} and "
        f"{format_number(parts.covariate.value)} from {_INPUTS}.",
        _share(parts.concept_share),
    ]
    seen_in = f" in {place_name(each.features.left_out, data)}" if parts.comparisons[1:] else ""
    if each.features.concept and parts.concept.low > 0:
        names = format_names(each.features.concept, most=5)
        sentences.append(f"The relation changes most along {names}{seen_in}.")
    if each.features.covariate and parts.covariate.low > 0:
        names = format_names(each.features.covariate, most=5)
        sentences.append(f"The inputs' part goes with the shift in {names}{seen_in}.")
    if parts.overlap < _THIN_OVERLAP:
        sentences.append(
            f"The two sides share few inputs (overlap {parts.overlap:.2f}), and a changed relation "
            "among the others is counted with the inputs."
        )
    if each.method in data.supplied and data.roles.trained_on == "training":
        sentences.append(
            "The model was trained on the rows that it is compared with, so its overfitting is "
            "counted as a changed relation, and the cause of the drop is not known."
        )
        return finding(outcome="inconclusive", message=" ".join(sentences))
    if not each.overall.is_split:
        sentences.append(_too_far_apart(each, data))
    return finding(outcome="concern", message=" ".join(sentences), advice=_ADVICE[each.cause])


def unsplit(each: Drops, data: Dataset) -> list[Finding]:
    """The reason for undefined parts, where `explain` has not given it."""
    if each.real or each.overall.is_split:
        return []
    message = f"For {each.method}: {_too_far_apart(each, data)}"
    return [
        Finding(code="unsplit-drop", outcome="inconclusive", message=message, method=each.method)
    ]


def _too_far_apart(each: Drops, data: Dataset) -> str:
    apart = [p.comparisons[0] for p in each.groups or [each.overall] if not p.is_split]
    names = place_name(tuple(code for one in apart for code in one.left_out), data)
    columns = separating_columns(data.x.iloc[apart[0].rows], apart[0].away)
    see = f" (see {format_names(columns)})" if columns else ""
    return (
        f"The change in {names} cannot be split into causes: too few rows there have inputs that "
        f"overlap with those of the training environments{see}."
    )


def _share(share: Estimate) -> str:
    text = f"The relation's share is {share.value:.0%} ({share.low:.0%} to {share.high:.0%})"
    if 0 <= round(share.value, 2) <= 1:
        return f"{text}."
    return f"{text}, outside 0 to 100% because one part offsets some of the other."


def summary(methods: list[Drops], findings: list[Finding]) -> str:
    causes: dict[str, list[str]] = {}
    for each, finding in zip(methods, findings, strict=True):
        if finding.outcome == "concern":
            unsure = "cannot be put down to one cause with confidence"
            cause = f"comes mostly from {each.cause}" if each.cause else unsure
            causes.setdefault(cause, []).append(each.method)
        elif finding.outcome == "inconclusive":
            causes.setdefault("cannot be traced to a cause", []).append(each.method)
    sentences = [f"The drop of {' and '.join(own)} {cause}." for cause, own in causes.items()]
    return " ".join(sentences) or (
        "This check splits a rise in error, and no method shows a clear one. A drop in AUC alone "
        "is not split."
    )
