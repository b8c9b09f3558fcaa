"""The table, charts, formulas and measures of one model's remedies."""

from collections.abc import Iterator
from functools import partial

from auditor.api import (
    Block,
    Interval,
    IntervalChart,
    Measure,
    Series,
    TableBlock,
    TextBlock,
    XYChart,
    format_estimate,
    format_names,
    format_number,
)
from auditor.api.balance import where_unrelated
from auditor_plugins.checks.remedies.choice import Tried, jointly
from auditor_plugins.checks.remedies.folds import MOST_SCORED, MOST_TAUGHT, WHOLE_ENVIRONMENT
from auditor_plugins.checks.remedies.wording import CODE, Verdict, curve_reading


def measures(verdict: Verdict) -> Iterator[Measure]:
    split, loss = "ood" if verdict.left_out else "id", verdict.loss
    for each in verdict.choice.tried:
        result = each.result
        measure = partial(Measure.of, unit=loss, method=verdict.method, remedy=each.remedy.id)
        yield measure("remedy_gain", each.gain, split=split)
        if verdict.left_out and each.worst:
            yield measure(
                "worst_remedy_gain", each.worst[1], split=split, environment=each.worst[0]
            )
        if result.balanced:
            for name, gain in (("sampled", result.sampled), ("balanced", result.balanced)):
                yield measure(f"{name}_remedy_gain", jointly(gain.saved, each.among), split=split)
        if result.cost:
            yield measure("remedy_cost", result.cost, split="id")
        for count, estimate in result.curve.items():
            yield measure(f"gain_from_{count}_outcomes", estimate, split=split)
        if (worth := verdict.worth_collecting(each)) is not None:
            about = {"method": verdict.method, "remedy": each.remedy.id}
            yield Measure.model_validate({"name": "outcomes_needed", "value": worth} | about)


def blocks(verdict: Verdict, named: bool) -> list[Block]:
    """With `named`, each title says which model it is about."""
    tried = verdict.choice.tried
    found: list[Block] = [_table(verdict), _chart(verdict)] if tried else []
    found += [_curve(verdict, each) for each in tried if verdict.worth_collecting(each) is not None]
    found += _formulas(verdict)
    if verdict.untried:
        reasons: dict[str, list[str]] = {}
        for remedy, why in verdict.untried.items():
            reasons.setdefault(why, []).append(remedy.id)
        rows = tuple((", ".join(ids), why) for why, ids in reasons.items())
        found.append(TableBlock(title="Not tried", columns=("Remedy", "Why not"), rows=rows))
    if not named:
        return found
    return [b.model_copy(update={"title": f'{b.title} for "{verdict.method}"'}) for b in found]


def _table(verdict: Verdict) -> TableBlock:
    tried = verdict.choice.tried
    columns = {
        "Remedy": [f"{each.remedy.title} ({each.remedy.id})" for each in tried],
        "Result": [_result(verdict, each) for each in tried],
        "Gain on average": [format_estimate(each.gain) for each in tried],
    }
    if _has_several_environments(verdict):
        columns["Gain in the worst environment"] = [
            f'{format_estimate(e.worst[1])} in "{e.worst[0]}"' if e.worst else "" for e in tried
        ]
    if verdict.left_out:
        columns["Cost in training environments"] = [_cost(each) for each in tried]
    columns["A new site supplies"] = [verdict.needs(each) for each in tried]
    before = format_number(tried[0].result.sampled.before)
    caption = (
        f"A gain is a fall in {verdict.loss} {verdict.where}, where the model's own is {before}. "
        "The gains' 95% intervals all hold at once, so they allow for choosing the best."
    )
    if _has_several_environments(verdict):
        size = f"{WHOLE_ENVIRONMENT} {'' if verdict.data.weight is None else 'effective '}rows"
        caption += f" Environments of {size} or more count alike in the average."
    if any(each.passes_over_small for each in tried):
        caption += " The worst is the worst of those."
    if verdict.left_out:
        caption += " A cost is a rise, so a negative one is a gain there too."
    for each in tried:
        if each.is_balanced:
            plain = format_estimate(jointly(each.result.sampled.saved, each.among))
            caption += (
                f' "{each.remedy.id}" is judged {where_unrelated(verdict.data)}. On the rows as '
                f"they are, it gains {plain}."
            )
    if any(each.result.on_a_sample for each in tried):
        caption += (
            f" Each fit learned from a sample of at most about {MOST_TAUGHT:,} rows and was scored "
            f"on {MOST_SCORED:,}, or more for a rare outcome. A remedy that trains the model again "
            "may gain more from all the rows."
        )
    if new := [each.remedy.id for each in tried if verdict.replaces(each)]:
        caption += f" With {format_names(new)}, a new model replaces yours."
    rows = tuple(zip(*columns.values(), strict=True))
    return TableBlock(
        title="What each remedy gains",
        caption=caption,
        method=verdict.method,
        supports=(CODE,),
        columns=tuple(columns),
        rows=rows,
    )


