"""Chooses what page one says. It must stand alone for a reader who is no statistician."""

import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from auditor.api import Answer, IntervalChart, PanelChart, Report, Topic, format_count
from auditor.api.answers import IN_PART, NOT_EXAMINED, answer_label
from auditor.api.chapters import Chapter, about_models, headline_of, lead_picture
from auditor.api.decision import Decision, decisions
from auditor.api.formats import uncapitalised
from auditor.api.legible import abridged, legible
from auditor.api.plain_words import quoted_names, sentences, with_titles
from auditor_plugins.exporters.pdf import description
from auditor_plugins.exporters.pdf.description import names
from auditor_plugins.exporters.pdf.page import FIRST_MARGIN, MARGIN, Content, Page, shortened
from auditor_plugins.exporters.pdf.sections import lay_out_block
from auditor_plugins.exporters.pdf.settings import PdfSettings


@dataclass(frozen=True)
class _Length:
    """The most of each part."""

    failures: int
    steps: int
    others: int
    """Other models, and concerns that are only named."""
    characters: int
    """Of any one entry. A sentence that is cut short can mislead, so this is a last resort."""
    terms: bool = True
    errors: bool = False
    """Whether to say what it misses and flags. The template takes that only with room to spare."""


# From fullest to barest. The template takes the first that fits the page.
_LENGTHS = (
    _Length(failures=3, steps=4, others=5, characters=700, errors=True),
    _Length(failures=3, steps=4, others=5, characters=700),
    _Length(failures=3, steps=3, others=3, characters=700),
    _Length(failures=2, steps=3, others=2, characters=700),
    _Length(failures=2, steps=2, others=1, characters=450),
    _Length(failures=1, steps=2, others=1, characters=300, terms=False),
)
_PICTURE_ROWS, _LONGEST_COLUMN = 16, 30
_LEAST_SCALE = 0.94
_ABOVE = "See the box above."
# The words of every audit: its intervals, the task's scores and its roles. Plugins add their own.
_TERMS = {
    "AUC": "AUC is how well a model ranks cases: 0.5 is guessing and 1 is perfect.",
    "R²": "R² is the share of the outcome's variation that a model explains: 1 is perfect.",
    "log loss": "Log loss is the error of predicted risks: lower is better.",
    "confounder": "A confounder affects both the inputs and the outcome.",
    "95% interval": "A 95% interval holds the values that are consistent with the data.",
}
_LIMITS = (
    "This audit speaks only for these data, and measures associations, not causes. An answer "
    "that is not Clear is no all-clear."
)


def lay_out_first_page(
    report: Report, chapters: Sequence[Chapter], settings: PdfSettings, page: Page
) -> Content:
    lead, *others = decisions(report)
    page = replace(page, width=page.width + 2 * (MARGIN - FIRST_MARGIN))
    summary = _Summary(report, chapters, lead, others, page)
    return {
        "outcome": lead.outcome,
        "verdict": f"{lead.verdict}.",
        "picture": summary.picture,
        "versions": [summary.at_length(length, settings) for length in _LENGTHS],
    }


