"""Which confounder each method's predictions carry, in words."""

from dataclasses import dataclass

from auditor.api import Estimate, Finding, Outcome, format_names, holm, judge
from auditor_plugins.checks.reliance.dependence import Dependence, dependence
from auditor_plugins.checks.reliance.scored import Scored

CODE = "confounder-reliance"
_MEANING = (
    "The measure is a lower bound. Rows with the same outcome are scored differently according to "
    "the confounder. That also happens when it acts only through the inputs, so it does not show "
    "that the model is biased."
)
_ADVICE = (
    "Expect other scores where a confounder is tied to the outcome differently. To learn "
    "whether it biases a model, read the control check, which needs the refit (--method refit)."
)


@dataclass(frozen=True)
class Verdict:
    """One method and one confounder."""

    method: str
    confounder: str
    own: Dependence
    """Given the target and every other confounder."""
    outcome: Outcome
    shared: Estimate | None = None
    """Set if it carries something in common with others, and no one of them can be singled out."""


def judge_reliance(scored: dict[str, Scored], minimum: float, alpha: float) -> list[Verdict]:
    """Confounders are first tested given all the others, which names the right one.

    Near copies hide each other in that test. So those that it does not name are tested again,
    given only the named ones, with the other half of `alpha`.
    """
    names = [str(name) for name in next(iter(scored.values())).rows.z.columns]
    alpha /= min(2, len(names))
    own = {
        (method, name): dependence(each, name, [other for other in names if other != name])
        for method, each in scored.items()
        for name in names
    }
    first = _outcomes({key: each.share for key, each in own.items()}, minimum, alpha)
    again: dict[tuple[str, str], Estimate] = {}
    for method, each in scored.items():
        named = [name for name in names if first[method, name] == "concern"]
        if len(names) - len(named) > 1:
            rest = (name for name in names if name not in named)
            again |= {(method, name): dependence(each, name, named).share for name in rest}
    second = _outcomes(again, minimum, alpha)
    return [
        Verdict(
            *key,
            each,
            first[key] if second.get(key, "clear") == "clear" else "inconclusive",
            again[key] if second.get(key) == "concern" else None,
        )
        for key, each in own.items()
    ]


def _outcomes(
    shares: dict[tuple[str, str], Estimate], minimum: float, alpha: float
) -> dict[tuple[str, str], Outcome]:
    rejected = holm([share.p_value for share in shares.values()], alpha)
    return {
        key: judge(share, real, minimum)
        for (key, share), real in zip(shares.items(), rejected, strict=True)
    }


def findings(verdicts: list[Verdict], minimum: float) -> list[Finding]:
    """For one method's verdicts."""
    beyond = "the target" + " and the other confounders" * (len(verdicts) > 1)
    found = [_own_finding(verdict, beyond, minimum) for verdict in verdicts]
    if shared := {each.confounder: each.shared for each in verdicts if each.shared}:
        name = max(shared, key=lambda name: shared[name].value)
        message = (
            f"The predictions of {verdicts[0].method} carry information about "
            f'{format_names(shared)} beyond the target: "{name}" explains '
            f"{_size(shared[name])} of the variation that is left. These rows cannot show which of "
            f"the confounders is the source. {_MEANING}"
        )
        method = verdicts[0].method
        found.append(
            Finding(code=CODE, outcome="concern", message=message, advice=_ADVICE, method=method)
        )
    return found


def _own_finding(verdict: Verdict, beyond: str, minimum: float) -> Finding:
    share, name = verdict.own.share, f'"{verdict.confounder}"'
    whose = f"predictions of {verdict.method}"
    if share.undefined_because:
        message = f"Whether the {whose} carry {name} cannot be tested: {share.undefined_because}."
    elif verdict.outcome == "concern":
        message = (
            f"The {whose} carry information about {name} beyond {beyond}: it explains "
            f"{_size(share)} of the variation that is left. {_MEANING}"
        )
    elif verdict.outcome == "clear":
        message = (
            f"The {whose} say next to nothing about {name} beyond {beyond}: it explains under "
            f"{100 * minimum:g}% of the variation that is left."
        )
    else:
        message = (
            f"Reliance of {verdict.method} on {name} is neither shown nor ruled out. Beyond "
            f"{beyond}, it explains {_size(share)} of the variation in the predictions, "
            "by a measure that is a lower bound."
        )
        if share.high < minimum or verdict.shared:
            message += " It may carry more in common with another confounder."
    return Finding(
        code=CODE,
        outcome=verdict.outcome,
        message=message,
        advice=_ADVICE if verdict.outcome == "concern" else None,
        method=verdict.method,
        confounder=verdict.confounder,
    )


def _size(share: Estimate) -> str:
    return f"{share.value:.1%} (95% interval {share.low:.1%} to {share.high:.1%})"


def summary(verdicts: list[Verdict]) -> str:
    carried = [each for each in verdicts if each.outcome == "concern" or each.shared]
    if carried:
        methods = ", ".join(dict.fromkeys(each.method for each in carried))
        names = format_names(dict.fromkeys(each.confounder for each in carried))
        return (
            f"The predictions of {methods} depend on {names} even among rows with the same "
            "outcome. That need not be bias: only the control check, by a refit, can tell."
        )
    if all(each.outcome == "clear" for each in verdicts):
        return "Among rows with the same outcome, the predictions hardly depend on a confounder."
    return "No reliance on a confounder was shown, but these rows do not rule it out."
