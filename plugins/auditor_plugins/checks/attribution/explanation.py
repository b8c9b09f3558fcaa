"""The causes of one model's drop, in words, with the advice that follows from them."""

from dataclasses import dataclass
from functools import cached_property

from auditor.api import Dataset, Estimate, Finding, Outcome, format_names, format_number
from auditor.api.formats import capitalised
from auditor_plugins.checks.attribution.causes import Cause, Causes
from auditor_plugins.checks.attribution.contributions import Contributions
from auditor_plugins.shared.drops.sizes import Drop
from auditor_plugins.shared.drops.verdicts import place_name

CODE = "drop-attribution"
_LEAST_SHARE = 0.25
"""Of the drop, for a cause to be named."""
_ENOUGH_TO_SEARCH = 200
"""Units, for it to mean something that no feature stands out."""
_FIND_THE_INPUT = (
    "Find what else the model reads, such as the site, and tag it. Until then, recalibrate it on "
    "some outcomes from there."
)
_NAMES: dict[Cause, str] = {
    "base_rate": "a different base rate",
    "harder_cases": "harder cases",
    "unfamiliar_cases": "unfamiliar cases",
    "changed_relation": "a changed relation",
}
_MEANINGS: dict[Cause, str] = {
    "harder_cases": "it does as poorly on such a mix of cases at home",
    "unfamiliar_cases": "their kind is rare or absent at home",
    "changed_relation": "among like cases, the outcome follows its predictions less well",
}
_ADVICE: dict[Cause, str] = {
    "base_rate": "Recalibrate it on some outcomes from there, once you know that no column is "
    "recorded differently.",
    "harder_cases": "Plan on the lower score there, or look for inputs that tell such cases apart.",
    "unfamiliar_cases": "Collect training rows like the unfamiliar cases.",
    "changed_relation": "Look for an unmeasured cause or a column that is recorded differently, or "
    "refit on labelled rows from there. Reweighting will not mend a changed relation.",
}


