"""The tables and charts of two reports' scores."""

from auditor.api import (
    Block,
    Interval,
    IntervalChart,
    Measure,
    Report,
    Section,
    TableBlock,
    Task,
    format_estimate,
    format_interval,
    format_number,
)
from auditor.api.formats import capitalised
from auditor.api.scorecard import SCORES_OF_CALLS, SPLIT_LABELS, score_label, which_is_better
from auditor.api.stats import SCORE_NAMES
from auditor.tools.comparison.differences import (
    Difference,
    Pairing,
    own_measures,
    score_differences,
)
from auditor.tools.comparison.models import Pair

_PAIRINGS: dict[Pairing, str] = {
    "paired": "The intervals are paired: both audits scored the same rows.",
    "paired in part": "The audits scored different rows of one table. The intervals are paired in "
    "the rows that they share, and a difference may come from the rows and not the model.",
    "unpaired": "The intervals are unpaired, as the rows differ or a report cannot show that they "
    "are the same. If many are, the intervals are too wide. If not, a difference may come from "
    "the rows and not the model.",
}
_LIMITS = (
    "Each interval is for the two models as they were fitted, and for these environments. "
    "None is corrected for the others, or for a remedy's having been chosen on these rows."
)
_CALLS = (
    "Accuracies rest on a threshold (the study's, or else the likeliest class), so recalibrating "
    "moves them even where it ranks no better."
)
_MOST_ENVIRONMENTS, _MOST_OTHER_MEASURES = 12, 15


def scores_section(old: Report, new: Report, pairs: list[Pair]) -> Section:
    section = Section(check="scores", title="Scores")
    if obstacle := _obstacle(old, new):
        return section.model_copy(update={"summary": obstacle})
    task = Task(new.provenance.roles.task or "continuous")
    sentences: list[str] = []
    blocks: list[Block] = []
    measures: list[Measure] = []
    for pair in pairs:
        if not (pair.old and pair.new):
            continue
        if not (found := score_differences(old, new, pair.old, pair.new)):
            sentences += [f"There is no score in common for {pair.label}."] if pair.is_main else []
            continue
        blocks.append(_table(found, pair, _places(new, pair.new)))
        measures += [
            Measure.of(f"{each.score}_change", each.change, method=pair.new, split=each.split)
            for each in found
        ]
        if pair.is_main:
            lead = _lead(found, task)
            sentences.append(_in_words(lead, found, task, pair, _places(new, pair.new)))
            blocks += _by_environment(old, new, pair, lead) + _other_measures(old, new, pair)
    summary = " ".join(sentences) or "Not both reports score a model."
    changes = {"summary": summary, "blocks": tuple(blocks), "measures": tuple(measures)}
    return section.model_copy(update=changes)


def _obstacle(old: Report, new: Report) -> str | None:
    then, now = old.provenance, new.provenance
    if then.roles.target != now.roles.target:
        return (
            f'The target was "{then.roles.target}" and is now "{now.roles.target}", so the scores '
            "are not compared."
        )
    if then.roles.task != now.roles.task or list(then.classes) != list(now.classes):
        return "The target has another task or other classes, so the scores are not compared."
    return None


def _places(report: Report, model: str) -> dict[str, str]:
    """The user's own model has no training environments to be in or out of."""
    provenance = report.provenance
    if provenance.mended.get(model, model) not in provenance.supplied:
        return {str(split): label for split, label in SPLIT_LABELS.items()}
    return {"id": "Not held out" if provenance.roles.holdout else "All rows", "ood": "Held out"}


def _lead(found: list[Difference], task: Task) -> Difference:
    """The proper loss if both have it, where the model is new if it was scored there."""
    order = [task.proper_loss, task.ranking, *SCORE_NAMES]
    return min(found, key=lambda each: (each.split != "ood", order.index(each.score)))


def _in_words(
    lead: Difference, found: list[Difference], task: Task, pair: Pair, places: dict[str, str]
) -> str:
    def told(each: Difference) -> str:
        return (
            f"{SCORE_NAMES[each.score]} went from {format_number(each.before)} to "
            f"{format_number(each.after)}, a change of {format_estimate(each.change)}: "
            f"{each.verdict.lower()}"
        )

    ranks = [e for e in found if (e.score, e.split) == (task.ranking, lead.split) and e is not lead]
    about = f"For {pair.label} ({places[lead.split].lower()}, {lead.pairing})"
    sentences = [f"{about}, {told(lead)}.", *(f"{capitalised(told(each))}." for each in ranks)]
    if lead.rows[0] != lead.rows[1]:
        sentences.append(
            f"The scored rows differ ({lead.rows[0]:,} and {lead.rows[1]:,}), which may account "
            "for part of a change."
        )
    return " ".join(sentences)


