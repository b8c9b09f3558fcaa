"""Reading and writing the user's files, with errors that the user can act on."""

import contextlib
import hashlib
import os
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from auditor.api import FileDigest, InputError


@contextlib.contextmanager
def explaining_os_errors(failure: str) -> Iterator[None]:
    """Turn an `OSError` into an `InputError` that states this failure and the system's reason."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{failure}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    try:
        with explaining_os_errors(f'Cannot read "{path}"'):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f'"{path}" is not UTF-8 text. Save it again as UTF-8.') from None


def write_atomically(
    path: Path, content: bytes | Iterable[bytes | memoryview], *, durable: bool = True
) -> None:
    """Either the whole new file is there afterwards, or the old one still is."""
    # Beside the file: on Windows, a draft keeps the rights of the folder that it was made in.
    draft = path.parent / f".auditor-{uuid.uuid4().hex}"
    try:
        mode = path.stat().st_mode if path.exists() else None
        opener = partial(os.open, mode=mode or 0o666)
        with open(draft, "xb", opener=opener) as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if mode:
            draft.chmod(mode)
        draft.replace(path)
    except OSError as error:
        raise InputError(f'Cannot write "{path}": {error.strerror}.') from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def remove_oldest(files: Iterable[Path], most_bytes: int) -> None:
    """Remove all but the most recently changed files that fit in this many bytes."""
    for path in sorted(files, key=lambda path: -path.stat().st_mtime):
        most_bytes -= path.stat().st_size
        if most_bytes < 0:
            path.unlink()


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output that would fail or would replace an input."""
    if not path.parent.is_dir():
        raise InputError(f'Cannot write "{path}": the folder "{path.parent}" does not exist.')
    if path.is_dir():
        raise InputError(f'Cannot write "{path}": it is a folder.')
    with explaining_os_errors(f'Cannot write "{path}"'):
        tempfile.TemporaryFile(dir=path.parent).close()
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f'"{path}" is an input of this audit. Choose another name for the output.')


def check_distinct(outputs: Iterable[Path]) -> None:
    """Refuse two outputs that are one file, however each is spelt."""
    seen = set()
    for path in outputs:
        name = str(located(path))
        # The usual disks of macOS and Windows ignore case.
        name = name if sys.platform == "linux" else name.casefold()
        if name in seen:
            raise InputError(f'Two outputs would be written to "{path}". Give each its own name.')
        seen.add(name)


def located(path: Path) -> Path:
    """The full path, through no linked folder.

    A link to a file is not followed: its own name decides how the file is read, and in a DataLad
    tree it leads to one version of the content, under another name.
    """
    return Path(os.path.normpath(path.parent.resolve() / path.name))


def file_digest(path: Path) -> FileDigest:
    return FileDigest(name=path.name, sha256=sha256(path), size=path.stat().st_size)


def sha256(path: Path) -> str:
    with explaining_os_errors(f'Cannot read "{path}"'), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_format(path: Path, content: object, what: str, newest: int) -> None:
    """Refuse parsed `content` that is not a versioned file of ours, or is from a later release."""
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f'"{path}" is not a {what}: it has no format number.')
    if version > newest:
        raise InputError(
            f'"{path}" is a {what} of format {version}, and this release reads up to {newest}. '
            "Upgrade Confound Auditor to open it."
        )


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    stop = "" if message.endswith((".", "?")) else "."
    return f"{'.'.join(map(str, problem['loc']))}: {message}{stop}"
