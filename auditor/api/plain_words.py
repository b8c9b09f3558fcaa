"""A report's sentences for a reader who will never run the program.

Findings are written for whoever does run it, so they may name an option, a plugin or an amount of
information. Here a plugin gets its title, and the others are left out. This is for display only.
"""

import re
from dataclasses import dataclass, field
from typing import Any, Self

from auditor.api.blocks import AnyExhibit, IntervalChart, PanelChart, TableBlock, XYChart
from auditor.api.formats import uncapitalised
from auditor.api.report import Provenance

# Text in double quotes is the user's own. It ends no sentence, and holds no option.
_QUOTED = re.compile(r'"[^"]*"')
_SENTENCE = re.compile(r'(?:"[^"]*"|.)+?(?:[.!?](?:\s+|$)|$)', re.DOTALL)
_ASIDE = re.compile(r'"[^"]*"| \((?:"[^"]*"|[^()"])*\)')
_OPTION = re.compile(r"(?<![\w-])--[a-z]|(?<![\w./])[a-z_]{3,}\.[a-z_]{3,}\b")
_BITS = re.compile(r"(?i)\bbits\b|\d bit\b")


def sentences(text: str) -> list[str]:
    return [each.strip() for each in _SENTENCE.findall(text)]


def quoted_names(text: str) -> set[str]:
    return {name[1:-1] for name in _QUOTED.findall(text)}


def names_an_option(text: str) -> bool:
    return bool(_OPTION.search(_QUOTED.sub("", text)))


def speaks_of_bits(text: str) -> bool:
    return bool(_BITS.search(_QUOTED.sub("", text)))


@dataclass(frozen=True)
class PlainWords:
    titles: dict[str, str] = field(default_factory=dict)
    """Of the plugins that ran, by id. An id that is also one of the user's own names has none."""
    methods: frozenset[str] = frozenset()

    @classmethod
    def of(cls, provenance: Provenance) -> Self:
        roles = provenance.roles
        own = {*roles.inputs, *roles.subgroups, *roles.environment_columns, roles.target}
        own |= {*provenance.supplied, *provenance.environments, *provenance.classes}
        # Where ids clash, as a method and a remedy may, the method's title stands.
        ran = sorted(provenance.statements, key=lambda each: each.kind == "method")
        titles = {
            each.id: each.title for each in ran if each.kind != "check" and each.id not in own
        }
        remedies = {each.id: each.title for each in ran if each.kind == "remedy"}
        for mended, model in provenance.mended.items():
            remedy = remedies.get(provenance.remedy or "", "the remedy")
            titles[mended] = f"{titles.get(model, model)} after {uncapitalised(remedy)}"
        titles |= {f"remedy {id}": title for id, title in remedies.items()}
        return cls(titles, frozenset(provenance.methods))

    def name(self, id: str) -> str:
        """A model's title, or the name that the user gave it."""
        return self.titles.get(id, id)

    def label(self, text: str) -> str:
        """A title, an axis or a key, in which a model's id may stand without quotes."""
        ids = sorted(self.methods & self.titles.keys(), key=len, reverse=True)
        if not ids:
            return text
        either = "|".join(map(re.escape, ids))
        before = r'(?:^|(?<=\bof )|(?<=\bon )|(?<=\bover )|(?<="))'
        pattern = rf'{before}({either})(?=$|[",:]| (?:at|by|in|over) )'
        return re.sub(pattern, lambda match: self.titles[match[1]], text)

    def prose(self, text: str) -> str:
        """Empty if every sentence turns on an option or on bits."""
        text = _ASIDE.sub(lambda match: "" if _is_technical(match[0]) else match[0], text)
        kept = " ".join(each for each in sentences(text) if not _is_technical(each))
        return self.label(self.titled(kept))

    def titled(self, text: str) -> str:
        """With each quoted id as its plugin's title."""

        def title(match: re.Match[str]) -> str:
            kind, id = match[1] or "", match[2]
            return f'{kind}"{self.titles.get(kind + id) or self.name(id)}"'

        return re.sub(r'(remedy )?"([^"]*)"', title, text)


def with_titles(block: AnyExhibit, words: PlainWords) -> AnyExhibit:
    """With each method called by its title, in the heading, the rows and the key."""

    def titled(record: Any, *fields: str) -> Any:
        return record.model_copy(update={key: words.label(getattr(record, key)) for key in fields})

    changes: dict[str, Any] = {"title": words.label(block.title)}
    if isinstance(block, IntervalChart):
        changes["intervals"] = tuple(titled(each, "label", "series") for each in block.intervals)
    elif isinstance(block, XYChart):
        changes["series"] = tuple(titled(each, "name") for each in block.series)
    elif isinstance(block, PanelChart):
        changes["panels"] = tuple(titled(each, "title") for each in block.panels)
    elif isinstance(block, TableBlock):
        changes["rows"] = tuple(tuple(map(words.label, row)) for row in block.rows)
    return block.model_copy(update=changes)


def _is_technical(text: str) -> bool:
    return speaks_of_bits(text) or names_an_option(text)
