"""The engine's messages name command-line options. This says where they are in the window."""

import re

_TAGS = "subject|ignore|target|environment|positive|holdout|covariate|confounder"
_PLACES = {
    "--method": "under Methods and checks",
    "--trained-on": "under Methods and checks",
    "--scale": "under Methods and checks",
    "--classes": "under Methods and checks",
    "--prediction": "tag it as Prediction",
    "--image-column": "under Data",
    "--bin": "under Environment",
}
_WORDS = {
    "--categorical": "as categorical",
    "--numeric": "as numeric",
    "--ignore": "the role Ignored",
    "--covariate": "the role Covariate",
    "--images": "a folder of scans",
    "--image-column": "a column of paths",
    "--encoding": "the encoding",
    "--device": "the device",
    "--bin": "the bins",
    "--task": "the task",
    "--positive": "the choice of positive levels",
    "--scale": "the scale",
    "--classes": "the order of classes",
}
# Text in double quotes is the user's own, and is matched first only so that it is passed over.
_OPTION = re.compile(
    rf'"[^"]*"|(?P<tag> \(--(?:{_TAGS})\))|(?P<frame> \(in a data frame, convert the column\))'
    rf"|\((?P<place>{'|'.join(_PLACES)})(?: \w+)?\)"
    r"|(?:--set '?|(?P<opening>The setting )?\b(?=(?:table|nifti)\.(?!csv|tsv|txt|xls|nii|parq)))"
    r"(?P<plugin>\w+)\.(?P<setting>\w+)(?:=(?:\.\.\.|(?P<value>[^\s,)']*[^\s,.)']))'?)?"
    r"|(?P<word>--[a-z-]+)"
)


def in_window_terms(message: str) -> str:
    return _OPTION.sub(_reworded, message)


def _reworded(match: re.Match[str]) -> str:
    if match["tag"] or match["frame"]:
        return ""
    if match["place"]:
        return f"({_PLACES[match['place']]})"
    if match["setting"]:
        kind = "import option" if match["plugin"] in ("table", "nifti") else "setting"
        name = match["setting"].replace("_", " ").capitalize()
        value = f": {match['value']}" if match["value"] else ""
        return f"{'The' if match['opening'] else 'the'} {kind} {name}{value}"
    return _WORDS.get(match["word"], match[0])