def _table(found: list[Difference], pair: Pair, places: dict[str, str]) -> TableBlock:
    pairings = dict.fromkeys(each.pairing for each in found)
    sizes = {each.split: each.rows for each in found}
    counts = [
        f"{places[split]}: {before:,} rows"
        + (f" before, {after:,} after." if after != before else ".")
        for split, (before, after) in sizes.items()
    ]
    if any(each.score in SCORES_OF_CALLS for each in found):
        counts.append(_CALLS)
    columns = {
        "Score": [score_label(each.score) for each in found],
        "Rows": [places[each.split] for each in found] if len(sizes) > 1 else [],
        "Before": [format_number(each.before) for each in found],
        "After": [format_number(each.after) for each in found],
        "Change (95% interval)": [format_estimate(each.change) for each in found],
        "Interval": [capitalised(each.pairing) for each in found] if len(pairings) > 1 else [],
        "Result": [each.verdict for each in found],
    }
    columns = {name: cells for name, cells in columns.items() if cells}
    return TableBlock(
        title=f"Scores of {pair.label}",
        caption=" ".join([*counts, *(_PAIRINGS[each] for each in pairings), _LIMITS]),
        columns=tuple(columns),
        rows=tuple(zip(*columns.values(), strict=True)),
    )


def _by_environment(old: Report, new: Report, pair: Pair, lead: Difference) -> list[Block]:
    then, now = own_measures(old, str(pair.old)), own_measures(new, str(pair.new))
    keys = [key for key in now if key[:2] == (lead.score, lead.split) and key[2] and key in then]
    if len(keys) < 2:
        return []
    caption = f"{which_is_better(lead.score)} Each bar is that score's own 95% interval."
    if len(keys) > _MOST_ENVIRONMENTS:
        caption += f" These are the {_MOST_ENVIRONMENTS} largest of {len(keys):,} environments."
        keys = sorted(keys, key=lambda key: -(now[key].n or 0))[:_MOST_ENVIRONMENTS]
    intervals = tuple(
        Interval(label=str(key[2]), series=side, value=each.value, low=each.low, high=each.high)
        for key in keys
        for side, each in (("Before", then[key]), ("After", now[key]))
    )
    axis = score_label(lead.score)
    title = f"{axis} by environment, for {pair.label}"
    return [IntervalChart(title=title, caption=caption, axis=axis, intervals=intervals)]


def _other_measures(old: Report, new: Report, pair: Pair) -> list[Block]:
    """Such as calibration, in the order of the sections."""
    then, now = own_measures(old, str(pair.old)), own_measures(new, str(pair.new))
    places = _places(new, str(pair.new))
    keys = [
        key
        for key, each in now.items()
        if key in then and key[2] is None and key[0].removesuffix("_by_fit") not in SCORE_NAMES
        if each.threshold is None and then[key].threshold is None
    ]
    several = len({key[1] for key in keys} - {None}) > 1
    rows = [
        (
            _label(key[0]) + (f" ({places[key[1]].lower()})" if several and key[1] else ""),
            *(format_interval(each.value, each.low, each.high) for each in (then[key], now[key])),
        )
        for key in keys
    ]
    if not (rows := [row for row in rows if row[1] != row[2]]):
        return []
    caption = "Those that differ, each with its own 95% interval. No difference is tested."
    if len(rows) > _MOST_OTHER_MEASURES:
        caption += f" The reports hold {len(rows) - _MOST_OTHER_MEASURES:,} more."
    return [
        TableBlock(
            title=f"Other measures of {pair.label}",
            caption=caption,
            columns=("Measure", "Before", "After"),
            rows=tuple(rows[:_MOST_OTHER_MEASURES]),
        )
    ]


def _label(measure: str) -> str:
    """Such as "Next AUC" for `next_auc`."""
    return capitalised(" ".join(SCORE_NAMES.get(word, word) for word in measure.split("_")))
