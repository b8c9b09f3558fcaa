"""The eight pluggy hooks. Each only returns classes."""

from collections.abc import Sequence

import pluggy

from auditor.api.checks import Check
from auditor.api.plugins import (
    Backbone,
    Estimator,
    Exporter,
    Loader,
    Method,
    ModelReader,
    Transform,
)
from auditor.api.remedies import Remedy

hookspec = pluggy.HookspecMarker("auditor")
hookimpl = pluggy.HookimplMarker("auditor")


@hookspec
def auditor_loaders() -> Sequence[type[Loader | ModelReader]]:
    """Readers of data files and of model files."""
    return ()


@hookspec
def auditor_transforms() -> Sequence[type[Transform]]:
    """Changes to the inputs, fitted on each training set."""
    return ()


@hookspec
def auditor_methods() -> Sequence[type[Method]]:
    """Ways to fit a model."""
    return ()


@hookspec
def auditor_backbones() -> Sequence[type[Backbone]]:
    """Ways to learn features."""
    return ()


@hookspec
def auditor_estimators() -> Sequence[type[Estimator]]:
    """Ways to measure information."""
    return ()


@hookspec
def auditor_checks() -> Sequence[type[Check]]:
    """Sections of the report."""
    return ()


@hookspec
def auditor_remedies() -> Sequence[type[Remedy]]:
    """Ways to mend a model."""
    return ()


@hookspec
def auditor_exporters() -> Sequence[type[Exporter]]:
    """File formats for the report."""
    return ()
