"""Which drop of each method is real enough to share out, and what its parts mean, in words."""

import math
from dataclasses import dataclass

from auditor.api import (
    Dataset,
    Estimate,
    Finding,
    format_in_full,
    format_names,
    format_number,
    holm,
    judge,
)
from auditor_plugins.checks.attribution.carriers import Carriers, find_carriers
from auditor_plugins.checks.attribution.parts import Comparison, Parts, combine, terms_of
from auditor_plugins.shared.densities import telling_columns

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
class Attribution:
    """One method's drops. `groups` is empty if `overall` is the only one."""

    method: str
    overall: Parts
    groups: tuple[Parts, ...]
    real: tuple[Parts, ...]
    """Those of the above whose total is clearly above zero, the one to explain first."""
    carriers: Carriers | None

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
) -> list[Attribution]:
    """`minimum` is in units of the loss. A drop in one group can cancel a gain in another, so
    each group is tested as well as their average."""
    parts = {}
    for method, own in comparisons.items():
        terms = [terms_of(each, data) for each in own]
        groups = [combine([each], data) for each in terms] if len(terms) > 1 else []
        parts[method] = [combine(terms, data), *groups]
    rejected = iter(holm([each.total.p_value for own in parts.values() for each in own], alpha))
    found = []
    for method, drops in parts.items():
        real = [each for each in drops if judge(each.total, next(rejected), minimum) == "concern"]
        real.sort(key=lambda p: (math.isnan(p.concept.value), p is not drops[0], -p.total.low))
        carriers = None
        if real and not math.isnan(real[0].concept.value):
            among = drops[1:] if real[0] is drops[0] and drops[1:] else real[:1]
            largest = max(among, key=lambda each: each.total.value * each.total.n)
            carriers = find_carriers(largest.comparisons[0], data)
        found.append(Attribution(method, drops[0], tuple(drops[1:]), tuple(real), carriers))
    return found


def loss_name(data: Dataset) -> str:
    return "error rate" if data.classes else "mean squared error"


def place_name(left_out: tuple[int, ...], data: Dataset) -> str:
    names = format_names((data.environments[code] for code in left_out), most=3)
    return names + " together" * (len(left_out) > 1)


def where(parts: Parts, data: Dataset) -> str:
    first, *others = parts.comparisons
    return "new environments" if others else place_name(first.left_out, data)


def explain(each: Attribution, data: Dataset) -> Finding:
    parts = each.explained
    change = f"In {where(parts, data)}, the {loss_name(data)} of {each.method}"
    if not each.real:
        allowing = "Allowing for this audit's many tests, that" if parts.total.low > 0 else "That"
        message = (
            f"{change} changes by {format_in_full(parts.total)}. {allowing} is not clearly a drop "
            "in performance, so there is nothing to share out."
        )
        return Finding(code=CODE, outcome="not_applicable", message=message, method=each.method)
    rise = f"{change} rises by {format_in_full(parts.total)}."
    if math.isnan(parts.concept.value):
        message = f"{rise} {_too_far_apart(each, data)}"
        return Finding(code=CODE, outcome="inconclusive", message=message, method=each.method)

    assert each.carriers is not None
    sentences = [
        rise,
        f"Of that, {format_number(parts.concept.value)} comes from {_RELATION} and "
        f"{format_number(parts.covariate.value)} from {_INPUTS}.",
        _share(parts.concept_share),
    ]
    seen_in = f" in {place_name(each.carriers.left_out, data)}" * (len(parts.comparisons) > 1)
    if each.carriers.concept and parts.concept.low > 0:
        names = format_names(each.carriers.concept, most=5)
        sentences.append(f"The relation changes most along {names}{seen_in}.")
    if each.carriers.covariate and parts.covariate.low > 0:
        names = format_names(each.carriers.covariate, most=5)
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
        message = " ".join(sentences)
        return Finding(code=CODE, outcome="inconclusive", message=message, method=each.method)
    if math.isnan(each.overall.concept.value):
        sentences.append(_too_far_apart(each, data))
    advice = _ADVICE[each.cause]
    return Finding(
        code=CODE, outcome="concern", message=" ".join(sentences), advice=advice, method=each.method
    )


def unsplit(each: Attribution, data: Dataset) -> list[Finding]:
    """The reason for undefined parts, where `explain` has not given it."""
    if each.real or not math.isnan(each.overall.concept.value):
        return []
    message = f"For {each.method}: {_too_far_apart(each, data)}"
    return [
        Finding(code="unsplit-drop", outcome="inconclusive", message=message, method=each.method)
    ]


def _too_far_apart(each: Attribution, data: Dataset) -> str:
    apart = [p.comparisons[0] for p in each.groups or [each.overall] if math.isnan(p.concept.value)]
    names = place_name(tuple(code for one in apart for code in one.left_out), data)
    telling = telling_columns(data.x.iloc[apart[0].rows], apart[0].away)
    return (
        f"The change in {names} cannot be split into causes: too few rows there have inputs that "
        "overlap with those of the training environments"
        f"{f' (see {format_names(telling)})' * bool(telling)}."
    )


def _share(share: Estimate) -> str:
    text = f"The relation's share is {share.value:.0%} ({share.low:.0%} to {share.high:.0%})"
    if 0 <= round(share.value, 2) <= 1:
        return f"{text}."
    return f"{text}, outside 0 to 100% because one part offsets some of the other."


def summary(attributions: list[Attribution], findings: list[Finding]) -> str:
    causes: dict[str, list[str]] = {}
    for each, finding in zip(attributions, findings, strict=True):
        if finding.outcome == "concern":
            cause = (
                f"comes mostly from {each.cause}"
                if each.cause
                else "cannot be put down to one cause with confidence"
            )
            causes.setdefault(cause, []).append(each.method)
        elif finding.outcome == "inconclusive":
            causes.setdefault("cannot be traced to a cause", []).append(each.method)
    sentences = [f"The drop of {' and '.join(own)} {cause}." for cause, own in causes.items()]
    return " ".join(sentences) or (
        "This check splits a rise in error, and no method shows a clear one. A drop in AUC alone "
        "is not split."
    )