def _result(verdict: Verdict, each: Tried) -> str:
    choice = verdict.choice
    if each is choice.best:
        return "Recommended"
    if verdict.is_reference(each):
        return "The reference"
    if each.is_ceiling:
        return "The ceiling"
    if choice.gains(each):
        objection = choice.objection(each)
        return f"Gains, but {objection}" if objection else "Helps"
    if each.gain.high < 0:
        return "Does harm" if -each.gain.value > choice.minimum * each.judged.before else "No help"
    return "No help" if choice.is_ruled_out(each) else "Not shown"


def _cost(each: Tried) -> str:
    if each.remedy.fits_to_site:
        return "none: they keep their model"
    return format_estimate(each.result.cost) if each.result.cost else "not measured"


def _has_several_environments(verdict: Verdict) -> bool:
    several = any(len(each.judged.by_environment) > 1 for each in verdict.choice.tried)
    return verdict.left_out and several


def _chart(verdict: Verdict) -> IntervalChart:
    """The advised one and then the best, since a page that is short of room keeps the first."""
    intervals, choice = [], verdict.choice
    for each in sorted(choice.tried, key=lambda each: (each is not choice.best, -each.gain.value)):
        label = each.remedy.title + (" (balanced rows)" if each.is_balanced else "")
        intervals.append(Interval.of(label, "On average", each.gain))
        if each.worst and _has_several_environments(verdict):
            intervals.append(Interval.of(label, "In the worst environment", each.worst[1]))
    return IntervalChart(
        title="Gain of each remedy",
        method=verdict.method,
        supports=(CODE,),
        caption="To the right of the line, a remedy does better than the model as it is.",
        axis=f"Fall in {verdict.loss}",
        intervals=tuple(intervals),
        reference=0,
    )


def _curve(verdict: Verdict, each: Tried) -> XYChart:
    curve = each.result.curve
    sizes = tuple(curve)
    series = [Series.of(each.remedy.title, sizes, list(curve.values()))]
    for ceiling in (other for other in verdict.choice.tried if other.is_ceiling):
        level = (ceiling.gain.value,) * len(sizes)
        series.append(Series(name=ceiling.remedy.title, x=sizes, y=level, style="reference"))
    return XYChart(
        title="How many local outcomes are worth collecting",
        method=verdict.method,
        supports=(CODE,) if each is verdict.choice.best else (),
        caption=f"{curve_reading(verdict.worth_collecting(each) or 0, sizes[-1])} Each point is "
        "the mean over random draws, scored on the rows that were not drawn. A small site gives at "
        "most half of its rows.",
        x_axis=f"{'Known outcomes' if verdict.followed > 1 else 'Outcomes'} from the new site",
        y_axis=f"Fall in {verdict.loss}",
        series=tuple(series),
    )


def _formulas(verdict: Verdict) -> list[Block]:
    """Of the remedies that help: any that serves all sites, and the best that varies by site."""
    choice = verdict.choice
    useful = [e for e in choice.tried if e in choice.helping or verdict.is_reference(e)]
    useful = [each for each in useful if each.result.formulas]
    common = [each for each in useful if None in each.result.formulas]
    local = [each for each in useful if each not in common]
    local.sort(key=lambda each: (each is not choice.best, -each.gain.value))
    found: list[Block] = [
        TextBlock(
            title=f"Formula: {each.remedy.title.lower()}",
            text=f"{each.result.formulas[None]}\n{_legend(verdict)}",
        )
        for each in common
    ]
    if local and choice.best not in common:
        each = local[0]
        found.append(
            TableBlock(
                title=f"Formulas: {each.remedy.title.lower()}",
                caption=f"For the largest environments, each from all its rows. {_legend(verdict)}",
                columns=("Environment", "Formula"),
                rows=tuple((str(name), text) for name, text in each.result.formulas.items()),
            )
        )
    return found


def _legend(verdict: Verdict) -> str:
    model, classes, name = verdict.model, verdict.data.classes, f'"{verdict.method}"'
    if not classes:
        return f"s is the prediction of {name}, and the result takes its place."
    if len(classes) > 2:
        order = f"The classes 1, 2 and so on are {format_names(classes, most=len(classes))}."
        if model.scale == "label":
            return f"{order} s1 is 1 where {name} calls the first, and otherwise 0."
        return f"{order} p1 is the first one's probability from {name}, and at least 0.000001."
    result = f'The result is the probability of "{classes[1]}".'
    if model.scale == "label":
        return f's is 1 where {name} calls "{classes[1]}", and otherwise 0. {result}'
    if model.scale == "score":
        return f"s is {'minus ' if model.negated else ''}the score {name}. {result}"
    return (
        f'p is the probability of "{classes[1]}" from {name}, kept between 0.000001 and 0.999999, '
        "and the result takes its place. ln is the natural logarithm."
    )
