"""Which drop of each method is real enough to share out, and its parts in words and in charts."""

import math
from dataclasses import dataclass, replace
from functools import partial

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Interval,
    IntervalChart,
    Measure,
    Outcome,
    Section,
    TableBlock,
    format_estimate,
    format_in_full,
    format_names,
    format_number,
)
from auditor.api.stats import FEWEST_UNITS, judge_all
from auditor_plugins.checks.attribution.contributions import Contributions, feature_contributions
from auditor_plugins.checks.attribution.parts import Comparison, Parts, find_comparisons
from auditor_plugins.shared.densities import separating_columns

_finding = partial(Finding, code="drop-attribution")
_PARTS = {"total": "Total", "covariate": "Inputs (X)", "concept": "Relation (Y|X)"}
_FEATURE_MEASURES = {"covariate": "feature_covariate_part", "concept": "feature_relation_change"}
_UNSPLIT = "unsplit-drop"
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


def attribution_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    if data.x.columns.empty and data.arrays is None:
        message = "Splitting a drop into causes needs the model's inputs. Tag them as covariates."
        return Section.only("drop-attribution", "not_applicable", message)
    if not context.predictions:
        message = "There are no predictions whose drop could be split."
        return Section.only("drop-attribution", "not_applicable", message)
    others: list[Finding] = []

    def set_aside(method: str, outcome: Outcome, message: str) -> None:
        others.append(_finding(outcome=outcome, message=message, method=method))

    results = []
    for each in context.predictions.values():
        method = each.request.method
        if each.scale == "score" and data.classes:
            message = f"{method} only ranks rows, so it has no error rate to split into causes."
            set_aside(method, "not_applicable", message)
        elif not len(each.rows("ood")):
            message = f"No environment is new to {method}. Name those that are (--holdout)."
            if data.held_out:
                message = f"{method} has no prediction for any held-out row."
            set_aside(method, "not_applicable", message)
        else:
            results.append(each)

    comparisons = find_comparisons(data, results, context) if results else {}
    for method, own in comparisons.items():
        covered = {name for each in own for name in each.left_out}
        new = [data.environments[code] for code in data.held_out] or data.environments
        if left := [name for name in new if name not in covered]:
            message = (
                f"The drop of {method} in {format_names(left)} is not attributed: that takes "
                f"{FEWEST_UNITS} independent rows there and in the training environments."
            )
            set_aside(method, "inconclusive", message)
    comparisons = {method: own for method, own in comparisons.items() if own}
    if not comparisons:
        return Section(findings=tuple(others))

    smallest = minimum * data.task.size_of(data.task.plain_score, data.y)
    methods = _attribute(comparisons, data, smallest, context.alpha)
    findings = [_explain(each, data) for each in methods]
    return Section(
        summary=_summary(methods, findings),
        findings=(*findings, *(f for each in methods for f in _unsplit(each, data)), *others),
        measures=tuple(measure for each in methods for measure in _measures(each, data)),
        blocks=tuple(_exhibits(methods, data)),
    )


def _attribute(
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


def _place_name(left_out: tuple[str, ...]) -> str:
    names = format_names(left_out, most=3)
    return f"{names} together" if len(left_out) > 1 else names


def _where(parts: Parts, several: str = "new environments") -> str:
    first, *others = parts.comparisons
    return several if others else _place_name(first.left_out)


def _explain(each: Drops, data: Dataset) -> Finding:
    parts, finding = each.explained, partial(_finding, method=each.method)
    change = f"In {_where(parts)}, the {data.task.error_name} of {each.method}"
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
    seen_in = f" in {_place_name(each.features.left_out)}" if parts.comparisons[1:] else ""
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


def _unsplit(each: Drops, data: Dataset) -> list[Finding]:
    """The reason for undefined parts, where `_explain` has not given it."""
    if each.real or each.overall.is_split:
        return []
    message = f"For {each.method}: {_too_far_apart(each, data)}"
    return [Finding(code=_UNSPLIT, outcome="inconclusive", message=message, method=each.method)]


def _too_far_apart(each: Drops, data: Dataset) -> str:
    apart = [p.comparisons[0] for p in each.groups or [each.overall] if not p.is_split]
    names = _place_name(tuple(name for one in apart for name in one.left_out))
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


def _summary(methods: list[Drops], findings: list[Finding]) -> str:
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


def _measures(each: Drops, data: Dataset) -> list[Measure]:
    """A group of several environments has no name, and so appears only in the table."""
    places: dict[str | None, Parts] = {None: each.overall}
    for parts in each.groups:
        if len(left_out := parts.comparisons[0].left_out) == 1:
            places[left_out[0]] = parts
    found, unit = [], data.task.error_name
    for environment, parts in places.items():
        about = {"method": each.method, "environment": environment}
        for part in _PARTS:
            found.append(Measure.of(f"drop_{part}", getattr(parts, part), unit, **about))
        if parts in each.real and parts.is_split:
            share = replace(parts.concept_share, p_value=parts.concept.p_value)
            rest = replace(1 - share, p_value=parts.covariate.p_value)
            found.append(Measure.of("covariate_share", rest, None, **about))
            found.append(Measure.of("concept_share", share, None, **about))
    if each.features:
        found += [
            Measure.of(name, estimate, method=each.method, feature=feature)
            for part, name in _FEATURE_MEASURES.items()
            for feature, estimate in getattr(each.features, part).items()
        ]
    return found


def _exhibits(methods: list[Drops], data: Dataset) -> list[Block]:
    series = {each.method: f"{each.method} in {_where(each.explained)}" for each in methods}
    chart = IntervalChart(
        title="Where the drop comes from",
        caption=(
            f"The rise in {data.task.error_name} from the training environments to new ones. The "
            "relation's part is the rise among rows with inputs that both sides have; the inputs' "
            "part is the rest. Bars are 95% intervals."
        ),
        axis=f"Rise in {data.task.error_name}",
        intervals=tuple(
            Interval.of(label, series[each.method], getattr(each.explained, part))
            for part, label in _PARTS.items()
            for each in methods
        ),
        reference=0,
    )
    table = TableBlock(
        title="Parts of the drop",
        caption=(
            "With 95% intervals. Overlap runs from 0, for inputs with nothing in common, to 1, and "
            "with too little the parts are undefined. A share is given only of a clear drop."
        ),
        columns=("Method", "Left out", *_PARTS.values(), "Relation's share", "Overlap"),
        rows=tuple(
            (
                each.method,
                _where(parts, several="All"),
                *(format_estimate(getattr(parts, part)) for part in _PARTS),
                f"{parts.concept_share.value:.0%}" if parts in each.real and parts.is_split else "",
                "" if parts.comparisons[1:] else f"{parts.overlap:.2f}",
            )
            for each in methods
            for parts in (each.overall, *each.groups)
        ),
    )
    by_feature = tuple(
        (each.method, _place_name(each.features.left_out), _PARTS[part], name, size)
        for each in methods
        if each.features
        for part in ("concept", "covariate")
        for name, estimate in getattr(each.features, part).items()
        if (size := format_estimate(estimate))
    )
    features = TableBlock(
        title="Features that carry each part",
        caption=(
            "For the relation: how far the change in the model's error varies along the feature, "
            "as a standard deviation on the scale of the prediction. For the inputs: the rise in "
            f"{data.task.error_name} that its shift accounts for. Each feature is taken alone, "
            "so the sizes do not add up, and a feature can be listed for its tie to another."
        ),
        columns=("Method", "Left out", "Part", "Feature", "Size"),
        rows=by_feature,
    )
    return [chart, table, features] if by_feature else [chart, table]
