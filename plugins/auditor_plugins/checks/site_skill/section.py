"""The section of `site_skill`, in which the environment takes the place of a confounder."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Finding,
    Measure,
    Section,
    TableBlock,
    format_estimate,
    format_names,
    judge_all,
)
from auditor.api.formats import capitalised
from auditor.api.stats import centre_within, standard_deviation
from auditor_plugins.shared.leaning import MOST_ROWS_OF_STAND_IN, Judged, Leanings, note_any_sample
from auditor_plugins.shared.leaning.features import scan_components
from auditor_plugins.shared.leaning.lost_skill import LostSkill

# As in the check `control`, except that nobody suspected this, so the fall must be larger.
_LEAST_BIAS, _CONCURVITY, _LEAST_DROP = 0.08, 0.9, 0.05
# Of the target's variance. Below it, the environments have too little skill to lend a stand-in.
_LEAST_BETWEEN = 0.02


def site_skill_section(data: Dataset, context: CheckContext) -> Section:
    name = data.roles.environment_name or "environment"
    if name in data.z:
        message = f'"{name}" is tagged as a confounder, and so is examined as one.'
        return Section.only("site_skill", "not_applicable", message)
    sites = pd.Categorical.from_codes(data.environment, pd.Index(data.environments))
    data = replace(data, z=pd.DataFrame({name: sites}))
    fitted = {request.method: each for request, each in context.predictions.items() if each.fits}
    models = {method: Judged.of(data, each) for method, each in fitted.items()}

    @cache
    def leanings() -> Leanings:
        scans = scan_components(data, context)
        return Leanings(scans, (), context.seed, _LEAST_BIAS, _CONCURVITY)

    stood_in = [method for method, each in models.items() if each.never_saw_vary(name)]
    models = {method: each for method, each in models.items() if method not in stood_in}
    skills = {method: LostSkill.of(each, name) for method, each in models.items()}
    pooled = stood_in and not data.held_out and _share_between(data) > _LEAST_BETWEEN
    if pooled and (stand_in := leanings().stand_in(data)):
        models |= dict.fromkeys(stood_in, stand_in)
        skills |= dict.fromkeys(stood_in, LostSkill.of(stand_in, name))
        if len(data) > MOST_ROWS_OF_STAND_IN:
            sample = len(stand_in.scored.rows)
            context.note(f"The stand-in for all rows learned from a sample of {sample:,}.")
    if not skills:
        message = f'No model scored rows of several values of "{name}" that differ in the outcome.'
        if stood_in:
            message = (
                f'Each fit was trained on one value of "{name}", so none could have learned to '
                "tell them apart."
            )
        return Section.only("site_skill", "not_applicable", message)

    fell = judge_all({m: each.drop for m, each in skills.items()}, _LEAST_DROP, context.alpha)
    lost = [m for m, each in skills.items() if fell[m] == "concern" and each.is_mostly_lost]
    if lost:
        note_any_sample(data, context)
        # A correct model loses skill too, if environments differ in inputs that matter.
        found = leanings().of(data, {method: models[method] for method in lost})
        lost = [method for method in lost if not found[method, name].justified]
    lost += [method for method, each in skills.items() if each.is_all_between]
    summary = (
        f'No model\'s skill was shown to lie mostly in telling "{name}" apart. A weaker bias is '
        "not ruled out."
    )
    if lost:
        whose = "a stand-in for all rows" if set(lost) <= set(stood_in) else format_names(lost)
        summary = f'The skill of {whose} lies mostly in telling "{name}" apart.'
    return Section(
        summary=summary,
        findings=tuple(_finding(m, skills[m], name, m in stood_in) for m in lost),
        measures=tuple(
            Measure.of("confounded_share", each.share, method=method, confounder=name)
            for method, each in skills.items()
        ),
        blocks=tuple(filter(None, [_table(skills, stood_in, name)])),
    )


def _share_between(data: Dataset) -> float:
    """Of the variance of the target, or of its class indicators."""
    y = np.eye(len(data.classes))[data.y] if data.classes else data.y
    both = centre_within(y, data.environment, data.weight), y
    within, overall = ((standard_deviation(each, data.weight) ** 2).sum() for each in both)
    return float(1 - within / overall)


def _finding(method: str, skill: LostSkill, name: str, by_stand_in: bool) -> Finding:
    clause = skill.sentence(name)
    detail = f'It may be real signal that goes with "{name}", which these rows cannot show.'
    if not skill.is_all_between:
        detail = f"The share that is lost is {format_estimate(skill.share)}. {detail}"
    if by_stand_in:
        clause = f"with a stand-in trained on all rows, {clause}"
        detail += " Each of its own fits saw one environment, so the stand-in is a ridge."
    return Finding(
        code="confounded-skill",
        outcome="concern",
        message=f'For "{method}", {clause}. {detail}',
        brief=f"{capitalised(clause)}.",
        method=method,
        confounder=name,
    )


def _table(skills: Mapping[str, LostSkill], stood_in: list[str], name: str) -> Block | None:
    """None if no model could be scored."""
    rows = [
        (
            "A stand-in for all rows" if method in stood_in else method,
            *each.cells(),
        )
        for method, each in skills.items()
        if not each.overall.undefined_because
    ]
    if not rows:
        return None
    scores = " or ".join(dict.fromkeys(each.score for each in skills.values()))
    return TableBlock(
        title=f'Skill across and within "{name}"',
        caption=(
            f"The skill is the {scores}. The share is the part of it above chance that is lost "
            "among rows of one environment, with its 95% interval. A correct model loses some too, "
            "if the environments differ in inputs that matter."
        ),
        columns=("Model", "Across", "Within", "Share lost"),
        rows=tuple(dict.fromkeys(rows)),
        supports=("confounded-skill",),
    )