@dataclass(frozen=True)
class Explanation:
    method: str
    drop: Drop
    data: Dataset
    alpha: float
    causes: Causes | None = None
    """None if the sides share too few cases."""
    features: Contributions | None = None
    separating: tuple[str, ...] = ()
    """The columns that best tell the sides apart."""

    @cached_property
    def named(self) -> dict[Cause, Estimate]:
        """The parts that are real and large, the largest first."""
        if self.causes is None or self._is_overfitted:
            return {}
        least = _LEAST_SHARE * self.causes.total.value
        parts = sorted(self.causes.parts.items(), key=lambda pair: -pair[1].value)
        named = {cause: part for cause, part in parts if part.low > 0 and part.value >= least}
        # The luck that made a drop stand out falls to this part, so its test is the stricter.
        if not self.causes.parts["changed_relation"].tested("above").p_value <= self.alpha:
            named.pop("changed_relation", None)
        return named

    @property
    def named_features(self) -> dict[str, dict[str, Estimate]]:
        """By the part that they carry, for the causes that are named."""
        found = {}
        if self.features and "changed_relation" in self.named and not self._reads_more:
            found["relation"] = self.features.concept
        if self.features and self.named.keys() & {"harder_cases", "unfamiliar_cases"}:
            found["cases"] = self.features.covariate
        return found

    @property
    def clause(self) -> str:
        """The cause, to stand within a sentence."""
        drop = f"the drop in {place_name(self.drop.environments, self.data)}"
        if self.causes is None:
            see = f" (see {format_names(self.separating)})" if self.separating else ""
            return f"{drop} has no known cause, as too few cases are like those at home{see}"
        if self._is_overfitted:
            return f"{drop} cannot be told from overfitting, as it was trained on the other rows"
        if not self.named:
            return f"{drop} cannot be put down to any one cause with confidence"
        (cause, part), *others = self.named.items()
        if others:
            sizes = [f"{self._name(c)} ({format_number(p.value)})" for c, p in self.named.items()]
            return f"{drop} comes from {', '.join(sizes[:-1])} and {sizes[-1]}"
        extent = "mostly" if (part / self.causes.total).low > 0.5 else "at least in part"
        size = f"{format_number(part.value)} of {format_number(self.causes.total.value)}"
        if part.value >= self.causes.total.value:
            size = "about all of it"
        return f"{drop} comes {extent} from {self._name(cause)} ({size}): {self._meaning(cause)}"

    def finding(self) -> Finding:
        outcome: Outcome = "concern" if self.named else "inconclusive"
        return Finding(
            code=CODE,
            outcome=outcome,
            method=self.method,
            message=" ".join([f'For the model "{self.method}": {self.clause}.', *self._details()]),
            brief=f"{capitalised(self.clause)}.",
            advice=self._advice(),
        )

    def _details(self) -> list[str]:
        if self.causes is None or self._is_overfitted:
            return []
        parts = self.causes.parts
        sizes = (f"{part.value:z.3f} from {self._name(cause)}" for cause, part in parts.items())
        sentences = [
            f"Its {self.drop.score.words} falls by {format_number(self.causes.total.value)}: "
            f"{', '.join(sizes)}."
        ]
        features = self.named_features
        if features.get("relation"):
            names = format_names(features["relation"], most=5)
            sentences.append(f"The relation changes most along {names}.")
        elif "relation" in features and self.drop.away.units >= _ENOUGH_TO_SEARCH:
            sentences.append(
                "No one input was found along which it changes, so the outcome may just be noisier "
                "there, which new training rows would not mend."
            )
        if "cases" in features and (columns := features["cases"] or self.separating):
            sentences.append(f"The cases differ in {format_names(columns, most=5)}.")
        if "unfamiliar_cases" in self.named:
            sentences.append("A changed relation among the unfamiliar cases is counted with them.")
        if "changed_relation" in self.named and self._is_supplied and not self._reads_more:
            sentences.append(
                "An input that it uses but that is not tagged counts as such a change."
            )
            if self.data.roles.trained_on is None:
                sentences.append("So does overfitting, if it was trained on the other rows.")
        return sentences

    def _advice(self) -> str | None:
        advice = _ADVICE | ({"changed_relation": _FIND_THE_INPUT} if self._reads_more else {})
        advice |= {"base_rate": _FIND_THE_INPUT} if self._predictions_moved else {}
        return " ".join(dict.fromkeys(advice[cause] for cause in self.named)) or None

    def _name(self, cause: Cause) -> str:
        if cause == "base_rate" and not self.data.classes:
            what = "its predictions" if self._predictions_moved else "the outcome"
            return f"a different level of {what}"
        if cause == "changed_relation" and self._reads_more:
            return "something that is not a tagged input"
        return _NAMES[cause]

    def _meaning(self, cause: Cause) -> str:
        moved = cause == "base_rate" and self._predictions_moved
        if moved or (cause == "changed_relation" and self._reads_more):
            return "it predicts differently there for cases with like inputs"
        if cause != "base_rate":
            return _MEANINGS[cause]
        assert self.causes is not None
        if len(self.data.classes) > 2 or len(self.drop.environments) > 1:
            return "like cases have outcomes that are on average not as at home"
        home, away = (
            f"{level:.1%}" if self.data.classes else format_number(level)
            for level in self.causes.levels
        )
        what = "rate" if self.data.classes else "mean"
        return f"among like cases the {what} is {away}, against {home} at home"

    @property
    def _is_supplied(self) -> bool:
        return self.method in self.data.supplied

    @property
    def _reads_more(self) -> bool:
        return self._is_supplied and bool(self.causes and self.causes.predicts_otherwise)

    @property
    def _predictions_moved(self) -> bool:
        return self._reads_more and bool(self.causes and self.causes.predictions_moved)

    @property
    def _is_overfitted(self) -> bool:
        is_home_seen = self.data.roles.trained_on == "training" and bool(self.data.held_out)
        return self._is_supplied and is_home_seen
