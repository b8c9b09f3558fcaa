"""The fields of a question's page. Each edits the same study as the full table does."""

from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QButtonGroup, QRadioButton, QWidget

from auditor.api import InputError, Method, OutputKind, format_count, format_names
from auditor.engine.data.role_rules import prediction_columns
from auditor.gui.lookahead import Lookahead
from auditor.gui.pages.confounders import ConfounderQuestion
from auditor.gui.pages.own_model import SCALES
from auditor.gui.session import Session
from auditor.gui.state.choices import model_suffixes, table_suffixes, with_models
from auditor.gui.state.fields import typed_number
from auditor.gui.state.goals import GOALS
from auditor.gui.state.suggestions import holds_probabilities, suggested_roles
from auditor.gui.state.tagging import Part, Role, Tagging, with_scale
from auditor.gui.widgets.dialogs import ask_files
from auditor.gui.widgets.layout import column, panel, row
from auditor.gui.widgets.pickers import EntryList, Picker, TextField
from auditor.gui.widgets.text import Label, button
from auditor.gui.widgets.tick_grid import LevelList, TickGrid

_TRAINED_ON = {"none": "No", "training": "At some sites", "all": "Yes", None: "I do not know"}
_MOST_LISTED = 12
_NEW_FILE = "Its outcome may be blank or absent. It needs the other columns, and the site's name."


class GuideField(QWidget):
    """`refresh` is called only while the page shows the field and the data has been read."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def refresh(self, tagging: Tagging) -> None:
        raise NotImplementedError


class ColumnField(GuideField):
    """One column for a part that is not always there."""

    def __init__(self, session: Session, part: Part, none: str, help: str) -> None:
        super().__init__(session)
        self._part, self._none = part, none
        self.picker = Picker(part.capitalize(), partial(session.retag, Tagging.with_column, part))
        self.setLayout(column(self.picker, Label(help, "muted"), spacing=3))

    def refresh(self, tagging: Tagging) -> None:
        names = tagging.numbers if self._part == "weight" else tagging.columns
        chosen = getattr(tagging.roles, self._part)
        self.picker.offer([(self._none, None), *((name, name) for name in names)], chosen)


class ModelField(GuideField):
    """The user's own model, as a column or as a file, and whether it has seen these rows."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.picker = Picker("Your model", self._pick)
        self.scale = Picker("What it holds", self._pick_scale)
        self._files = EntryList(self._remove_file)
        self._seen = QButtonGroup(self)
        self.seen = {rows: QRadioButton(text) for rows, text in _TRAINED_ON.items()}
        for rows, each in self.seen.items():
            self._seen.addButton(each)
            each.clicked.connect(lambda _, rows=rows: session.update_roles(trained_on=rows))
        self._unstated = Label("If it was, its scores here will look too good.", "needs")
        self._question = question = Label()
        answers = row(*self.seen.values(), None, spacing=14)
        self._statement = panel(column(question, answers, self._unstated, spacing=4))
        choice = row(self.picker, button("Or a model file…", self._add_file), grow=self.picker)
        self.setLayout(column(choice, self._files, self.scale, self._statement, spacing=6))

    def refresh(self, tagging: Tagging) -> None:
        document, roles = self._session.document, tagging.roles
        files, required = document.study.models, GOALS[document.goal or "sites"].required
        none = "Choose the column of its predictions" if "model" in required else None
        options = [("No column" if files else none or "I have none: train one here", ())]
        several = [roles.predictions] if len(roles.predictions) > 1 else []
        able = [name for name in tagging.columns if name != roles.target]
        stems = [(f"{stem}_… (a column for each class)", (stem,)) for stem in _stems(tagging)]
        columns = [*((", ".join(each), each) for each in several), *((n, (n,)) for n in able)]
        self.picker.offer([*options, *stems, *columns], roles.predictions)
        self._files.offer([path.name for path in files])
        self._statement.setVisible(bool(files or roles.predictions))
        timed = roles.event and roles.horizon and f'"{roles.event}" by time {roles.horizon:.12g}'
        outcome = timed or (f'"{roles.target}"' if roles.target else "the outcome")
        self._question.setText(f"It is taken to predict {outcome}. Was it trained on these rows?")
        self.seen[roles.trained_on].setChecked(True)
        self._unstated.setVisible(roles.trained_on is None)
        only = tagging.columns.get(roles.predictions[0]) if len(roles.predictions) == 1 else None
        stated = roles.scale_of(only.name) if only else None
        ranks = only and only.kind == "numeric" and tagging.task in ("binary", "survival")
        self.scale.setVisible(bool(stated or (only and ranks and not holds_probabilities(only))))
        self.scale.offer([("What it holds: judge by its values", None), *SCALES[1:]], stated)

    def _pick(self, models: tuple[str, ...]) -> None:
        """A former prediction is ignored: as an input it would stand in for a whole model."""
        if (tagging := self._session.document.tagging) is None:
            return
        names = [c for each in models for c in prediction_columns(each, list(tagging.columns))]
        former = tagging.members["prediction"].difference(names)
        cleared = replace(tagging, roles=tagging.with_role(former, ()))
        self._session.tag(cleared.with_role(names, ("prediction",)))

    def _pick_scale(self, kind: OutputKind | None) -> None:
        roles = self._session.study.roles
        self._session.tag(with_scale(roles, roles.predictions[0], kind))

    def _add_file(self) -> None:
        session, document = self._session, self._session.document
        if paths := ask_files(self, "Choose a model's file", model_suffixes(session.registry)):
            study = with_models(
                session.study, tuple(dict.fromkeys([*session.study.models, *paths]))
            )
            if (tagging := document.tagging) and document.is_suggested("predictions"):
                roles = tagging.with_role(tagging.members["prediction"], tagging.untagged)
                # A column that was guessed from its values alone may well be one of the inputs.
                if "prediction" not in suggested_roles(replace(tagging, roles=roles)).values():
                    study = study.model_copy(update={"roles": roles})
            session.edit(study)

    def _remove_file(self, at: int) -> None:
        models = self._session.study.models
        self._session.choose_models(models[:at] + models[at + 1 :])


