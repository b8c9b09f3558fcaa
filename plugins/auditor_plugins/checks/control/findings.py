"""A verdict on one model and one confounder, in words."""

import math

from auditor.api import Dataset, Finding, Outcome, format_estimate, format_number
from auditor.api.formats import capitalised, uncapitalised
from auditor_plugins.checks.control.verdicts import Verdict
from auditor_plugins.shared.leaning import NO_INPUTS
from auditor_plugins.shared.leaning.comparison import LOG_ODDS

BIAS, SKILL = "omitted-variable-bias", "confounded-skill"
_WIDEST_BOUND = 2.0


def bias_finding(verdict: Verdict, subject: str, data: Dataset) -> Finding:
    """`subject` names the model within a sentence."""
    name, bias, detail, advice = f'"{verdict.confounder}"', verdict.bias, "", None
    size, bound = (_size(each, data) for each in (bias.value, bias.high))
    if verdict.biased == "concern":
        brief = _how_it_leans(verdict, data).format(name=name, size=size)
        if other := verdict.leaning.together_with:
            brief = f'{brief[:-1]}; this shows where {name} is crossed with "{other}".'
        detail = f"The bias is at least {_size(bias.low, data)}, with 95% confidence."
    elif verdict.biased == "clear":
        brief = f"Any bias from leaning on {name} is at most {bound}."
        detail = f"That covers its taking up the effect of {name}, and its using {name} itself."
        if verdict.leaning.obstacle:
            detail = f"Its score hardly moves with {name}, although {verdict.leaning.obstacle}."
    elif verdict.in_sample:
        brief = f"No bias from {name} shows, but it was trained on these rows, which can hide one."
        advice = "Audit it on rows that it was not trained on."
    elif verdict.leaning.obstacle:
        brief = f"Its bias from {name} cannot be estimated, because {verdict.leaning.obstacle}."
        detail = f"Only the skill that it loses among rows alike in {name} can be measured."
        if verdict.leaning.obstacle == NO_INPUTS:
            advice = "Add the model's inputs or its embedding to the table, as covariates."
    elif bias.high < _WIDEST_BOUND:
        brief = (
            f"A bias from leaning on {name} is not established, but could be as large as {bound}."
        )
        detail = f"The estimate is {size}."
    else:
        brief = f"A bias from leaning on {name} is not established, and these rows cannot bound it."
    return _finding(BIAS, verdict.biased, verdict, subject, (brief, detail), advice)


def skill_finding(verdict: Verdict, subject: str) -> Finding:
    name, skill, drop = f'"{verdict.confounder}"', verdict.skill, verdict.skill.drop
    alike, outcome = f"among rows alike in {name}", verdict.confounded
    before, after = (f"{round(each.value, 2) + 0:.2f}" for each in (skill.overall, skill.within))
    falls = f"Its {skill.score} falls from {before} to {after} {alike}"
    stands = f"Its {skill.score} is {before} overall and {after} {alike}"
    detail = f"The share of its skill that is lost is {format_estimate(skill.share)}."
    if not skill.has_skill:
        detail = "It was not shown to have any skill to lose."
    elif drop.value <= 0:
        detail = ""
    if skill.is_all_between and outcome == "concern":
        brief = f"{capitalised(skill.sentence(verdict.confounder))}."
        detail = f"It may be real signal that goes with {name}, which these rows cannot show."
    elif math.isnan(drop.high):
        reason = "too few of those differ in the target"
        brief, detail = f"Its skill {alike} cannot be measured, because {reason}.", ""
    elif outcome == "concern":
        brief = f"{capitalised(skill.sentence(verdict.confounder))}."
        if verdict.biased != "concern":
            detail += (
                f" That part cannot be told from the effect of {name}, though it may be real "
                f"signal that goes with {name}."
            )
        if verdict.leaning.obstacle == NO_INPUTS:
            brief = f"{falls}; without its inputs, only this could be measured."
    elif skill.is_reversed:
        brief, detail = f"{stands}, so overall it ranks the rows backwards.", ""
    elif verdict.fell == outcome == "clear":
        loss = (
            f"a loss of at most {format_number(drop.high)}" if drop.high > 0 else "so none is lost"
        )
        brief = f"{stands}, {loss}."
    elif outcome == "clear" and verdict.fell == "concern":
        brief = (
            f"{falls}, but that is no bias: {name} goes with inputs that matter in their own right."
        )
    elif outcome == "clear":
        brief = f"{stands}, and its bias is too small for any loss to matter."
    elif verdict.fell == "concern":
        brief = f"{falls}, which may be bias or may be real signal that goes with {name}."
    elif verdict.fell == "clear":
        brief = f"{stands}."
    else:
        brief = (
            f"{stands}; {name} could account for up to {format_number(drop.high)} of that score."
        )
    return _finding(SKILL, outcome, verdict, subject, (brief, detail))


def _how_it_leans(verdict: Verdict, data: Dataset) -> str:
    if verdict.route == "effect":
        return (
            "It credits the inputs with the effect of {name}, which moves a typical prediction by "
            "{size}, if {name} precedes both inputs and outcome."
        )
    if verdict.route == "signs":
        return (
            "It follows signs of {name} in the inputs further than their own effects justify, by "
            "{size}, if {name} precedes both inputs and outcome."
        )
    source = "itself, or something like it outside the tagged inputs"
    if verdict.confounder in data.x:
        source = "itself, as one of its inputs"
    return f"It uses {{name}} {source}, which moves a typical prediction by {{size}}."


def _size(bias: float, data: Dataset) -> str:
    if data.classes:
        return f"a factor of {math.exp(min(bias / LOG_ODDS, 20)):.2f} in the odds"
    return f"{bias:.{2 if bias >= 0.1 else 3}f} standard deviations of the target"


def _finding(
    code: str,
    outcome: Outcome,
    verdict: Verdict,
    subject: str,
    sentences: tuple[str, str],
    advice: str | None = None,
) -> Finding:
    brief, detail = sentences
    if blanks := verdict.skill.blanks:
        detail += f' The {blanks:,} rows in which "{verdict.confounder}" is blank were left out.'
    clause = uncapitalised(brief)
    if verdict.by_stand_in:
        clause = f"with a stand-in trained on all rows, {clause}"
        brief = capitalised(clause)
        detail += f' None of its own fits saw "{verdict.confounder}" vary.'
    return Finding(
        code=code,
        outcome=outcome,
        message=f"For {subject}, {clause} {detail.strip()}".strip(),
        brief=brief,
        advice=advice,
        method=verdict.model,
        confounder=verdict.confounder,
    )
