"""The command line. Commands import the engine only when they run, so that `--help` is quick."""

import atexit
import gc
import glob
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from auditor.cli import maintenance, run, window
from auditor.engine.running.signals import exit_status, unwind_on_signals


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Typer would keep the last value of a repeated option, and drop the others in silence.
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise window.refusal(
                    f"{option.opts[0]} takes one value, but is given {times} times. Give it once."
                )
        rest = super().parse_args(ctx, args)
        if sys.platform == "win32" and "data" in ctx.params:
            ctx.params["data"] = [
                file for name in ctx.params["data"] or () for file in _match(name)
            ]
        return rest


def _match(pattern: str | Path) -> list[Path]:
    """The files that a name such as site_*.csv stands for. Windows' shells leave that to us."""
    files = [] if Path(pattern).exists() else sorted(glob.glob(str(pattern)))  # noqa: PTH207
    return [Path(name) for name in files or [str(pattern)]]


app = typer.Typer(
    help="Will this model hold up in another hospital, scanner or population? With no command, "
    "opens the window.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.callback(invoke_without_command=True)(window.start)
_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.run,
    "verify": run.verify,
    "compare": run.compare,
    "predict": run.predict,
    "open": window.open_file,
    "example": window.example,
    "cache": maintenance.cache,
    "plugins": maintenance.plugins,
    "new-plugin": maintenance.new_plugin,
    "doctor": maintenance.doctor,
}
for name, command in _COMMANDS.items():
    app.command(name, cls=_Command)(command)


def main() -> None:
    # By default, the search for garbage takes a fifth of the time of the imports, and of the exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        with unwind_on_signals(lambda number: sys.exit(exit_status(number))):
            # On Windows, Typer would take any value, such as emb_*, for a pattern of files.
            app(prog_name="auditor", windows_expand_args=False)
    except ValueError as error:
        from auditor.api import InputError
        from auditor.cli.terminal import complain

        if not isinstance(error, InputError):
            raise
        complain(str(error))
        sys.exit(2)
