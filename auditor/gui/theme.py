"""Light and dark colours, and the style sheet that uses them."""

from dataclasses import asdict, dataclass
from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication, QWidget


@dataclass(frozen=True)
class Colours:
    """The defaults are those of the light theme."""

    window: str = "#F3F5F8"
    card: str = "#FFFFFF"
    text: str = "#1B2430"
    muted: str = "#5A6575"
    faint: str = "#A9B2BE"
    line: str = "#D8DEE6"
    accent: str = "#0072B2"
    link: str = "#0072B2"
    selected: str = "#DCEBF7"
    error: str = "#B42318"
    error_fill: str = "#FDECEA"
    warning: str = "#8A5A00"
    warning_fill: str = "#FFF4D6"


LIGHT = Colours()
DARK = Colours(
    window="#191D22",
    card="#242930",
    text="#E7EAEE",
    muted="#A0AAB6",
    faint="#626C78",
    line="#3B434D",
    accent="#1879BB",
    link="#56B4E9",
    selected="#234159",
    error="#FF9C91",
    error_fill="#47262A",
    warning="#F0C35C",
    warning_fill="#433A1E",
)
MODES = ("System", "Light", "Dark")

_SHEET = """
QWidget[look="bar"] { background: $card; border-bottom: 1px solid $line; }
QWidget[look="foot"] { background: $card; border-top: 1px solid $line; }
QFrame[look="card"] { background: $card; border: 1px solid $line; border-radius: 8px; }
QFrame[look="quiet"] { border: 1px solid $line; border-radius: 8px; }
QFrame[look="clear"], QFrame[look="clear"] > #qt_scrollarea_viewport { background: $card; }
QFrame[look="drop"] { background: $card; border: 2px dashed $line; border-radius: 12px; }
QFrame[look="error"] { background: $error_fill; border-radius: 6px; }
QFrame[look="warning"] { background: $warning_fill; border-radius: 6px; }
QFrame[look="note"] { background: $selected; border-radius: 6px; }
QLabel[look="hero"] { font-size: ${hero}pt; font-weight: 600; }
QLabel[look="title"] { font-size: ${title}pt; font-weight: 600; }
QLabel[look="heading"], QAbstractButton[look="heading"] { font-weight: 600; }
QLabel[look="verdict"] { font-size: ${verdict}pt; font-weight: 600; }
QLabel[leads="true"] { color: $link; }
QLabel[leads="true"]:focus { background: $selected; }
QLabel[look="muted"] { color: $muted; }
QLabel[look="problem"] { color: $error; }
QLabel[look="needs"] { color: $warning; }
QPushButton {
    background: $card; border: 1px solid $line; border-radius: 6px; padding: 6px 12px; outline: 0;
}
QPushButton:hover, QPushButton:focus { border-color: $link; }
QPushButton:pressed { background: $selected; }
QPushButton::menu-indicator { width: 0; }
QPushButton[look="primary"] {
    background: $accent; border-color: $accent; color: white; font-weight: 600; padding: 7px 18px;
}
QPushButton[look="primary"]:hover, QPushButton[look="primary"]:focus { border-color: $text; }
QPushButton[look="primary"]:disabled { background: $line; border-color: $line; color: $muted; }
QPushButton[look="link"] { background: none; border: none; color: $link; padding: 2px 0; }
QPushButton[look="link"]:hover, QPushButton[look="link"]:focus { text-decoration: underline; }
QPushButton[look="link"]:disabled { color: $muted; }
QPushButton[look="fold"] { background: none; border: none; font-weight: 600; padding: 6px 2px; }
QPushButton[look="fold"]:hover, QPushButton[look="fold"]:focus { color: $link; }
QPushButton[look="step"] {
    background: none; border: none; border-radius: 0; border-bottom: 3px solid transparent;
    padding: 14px 16px 11px 16px; font-weight: 600; color: $muted;
}
QPushButton[look="step"]:hover, QPushButton[look="step"]:focus { color: $text; }
QPushButton[look="step"]:checked { color: $link; border-bottom-color: $link; }
QPushButton[look="step"]:disabled { color: $faint; }
QLineEdit { background: $card; border: 1px solid $line; border-radius: 5px; padding: 4px 6px; }
QPlainTextEdit { background: $card; border: 1px solid $line; border-radius: 5px; }
QSplitter::handle { background: none; }
QSplitter::handle:pressed { background: $line; }
QLineEdit:focus, QPlainTextEdit:focus { border-color: $link; }
QCheckBox::indicator:unchecked, QRadioButton::indicator:unchecked,
QAbstractItemView::indicator:unchecked {
    width: 12px; height: 12px; background: $card; border: 1px solid $muted; border-radius: 2px;
}
QRadioButton::indicator:unchecked { border-radius: 7px; }
QCheckBox::indicator:unchecked:disabled { border-color: $line; }
QComboBox, QSpinBox { min-height: 26px; }
QComboBox { combobox-popup: 0; }
QTableView, QListView { border: 1px solid $line; outline: 0; }
QListView::item { padding: 3px; }
QListView[look="contents"] { background: transparent; border: none; }
QListView[look="contents"]::item { padding: 5px 6px; border-radius: 6px; }
QListView[look="contents"]::item:selected { background: $selected; color: $text; }
QHeaderView::section {
    background: $card; color: $muted; border: none; border-bottom: 1px solid $line;
    padding: 6px 4px;
}
QHeaderView::section:vertical { padding: 0 4px; color: $text; }
QTableCornerButton::section { background: $card; border: none; }
QProgressBar { background: $line; border: none; border-radius: 4px; max-height: 8px; }
QProgressBar::chunk { background: $accent; border-radius: 4px; }
QSlider:horizontal { min-height: 22px; }
QSlider::groove:horizontal { height: 6px; background: $line; border-radius: 3px; }
QSlider::handle:horizontal {
    width: 16px; margin: -7px 0; background: $accent; border: 2px solid $card; border-radius: 10px;
}
QSlider::handle:horizontal:focus, QSlider::handle:horizontal:hover { border-color: $text; }
QScrollArea { border: none; }
QScrollBar { background: transparent; }
QScrollBar:vertical { width: 12px; }
QScrollBar:horizontal { height: 12px; }
QScrollBar::handle { background: $line; border-radius: 4px; margin: 2px; }
QScrollBar::handle:vertical { min-height: 32px; }
QScrollBar::handle:horizontal { min-width: 32px; }
QScrollBar::handle:hover { background: $muted; }
QScrollBar::add-line, QScrollBar::sub-line { width: 0; height: 0; }
QScrollBar::add-page, QScrollBar::sub-page { background: none; }
QToolTip { background: $card; color: $text; border: 1px solid $line; padding: 4px; }
"""


