"""Notes and advice name command-line options. This says where they are in the window."""

import re
from dataclasses import replace
from functools import partial

from auditor.api import Loader
from auditor.api.formats import format_label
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
}
# Text in double quotes is the user's own, and is matched first only so that it is passed over.
_OPTION = re.compile(
    rf'"[^"]*"|(?P<tag> \(--(?:{_TAGS})\))'
    rf"|\((?P<place>{'|'.join(_PLACES)})(?: \w+)?\)"
    r"|(?:(?P<set>--set '?)|(?P<opening>The setting )?\b)"
    r"(?P<plugin>\w+)\.(?P<setting>\w+)(?:=(?:\.\.\.|(?P<value>[^\s,)']*[^\s,.)']))'?)?"
    r"|(?P<word>--[a-z-]+)(?: COLUMN)?"
)


def in_window_terms(message: str, registry: Registry) -> str:
    """For display only. What would mend an error comes from its `Option`, never from its text."""
    return _OPTION.sub(partial(_reworded, registry), message)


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
