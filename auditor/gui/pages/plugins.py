"""Step 3: which plugins run, and with what settings."""

import inspect
from collections.abc import Callable, Iterator
from typing import get_args

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import (
    QAbstractButton,
    QBoxLayout,
    QCheckBox,
    QRadioButton,
    QSpinBox,
    QWidget,
)

from auditor.api import (
    Backbone,
    Check,
    Device,
    Estimator,
    Exporter,
    InputError,
    Loader,
    Method,
    ModelReader,
    Plugin,
    Preset,
    Remedy,
    Transform,
    format_count,
)
from auditor.gui.lookahead import Lookahead
from auditor.gui.pages.decision import DecisionCard
from auditor.gui.pages.method_families import MethodFamilies
from auditor.gui.pages.own_model import OwnModelCard
from auditor.gui.session import Session
from auditor.gui.state.choices import Choices
from auditor.gui.state.fields import field_problems, form_fields, own_values
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.layout import (
    IgnoresWheel,
    card,
    column,
    form_row,
    header,
    page,
    panel,
    row,
    scrolling,
)
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.question import QuestionForm
from auditor.gui.widgets.settings_form import SettingsForm
from auditor.gui.widgets.text import Label, button, no_mnemonic

_GROUPS: dict[type[Plugin], tuple[str, str]] = {
    Method: ("Methods", "The models that are trained and then audited."),
    Transform: ("Transforms", "They change the inputs before each fit, in the order ticked."),
    Check: ("Checks", "Each one becomes a section of the report."),
    Remedy: ("Remedies", "Each is tried when a finding calls for it."),
    Estimator: ("Estimator", "How shifts are measured."),
    Backbone: ("Backbones", "Features for the methods that build on one."),
    Exporter: ("Report formats", "Changing these needs no new audit."),
    Loader: ("Loaders", "Chosen by the kind of file."),
    ModelReader: ("Model readers", "Chosen by the kind of model file."),
}
_PRESET_HELP = "How many methods and checks are recommended. Fits are most of the time taken."
_REMEDY_HELP = "The model is then also audited after this remedy, and is saved with it."
_HINT = "Until you choose your own, the ones recommended for this study are ticked."


class PluginsPage(QWidget):
    def __init__(self, session: Session, lookahead: Lookahead) -> None:
        super().__init__()
        self._session, self._lookahead = session, lookahead
        self.question = QuestionForm(session)
        self.banner = Banner(self.question)
        self.entries: list[PluginEntry] = []
        self.families = MethodFamilies()
        self.seed = _SeedBox(minimum=0, maximum=2**31 - 1)
        self.seed.setKeyboardTracking(False)
        self.seed.setAccessibleName("Seed")
        self.seed.valueChanged.connect(lambda seed: session.update(seed=seed))
        self.device = Picker("Device", lambda device: session.update(device=device))
        self.preset = Picker("Preset", lambda preset: session.update(preset=preset))
        self.remedy = Picker("Remedy", lambda remedy: session.update(remedy=remedy))
        self.work = Label()
        preset = form_row("Preset", self.preset, _PRESET_HELP, self.work)
        seed = form_row("Seed", self.seed, "The same study and seed give the same numbers.")
        device = form_row("Device", self.device, "Where networks are trained.")
        remedy = form_row("Remedy", self.remedy, _REMEDY_HELP)
        run = card(Label("Run", "title"), preset, remedy, seed, device, spacing=10)

        self.own_model, self.decision = OwnModelCard(session), DecisionCard(session)
        self._left = left = column(spacing=12)
        self._right = right = column(run, self.decision, spacing=12)
        if failures := session.registry.failures:
            causes = (Label(f"{name}: {cause}", "problem") for name, cause in failures.items())
            right.insertWidget(0, card(Label("Plugins that failed to load", "heading"), *causes))
        both = row(left, right, spacing=12)
        both.setStretch(0, 1)
        both.setStretch(1, 1)
        self.setLayout(page("Methods and checks", _HINT, self.banner, scrolling(panel(both))))

    def build(self) -> Iterator[None]:
        """Add the plugins' entries, one at a time."""
        self._left.addWidget(self.own_model)
        yield from self._groups(self._left, Method, Transform, Backbone, Loader, ModelReader)
        yield from self._groups(self._right, Check, Remedy, Estimator, Exporter)
        self._left.addStretch(1)
        self._right.addStretch(1)
        self._session.changed.connect(self._refresh)
        self._lookahead.changed.connect(self._show_work)

    def _groups(self, side: QBoxLayout, *kinds: type[Plugin]) -> Iterator[None]:
        for kind in filter(self._session.registry.all, kinds):
            title, hint = _GROUPS[kind]
            entries = column(header(title, Label(hint, "muted"), look="title"), spacing=12)
            side.addWidget(panel(entries, "card", (14, 12)))
            if kind is Method:
                entries.addWidget(self.families)
            for plugin in sorted(self._session.registry.all(kind), key=_place):
                self.entries.append(PluginEntry(self._session, plugin, self.banner.say))
                if issubclass(plugin, Method):
                    self.families.add(plugin, self.entries[-1])
                else:
                    entries.addWidget(self.entries[-1])
                # Measuring its text now spares the first visit to the page.
                self.entries[-1].adjustSize()
                yield

    def _show_work(self) -> None:
        chosen, options = self._session.study.preset, []
        for preset in get_args(Preset):
            answer = self._lookahead.answer(preset)
            counted = answer and not answer.problem and format_count(answer.value, "fit")
            options.append((f"{preset} ({counted})" if counted else preset, preset))
        self.preset.offer(options, chosen)
        answer, able = self._lookahead.answer(chosen), self._lookahead.applies(chosen)
        waiting = "Counting the fits…" if able else "Choose a target to see the number of fits."
        self.work.say(answer.problem if answer else waiting)

    def _refresh(self) -> None:
        session, document = self._session, self._session.document
        choices = document.choices
        recommended = choices.recommended()
        reset = ("Use the recommended plugins", lambda: session.edit(recommended))
        option = document.option("plugins")
        remedy = reset if recommended != session.study and not option else None
        self.question.ask(option)
        if problem := document.problems.get("plugins") or (document.preview and choices.problem):
            self.banner.say(problem, action=remedy)
        else:
            self.banner.say(remedy and "This study names its own plugins.", "note", remedy)
        for entry in self.entries:
            entry.refresh(choices)
        self.families.arrange(choices)
        remedies = sorted(session.registry.all(Remedy), key=lambda each: each.order)
        named = [(f"{each.title} ({each.id})", each.id) for each in remedies]
        self.remedy.offer([("None chosen", None), *named], session.study.remedy)
        with QSignalBlocker(self.seed):
            self.seed.setValue(session.study.seed)
        self.device.offer([(name, name) for name in get_args(Device)], session.study.device)