class SiteField(GuideField):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.picker = Picker("Site", partial(session.retag, Tagging.with_column, "environment"))
        self.holdout = LevelList("Held out", lambda on: session.update_roles(holdout=on), 3)
        self._hint = Label(look="muted")
        self.setLayout(column(self.picker, self.holdout, self._hint, spacing=5))

    def refresh(self, tagging: Tagging) -> None:
        document, roles, site = self._session.document, tagging.roles, tagging.column("environment")
        goal = GOALS[document.goal or "sites"]
        none = "Choose a column" if "site" in goal.required else "None: all rows are from one site"
        options = [(none, None), *((name, name) for name in tagging.columns)]
        self.picker.offer(options, next(iter(tagging.environments), None))
        partly_seen = document.choices.outline.supplied and roles.trained_on == "training"
        listed = bool(site and (partly_seen or roles.holdout or "methods" in goal.fields))
        self.holdout.offer(site.levels if site and listed else {}, roles.holdout)
        self.holdout.setVisible(bool(self.holdout.entries.names))
        if site is None:
            hint = "The hospital, country, scanner or cohort that each row comes from."
        elif not site.levels:
            hint = f"It has {site.distinct:,} different values. Bin it in the full role table."
        elif partly_seen:
            hint = "Tick the sites that your model never saw."
        elif roles.holdout:
            hint = "Ticked sites are held out: no model is trained on them."
        elif listed:
            hint = "Each site is left out in turn, unless you tick some to hold out."
        else:
            hint = f"{format_count(site.distinct, 'site')}: {format_names(site.levels, 3)}."
        self._hint.setText(hint)


class ConfoundersField(GuideField):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.picker, self._chosen = Picker("Add a confounder", self._add), EntryList(self._remove)
        self._more = Label(look="muted")
        question = ConfounderQuestion(session)
        self.setLayout(column(self.picker, self._chosen, self._more, question, spacing=5))

    def refresh(self, tagging: Tagging) -> None:
        chosen, able = tagging.roles.confounders, ((), ("covariate",), ("environment",))
        options = [(name, name) for name in tagging.columns if tagging.role(name) in able]
        first = "Add another" if chosen else "Choose what you suspect, such as age or the scanner"
        self.picker.offer([(first, None), *options], None)
        self._chosen.offer(chosen[:_MOST_LISTED])
        rest = len(chosen[_MOST_LISTED:])
        self._more.say(f"And {rest:,} more, in the full role table." if rest else None)

    def _add(self, name: str | None) -> None:
        if name and (tagging := self._session.document.tagging):
            kept: Role = ("environment",) if name in tagging.members["environment"] else ()
            self._session.tag(tagging.with_role([name], (*kept, "confounder")))

    def _remove(self, at: int) -> None:
        if tagging := self._session.document.tagging:
            name = tagging.roles.confounders[at]
            others = tuple(part for part in tagging.role(name) if part != "confounder")
            self._session.tag(tagging.with_role([name], others or tagging.untagged))


