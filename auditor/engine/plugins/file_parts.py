"""Finds the files that belong to another, such as the weights beside a network."""

from pathlib import Path

from auditor.engine.plugins.registry import Registry


def with_parts(path: Path, registry: Registry) -> list[Path]:
    """The file, then every other that it consists of. They lie in or below its folder."""
    if not path.is_file():
        return [path]
    parts = (part for entry in registry.entries for part in entry.plugin.parts(path))
    return list(dict.fromkeys([path, *parts]))