def _place(plugin: type[Plugin]) -> int:
    """Checks in the report's order, and light plugins before the networks."""
    return plugin.order if issubclass(plugin, Check) else plugin.uses_torch


class _SeedBox(IgnoresWheel, QSpinBox):
    pass


class PluginEntry(QWidget):
    """One plugin: whether it runs, what it lacks, and a form that is made when first opened."""

    def __init__(
        self, session: Session, plugin: type[Plugin], refuse: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._session, self.plugin, self._refuse = session, plugin, refuse
        self.tick: QAbstractButton | None = None
        if issubclass(plugin, Method | Transform | Check | Estimator):
            kind = QRadioButton if issubclass(plugin, Estimator) else QCheckBox
            self.tick = kind(no_mnemonic(plugin.title))
            self.tick.setProperty("look", "heading")
            self.tick.setMinimumWidth(1)
            self.tick.clicked.connect(self._toggle)
        self.needs = Label(look="needs")
        self.form: SettingsForm | None = None
        self.disclose = button("", self._disclose, "link")
        title = self.tick or Label(plugin.title, "heading")
        summary = " ".join(inspect.cleandoc(plugin.__doc__ or "").split("\n\n")[0].split())
        self._body = column(Label(summary, "muted"), self.needs, spacing=3)
        self._body.setContentsMargins(21 if self.tick else 0, 0, 0, 0)
        self.setLayout(column(row(title, self.disclose, grow=title), self._body, spacing=2))
        self.disclose.setVisible(bool(form_fields(plugin)))

    def refresh(self, choices: Choices) -> None:
        plugin = self.plugin
        unmet, parent = choices.unmet(plugin), choices.brought_by(plugin)
        role = "" if issubclass(plugin, Check) else "as a baseline "
        baseline = f'It runs {role}beside "{parent.title}".' if parent else None
        self.needs.say(f"Cannot run. {unmet}" if unmet else baseline or _turn(plugin, choices))
        if self.tick:
            picked = plugin.id in choices.picked(plugin)
            # A check that does not apply is skipped, but a named method would stop the audit.
            on = picked and not (unmet and issubclass(plugin, Check))
            self.tick.setChecked(on or bool(baseline and not unmet))
            self.tick.setEnabled(on or not (unmet or baseline))
        if field_problems(choices.study, plugin) and (self.form is None or self.form.isHidden()):
            self._disclose()
        self._name_button()

    def _name_button(self) -> None:
        changed = len(own_values(self._session.study, self.plugin))
        arrow = "▾" if self.form is None or self.form.isHidden() else "▴"
        self.disclose.setText(
            f"Settings ({changed} set) {arrow}" if changed else f"Settings {arrow}"
        )

    def _disclose(self) -> None:
        if self.form is None:
            self.form = SettingsForm(self._session, self.plugin)
            self._body.addWidget(self.form)
            self.form.show()
        else:
            self.form.setVisible(self.form.isHidden())
        self._name_button()

    def _toggle(self, on: bool) -> None:
        choices = self._session.document.choices
        try:
            self._session.edit(choices.toggled(self.plugin, on))
        except InputError as error:
            self.refresh(choices)
            self._refuse(str(error))


def _turn(plugin: type[Plugin], choices: Choices) -> str | None:
    """Where a transform comes, if several are ticked."""
    ids = choices.picked(Transform)
    if issubclass(plugin, Transform) and plugin.id in ids and len(ids) > 1:
        return f"It is applied as step {ids.index(plugin.id) + 1} of {len(ids)}."
    return None
