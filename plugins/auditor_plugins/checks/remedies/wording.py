"""What the trials say of one model, in sentences."""

from collections.abc import Iterator
from dataclasses import dataclass

from auditor.api import (
    Action,
    Advice,
    Dataset,
    Finding,
    Outcome,
    Predictions,
    Remedy,
    format_estimate,
    format_names,
    format_number,
)
from auditor.api.balance import where_unrelated
from auditor.api.formats import uncapitalised
from auditor.api.predicted_rows import training_doubt
from auditor.api.stats import SCORE_NAMES
from auditor_plugins.checks.remedies.choice import Choice, Tried, jointly, leads

CODE = "best-remedy"
_MOST_OF_THE_GAIN = 0.9
_LEAST_CHANGE_OF_RANKING = 0.005


@dataclass(frozen=True)
class Verdict:
    choice: Choice
    model: Predictions
    left_out: bool
    """Whether environments were left out. Otherwise the scored rows are those of other folds."""
    can_save: bool
    untried: dict[Remedy, str]
    failed: dict[Remedy, str]
    chosen: str | None = None
    """The id of the remedy that the study uses already."""
    drifts: bool = False
    """Whether the model was shown to drift. Every remedy is fitted to all times alike."""
    loses_skill: bool = False
    """Whether the model was shown to do worse in some environment."""
    was_harmed: bool = True
    """Whether a concern is about the model, and not only about how the data differ."""
    not_leaning: str | None = None
    """If the model leans on a confounder, another that was shown not to."""
    followed: float = 1.0
    """How many rows were followed up for each whose outcome at the horizon is known."""

    @property
    def data(self) -> Dataset:
        return self.choice.data

    @property
    def method(self) -> str:
        return self.model.request.method

    @property
    def loss(self) -> str:
        return SCORE_NAMES[self.data.task.proper_loss]

    @property
    def where(self) -> str:
        data = self.data
        if len(data.held_out) == 1:
            return f'in the held-out "{data.environments[data.held_out[0]]}"'
        if not self.left_out:
            return "on unseen rows"
        return "in the held-out environments" if data.held_out else "in left-out environments"

    def summary(self, named: bool) -> str:
        brief = self.findings()[0].brief or ""
        return f'For "{self.method}": {uncapitalised(brief)}' if named else brief

    def findings(self) -> list[Finding]:
        best, about = self.choice.best, {"question": "remedy", "method": self.method}
        outcome, brief, details = self._named(best) if best else self._none()
        if self.model.scale != "mean" and self.choice.tried:
            details.append(
                "It gives no probabilities, so gains are over one logistic curve that is fitted "
                "to it."
            )
        if best and (doubt := training_doubt(self.data, self.model)):
            details.append(f"Its own scores may be too good, since {doubt[0]}.")
            if self.data.roles.trained_on == "all":
                outcome, brief = "inconclusive", f"{brief[:-1]}, but {doubt[0]}."
        if best and self.drifts:
            outcome = "inconclusive"
            brief = f"{brief[:-1]}, but it drifts, and that gain mixes earlier times with later."
        verdict = Finding(
            code=CODE,
            outcome=outcome,
            remedy=best.remedy.id if best else None,
            brief=brief,
            message=" ".join([f'For "{self.method}": {uncapitalised(brief)}', *details]),
            advice=self._advice(best) if best else self._advice_without_one(),
            actions=(Action.use_remedy(best.remedy.id),) if best else (),
            **about,
        )
        failures = (
            Finding(
                code="remedy-failed",
                outcome="failed",
                remedy=remedy.id,
                method=self.method,
                message=f'The remedy "{remedy.id}" failed for "{self.method}". {cause}',
            )
            for remedy, cause in self.failed.items()
        )
        return [verdict, *failures]

    def advice_on_concerns(self) -> Iterator[Advice]:
        """For each code whose usual advice is a remedy that was tried."""
        choice, data = self.choice, self.data
        scored = tuple(data.environments[code] for code in data.held_out)
        for code in dict.fromkeys(c for each in choice.tried for c in each.remedy.advised_by):
            advised = [each for each in choice.tried if code in each.remedy.advised_by]
            named, helping = choice.best, [each for each in advised if each in choice.helping]
            if helping and not (named and code in named.remedy.treats):
                named = self._named_in_place_of(helping[0])
            text = self._advice(named) if named else self._advice_without_one()
            yield Advice(
                code=code,
                method=self.method,
                text=text or self._not_shown(advised),
                environments=scored,
                actions=(Action.use_remedy(named.remedy.id),) if named else (),
            )

    def needs(self, each: Tried) -> str:
        """What a new site must supply, as the object of a sentence."""
        known, pooled = "rows with a known outcome", float(f"{each.result.pooled_rows:.2g}")
        return {
            "nothing": "nothing",
            "rows": "its rows, without outcomes",
            "outcomes": f"{each.result.outcomes:,} {known}",
            "retraining": f"many {known}" + (f" (here up to {pooled:,.0f})" if pooled else ""),
        }[each.remedy.site_needs]

    def how_supplied(self, each: Tried) -> list[str]:
        """Sentences on what censoring and sampling add to that."""
        need, sentences = each.remedy.site_needs, []
        if need == "outcomes" and self.followed > 1:
            rows = round(each.result.outcomes * self.followed)
            sentences.append(
                f"Here it took about {rows:,} cases for that many outcomes to be known at the "
                "horizon. The censored cases' times must be supplied too."
            )
        if need != "nothing" and (column := self.data.roles.weight):
            sentences.append(
                "The gain is for a site that is sampled as these rows were, and supplies its "
                f'weights in "{column}".'
            )
        return sentences

    def replaces(self, each: Tried) -> bool:
        return self.model.supplied and each.result.replaces_model and not self._is_its_layer(each)

    def worth_collecting(self, each: Tried) -> int | None:
        """The fewest outcomes that bring most of what the most do."""
        curve = each.result.curve
        most = max((gain.value for gain in curve.values()), default=0)
        if len(curve) < 2 or not any(gain.low > 0 for gain in curve.values()):
            return None
        return min(n for n, gain in curve.items() if gain.value >= _MOST_OF_THE_GAIN * most)

    def _named_in_place_of(self, other: Tried) -> Tried:
        """A gain on balanced rows says nothing of a fault that shows on the rows as they are."""
        best = self.choice.best
        return best if best and best.is_balanced == other.is_balanced else other

    def _is_its_layer(self, each: Tried) -> bool:
        own = any(layer.model == self.method for layer in self.data.networks)
        return own and each.remedy.removes_confounding

    def _named(self, best: Tried) -> tuple[Outcome, str, list[str]]:
        gain, result, subject = best.judged, best.result, best.remedy.title
        if best.remedy.site_needs == "outcomes":
            subject += f", from {self.needs(best)},"
        elif self.replaces(best):
            subject += ", which replaces it with a new model,"
        where = where_unrelated(self.data) if best.is_balanced else self.where
        change = (
            f"from {format_number(gain.before)} to {format_number(gain.before - best.gain.value)}"
        )
        brief = f"{subject} cut its {self.loss} {where} by {self._share(best)}, {change}"
        details = [
            f"The gain is {format_estimate(best.gain)}, with a 95% interval that allows for "
            "choosing the best."
        ]
        if len(gain.by_environment) > 1 and best.worst:
            name, least = best.worst
            among = "Of the larger environments, it" if best.passes_over_small else "It"
            details.append(f'{among} is least in "{name}": {format_estimate(least)}.')
            brief += f', but raised it in "{best.harmed}"' if best.harmed else ""
        if best.is_balanced:
            plain = jointly(result.sampled.saved, best.among)
            details.append(f"On the rows as they are, it is {format_estimate(plain)}.")
            brief += ", though it loses on the rows as they are" if plain.high < 0 else ""
        ceiling = self.choice.ceiling
        if ceiling and leads(ceiling, best) and ceiling.gain.value > 2 * best.gain.value:
            brief += f"; retraining there cut it by {self._share(ceiling)}"
        if gain.ranking and abs(gain.ranking[1].value - gain.ranking[0]) > _LEAST_CHANGE_OF_RANKING:
            ends = map(format_number, (gain.ranking[0], gain.ranking[1].value))
            details.append(
                f"The {SCORE_NAMES[self.data.task.ranking]} goes from {' to '.join(ends)}."
            )
        if not gain.beats_twin:
            brief += ", though a plain model of its kind does about as well"
        if self.model.supplied and result.columns and not result.replaces_model:
            details.append(f"Beside the score, it reads {format_names(result.columns, most=4)}.")
        if result.cost and result.cost.low > 0:
            details.append(f"It costs {format_estimate(result.cost)} in the training environments.")
        return "clear", f"{brief}.", details + self._beside(best)

    def _beside(self, best: Tried) -> list[str]:
        choice, sentences = self.choice, []
        if (worth := self.worth_collecting(best)) is not None:
            sentences.append(curve_reading(worth, max(best.result.curve)))
        others = [each for each in choice.helping if each is not best and not each.is_ceiling]
        if others:
            sentences.append(f"Also helped: {'; '.join(map(self._in_short, others))}.")
        if choice.ceiling and choice.ceiling is not best:
            more = "" if leads(choice.ceiling, best) else ", which is not clearly more"
            sentences.append(f"The ceiling is {self._in_short(choice.ceiling)}{more}.")
        return sentences

    def _none(self) -> tuple[Outcome, str, list[str]]:
        choice = self.choice
        tried = [each for each in choice.tried if not self.is_reference(each)]
        if not tried:
            reasons = dict.fromkeys(self.untried.values())
            details = [] if choice.tried else list(reasons)[:1]
            return (
                "failed" if self.failed else "not_applicable",
                "No remedy could be tried.",
                details,
            )
        details = [
            f"{each.remedy.title} cut its {self.loss} by {self._share(each)}, but "
            f"{choice.objection(each) or 'no fault was shown that calls for it'}."
            for each in tried
            if choice.gains(each)
        ]
        details += [
            f"{each.remedy.title} was not judged {where_unrelated(self.data)}, because {why}."
            for each in tried
            if (why := each.result.unbalanced_because)
        ]
        which = f"None of the {len(tried)} remedies tried"
        shown = f"{which} was shown to cut its {self.loss} {self.where}"
        if len(tried) == 1:
            shown = f"{tried[0].remedy.title} was not shown to cut its {self.loss} {self.where}"
        if any(choice.gains(each) for each in tried):
            shown = f"No remedy that was tried was shown to mend it {self.where}"
        if not choice.has_fault:
            return "not_applicable", f"{shown}.", details
        if all(map(choice.is_ruled_out, tried)) and not (details or self.failed):
            brief = f"Nothing that was tried cuts its {self.loss} {self.where} by enough to matter."
            return "not_applicable", brief, details
        if unsettled := [e for e in tried if not (choice.gains(e) or choice.is_ruled_out(e))]:
            hope = max(unsettled, key=lambda each: each.gain.value)
            details.append(
                f"More rows could settle it: {uncapitalised(hope.remedy.title)} gains "
                f"{format_estimate(hope.gain)}."
            )
        return "inconclusive", f"{shown}.", details

    def is_reference(self, each: Tried) -> bool:
        """Whether it is the very curve that a plain score is read through."""
        return self.model.scale != "mean" and each.gain.standard_error < 1e-12

    def _advice(self, each: Tried) -> str:
        remedy = each.remedy
        if self.drifts:
            untag = "If that leaves one environment, untag it and hold nothing out. "
            return (
                f'Before you use the remedy "{remedy.id}", keep only the rows since the drift '
                f"began (--where), and audit again. {untag if self.data.held_out else ''}Fitted "
                "to all times, it may not suit the latest."
            )
        kept = "--save-model keeps it." if self.can_save and remedy.can_save else ""
        if kept and each is not self.choice.best:
            kept = f"--save-model keeps it with --remedy {remedy.id}."
        use = "The study uses" if remedy.id == self.chosen else "Use"
        where = f" {self.where}" if self.data.held_out and not each.is_balanced else ""
        advice = (
            f'{use} the remedy "{remedy.id}", which was measured to help "{self.method}"{where}: '
            f"from a new site it needs {self.needs(each)}."
        )
        limits = [remedy.condition, each.harmed and f'It did harm in "{each.harmed}".']
        if remedy.keeps_order and self.loses_skill and len(self.data.classes) <= 2:
            limits.append("It cannot repair a loss of ranking.")
        return " ".join(filter(None, [advice, *self.how_supplied(each), *limits, kept]))

    def _advice_without_one(self) -> str | None:
        if not self.choice.has_fault or not self.choice.tried:
            return None
        if not self.was_harmed:
            return (
                f'No fault of "{self.method}" was shown. If you expect the differences that were '
                "found, it needs no remedy, only a check of its calibration at each new site."
            )
        if self.not_leaning:
            return (
                f'If it matters more that a model does not lean, consider "{self.not_leaning}", '
                "which this audit clears of that."
            )
        return (
            f'With no remedy shown to help "{self.method}", look for what is measured or recorded '
            "differently, and expect its faults to remain."
        )

    def _not_shown(self, advised: list[Tried]) -> str:
        names = format_names(each.remedy.id for each in advised)
        return f'The remedy {names} was tried, and not shown to help "{self.method}".'

    def _share(self, each: Tried) -> str:
        share = 100 * each.gain.value / each.judged.before
        return f"{share:.{0 if share >= 10 else 1}f}%"

    def _in_short(self, each: Tried) -> str:
        where = f" {where_unrelated(self.data)}" if each.is_balanced else ""
        return f"{uncapitalised(each.remedy.title)}, by {self._share(each)}{where}"


def curve_reading(worth: int, most: int) -> str:
    if worth == most:
        return f"The gain is still rising at {most:,} outcomes, the most that could be tried."
    if not worth:
        return "Local outcomes add little to what the other sites show."
    return f"{worth:,} outcomes bring at least nine tenths of the gain from {most:,}."
