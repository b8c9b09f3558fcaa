"""Lists a folder's images, and finds the subjects' ids in their names."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from auditor.api import InputError, Option, ScanFile, format_names
from auditor_plugins.loaders.nifti.names import session_of, stem

_TOKEN = re.compile(r"\d+|[^\W\d_]+")
# A number after one of these words is not a subject's.
_NOT_SUBJECTS = {"t", "ses", "session", "run", "echo", "visit", "mni"}
_BIDS_EXTRAS = {"derivatives", "sourcedata"}

Key = tuple[str, ...]
Slot = tuple[int, int] | None
"""Where an id stands: its folder counted from the file, and the numbers before it in that name.
None is the place after BIDS's "sub-"."""


def list_images(folder: Path, pattern: str | None) -> list[Path]:
    """Every image under `folder`, in order. A pair of files is listed once, by its header.

    BIDS's extra folders are passed over, unless `pattern` names them.
    """
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f'The image folder "{folder}" {problem}.')
    found: list[Path] = []
    seen: set[Path] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        seen.add(here.resolve())
        bids = any(name.startswith("sub-") for name in folders)
        skipped = {name for name in _BIDS_EXTRAS if bids and name not in (pattern or "")}
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and name not in skipped and (here / name).resolve() not in seen
        )
        headers = {stem(name) for name in names if "hdr" in (ScanFile.ending(name) or "").lower()}
        found += [
            here / name
            for name in sorted(names)
            if name[0] != "."
            and (ending := ScanFile.ending(name))
            and not ("img" in ending.lower() and stem(name) in headers)
        ]
    if not found:
        raise InputError(
            f'The folder "{folder}" holds no NIfTI, MGH or NRRD file (.nii, .nii.gz, .hdr, .mgz, '
            ".mgh, .nrrd or .nhdr)."
        )
    return found


def fitting(pattern: str, files: list[Path], folder: Path) -> list[Path]:
    """The files whose name or path fits. A label in the pattern is whole: ses-1 is not ses-12."""
    is_label = re.search(r"(?<![a-zA-Z])(sub|ses|run)-[a-zA-Z0-9]+$", pattern)
    ends = "[!a-zA-Z0-9]" if is_label else "[!0-9]" if pattern[-1].isdigit() else ""
    chosen = [
        path
        for path in files
        if fnmatchcase(path.name, pattern)
        or fnmatchcase(f"{path.relative_to(folder).as_posix()}/", f"*{pattern}{ends}*")
    ]
    # Before a wildcard, a label that is no session's is the start of several, as in ses-2019*.
    named = session_of(Path(pattern)) if not re.search(r"[?\[]", pattern) else None
    exact = [path for path in chosen if named and session_of(path.relative_to(folder)) == named]
    if not chosen:
        raise InputError(
            f'No image in "{folder}" fits the pattern "{pattern}". The files have '
            f"names such as {format_names(path.name for path in files[:3])}.",
            Option("nifti.pattern"),
        )
    return exact or chosen


def match_subjects(
    subjects: list[str], files: list[Path], folder: Path, notes: list[str]
) -> dict[str, list[Path]]:
    """The files of each subject that has any. `subjects` are distinct."""
    by_number: dict[Key, list[str]] = defaultdict(list)
    for subject in subjects:
        by_number[_unpadded(_key(subject))].append(subject)
    longest = max(map(len, by_number), default=0)
    spans = {path: list(_spans(path.relative_to(folder), longest)) for path in files}
    mentions = {
        path: [(slot, key) for slot, key in found if _unpadded(key) in by_number]
        for path, found in spans.items()
    }
    # Other numbers in a name can equal an id by chance, but the ids' own place holds the most.
    # With few rows that is a tie, and it is the place in which the files differ most.
    ids, everything = _variety(mentions), _variety(spans)
    best = max(ids, key=lambda at: (ids[at], at is None, everything[at]), default=None)
    named: dict[Key, dict[Key, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path, found in mentions.items():
        if keys := [key for slot, key in found if slot in (best, None)]:
            key = max(keys, key=len)
            named[_unpadded(key)][key].append(path)

    matched, padded = {}, 0
    for number, spellings in named.items():
        rivals = by_number[number]
        for subject in rivals:
            paths = spellings.get(_key(subject), [])
            if sum(_key(rival) == _key(subject) for rival in rivals) > 1:
                paths = [path for path in paths if subject in path.relative_to(folder).as_posix()]
            elif not paths and len(rivals) == len(spellings) == 1:
                (paths,) = spellings.values()
                padded += 1
            if paths:
                matched[subject] = paths
    if padded:
        notes.append(f"Ids matched to a file name only by ignoring leading zeros: {padded:,}.")
    return matched


def _variety(spans: dict[Path, list[tuple[Slot, Key]]]) -> Counter[Slot]:
    """How many different keys stand in each place."""
    distinct = dict.fromkeys(span for found in spans.values() for span in found)
    return Counter(slot for slot, _ in distinct)


def _key(subject: str) -> Key:
    tokens = tuple(_TOKEN.findall(subject.casefold()))
    return tokens[1:] if len(tokens) > 1 and tokens[0] == "sub" else tokens


def _unpadded(key: Key) -> Key:
    return tuple(token.lstrip("0") or "0" for token in key)


def _spans(relative: Path, longest: int) -> Iterator[tuple[Slot, Key]]:
    """Each run of words and numbers in the path that could be an id."""
    parts = stem(relative.as_posix()).casefold().split("/")[::-1]
    bids = any("sub-" in part for part in parts)
    for depth, part in enumerate(parts):
        tokens = list(_TOKEN.finditer(part))
        words = [token[0] for token in tokens]
        label = next(
            (at for at, t in enumerate(tokens) if part[: t.start()].endswith("sub-")), None
        )
        for start in range(len(tokens)):
            if start > 1 and words[start - 1] in _NOT_SUBJECTS and start != label:
                continue
            for stop in range(start + 1, min(start + longest, len(tokens)) + 1):
                # An id ends at a separator: 12 is not 12a.
                if part[tokens[stop - 1].end() :][:1].isalnum():
                    continue
                if not bids:
                    numbers = sum(word.isdigit() for word in words[:start])
                    yield (depth, numbers), tuple(words[start:stop])
                elif label is not None and start <= label < stop:
                    yield None, tuple(words[start:stop])
