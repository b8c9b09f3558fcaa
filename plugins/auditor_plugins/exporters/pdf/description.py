"""What was audited, in words: the model, the data, the intended use and the study's design."""

from collections.abc import Iterable

from auditor.api import Provenance, Report, format_count, format_names
from auditor.api.plain_words import PlainWords
from auditor_plugins.exporters.pdf.page import shortened
from auditor_plugins.exporters.pdf.settings import PdfSettings

_LONGEST_NAME = 40


def names(each: Iterable[str], most: int = 4, last: str = "and") -> str:
    return format_names((shortened(name, _LONGEST_NAME) for name in each), most, last)


def intended_use(settings: PdfSettings) -> dict[str, str]:
    """By heading. One that was not stated is empty."""
    stated = {
        "Intended use": settings.intended_use,
        "Population": settings.population,
        "Users": settings.users,
    }
    return {heading: text.strip() for heading, text in stated.items()}


def the_model(report: Report, model: str | None, words: PlainWords) -> str:
    provenance = report.provenance
    if model is None:
        return (
            f"None was scored. The data were audited for use in predicting {_outcome(provenance)}."
        )
    name, roles = names([words.name(model)]), provenance.roles
    if model in provenance.supplied:
        return f"{name}, an existing model, which predicts {_outcome(provenance)}."
    inputs = format_count(len(roles.covariates), "input") if roles.covariates else "the scans"
    text = f"{name}, trained in this audit on {inputs} to predict {_outcome(provenance)}."
    if len(provenance.methods) > 1:
        leads = any(section.leader == model for section in report.sections)
        text += f" It {'scored best' if leads else 'is one'} of the {len(provenance.methods)} "
        text += "methods tried, which need not be a clear lead." if leads else "methods tried."
    if provenance.transforms:
        text += f" The inputs went through {names(map(words.name, provenance.transforms))}."
    return text


def the_data(provenance: Provenance) -> str:
    roles = provenance.roles
    unlabelled = sum(provenance.unlabelled.values())
    dropped = provenance.rows_read - provenance.rows_used - unlabelled
    text = format_count(provenance.rows_used, "row")
    if provenance.data:
        text += f" from {names((file.name for file in provenance.data), most=2)}"
    text += f", after leaving out {dropped:,}" if dropped > 0 else ""
    if ends := provenance.follow_up:
        text += f". Of these: {'; '.join(f'{rows:,} {end}' for end, rows in ends.items())}."
        if sum(provenance.classes.values()) < provenance.rows_used:
            text += " The results allow for those whose follow-up ended early (censored)."
    elif len(provenance.classes) == 2:
        text += f"; {[*provenance.classes.values()][1]:,} are positive."
    else:
        text += "."
    if roles.weight:
        text += f" Results are weighted by {names([roles.weight])}, to stand for the population."
    if roles.environment:
        sites = [*provenance.environments, *provenance.unlabelled]
        count, column = len(sites), names([roles.environment_name])
        text += f" The column {column} divides the rows into {format_count(count, 'environment')}"
        text += " (such as sites)" + (f": {names(sites)}." if count <= 4 else ".")
    if roles.holdout:
        text += f" Held out of training, as a new site would be: {names(roles.holdout)}."
    if unlabelled:
        rows = format_count(unlabelled, "more row")
        text += f" Not scored: {rows}, in {names(provenance.unlabelled)}."
    for model, blank in provenance.unpredicted.items():
        text += f" {names([model])} has no prediction for {format_count(blank, 'row')}."
    listed = {
        "Only rows that meet": roles.where,
        "Ordered in time by": (roles.time,) if roles.time else (),
        "Suspected confounders:": dict.fromkeys(roles.confounders + roles.orthogonalise),
        "Subgroups:": roles.subgroups,
    }
    return text + "".join(f" {words} {names(each)}." for words, each in listed.items() if each)


def the_design(provenance: Provenance) -> list[str]:
    """Paragraphs on the splits, the independent units, censoring and weights."""
    roles = provenance.roles
    units = (
        f'Subjects, as named by "{roles.subject}", are taken to be independent of one another.'
        if roles.subject
        else "Rows are taken to be independent, unless a finding on the data says otherwise. If a "
        "subject has several and that goes unseen, intervals are too narrow and scores too good."
    )
    training = roles.training_statement if provenance.supplied else ""
    paragraphs = [f"{provenance.splits} {units} {training}".strip()]
    if roles.event:
        paragraphs.append(
            f"The outcome is {_outcome(provenance)}, and a prediction is the risk of that. A row "
            "that was censored before then has no known outcome. The other rows stand in for it: "
            "each is weighted by the inverse of its chance of being followed for long enough, as "
            "estimated within its environment. That holds only if, within an environment, those "
            "who were lost were at the same risk as those who stayed."
        )
    if roles.weight:
        paragraphs.append(
            f'Each row counts by its sampling weight, "{roles.weight}", in every fit, score and '
            "test, while counts of rows are plain counts. Intervals come from each unit's weighted "
            "influence. They do not allow for a survey's strata, nor for clusters that were not "
            "taken as the units."
        )
    if provenance.effective_size:
        size = f"{provenance.effective_size:,.0f}"
        paragraphs[-1] += f" The weighted rows are about as precise as {size} equal ones (Kish)."
    return paragraphs


def _outcome(provenance: Provenance) -> str:
    roles, classes = provenance.roles, list(provenance.classes)
    target = names([roles.target]) if roles.target else "the outcome"
    if roles.event and roles.horizon:
        event = names([roles.event])
        return f"whether the event in {event} comes by time {roles.horizon:,g} of {target}"
    if len(classes) == 2:
        levels = roles.positive if len(roles.positive) > 1 else classes[1:]
        verb = "is any of" if len(levels) > 1 else "is"
        return f"whether {target} {verb} {names(levels, most=6, last='or')}"
    return f"which of {len(classes)} classes {target} is" if classes else target
