"""What an image's path says of it, as in BIDS: its session, and what kind of image it is."""

import re
from collections.abc import Iterable
from pathlib import Path

from auditor.api import InputError, ScanFile

Kind = dict[str, str]
"""The modality, space and so on that a name states. What it does not state is left out."""

SESSION = re.compile(
    r"(?<![a-z])(?:ses-([a-z0-9]+)|(?:ses|session|visit)[-_]?(\d+))", re.IGNORECASE
)
# BIDS's suffixes, their usual short forms, and FreeSurfer's volumes. "PD" may be a diagnosis.
_MODALITIES = {"t1": "T1w", "t2": "T2w"} | {
    name.lower(): name
    for name in re.findall(
        r"\S+",
        "T1w T2w PDw T2starw FLAIR T1ce T1c T1map T2map UNIT1 angio bold sbref dwi adc FA asl cbf "
        "swi pet CT mask dseg probseg seg brain brainmask orig norm aseg aparc+aseg wmparc",
    )
}
_WEIGHTED = {"T1w", "T2w", "PDw", "T2starw", "FLAIR", "T1ce", "T1c", "orig"}
_QUANTITATIVE = {"T1map", "T2map", "adc", "FA", "cbf", "pet", "CT", "probseg"}
_OWN_SPACES = {"native", "orig", "anat", "t1w", "t2w", "individual", "scanner", "fsnative"}


def stem(name: str) -> str:
    return name.removesuffix(ScanFile.ending(name) or "")


def sidecars(path: Path) -> list[Path]:
    """The table beside an atlas that names its regions, or none."""
    if not ScanFile.ending(path.name):
        return []
    stems = (stem(path.name), path.name.removesuffix(".gz"), f"{stem(path.name)}_labels")
    endings = (".tsv", ".csv", ".txt", ".lut")
    names = [start + end for start in stems for end in (*endings, *map(str.upper, endings))]
    # In BIDS, one table serves an atlas in every space and at every resolution.
    names.append(re.sub("_(space|res)-[^_]+", "", stem(path.name)) + ".tsv")
    return [file for name in names if (file := path.with_name(name)).is_file()][:1]


def session_of(relative: Path) -> str | None:
    """The label of the session that the file's name gives, or else its nearest folder's."""
    found = list(SESSION.finditer(relative.as_posix()))
    return (found[-1][1] or found[-1][2]).casefold() if found else None


def session_label(cell: str) -> str:
    """A table may give "ses-1", "visit 1" or "1"."""
    found = SESSION.fullmatch(cell.replace(" ", ""))
    return (found[1] or found[2] if found else cell).casefold()


def common_kind(paths: Iterable[Path], trained_on: Kind) -> Kind:
    """What the names agree on, among themselves and with a saved model's images."""
    common, examples = dict(trained_on), dict.fromkeys(trained_on, "the model's training images")
    for path in paths:
        for key, value in _kind(path).items():
            example = examples.setdefault(key, f'"{path.name}"')
            if common.setdefault(key, value) != value:
                raise InputError(
                    f'The images differ in their {key}: it is {value} for "{path.name}", and '
                    f"{common[key]} for {example}. Their voxels cannot be compared. Use one kind, "
                    "through nifti.pattern or the column of paths. Only if the mix is intended, "
                    "allow it with the setting nifti.mixed."
                )
    return common


def is_segmentation(path: Path) -> bool:
    return _kind(path).get("modality") in ("dseg", "aseg", "aparc+aseg", "wmparc")


def is_weighted_mri(path: Path) -> bool:
    """Whether its name gives a contrast whose units are arbitrary."""
    return _kind(path).get("modality") in _WEIGHTED


def is_quantitative(path: Path) -> bool:
    return _kind(path).get("modality") in _QUANTITATIVE


def names_standard_space(path: Path) -> bool:
    space = _kind(path).get("space", "native")
    return space.lower() not in _OWN_SPACES or "mni" in re.findall("[a-z]+", path.name.lower())


def _kind(path: Path) -> Kind:
    *start, last = stem(path.name).split("_")
    entities = dict(part.split("-", 1) for part in (*start, last) if "-" in part)
    kind = {}
    if modality := _MODALITIES.get(last.lower()):
        kind["modality"] = modality
    if "sub" in entities or "space" in entities:
        kind["space"] = entities.get("space", "native")
    if "trc" in entities:
        kind["tracer"] = entities["trc"]
    if "label" in entities and modality in ("mask", "probseg"):
        kind["tissue"] = entities["label"]
    return kind
