"""Which model of the older report stands against which of the newer."""

from dataclasses import dataclass

from auditor.api import InputError, Report, format_names
from auditor.api.answers import answered_models

Models = tuple[str | None, str | None]


@dataclass(frozen=True)
class Pair:
    old: str | None
    """None for a report with no model."""
    new: str | None
    is_main: bool = True
    """Whether the reports are about these, and did not merely try them."""

    @property
    def label(self) -> str:
        names = [f'"{name}"' if name else "no model" for name in (self.old, self.new)]
        return " → ".join(dict.fromkeys(names))


def models_of(report: Report) -> list[str]:
    provenance = report.provenance
    return list(
        dict.fromkeys([*answered_models(report.answers), *provenance.methods, *provenance.mended])
    )


def matched_models(old: Report, new: Report, chosen: Models = (None, None)) -> list[Pair]:
    """By name; then a model with itself after a remedy; then whatever is left, if it is plain how.

    The main pairs come first, and there is at least one.
    """
    for side, report, name in (("old", old, chosen[0]), ("new", new, chosen[1])):
        if name is not None and name not in models_of(report):
            known = format_names(models_of(report), most=20) or "none"
            raise InputError(f'The {side} report has no model "{name}". It has {known}.')
    before = [chosen[0]] if chosen[0] else _main_models(old)
    after = [chosen[1]] if chosen[1] else _main_models(new)
    if not (before and after):
        return [Pair(next(iter(before), None), next(iter(after), None))]

    def origin(report: Report, name: str) -> str:
        return report.provenance.mended.get(name, name)

    pairs = []
    for name in after:
        alike = [each for each in before if origin(old, each) == origin(new, name)]
        # A model that the older audit only tried is still the one that a remedy has mended.
        if not (alike or chosen[0]) and name in new.provenance.mended:
            alike = [each for each in models_of(old) if each == origin(new, name)]
        pairs += [Pair(each, name) for each in alike[:1]]
    left = [name for name in before if all(pair.old != name for pair in pairs)]
    arrived = [name for name in after if all(pair.new != name for pair in pairs)]
    if len(before) == 1 or len(left) == 1:
        pairs += [Pair((left or before)[0], name) for name in arrived]
    elif len(after) == 1 and arrived:
        pairs += [Pair(name, after[0]) for name in left]
    # A model that is new, or has had a remedy, is what the reader came for.
    pairs.sort(key=lambda pair: pair.old == pair.new)
    pairs = pairs or [Pair(before[0], after[0])]
    if any(chosen):
        return pairs
    shown = {name for pair in pairs for name in (pair.old, pair.new)}
    # Where two methods took turns to lead, each is also set against itself.
    mended = {origin(new, name) for name in shown if name in new.provenance.mended}
    shared = [name for name in models_of(new) if name in models_of(old) and name not in mended]
    return pairs + [Pair(name, name, False) for name in shared if Pair(name, name) not in pairs]


def _main_models(report: Report) -> list[str]:
    """Those that it answers for, each after its remedy if it had one. Format 1 had no answers."""
    provenance = report.provenance
    names = answered_models(report.answers) or list(provenance.supplied or provenance.methods)
    replaced = {provenance.mended[name] for name in names if name in provenance.mended}
    return [name for name in names if name not in replaced]
