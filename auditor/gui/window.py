"""The main window, from its opening to its closing.

It shows the start page at once. The workbench, which needs the engine, is loaded behind it.
"""

import importlib
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QSettings, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent

from auditor.engine.running.processes import start_server
from auditor.gui.frame import Frame
from auditor.gui.incremental import IncrementalBuilder
from auditor.gui.widgets.dialogs import commit_typing

if TYPE_CHECKING:
    from auditor.engine.plugins.registry import Registry
    from auditor.engine.running.workers import Workers
    from auditor.gui.workbench import Workbench


class Window(Frame):
    _loaded = Signal(object)

    def __init__(self, memory: QSettings, drafts: Path) -> None:
        super().__init__(memory, drafts)
        self.bench: Workbench | None = None
        self._replacing = False
        self._waiting: list[Callable[[Workbench], object]] = []
        self._importer, self._builder = ThreadPoolExecutor(1), IncrementalBuilder(self)
        self._loaded.connect(self._build, Qt.ConnectionType.QueuedConnection)

        start, ready = self.start, self.when_ready
        start.begin.connect(lambda goal: ready(lambda bench: bench.file_actions.begin(goal)))
        start.open_tables.connect(lambda: ready(lambda bench: bench.file_actions.ask_tables()))
        start.open_cohort.connect(
            lambda: ready(lambda bench: bench.file_actions.ask_tables("data"))
        )
        start.open_saved.connect(lambda: ready(lambda bench: bench.file_actions.ask_saved()))
        start.apply_model.connect(lambda: ready(lambda bench: bench.apply_model()))
        start.open_recent.connect(lambda path: ready(lambda bench: bench.file_actions.open([path])))
        start.open_example.connect(
            lambda id: ready(lambda bench: bench.file_actions.open_example(id))
        )
        self.run.clicked.connect(lambda: ready(lambda bench: bench.menus.run.trigger()))
        self.next.clicked.connect(lambda: ready(lambda bench: bench.go_on()))
        self.plugins_changed.connect(self.load)
        self.setAcceptDrops(True)

    def when_ready(self, do: Callable[["Workbench"], object]) -> None:
        if self.bench:
            do(self.bench)
        else:
            self._waiting.append(do)

    def load(self) -> None:
        """Import the engine and find the plugins on a thread, then make the workbench."""
        self._importer.submit(_find_plugins).add_done_callback(self._loaded.emit)

    def equip(self, registry: "Registry", workers: "Workers", spare: "Workers") -> Iterator[None]:
        """Make the workbench, a part at a time. An earlier one hands over its document."""
        from auditor.gui.workbench import Workbench

        earlier, self.bench = self.bench, None
        self._replacing = earlier is not None
        bench = Workbench(self, registry, workers, spare)
        yield from bench.build(earlier)
        self.bench, self._replacing = bench, False
        while self._waiting:
            self._waiting.pop(0)(bench)

    def stop(self) -> None:
        """End every thread and worker. Work that the user was not asked about stays in a draft."""
        self._builder.stop()
        self._importer.shutdown()
        if self.bench:
            commit_typing()
            self.bench.drafts.close(keep=True)
            self.bench.stop()
        self.log.stop()

    def _build(self, loaded: "Future[Registry]") -> None:
        if error := loaded.exception():
            logging.getLogger("auditor").error("Loading failed.", exc_info=error)
            self.banner.say(f"The program could not load: {error}. Run `auditor doctor`.")
            return
        from auditor.engine.running.workers import Workers

        self._builder.run(self.equip(loaded.result(), Workers(), Workers(1)))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _dropped(event):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        paths, goal = _dropped(event), self.start.goal_of(self.childAt(event.position()))
        self.when_ready(lambda bench: bench.file_actions.open(paths, goal=goal))

    def closeEvent(self, event: QCloseEvent) -> None:
        if self._replacing:
            # The document is between two benches for a moment, with neither to ask about it.
            event.ignore()
            self.when_ready(lambda _: self.close())
            return
        if self.bench:
            if not self.bench.file_actions.may_discard():
                event.ignore()
                return
            self.bench.leave()
        self.remember()
        self.stop()


def _find_plugins() -> "Registry":
    start_server()
    importlib.invalidate_caches()
    importlib.import_module("auditor.gui.workbench")
    from auditor.engine.plugins.registry import Registry

    return Registry()


def _dropped(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
