"""A model that the user already has: what its output holds, and which rows it was trained on."""

from functools import partial

from PySide6.QtWidgets import QWidget

from auditor.api import Backbone, OutputKind, ScanPreparation
from auditor.gui.session import Session
from auditor.gui.state.choices import model_suffixes
from auditor.gui.state.study_files import model_layers
from auditor.gui.state.tagging import with_scale
from auditor.gui.state.wording import TRAINED_ON
from auditor.gui.widgets.layout import card, column, form_row, panel
from auditor.gui.widgets.pickers import FileList, OrderList, Picker
from auditor.gui.widgets.settings_form import SettingsForm
from auditor.gui.widgets.text import Label

_HINT = "Add its file here, or tag the column of its output as Prediction on the Roles page."
_TRAINED_ON_HELP = "Scores on training rows are too good."
_ORDER_HELP = "For a model that does not name the classes of its outputs."
_LAYER_HELP = "The features on which the network is checked for bias, and refitted."
_TRAINED_ON = [("Not stated", None), *((text, rows) for rows, text in TRAINED_ON.items())]
SCALES = [
    ("Not stated", None),
    ("Probability, from 0 to 1", "probability"),
    ("Per cent, from 0 to 100", "percent"),
    ("Logit", "logit"),
    ("Score that only ranks the rows", "score"),
    ("Class", "class"),
]
_ORDERS = [("Not stated", False), ("In this order", True)]


class OwnModelCard(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        suffixes = model_suffixes(session.registry)
        self.files = FileList("model files", suffixes, session.choose_models)
        self.trained_on = Picker("Trained on", lambda rows: session.update_roles(trained_on=rows))
        self.scales: dict[str, Picker] = {}
        """By the name of a prediction or model."""
        self._scale_fields: dict[str, QWidget] = {}
        self.ordered = Picker("Order of classes", self._state_order)
        self.classes = OrderList("Classes", lambda levels: session.update_roles(classes=levels))
        self._order = panel(form_row("Order of classes", self.ordered, _ORDER_HELP, self.classes))
        trained_on = form_row("Trained on", self.trained_on, _TRAINED_ON_HELP)
        self.layer = Picker("Layer", lambda name: session.update_roles(layer=name))
        self._layer = panel(form_row("Layer", self.layer, _LAYER_HELP))
        forms = [
            SettingsForm(session, each)
            for each in session.registry.all(Backbone)
            if issubclass(each.settings_model(), ScanPreparation)
        ]
        self.preparation = panel(column(Label("How it takes scans", "heading"), *forms))
        self._fields = column(trained_on, self._layer, self._order)
        self._statement = panel(self._fields)
        about = Label("Your own model", "title"), Label(_HINT, "muted")
        self.setLayout(column(card(*about, self.files, self._statement, self.preparation)))
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        study, roles = self._session.study, self._session.study.roles
        names = [*roles.predictions, *(path.stem for path in study.models)]
        self.files.offer(study.models)
        self.trained_on.offer(_TRAINED_ON, roles.trained_on)
        self._statement.setVisible(bool(names))
        found = (model_layers(path, self._session.registry) for path in study.models)
        layers = dict.fromkeys(name for each in found for name in each)
        self.layer.offer([("The last hidden layer", None), *((n, n) for n in layers)], roles.layer)
        self._layer.setVisible(bool(layers or roles.layer))
        self.preparation.setVisible(bool(study.models) and study.data.has_images)
        for name in names:
            if name not in self.scales:
                self.scales[name] = Picker(f"Scale of {name}", partial(self._pick_scale, name))
                help = f'What "{name}" holds.'
                self._scale_fields[name] = panel(form_row("Scale", self.scales[name], help))
                self._fields.insertWidget(self._fields.count() - 1, self._scale_fields[name])
            self.scales[name].offer(SCALES, roles.scale_of(name))
        for name, field in self._scale_fields.items():
            field.setVisible(name in names)
        self._order.setVisible(bool(roles.classes or self._levels()))
        self.ordered.offer(_ORDERS, bool(roles.classes))
        self.classes.offer(roles.classes)
        self.classes.setVisible(bool(roles.classes))

    def _levels(self) -> tuple[str, ...]:
        tagging = self._session.document.tagging
        has_classes = tagging is not None and tagging.task in ("binary", "multiclass", "ordinal")
        target = tagging.column("target") if tagging and has_classes else None
        return tuple(target.levels) if target else ()

    def _pick_scale(self, name: str, kind: OutputKind | None) -> None:
        self._session.tag(with_scale(self._session.study.roles, name, kind))

    def _state_order(self, stated: bool) -> None:
        classes = self._session.study.roles.classes or self._levels()
        self._session.update_roles(classes=classes if stated else ())
