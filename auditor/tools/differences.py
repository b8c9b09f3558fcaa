"""Names what differs between a saved report and the same audit run again."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np

from auditor.api import (
    OUTCOME_LABELS,
    Finding,
    Measure,
    Provenance,
    Record,
    Report,
    Section,
    Volume,
)
from auditor.api.answers import answer_label
from auditor.api.report import About

# Relative. Sums in another order, as on another processor, differ by far less.
_ROUNDING = 1e-4
_PRINTED = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d\d)?)")
_FACTS = ("rows_read", "rows_used", "rows_dropped", "classes", "environments", "transforms")

Item = TypeVar("Item", Finding, Measure)


@dataclass(frozen=True)
class Differences:
    """Each entry is one line for the reader."""

    data: list[str]
    setup: list[str]
    """Versions, builds, settings and device. They may explain a mismatch, but are none."""
    same_software: bool
    numbers: list[str] = field(default_factory=list)
    outcomes: list[str] = field(default_factory=list)
    wording: list[str] = field(default_factory=list)

    @property
    def match(self) -> bool:
        """Another build may word a result differently. The same one does not."""
        reworded = self.wording and self.same_software
        return not (self.data or self.numbers or self.outcomes or reworded)


def compare(saved: Report, again: Report) -> Differences:
    then, now = saved.provenance, again.provenance
    found = Differences(
        data=list(_data(then, now)),
        setup=list(_changes(_setup(then), _setup(now))),
        same_software=_identity(then) == _identity(now),
    )
    found.numbers.extend(_changes(_facts(then), _facts(now)))
    if then.cohort:
        _compare_part("The table of the cohort", then.cohort, now.cohort, found)
    before, after = ({(s.check, s.is_check): s for s in r.sections} for r in (saved, again))
    for key in before | after:
        _compare_section(before.get(key, Section()), after.get(key, Section()), found)
    _compare_answers(saved, again, found)
    return found


def _compare_answers(saved: Report, again: Report, found: Differences) -> None:
    """A report of format 1 has none, and its findings are compared all the same."""
    before, after = ({(a.question, a.method): a for a in side.answers} for side in (saved, again))
    for question, method in before | after if before else ():
        name = f"The answer on {question}" + (f' for "{method}"' if method else "")
        old, new = before.get((question, method)), after.get((question, method))
        if old and new and old.outcome == new.outcome:
            _compare_part(name, old.message, new.message, found)
        else:
            was, now = (answer_label(side) if side else "absent" for side in (old, new))
            found.outcomes.append(f"{name}: was {was}, now {now}")


def _identity(side: Provenance) -> tuple[str | None, ...]:
    return side.versions.get("confound-auditor"), side.builds.get("confound-auditor")


def _data(then: Provenance, now: Provenance) -> Iterator[str]:
    """By content, so a file may be renamed."""
    before, after = ({file.sha256 for file in side.data} for side in (then, now))
    for file in then.data:
        if file.sha256 not in after:
            yield f'"{file.name}" was audited with {file.size:,} bytes, SHA-256 {file.sha256}'
    # A report that names no build is from before masks, weights and settings' files were listed.
    if before and before <= after and not then.builds:
        return
    for file in now.data:
        if file.sha256 not in before:
            yield f'"{file.name}" now has {file.size:,} bytes, SHA-256 {file.sha256}'


def _facts(side: Provenance) -> dict[str, Any]:
    return {name.replace("_", " "): getattr(side, name) for name in _FACTS} | {
        f"role {name}": value for name, value in side.roles.model_dump(mode="json").items()
    }


def _setup(side: Provenance) -> dict[str, Any]:
    ran = {statement.id for statement in side.statements}
    settings = {
        f"{id}.{name}": value
        for id, values in side.settings.items()
        for name, value in values.items()
        if id in ran
    }
    builds = {f"build of {name}": build for name, build in side.builds.items()}
    remote = {f"{name} on the cluster": version for name, version in side.worker_versions.items()}
    return side.versions | builds | remote | settings | {"device": side.device, "seed": side.seed}


def _changes(then: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for name in then | now:
        if then.get(name) != now.get(name):
            yield f"{name}: was {then.get(name, 'absent')}, now {now.get(name, 'absent')}"


def _compare_section(saved: Section, again: Section, found: Differences) -> None:
    title = saved.title or again.title or saved.check
    for name, before, after in _paired(saved.measures, again.measures):
        if change := _measure_change(before, after):
            found.numbers.append(f"{title}, {name}: {change}")
    parts: list[tuple[str, Any, Any]] = [("the summary", saved.summary, again.summary)]
    for name, old, new in _paired(saved.findings, again.findings):
        if old and new and old.outcome == new.outcome:
            if old.outcome != "failed":
                texts = [(f.message, f"{f.advice}", f"{f.brief}") for f in (old, new)]
                parts.append((name, texts[0], texts[1]))
        else:
            was, now = (OUTCOME_LABELS[side.outcome] if side else "absent" for side in (old, new))
            cause = f" ({new.message})" if new and new.outcome == "failed" else ""
            found.outcomes.append(f"{title}, {name}: was {was}, now {now}{cause}")
    if len(saved.blocks) == len(again.blocks):
        pairs = zip(saved.blocks, again.blocks, strict=True)
        parts += [(f'"{one.title or one.kind}"', one, other) for one, other in pairs]
    else:
        found.wording.append(f"{title}: the number of tables and charts")
    if saved.sweeps:
        parts.append(("the figures at other thresholds", saved.sweeps, again.sweeps))
    # Those of a report of format 1 were filled in as it was opened, so another build's may differ.
    if saved.concerns != again.concerns:
        found.wording.append(f"{title}: the headlines or ranks of its concerns")
    for name, one, other in parts:
        _compare_part(f"{title}, {name}", one, other, found)


def _compare_part(name: str, one: Any, other: Any, found: Differences) -> None:
    faults = set(_faults(one, other))
    if "wording" in faults:
        found.wording.append(name)
    if "number" in faults:
        found.numbers.append(f"{name}: shows other numbers")


def _paired(
    then: tuple[Item, ...], now: tuple[Item, ...]
) -> Iterator[tuple[str, Item | None, Item | None]]:
    before, after = _by_name(then), _by_name(now)
    return ((name, before.get(name), after.get(name)) for name in before | after)


def _by_name(items: tuple[Item, ...]) -> dict[str, Item]:
    seen: Counter[str] = Counter()
    named = {}
    for item in items:
        about = [f"{key} {value}" for key in About.model_fields if (value := getattr(item, key))]
        name = item.code if isinstance(item, Finding) else item.name
        name += f" ({', '.join(about)})" if about else ""
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name}, number {seen[name]}"] = item
    return named


def _measure_change(before: Measure | None, after: Measure | None) -> str | None:
    if before is None or after is None:
        return "is new" if before is None else "is no longer measured"
    # An estimate near zero is judged against the size of its interval.
    size = max(abs(value or 0.0) for value in (before.value, before.low, before.high))
    slack = {"value": size, "low": size, "high": size, "p_value": 1.0, "n": 0.0}
    for part, scale in slack.items():
        was, now = getattr(before, part), getattr(after, part)
        known = was is not None and now is not None
        if abs(was - now) > (_ROUNDING * scale + 1e-12) if known else was != now:
            shown = ["undefined" if side is None else f"{side:.7g}" for side in (was, now)]
            return f"{part} was {shown[0]}, now {shown[1]}"
    return None


def _faults(one: Any, other: Any) -> Iterator[str]:
    """Yields "number" or "wording" for each part of a text or block that differs."""
    if one == other:
        return
    if isinstance(one, Volume) and isinstance(other, Volume) and one.shape == other.shape:
        level = (one.high - one.low) / 254
        if np.abs(one.unpack() - other.unpack()).max() > 1.5 * level:
            yield "number"
    elif isinstance(one, Record) and type(one) is type(other):
        for name in type(one).model_fields:
            yield from _faults(getattr(one, name), getattr(other, name))
    elif isinstance(one, tuple) and isinstance(other, tuple) and len(one) == len(other):
        for pair in zip(one, other, strict=True):
            yield from _faults(*pair)
    elif isinstance(one, str) and isinstance(other, str):
        yield from _text_faults(one, other)
    elif isinstance(one, float) and isinstance(other, float):
        if not math.isclose(one, other, rel_tol=_ROUNDING, abs_tol=1e-9):
            yield "number"
    else:
        yield "number" if one is None or other is None else "wording"


def _text_faults(one: str, other: str) -> Iterator[str]:
    before, after = _PRINTED.split(one), _PRINTED.split(other)
    if before[::2] != after[::2]:
        yield "wording"
        return
    for pair in zip(before[1::2], after[1::2], strict=True):
        was, now = (Decimal(text.replace(",", "")) for text in pair)
        # A value on the edge may round either way. A whole number may be a count, which does not.
        last_digit = Decimal(1).scaleb(int(was.as_tuple().exponent)) if "." in pair[0] else 0
        if abs(was - now) > last_digit:
            yield "number"
