"""Whether each model leans on each confounder: its bias, its lost skill, and their outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass

from auditor.api import Dataset, Estimate, Outcome, judge_all
from auditor_plugins.shared.leaning import Judged, Leaning, Leanings
from auditor_plugins.shared.leaning.bias import Route
from auditor_plugins.shared.leaning.lost_skill import LostSkill

_MOST_OF_THE_SKILL = 0.5


@dataclass(frozen=True)
class Verdict:
    model: str
    confounder: str
    leaning: Leaning
    route: Route | None
    bias: Estimate
    biased: Outcome
    skill: LostSkill
    fell: Outcome
    """Whether the skill falls by an amount that matters, whatever the cause."""
    confounded: Outcome
    """Whether that fall is the confounder's doing."""
    by_stand_in: bool
    """No fit of the model saw the confounder vary, so a stand-in for all rows was judged."""
    in_sample: bool
    """It would be clear, but was trained on these rows, and a remembered outcome hides a bias."""


def verdicts(
    data: Dataset, models: Mapping[str, Judged], leanings: Leanings, least_drop: float, alpha: float
) -> list[Verdict]:
    names = [str(name) for name in data.z if data.z[name].nunique(dropna=False) > 1]
    judged = {(model, name): each for model, each in models.items() for name in names}
    found = leanings.of(data, models) if names else {}
    unseen = [key for key, each in judged.items() if each.never_saw_vary(key[1])]
    if unseen and (stand_in := leanings.stand_in(data)):
        theirs = leanings.of(data, {"": stand_in})
        judged |= dict.fromkeys(unseen, stand_in)
        found |= {key: theirs["", key[1]] for key in unseen}

    skills = {key: LostSkill.of(each, key[1]) for key, each in judged.items()}
    biases = {key: found[key].bias(leanings.minimum) for key in judged}
    biased = judge_all(
        {key: bias for key, (_, bias) in biases.items()}, leanings.minimum, alpha / 2
    )
    fell = judge_all({key: skill.drop for key, skill in skills.items()}, least_drop, alpha / 2)
    results = []
    for key, model in judged.items():
        outcomes = [
            biased[key],
            _confounded(fell[key], biased[key], found[key], skills[key], model),
        ]
        trained_here = model.supplied and data.roles.trained_on in ("training", "all")
        in_sample = trained_here and outcomes[0] == "clear"
        if key in unseen or trained_here:
            # That a stand-in is sound is no promise about the model.
            outcomes = ["inconclusive" if each == "clear" else each for each in outcomes]
        results.append(
            Verdict(
                model=key[0],
                confounder=key[1],
                leaning=found[key],
                route=biases[key][0],
                bias=biases[key][1],
                biased=outcomes[0],
                skill=skills[key],
                fell=fell[key],
                confounded=outcomes[1],
                in_sample=in_sample,
                by_stand_in=model is not models[key[0]],
            )
        )
    return results


def _confounded(
    fell: Outcome, biased: Outcome, leaning: Leaning, skill: LostSkill, model: Judged
) -> Outcome:
    """A correct model loses skill too, if the confounder moves inputs that matter in themselves."""
    if skill.is_reversed:
        return "clear" if biased == "clear" else "inconclusive"
    if skill.is_all_between and not model.controlled:
        return "concern"
    if fell != "concern":
        return "clear" if "clear" in (fell, biased) else "inconclusive"
    if biased == "concern":
        return "concern"
    if leaning.justified:
        return biased
    if model.controlled:
        return "inconclusive"
    beyond_doubt = leaning.obstacle or skill.share.low > _MOST_OF_THE_SKILL or skill.is_gone
    return "concern" if beyond_doubt else "inconclusive"
