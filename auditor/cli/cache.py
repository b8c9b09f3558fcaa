"""`auditor cache`."""

from typing import Annotated

import typer


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete everything in it.")] = False,
) -> None:
    """Show or clear the cache of resampled scans and finished results."""
    from auditor.cli.terminal import say
    from auditor.engine.running.caches import cache_root, cache_sizes, clear_caches

    if clear:
        clear_caches()
    sizes = cache_sizes()
    say(f"{cache_root()}: {sum(sizes.values()) / 1e6:,.1f} MB")
    for name, size in sizes.items():
        say(f"  {name}: {size / 1e6:,.1f} MB")