class Theme(QObject):
    """Follows the system until the user picks one of `MODES`."""

    changed = Signal()

    def __init__(self, window: QWidget, mode: str) -> None:
        super().__init__(window)
        self._window = window
        QApplication.styleHints().colorSchemeChanged.connect(self._apply)
        self.choose(mode)

    def choose(self, mode: str) -> None:
        self.mode = mode
        self._apply()

    def _apply(self) -> None:
        # An empty palette gives the application the system's own back.
        QApplication.setPalette(QPalette())
        scheme = QApplication.styleHints().colorScheme()
        unknown = scheme == Qt.ColorScheme.Unknown
        dark = is_dark() if unknown else scheme == Qt.ColorScheme.Dark
        chosen = {"Light": LIGHT, "Dark": DARK}.get(self.mode, DARK if dark else LIGHT)
        QApplication.setPalette(_palette(chosen))
        size = QApplication.font().pointSizeF()
        sizes = {"hero": size * 2.4, "title": size * 1.45, "verdict": size * 1.2}
        sheet = Template(_SHEET).substitute(asdict(chosen), **sizes)
        self._window.setStyleSheet(sheet)
        self.changed.emit()


def is_dark() -> bool:
    return QApplication.palette().window().color().lightness() < 128


def colours() -> Colours:
    return DARK if is_dark() else LIGHT


def _palette(c: Colours) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(c.card), QColor(c.window))
    texts = (role.WindowText, role.Text, role.ButtonText)
    for colour, roles in (
        (c.card, (role.Base, role.Button, role.ToolTipBase)),
        (c.window, (role.Window, role.AlternateBase)),
        (c.text, (*texts, role.ToolTipText, role.HighlightedText)),
        (c.muted, (role.PlaceholderText,)),
        (c.selected, (role.Highlight,)),
        (c.link, (role.Link, role.Accent)),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    for each in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(c.muted))
    return palette
