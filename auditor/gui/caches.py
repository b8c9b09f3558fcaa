"""Shows what the caches hold, and clears them when asked."""

from PySide6.QtCore import QLocale
from PySide6.QtWidgets import QWidget

from auditor.engine.running.caches import cache_root, cache_sizes, clear_caches
from auditor.gui.session import Session
from auditor.gui.tasks import Task
from auditor.gui.widgets import dialogs
from auditor.gui.widgets.banner import Banner

_ABOUT = (
    "They hold resampled scans, finished results and generated examples, and only you can read "
    "them. After they are cleared the next audit takes longer, and an example must be opened again."
)


def show_caches(window: QWidget, session: Session, banner: Banner) -> None:
    def offer(sizes: dict[str, int]) -> None:
        if not any(sizes.values()):
            banner.say(f'The caches in "{cache_root()}" are empty.', "note")
            return
        lines = [f"{name}: {QLocale().formattedDataSize(size, 1)}" for name, size in sizes.items()]
        text = "\n".join([f'The caches are in "{cache_root()}".', "", *lines, "", _ABOUT])
        if dialogs.ask(window, "Caches", text, [], "Clear the caches"):
            # It queues behind whatever is using them.
            clear = Task("Clearing the caches", lambda _: clear_caches(), cleared, banner.say)
            session.tasks.start(clear)

    def cleared(_: None) -> None:
        banner.say("The caches are cleared.", "note")

    session.errands.start(Task("Measuring the caches", lambda _: cache_sizes(), offer, banner.say))
