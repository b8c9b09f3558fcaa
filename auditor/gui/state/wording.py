"""Notes and advice name command-line options. This says where they are in the window."""

import re
from dataclasses import replace
from functools import partial

from auditor.api import Loader
from auditor.api.formats import format_label
from auditor.api.stats import SCORE_NAMES
from auditor.engine.audit.preview import ColumnSummary, Preview
from auditor.engine.plugins.registry import Registry
from auditor.gui.state.fields import settings_model

_TAGS = "subject|ignore|positive|holdout"
_PLACES = {
    "--method": "under Methods and checks",
    "--trained-on": "under Methods and checks",
    "--scale": "under Methods and checks",
    "--classes": "under Methods and checks",
    "--prediction": "tag it as Prediction",
    "--image-column": "under Data",
    "--bin": "under Environment",
    "--units": "under Environment",
    "--time": "under Environment and time",
    "--where": "under Filter the rows",
    "--threshold": "under Your decision",
    "--require": "under Your decision",
    "--task": "under Target",
    "--event": "under Target",
    "--horizon": "under Target",
    "--weight": "under Sampling weights",
    "--layer": "under Your own model",
}
_WORDS = {
    "--categorical": "as categorical",
    "--covariate": "the role Covariate",
    "--images": "a folder of scans",
    "--image-column": "a column of paths",
    "--device": "the device",
    "--task": "the task",
    "--positive": "the choice of positive levels",
    "--scale": "the scale",
    "--classes": "the order of classes",
    "--save-model": "“Export fitted model”",
    "--remedy": "the remedy",
    "--environment": "“Environment”",
    "--target": "“Target”",
    "--join": "a joined file",
    "--subject": "“Subject”",
    "--event": "“Event”",
    "--horizon": "“Horizon”",
    "--weight": "“Sampling weights”",
    "--threshold": "“Act from”",
    "--require": "“Require”",
}
TRAINED_ON = {
    "none": "None of these rows",
    "training": "The rows that are not held out",
    "all": "All of these rows",
}
_MEASURES = SCORE_NAMES | {"observed_expected": "observed over expected"}
# Text in double quotes is the user's own, and is matched first only so that it is passed over.
_OPTION = re.compile(
    rf'"[^"]*"|(?P<tag> \(--(?:{_TAGS})\))'
    rf"|\((?P<place>{'|'.join(_PLACES)})(?: \w+)?\)"
    r"|(?:(?P<set>--set '?)|(?P<opening>The setting )?\b)"
    r"(?P<plugin>\w+)\.(?P<setting>\w+)(?:=(?:\.\.\.|(?P<value>[^\s,)']*[^\s,.)']))'?)?"
    rf"|--trained-on (?P<rows>{'|'.join(TRAINED_ON)})\b"
    r"|--scale [^=]*=(?P<scale>\w+)"
    r"|(?P<word>--[a-z-]+)(?: COLUMN)?"
)


def in_window_terms(message: str, registry: Registry) -> str:
    """For display only. What would mend an error comes from its `Option`, never from its text."""
    return _OPTION.sub(partial(_reworded, registry), message)


def measure_label(name: str) -> str:
    """For a list or a table, such as "AUC drop" for "auc_drop"."""
    return re.sub(r"(?i)\bauc\b", "AUC", format_label(_MEASURES.get(name, name)))


def reworded_preview(preview: Preview, registry: Registry) -> Preview:
    reword = partial(in_window_terms, registry=registry)

    def reworded(column: ColumnSummary) -> ColumnSummary:
        problem = column.problem and reword(column.problem)
        return replace(column, problem=problem, notes=tuple(map(reword, column.notes)))

    columns = tuple(map(reworded, preview.columns))
    return replace(preview, columns=columns, notes=tuple(map(reword, preview.notes)))


def _reworded(registry: Registry, match: re.Match[str]) -> str:
    if match["tag"]:
        return ""
    if match["place"]:
        return f"({_PLACES[match['place']]})"
    if match["rows"]:
        return f"“Trained on: {TRAINED_ON[match['rows']]}”"
    if match["scale"]:
        return f"“Scale: {match['scale']}”"
    if match["setting"]:
        loaders = [each for each in registry.all(Loader) if each.id == match["plugin"]]
        imports = any(match["setting"] in settings_model(each).model_fields for each in loaders)
        if not (imports or match["set"]):
            return match[0]
        kind = "import option" if imports else "setting"
        name = format_label(match["setting"])
        value = f": {match['value']}" if match["value"] else ""
        return f"{'The' if match['opening'] else 'the'} {kind} {name}{value}"
    return _WORDS.get(match["word"], match[0])