@dataclass(frozen=True)
class _Summary:
    report: Report
    chapters: Sequence[Chapter]
    lead: Decision
    others: list[Decision]
    page: Page

    def at_length(self, length: _Length, settings: PdfSettings) -> Content:
        def shown(text: str) -> str:
            return self.page.prose(shortened(text, length.characters))

        lead, plain = self.lead, self.page.words.prose
        failing = lead.failures[: length.failures]
        failures = [self._stated(topic) for topic in failing]
        steps = [replace(step, text=plain(step.text)) for step in lead.steps]
        steps = [step for step in steps if step.text]
        # The remedy that was measured keeps its place, however little room there is.
        kept = sorted(steps, key=lambda step: not step.was_measured)[: length.steps]
        steps = [step for step in steps if step in kept]
        figures = " ".join(s for s in sentences(plain(lead.figures)) if s not in " ".join(failures))
        figures = f"{figures} {lead.errors}".strip() if length.errors else figures
        above = " ".join([lead.reason, figures, *failures, *(step.text for step in steps)])
        rows = [self._answer(at, chapter, above) for at, chapter in enumerate(self.chapters)]
        answers = [row | {"message": shown(row["message"])} for row in rows if row]
        said = " ".join([above, *(row["message"] for row in answers)])
        steps[:1] = [replace(step, text=self._with_column(step.text)) for step in steps[:1]]
        return {
            "audited": [
                {"heading": heading, "text": shown(text)}
                for heading, text in self._audited(settings).items()
            ],
            "least_scale": 1.0 if length.errors else _LEAST_SCALE,
            "reason": shown(lead.reason),
            "figures": shown(self._with_column(figures)),
            "failures": [
                {
                    "message": shown(self._with_column(self._with_sizes(text))),
                    "note": shown(topic.lead.note or ""),
                }
                for text, topic in zip(failures, failing, strict=True)
            ],
            "is_of_model": not failing or any(topic.lead.method for topic in failing),
            "no_failure": self._no_failure(),
            "steps": [
                {
                    "text": shown(step.text),
                    "measured": step.was_measured,
                    "limit": shown(step.limit),
                }
                for step in steps
            ],
            "answers": answers,
            "other_models": [
                self._other_model(each, length) for each in self.others[: length.others]
            ],
            "rest": self.page.prose(self._rest(said, failing, length)),
            "terms": self.page.prose(
                " ".join([*(self._terms(said) if length.terms else ()), _LIMITS])
            ),
        }

    @cached_property
    def picture(self) -> Content | None:
        if (evidence := lead_picture(self.report)) is None:
            return None
        models = [self.lead.model] if self.lead.model else []
        topic = evidence.topic
        named = quoted_names(self._stated(topic)) if topic.outcome == "concern" else set()
        named -= {self.page.words.name(each) for each in models}
        named |= set(topic.places) if topic.outcome == "concern" else set()
        whole = legible(about_models(evidence.block, self.report, models))
        block = abridged(whole, _PICTURE_ROWS, named)
        # Its caption may say already which sites it leaves out, and two counts would clash.
        caption = whole.caption if block == whole else f"{whole.caption} Only some fit here."
        block = with_titles(block, self.page.words)
        block = block.model_copy(update={"caption": self.page.words.prose(caption.strip())})
        if isinstance(block, PanelChart):
            panels = (p.model_copy(update={"title": self._label(p.title)}) for p in block.panels)
            block = block.model_copy(update={"panels": tuple(panels)})
            named = set(map(self._label, named))
        drawn = lay_out_block(block, replace(self.page, is_compact=True, marked=frozenset(named)))
        if isinstance(block, IntervalChart) and len(block.by_label()) == len(block.intervals):
            # The rows' labels say it all, unless the colours stand for more than the model.
            of_model = any(self.page.words.name(m) == block.intervals[0].series for m in models)
            return drawn | {"legend": []} if of_model else drawn
        return drawn

    def _audited(self, settings: PdfSettings) -> dict[str, str]:
        use, *whom = description.intended_use(settings).items()
        stated = [use[1] or "Not stated, so this report cannot say whether it suits a purpose"]
        stated += [f"{heading}: {text}" for heading, text in whom if text]
        return {
            "Model": description.the_model(self.report, self.lead.model, self.page.words),
            "Data": description.the_data(self.report.provenance),
            use[0]: " ".join(text if text[-1] in ".!?" else f"{text}." for text in stated),
        }

    def _stated(self, topic: Topic) -> str:
        """Its result with the size, and what else the same holds for."""
        lead = topic.lead
        if topic.outcome == "failed":
            return f"{names([headline_of(topic, self.report)])} failed, so it shows nothing."
        text = (
            self.page.words.prose(lead.brief or lead.message)
            or f"{headline_of(topic, self.report)}."
        )
        if lead.method not in (None, self.lead.model) and f'"{lead.method}"' not in lead.message:
            text = f"For {names([self.page.words.name(str(lead.method))])}: {uncapitalised(text)}"
        if topic.other_names:
            text += f" The like holds for {self.page.words.titled(topic.other_names)}."
        return text

    def _with_sizes(self, text: str) -> str:
        """A failure in a handful of rows is another matter than one in half of them."""
        sizes = self.report.provenance.environments

        def sized(match: re.Match[str]) -> str:
            if match[1] not in sizes or match[2]:
                return match[0]
            return f"{match[0]} ({format_count(sizes[match[1]], 'row')})"

        return re.sub(r'\b[Ii]n "([^"]*)"(, ?"| and "| \()?', sized, text, count=1)

    def _label(self, name: str) -> str:
        """An environment that is a bare number would not be taken for a place."""
        provenance = self.report.provenance
        is_place = name in provenance.environments or name in provenance.unlabelled
        if not is_place or any(map(str.isalpha, name)):
            return name
        return f"{shortened(provenance.roles.environment_name, _LONGEST_COLUMN)} {name}"

    def _with_column(self, text: str) -> str:
        """With the column's name before the first environment, if that is a bare number."""

        def named(match: re.Match[str]) -> str:
            return f'{match[1]}{self._label(match[2]).removesuffix(match[2])}"{match[2]}"'

        return re.sub(r'\b([Ii]n (?:the held-out )?)"([^"]*)"', named, text, count=1)

    def _no_failure(self) -> str:
        if self.lead.outcome == "clear":
            return "Nowhere that was examined."
        return "No failure was shown, which is no proof that there is none."

    def _answer(self, at: int, chapter: Chapter, above: str) -> Content:
        """Without the sentences that stand `above`. Empty if it has nothing for page one."""
        own = (a for a in self.report.answers if a.method in (None, self.lead.model))
        answer = next((each for each in own if each.question == chapter.question), None)
        if answer:
            outcome, label = answer.outcome, answer_label(answer)
            message = self._message(answer, above)
            if (answer.question, outcome) == ("remedy", "clear"):
                outcome = "not_applicable"  # Green would read as "fixed".
        elif chapter.outcome in ("concern", "failed") or (
            chapter.topics and not self.report.answers
        ):
            outcome, label = chapter.outcome, chapter.label
            message = self._stated(chapter.topics[0])
            message = _ABOVE if message in above else message
            if outcome == "failed" and any(
                each.outcome == "failed" for each in self.report.answers
            ):
                return {}
        else:
            return {}
        heading = f"{at + 1}. {chapter.title}{'' if chapter.question else ':'}"
        marks = {"chapter": at, "outcome": outcome, "label": label}
        return marks | {"heading": heading, "message": message}

    def _message(self, answer: Answer, above: str) -> str:
        said = sentences(self.page.words.prose(answer.message))
        if answer.outcome == "not_applicable":
            said = [each for each in said if each not in (NOT_EXAMINED, IN_PART)]
        elif (answer.question, answer.outcome) == ("data", "clear"):
            said = said[:1]
        elif said[1:] and f", {uncapitalised(said[0])}" in above:
            said = said[1:]  # Its headline is part of the verdict's reason.
        new = [each for each in said if each not in above]
        if answer.outcome == "concern" and said and said[0] in above:
            is_headline = any(said[0] == f"{topic.headline}." for topic in self.lead.concerns)
            new = said if is_headline and len(new) == len(said) - 1 else [_ABOVE, *new]
        return " ".join(new or said) or "Its chapter has the details."

    def _other_model(self, other: Decision, length: _Length) -> Content:
        text = f"{other.verdict}. {other.figures}"
        return {
            "outcome": other.outcome,
            "heading": self.page.prose(f"{names([self.page.words.name(str(other.model))])}:"),
            "message": self.page.prose(shortened(text, length.characters)),
        }

    def _rest(self, said: str, failing: Sequence[Topic], length: _Length) -> str:
        """Names or counts what the page has had no room for."""
        distinct = [topic for chapter in self.chapters for topic in chapter.topics]
        of_model = {(topic.section, topic.lead.code) for topic in self.lead.concerns}
        unsaid = [
            uncapitalised(shortened(headline_of(topic, self.report), 100))
            for topic in distinct
            if topic.outcome == "concern" and (topic.section, topic.lead.code) in of_model
            if not topic.is_mentioned_in(said)
            if not any(
                each.lead == own.lead for each in failing for own in (topic, *topic.restatements)
            )
        ]
        unsaid = list(dict.fromkeys(unsaid))
        if len(unsaid) > length.others:
            unsaid[length.others :] = [f"and {len(unsaid) - length.others:,} more"]
        parts = [f"Further concerns: {'; '.join(unsaid)}."] if unsaid else []
        rivals = sum(t.outcome == "concern" for chapter in self.chapters for t in chapter.rivals)
        notes = sum(bool(finding.note) for finding in self.report.findings)
        notes -= sum(bool(topic.lead.note) for topic in failing)
        more_models = len(self.others) - length.others
        held = [
            *(
                [f"the answers for {format_count(more_models, 'more model')}"]
                if more_models > 0
                else []
            ),
            *([f"{format_count(rivals, 'concern')} about the other methods"] if rivals else []),
            *([f"{format_count(notes, 'note')} by the auditor"] if notes else []),
        ]
        return " ".join(parts + ([f"The chapters also hold {' and '.join(held)}."] if held else []))

    def _terms(self, said: str) -> list[str]:
        if self.picture:
            said += f" {self.picture['title']} {self.picture['caption']}"
        statements = self.report.provenance.statements
        terms = ChainMap(*(each.glossary for each in statements), _TERMS)
        used = (term for term in terms if re.search(rf"(?i)(?<!\w){re.escape(term)}s?(?!\w)", said))
        return [self.page.words.prose(terms[term]) for term in used]