class MethodsField(GuideField):
    """Those that apply, family after family."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.grid = TickGrid("Methods to compare", self._toggle, most_rows=8)
        self._methods: dict[str, type[Method]] = {}
        self._hint, self._refusal = Label(look="muted"), Label(look="problem")
        more = button("All methods, by family", lambda: session.attention.emit("plugins"), "link")
        self.setLayout(column(self.grid, self._refusal, self._hint, more, spacing=3))

    def refresh(self, tagging: Tagging) -> None:
        choices = self._session.document.choices
        picked = choices.picked(Method)
        methods = [method for family in choices.families().values() for method in family]
        listed = [each for each in methods if each.id in picked or not choices.unmet(each)]
        self._methods = {each.title: each for each in listed}
        ticked = [each for each in listed if each.id in picked]
        about = {each.title: choices.unmet(each) or each.family for each in listed}
        self.grid.show_names(list(self._methods), [each.title for each in ticked], about)
        self._hint.setText(f"{len(ticked)} of {len(listed)} are ticked. Networks take the longest.")
        self._refusal.say(None)

    def _toggle(self, title: str, on: bool) -> None:
        try:
            self._session.edit(self._session.document.choices.toggled(self._methods[title], on))
        except InputError as error:
            self._refusal.say(error.message)


class NewSiteField(GuideField):
    """Names the sites that have no outcomes, and takes a file of such a site."""

    def __init__(self, session: Session, lookahead: Lookahead) -> None:
        super().__init__(session)
        self._lookahead, self._found = lookahead, Label()
        self._found.setContentsMargins(0, 5, 0, 0)
        add = button("Add a site's file…", self._add_file)
        help = Label(_NEW_FILE, "muted")
        self.setLayout(column(self._found, add, help, spacing=5))
        lookahead.changed.connect(self._show_found)

    def refresh(self, tagging: Tagging) -> None:
        self._show_found()

    def _show_found(self) -> None:
        profiles, tagging = self._lookahead.profiles, self._session.document.tagging
        if not (tagging and tagging.column("target")):
            text = "Choose the outcome first."
        elif not tagging.column("environment"):
            text = "Add its file, or choose the column that names it."
        elif profiles is None:
            text = "" if self._lookahead.answer("profiles") else "Looking…"
        elif profiles.unlabelled:
            text = f"No outcomes yet at {format_names(profiles.unlabelled, 4)}."
        else:
            text = "Every site has outcomes, so there is nothing to forecast."
        self._found.setText(text)

    def _add_file(self) -> None:
        session = self._session
        if paths := ask_files(self, "The new site's table", table_suffixes(session.registry)):
            session.update_source(files=tuple(dict.fromkeys([*session.study.data.files, *paths])))


class ThresholdField(GuideField):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.line = TextField("Act from", "Optional, such as 20%", self._type)
        self._refusal = Label(look="problem")
        help = Label("The risk from which you would treat, refer or test.", "muted")
        self.setLayout(column(self.line, self._refusal, help, spacing=3))

    def refresh(self, tagging: Tagging) -> None:
        self.line.offer("; ".join(f"{each:.12g}" for each in tagging.roles.threshold))
        self._refusal.say(None)

    def _type(self, text: str) -> None:
        values = [typed_number(each) for each in text.split(";") if each.strip()]
        if None in values:
            self._refusal.say("Type a number, such as 0.2 or 20%.")
        else:
            self._session.update_roles(threshold=tuple(dict.fromkeys(values)))


def _stems(tagging: Tagging) -> list[str]:
    """Each NAME for which the table has a column NAME_LEVEL for every level of the target."""
    target = tagging.column("target")
    if target is None or len(target.levels) < 2:
        return []
    first, *others = (f"_{level}" for level in target.levels)
    stems = (name.removesuffix(first) for name in tagging.columns if name.endswith(first))
    return [stem for stem in stems if all(stem + each in tagging.columns for each in others)]
