"""A finished audit by the reader's questions: all the answers, and a chapter for each."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QWidget

from auditor.api import Action, Answer, Option, Provenance, Report, format_count
from auditor.api.answers import (
    QUESTIONS,
    ListedAnswer,
    answer_label,
    answered_models,
    answers_title,
)
from auditor.api.chapters import Chapter, about_models, is_fault, lead_picture
from auditor.api.decision import Decision, decisions
from auditor.api.legible import abridged
from auditor.engine.study import NO_REMEDY
from auditor.gui.blocks.links import LinkLabel
from auditor.gui.pages.findings import ReportViews, beside_mark
from auditor.gui.state.answers import Offers, offers_in_short
from auditor.gui.state.goals import GoalName
from auditor.gui.state.groups import Group
from auditor.gui.widgets.folded import Folded
from auditor.gui.widgets.layout import card, column, panel, row
from auditor.gui.widgets.reflowing import Flow, SideBySide
from auditor.gui.widgets.text import Label, button

Links = Mapping[str, Callable[[], object]]
_MOST_OFFERS, _MOST_FORECASTS, _MOST_ROWS_IN_THE_PICTURE = 3, 3, 16
_TWO_COLUMNS = 880
"""The least width, in pixels, at which a chart is readable beside the answers."""
_WAS_IT_TRAINED = (
    "Was your model trained on these rows? Until you say, good scores may be mere memory, and give "
    "no all-clear."
)


@dataclass(frozen=True)
class AnswerViews:
    report: Report
    chapters: list[Chapter]
    views: ReportViews
    open_chapter: Callable[[str], None]
    """By its title."""
    goal: GoalName | None = None
    """What the user came to find out. That stands first."""

    def answers(self, next_steps: Links, tools: Links) -> Iterator[QWidget]:
        """`next_steps` stand at the head, and `tools` under the picture."""
        provenance, views = self.report.provenance, self.views
        title = Label(views.reword(answers_title(self.report.answers)), "title")
        scope = Label(_scope(provenance), "muted")
        yield panel(column(title, scope, *([_links(next_steps)] if next_steps else []), spacing=2))
        if provenance.remedy not in (None, NO_REMEDY) and not provenance.mended:
            text = f'No model was audited after the remedy "{provenance.remedy}": see Provenance.'
            yield panel(row(Label(text)), "warning", (12, 9))
        if views.buttons and (offers := _training_offers(provenance)):
            yield panel(column(Label(_WAS_IT_TRAINED), views.offered(offers)), "note", (12, 9))

        yield from self._forecasts()
        if self.goal == "method":
            yield from self._leading_method()

        offered: set[str] = set()
        remedies = [each for each in self._listed if each.answer.question == "remedy"]
        found = decisions(self.report)
        verdicts = card(*(self._decision(each, len(found) > 1) for each in found), None)
        helps = card(*(self._answer(each, offered) for each in remedies), None)
        yield SideBySide(verdicts, helps, _TWO_COLUMNS)
        first = "confounding" if self.goal == "confounder" else None
        ordered = sorted(self._listed, key=lambda each: each.answer.question != first)
        others = (self._answer(each, offered) for each in ordered if each not in remedies)
        listed = card(*others, None, spacing=12)
        if picture := self._picture():
            beside = panel(column(picture, _links(tools), None))
            yield SideBySide(listed, beside, _TWO_COLUMNS)
        else:
            yield listed
            yield panel(_links(tools))
        yield from views.listing([each for each in views.topics if each.outcome == "failed"])
        yield from views.noted()

    def chapter(self, chapter: Chapter) -> Iterator[QWidget]:
        views = self.views
        yield Label(chapter.title, "title")
        if chapter.answers:
            offered: set[str] = set()
            yield card(*(self._answer(each, offered, leads=False) for each in chapter.answers))
        for each in chapter.exhibits:
            yield views.block(about_models(each.block, self.report, self._models))
        yield from views.listing(list(chapter.topics))
        if chapter.rivals:
            cards = [partial(views.overview, topic) for topic in chapter.rivals]
            hint = "These were tried beside it, and do not change this answer."
            yield Folded(f"Other methods ({len(cards):,})", cards, hint)
        checks = {id for each in chapter.answers for id in each.answer.evidence}
        grounds = {topic.section for topic in chapter.topics}
        grounds |= {at for at, each in enumerate(views.sections) if each.check in checks}
        if grounds:
            yield Label("The checks behind this answer, in full", "heading")
            yield panel(Flow(*map(views.section_link, sorted(grounds))))
        following = self.chapters[self.chapters.index(chapter) + 1 :][:1]
        onward = {f"Next: {e.title} →": partial(self.open_chapter, e.title) for e in following}
        yield panel(_links(onward))

    @cached_property
    def _listed(self) -> list[ListedAnswer]:
        return [each for chapter in self.chapters for each in chapter.answers]

    @cached_property
    def _models(self) -> list[str]:
        return answered_models(self.report.answers)

    def _forecasts(self) -> Iterator[QWidget]:
        """For the sites with no outcomes, of which a graver concern may leave an answer silent."""
        sites, views, lines = self.report.provenance.unlabelled, self.views, []
        found = (each for topic in views.topics for each in topic.findings)
        own = [each for each in found if each.environment in sites and each.method in self._models]
        for finding in own[:_MOST_FORECASTS]:
            site = str(finding.environment)
            heading = LinkLabel(f"No outcomes yet: {site}\u00a0→", "heading")
            heading.link([heading.name], partial(self._show_site, site))
            text = column(heading, Label(views.reword(finding.message)), spacing=3)
            lines.append(beside_mark(finding.outcome, text))
        if rest := len(own[_MOST_FORECASTS:]):
            lines.append(row(Label(f"{rest:,} more are under Sites and groups.", "muted")))
        if lines:
            yield card(*lines)

    def _show_site(self, site: str, _: str) -> None:
        self.views.show_group(Group(site))

    def _leading_method(self) -> Iterator[QWidget]:
        views = self.views
        for at, section in enumerate(views.sections):
            if section.leader:
                heading = Label(
                    f"The leading method: {views.words.name(section.leader)}", "verdict"
                )
                yield card(
                    heading, Label(views.reword(section.summary)), views.section_link(at), spacing=3
                )

    def _decision(self, decision: Decision, names_model: bool) -> QBoxLayout:
        reword = self.views.reword
        model = f'"{decision.model}": ' if names_model else ""
        text = column(Label(reword(model + decision.verdict), "verdict"), spacing=3)
        lines = [f"{decision.reason} {decision.figures}".strip()]
        # A step that was measured is in the answer beside this.
        lines += [f"What to do: {e.text}" for e in decision.steps[:1] if not e.was_measured]
        for line in filter(None, lines):
            text.addWidget(Label(reword(line)))
        return beside_mark(decision.outcome, text)

    def _answer(self, listed: ListedAnswer, offered: set[str], leads: bool = True) -> QBoxLayout:
        """A button that is in `offered` is on the page already. With `leads`, to its chapter."""
        answer, views = listed.answer, self.views
        question, label = QUESTIONS[answer.question], answer_label(answer)
        about = views.reword(listed.heading).removeprefix(question).strip()
        parts = (question if leads else "", about)
        heading = LinkLabel(" · ".join(filter(None, [" ".join(parts).strip(), label])), "heading")
        if leads:
            heading.link([heading.name], lambda _: self.open_chapter(question))
            heading.setText(f"{heading.name}\u00a0→")
        heading.setAlignment(Qt.AlignmentFlag.AlignTop)
        text = column(heading, Label(views.reword(answer.message)), spacing=3)
        offers = {key: each for key, each in self._offers(answer).items() if key not in offered}
        if views.buttons and offers:
            offered.update(offers)
            text.addWidget(views.offered(offers))
        return beside_mark(answer.outcome, text, label)

    def _offers(self, answer: Answer) -> Offers:
        """Those of the gravest findings that it rests on, and of the remedy that it names."""
        offers: Offers = {}
        for topic in self.views.topics:
            own = [
                each
                for each in topic.findings
                if each.question == answer.question and each.method in (None, answer.method)
            ]
            # A difference that may do no harm is no reason to change the study unread.
            if own and own[0].actions and (is_fault(topic) or own[0].remedy):
                offers |= offers_in_short(own)
        return dict(list(offers.items())[:_MOST_OFFERS])

    def _picture(self) -> QWidget | None:
        if (evidence := lead_picture(self.report)) is None:
            return None
        block = about_models(evidence.block, self.report, self._models[:1])
        glossary = ChainMap(*(each.glossary for each in self.report.provenance.statements))
        terms = [text for word, text in glossary.items() if word.lower() in block.title.lower()]
        block = block.model_copy(update={"caption": " ".join([*terms, block.caption])})
        named = evidence.topic.places
        return self.views.block(abridged(block, _MOST_ROWS_IN_THE_PICTURE, named))


def _links(links: Links) -> Flow:
    return Flow(*(button(text, do, "link") for text, do in links.items()))


def _training_offers(provenance: Provenance) -> Offers:
    """For a model of the user's own, where the study does not say what it was trained on."""
    roles = provenance.roles
    if roles.trained_on or not provenance.supplied:
        return {}
    labels = {"none": "It never saw these rows", "all": "It was trained on them"}
    if roles.holdout:
        labels["training"] = "It saw all but those held out"
    return {
        label: (Action(label=label, option=Option("trained_on", (value,))),)
        for value, label in labels.items()
    }


def _scope(provenance: Provenance) -> str:
    roles = provenance.roles
    outcome = f'"{roles.target}"'
    if roles.event and roles.horizon is not None:
        outcome = f'"{roles.event}" by a {outcome} of {roles.horizon:g}'
    scope = f"Outcome {outcome}, in {format_count(provenance.rows_used, 'row')}"
    if len(provenance.environments) > 1:
        scope += f" at {format_count(len(provenance.environments), 'site')}"
    awaited = sum(provenance.unlabelled.values())
    if (dropped := sum(provenance.rows_dropped.values()) - awaited) > 0:
        scope += f" ({dropped:,} more were left out)"
    return f"{scope}, and {awaited:,} with no outcomes yet." if awaited else f"{scope}."
