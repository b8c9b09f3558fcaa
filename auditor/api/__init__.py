"""Everything that a plugin may import."""

from auditor.api.arrays import Floats, Ints, Mask, ModelState, RowArrays
from auditor.api.blocks import (
    Block,
    HeatMap,
    Interval,
    IntervalChart,
    Series,
    TableBlock,
    TextBlock,
    Volume,
    VolumeSlices,
    XYChart,
)
from auditor.api.checks import Check, CheckContext
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.control import AdditiveEffects, ControlRecord
from auditor.api.dataset import FEWEST_SUBJECTS, Dataset, Identifier, Rows
from auditor.api.display import (
    OUTCOME_COLOURS,
    OUTCOME_LABELS,
    PALETTE,
    format_estimate,
    format_in_full,
)
from auditor.api.encoder import Encoder, LevelCoding
from auditor.api.environments import DETERMINED, share_between_environments, with_unlabelled
from auditor.api.errors import InputError, Option
from auditor.api.feature_effects import FeatureEffect, FeatureEffects
from auditor.api.fits import Alteration, Arrays, Fit, FitRequest, Predictions, Split, SplitKind
from auditor.api.formats import (
    format_count,
    format_interval,
    format_names,
    format_number,
    format_p,
    inert,
)
from auditor.api.hooks import hookimpl
from auditor.api.information import Decomposition, Information, Sample
from auditor.api.input_matching import InputMatcher
from auditor.api.missing_codes import missing_codes
from auditor.api.model_inputs import ModelInputs, ModelOutput
from auditor.api.needs import Needs, Outline, Preset
from auditor.api.plugins import (
    Backbone,
    Context,
    Device,
    Estimator,
    Exporter,
    FeatureMap,
    FittedTransform,
    Loader,
    Method,
    Model,
    ModelReader,
    Plugin,
    Settings,
    Transform,
)
from auditor.api.predicted_rows import PredictedRows
from auditor.api.provenance_tables import provenance_tables
from auditor.api.record import Record
from auditor.api.report import (
    Concern,
    Finding,
    Measure,
    Provenance,
    Question,
    Recipe,
    Report,
    Section,
    Statement,
)
from auditor.api.roles import OutputKind, Roles
from auditor.api.scan_files import ScanFile
from auditor.api.scikit_learn import SklearnMethod
from auditor.api.scorecard import Scorecard, constant_predictions, paired_gain
from auditor.api.stats import (
    Estimate,
    Outcome,
    Scale,
    Task,
    TaskName,
    assign_folds,
    count_distinct,
    count_units,
    holm,
    judge,
    judge_all,
    standard_error,
)
from auditor.api.table import FileDigest, Matching, NewRows, Notation, Source, Table, column_key
from auditor.api.topics import Topic, topics
from auditor.api.voxel_grid import CoarseGrid

API_VERSION = 1
"""Rises only with a change that would break a plugin. A plugin states its own as AUDITOR_API."""

__all__ = [
    "API_VERSION",
    "DETERMINED",
    "FEWEST_SUBJECTS",
    "OUTCOME_COLOURS",
    "OUTCOME_LABELS",
    "PALETTE",
    "AdditiveEffects",
    "Alteration",
    "Arrays",
    "Backbone",
    "Block",
    "Check",
    "CheckContext",
    "CoarseGrid",
    "Concern",
    "ConfounderTerms",
    "Context",
    "ControlRecord",
    "Dataset",
    "Decomposition",
    "Device",
    "Encoder",
    "Estimate",
    "Estimator",
    "Exporter",
    "FeatureEffect",
    "FeatureEffects",
    "FeatureMap",
    "FileDigest",
    "Finding",
    "Fit",
    "FitRequest",
    "FittedTransform",
    "Floats",
    "HeatMap",
    "Identifier",
    "Information",
    "InputError",
    "InputMatcher",
    "Interval",
    "IntervalChart",
    "Ints",
    "LevelCoding",
    "Loader",
    "Mask",
    "Matching",
    "Measure",
    "Method",
    "Model",
    "ModelInputs",
    "ModelOutput",
    "ModelReader",
    "ModelState",
    "Needs",
    "NewRows",
    "Notation",
    "Option",
    "Outcome",
    "Outline",
    "OutputKind",
    "Plugin",
    "PredictedRows",
    "Predictions",
    "Preset",
    "Provenance",
    "Question",
    "Recipe",
    "Record",
    "Report",
    "Roles",
    "RowArrays",
    "Rows",
    "Sample",
    "Scale",
    "ScanFile",
    "Scorecard",
    "Section",
    "Series",
    "Settings",
    "SklearnMethod",
    "Source",
    "Split",
    "SplitKind",
    "Statement",
    "Table",
    "TableBlock",
    "Task",
    "TaskName",
    "TextBlock",
    "Topic",
    "Transform",
    "Volume",
    "VolumeSlices",
    "XYChart",
    "assign_folds",
    "column_key",
    "constant_predictions",
    "count_distinct",
    "count_units",
    "format_count",
    "format_estimate",
    "format_in_full",
    "format_interval",
    "format_names",
    "format_number",
    "format_p",
    "holm",
    "hookimpl",
    "inert",
    "judge",
    "judge_all",
    "missing_codes",
    "paired_gain",
    "provenance_tables",
    "share_between_environments",
    "standard_error",
    "topics",
    "with_unlabelled",
]
