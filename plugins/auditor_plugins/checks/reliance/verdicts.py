"""Whether each method's predictions depend on each confounder, and whether that is a fault."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from auditor.api import Dataset, Estimate, Outcome, PredictedRows, judge, judge_all
from auditor_plugins.checks.reliance.dependence import Dependence, dependences
from auditor_plugins.shared.leaning import Judged, Leaning, Leanings, Pair

Cause = Literal["collider", "inputs", "bias", "unexplained", "unsettled"]
"""Of a dependence: rows were compared at the same target; the inputs' own effects; a bias that was
shown; one that cannot be estimated; or one that was neither shown nor ruled out."""
OUTCOMES: dict[Cause, Outcome] = {
    "collider": "clear",
    "inputs": "clear",
    "bias": "concern",
    "unexplained": "concern",
    "unsettled": "inconclusive",
}
# By the outcome of the test over all rows.
_CAUSES: dict[Outcome, Cause] = {
    "concern": "unexplained",
    "clear": "collider",
    "inconclusive": "unsettled",
}


@dataclass(frozen=True)
class Verdict:
    """One method and one confounder."""

    method: str
    confounder: str
    own: Dependence
    """Given the target and every other confounder."""
    depends: Outcome
    shared: Estimate | None = None
    """Set if it carries something in common with others, and no one of them can be singled out."""
    cause: Cause | None = None
    """Set if a dependence was shown, whether its own or shared."""


def verdicts(scored: Mapping[str, PredictedRows], minimum: float, alpha: float) -> list[Verdict]:
    """Confounders are first tested given all the others, which names the right one.

    Near copies hide each other in that test. So those that it does not name are tested again,
    given only the named ones, with the other half of `alpha`.
    """
    names = [str(name) for name in next(iter(scored.values())).rows.z.columns]
    alpha /= min(2, len(names))
    own = dependences(scored, names, names)
    first = judge_all({key: each.share for key, each in own.items()}, minimum, alpha)
    again: dict[tuple[str, str], Estimate] = {}
    for method, each in scored.items():
        named = [name for name in names if first[method, name] == "concern"]
        if len(names) - len(named) > 1:
            rest = dependences({method: each}, [name for name in names if name not in named], named)
            again |= {key: found.share for key, found in rest.items()}
    second = judge_all(again, minimum, alpha)
    shown = [key for key in own if "concern" in (first[key], second.get(key))]
    # Where inputs and confounder both cause the target, knowing it links the two.
    carried = list(dict.fromkeys(name for _, name in shown))
    overall = dependences({m: scored[m] for m, _ in shown}, carried, [], on_target=False)
    judged = []
    for key, measured in own.items():
        depends = first[key] if second.get(key, "clear") == "clear" else "inconclusive"
        shared = again[key] if second.get(key) == "concern" else None
        cause = None
        if depends == "concern" or shared:
            share = overall[key].share
            cause = _CAUSES[judge(share, share.p_value <= alpha, minimum)]
        judged.append(Verdict(*key, measured, depends, shared, cause))
    return judged


def explained(
    found: list[Verdict],
    data: Dataset,
    models: Mapping[str, Judged],
    leanings: Leanings | None,
    known: dict[Pair, Leaning],
    alpha: float,
) -> list[Verdict]:
    """With each unexplained dependence put down to the inputs or to a bias, where it can be.

    `known` are the leanings that the check `control` has estimated already.
    """
    wanted = [(each.method, each.confounder) for each in found if each.cause == "unexplained"]
    if leanings is None or not wanted:
        return found
    missing = set(wanted) - known.keys()
    estimated = known | leanings.of(data, models, missing) if missing else known

    def cause(leaning: Leaning, model: Judged) -> Cause:
        bias = leaning.bias(leanings.minimum)[1]
        outcome = judge(bias, bias.p_value <= alpha, leanings.minimum)
        if outcome != "inconclusive":
            return "bias" if outcome == "concern" else "inputs"
        return "unexplained" if leaning.obstacle and not model.controlled else "unsettled"

    return [
        replace(each, cause=cause(estimated[each.method, each.confounder], models[each.method]))
        if each.cause == "unexplained"
        else each
        for each in found
    ]
