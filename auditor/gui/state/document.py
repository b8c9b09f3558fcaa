"""One open study: its history of edits, what its data looks like, and its results."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from auditor.api import Exporter, Loader, Option, Outline, Report
from auditor.engine.audit.preview import Preview
from auditor.engine.audit.result import Audit
from auditor.engine.plugins.declarations import KINDS
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study, input_parts
from auditor.gui.state.choices import Choices
from auditor.gui.state.fields import FormField, form_fields, own_values
from auditor.gui.state.goals import GOALS, GoalName
from auditor.gui.state.guidance import prefilled, still_needed, suggested_parts, travelling_methods
from auditor.gui.state.notes import Note, Position, annotated, notes_in, places, with_notes
from auditor.gui.state.places import Place
from auditor.gui.state.study_files import Fingerprints, changed, model_layers
from auditor.gui.state.tagging import Part, Tagging


@dataclass(eq=False)
class AuditResult:
    """A report that was opened from a file has no `study` and no `audit`."""

    report: Report
    study: Study | None = None
    audit: Audit | None = None
    exported: bool = False
    fingerprints: Fingerprints = field(default_factory=dict)
    """Of the files as they were audited."""

    @property
    def has_notes(self) -> bool:
        return any(finding.note for finding in self.report.findings)


@dataclass
class Document:
    registry: Registry
    study: Study = field(default_factory=Study)
    study_path: Path | None = None
    report_path: Path | None = None
    cohort: bool = False
    """Whether the user opened the table in order to add scans to it."""
    goal: GoalName | None = None
    """The question that the user came with."""
    guided: bool = False
    """Whether they are setting the audit up on that question's page, and not in the full table."""
    preview: Preview | None = None
    results: list[AuditResult] = field(default_factory=list)
    """Every run is kept, so that running again loses nothing."""
    shown: AuditResult | None = None
    compared: dict[Path, Report] = field(default_factory=dict)
    """Saved reports that were opened to be set beside these results."""
    problems: dict[Place, str] = field(default_factory=dict)
    """Why the data could not be read, or why the last attempt at an audit stopped."""
    options: dict[Place, Option | None] = field(default_factory=dict)
    """The choices that would mend `problems`."""
    notes: dict[str, Note] = field(default_factory=dict)
    """The latest note on each finding of any audit, by `Note.key`."""
    fingerprints: Fingerprints = field(default_factory=dict)
    """Of each file when it was last looked at."""
    previewed: Fingerprints = field(default_factory=dict)
    """Of each file when its columns were last shown."""
    seen_columns: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.saved = self.study
        self.past: list[Study] = []
        self.future: list[Study] = []
        self._tagging: Tagging | None = None
        self.suggested: dict[str, object] = {}
        """What a guided start filled in, by the field of `Roles` or "methods"."""
        self.confirmed = {*self.study.roles.confounders, *self.study.roles.orthogonalise}
        """Confounders that the study came with, or that are said to precede inputs and outcome."""

    def edit(self, study: Study) -> None:
        if self.is_suggested("methods") and study.methods == self.study.methods:
            # Until the user ticks their own, they follow the roles as the default ones do.
            study = self._with_suggested_methods(study)
        self.past.append(self.study)
        self.future.clear()
        self._become(study)

    def undo(self) -> None:
        self.future.append(self.study)
        self._become(self.past.pop())

    def redo(self) -> None:
        self.past.append(self.study)
        self._become(self.future.pop())

    def suggest(self) -> None:
        """Fill in what the goal needs and the columns suggest, as one edit. Nothing is replaced."""
        if self.goal is None or (tagging := self.tagging) is None:
            return
        before = vars(self.study.roles)
        if self.is_suggested("confounders") and "confounders" not in GOALS[self.goal].fields:
            # They were suggested for another question, and the user never took them up.
            tagging = replace(tagging, roles=tagging.with_role(self.unconfirmed, tagging.untagged))
        parts = suggested_parts(self.goal, tagging, bool(self.study.models))
        roles = prefilled(tagging, parts).roles
        self.suggested |= {key: value for key, value in vars(roles).items() if value != before[key]}
        study = self.study.model_copy(update={"roles": roles})
        if "methods" in GOALS[self.goal].fields:
            study = study if study.methods else self._with_suggested_methods(study)
        elif self.is_suggested("methods"):
            study = study.model_copy(update={"methods": ()})
        if study != self.study:
            self.edit(study)

    def is_suggested(self, key: str) -> bool:
        """Whether this still stands as a guided start filled it in."""
        value = (vars(self.study) | vars(self.study.roles))[key]
        return bool(value) and self.suggested.get(key) == value

    @property
    def unconfirmed(self) -> list[str]:
        """Confounders of which the user has yet to say whether they precede inputs and outcome."""
        return [name for name in self.study.roles.confounders if name not in self.confirmed]

    @property
    def needed(self) -> str | None:
        """What the goal still needs from the user."""
        if self.goal is None or (tagging := self.tagging) is None:
            return None
        return still_needed(self.goal, self.study, tagging, self.unconfirmed)

    def add(self, result: AuditResult) -> None:
        """It takes over the notes on earlier audits, and hands its own on to later ones."""
        self.notes |= notes_in(result.report)
        result.report = with_notes(result.report, self.notes)
        self.results.append(result)
        self.shown = result

    def annotate(self, result: AuditResult, position: Position, text: str) -> None:
        result.report, result.exported = annotated(result.report, position, text), False
        note = next(note for at, note in places(result.report) if at == position)
        self.notes[note.key] = note
        if not note.text:
            del self.notes[note.key]

    def show_columns(self, preview: Preview, read: Fingerprints) -> list[str]:
        """Take a new preview. Returns the columns that a changed file added, which are ignored.

        An untagged column would be an input. They are ignored in the history too, so that undoing
        something else cannot let them in.
        """
        tables = set(changed(self.previewed, read)) & {
            *self.study.data.files,
            *self.study.data.join,
        }
        names = [column.name for column in preview.columns]
        awaited = self.tagging.absent if self.tagging else []
        new = [name for name in names if name not in self.seen_columns and name not in awaited]
        self.preview = preview
        self.previewed |= read
        self.seen_columns.update(names)
        if not (tables and new):
            return []

        def ignoring(study: Study) -> Study:
            # With no target, the user has yet to go through the columns.
            if study.roles.target is None or tables.isdisjoint(study.data.files + study.data.join):
                return study
            roles = Tagging(study.roles, preview, study.data.has_images).with_role(new, ())
            return study.model_copy(update={"roles": roles})

        self.past, self.future = list(map(ignoring, self.past)), list(map(ignoring, self.future))
        self.study = ignoring(self.study)
        return new if self.study.roles.target else []

    def suggested_path(self, ending: str) -> Path:
        """Beside the study or the data, unless that is a published example inside the program."""
        own = self.study_path or self.report_path
        source = own or next(iter(self.study.data.files), Path("study"))
        folder = Path.cwd() if self.study.credit and not own else source.parent
        return folder / (Path(source.name.removesuffix(".gz")).stem.removesuffix(".audit") + ending)

    def option(self, place: Place) -> Option | None:
        return self.options.get(place) if place in self.problems else None

    def known_values(self, setting: FormField) -> list[str]:
        """All that a setting can be, or nothing if that is not known."""
        tagging, names = self.tagging, setting.names
        levels_of: dict[str | None, Part] = {"level": "target", "environment": "environment"}
        found: list[str] = []
        if names in KINDS:
            found = sorted(plugin.id for plugin in self.registry.all(KINDS[names]))
        elif names == "model":
            found = [path.stem for path in self.study.models]
        elif tagging and names == "column":
            found = list(tagging.columns)
        elif tagging and names == "covariate":
            found = [name for name in tagging.columns if name in tagging.members["covariate"]]
        elif tagging and names in levels_of and (column := tagging.column(levels_of[names])):
            found = list(column.levels)
        if names and not found:
            return []
        return list(dict.fromkeys([*map(str, setting.choices), *found]))

    def with_export_settings(self, study: Study) -> Study:
        """With the exporters' settings as they now are. Those change no number."""
        settings = {id: dict(values) for id, values in study.settings.items()}
        for exporter in self.registry.all(Exporter):
            before = own_values(study, exporter)
            others = {k: v for k, v in settings.get(exporter.id, {}).items() if k not in before}
            settings[exporter.id] = others | own_values(self.study, exporter)
        return study.model_copy(update={"settings": {k: v for k, v in settings.items() if v}})

    @property
    def loose_notes(self) -> list[Note]:
        """Those that the latest audit lacks, as its finding is gone or has another outcome."""
        if not (self.results and self.notes):
            return []
        placed = {key: note.text for key, note in notes_in(self.results[-1].report).items()}
        return [note for key, note in self.notes.items() if placed.get(key) != note.text]

    @property
    def name(self) -> str:
        paths = filter(None, (self.study_path, self.report_path, *self.study.data.files))
        return next((path.name for path in paths), "")

    @property
    def tagging(self) -> Tagging | None:
        if self.preview is None:
            return None
        # Every view asks for it, and working it out takes time in a wide table.
        now = Tagging(self.study.roles, self.preview, self.study.data.has_images)
        kept = self._tagging
        if kept is None or kept.preview is not now.preview or kept != now:
            self._tagging = now
        return self._tagging

    @property
    def choices(self) -> Choices:
        tagging = self.tagging
        outline = tagging.outline if tagging else Outline(None)
        if self.study.data.atlas:
            # Its regions are covariates, and there are at least two.
            outline = replace(outline, covariates=outline.covariates + 2)
        if self.study.models:
            # Whether the refit can take a network is known for sure only once it has been run.
            unseen = self.study.roles.trained_on in (None, "none")
            networks = sum(bool(model_layers(path, self.registry)) for path in self.study.models)
            outline = replace(outline, supplied=True, networks=networks if unseen else 0)
        return Choices(self.study, outline, self.registry)

    @property
    def reading(self) -> tuple[Any, ...]:
        """All that the preview depends on: when this changes, the data is read again."""
        data, roles = self.study.data, self.study.roles
        settings = [own_values(self.study, loader) for loader in self.registry.all(Loader)]
        subject, bins = (
            (data.has_images or data.join) and roles.subject,
            roles.bins and roles.environment,
        )
        rows = roles.where, roles.environment_columns[1:] and roles.environment
        # The horizons that are offered are those of the tagged time and event.
        timed = roles.event and (roles.target, roles.event)
        kinds = roles.categorical, roles.numeric
        return data, settings, kinds, subject, bins, roles.bins, rows, timed

    @property
    def obstacle(self) -> tuple[Place, str] | None:
        """What must be put right before an audit can start, and where."""
        tagging = self.tagging
        if "data" in self.problems or tagging is None:
            return "data", self.problems.get("data", "Add a data file.")
        if tagging.absent:
            return "roles", tagging.absence
        if tagging.preview.filter_problem:
            return "roles", tagging.preview.filter_problem
        if self.guided and (needed := self.needed):
            return "guide", needed
        if self.study.roles.target is None:
            return "roles", "Choose the target: the column that a model should predict."
        problem = self.choices.problem
        return ("plugins", problem) if problem else None

    @property
    def stale(self) -> bool:
        """Whether the results on show came from another study or other files than the present."""
        if self.shown is None or self.shown.study is None:
            return False
        if self.changed_since(self.shown):
            return True
        return self.with_export_settings(self.shown.study) != self.with_export_settings(self.study)

    def changed_since(self, result: AuditResult) -> list[Path]:
        return changed(result.fingerprints, self.fingerprints)

    @property
    def unsaved(self) -> bool:
        return bool(self.study.data.files) and self.study != self.saved

    @property
    def unexported(self) -> list[AuditResult]:
        return [result for result in self.results if not result.exported]

    @property
    def inputs(self) -> list[Path]:
        """Files that no output may replace, apart from the study's own."""
        paths = [*filter(None, [self.report_path]), *self.compared]
        for study in filter(None, [self.study, *(result.study for result in self.results)]):
            paths += input_parts(study, self.registry)
            for entry in self.registry.entries:
                values = own_values(study, entry.plugin)
                names = [f.name for f in form_fields(entry.plugin) if f.kind == "path"]
                paths += [Path(str(values[name])) for name in names if values.get(name)]
        return paths

    def _with_suggested_methods(self, study: Study) -> Study:
        methods = travelling_methods(replace(self, study=study).choices)
        self.suggested["methods"] = methods
        return study.model_copy(update={"methods": methods})

    def _become(self, study: Study) -> None:
        self.study = study
        self.problems = {place: text for place, text in self.problems.items() if place == "data"}
