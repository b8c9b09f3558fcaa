"""Takes the JSON report back out of a PDF. Text, scripts and links are never looked at."""

import contextlib
import io
import json
import logging

from pypdf import PdfReader
from pypdf.errors import DependencyError, FileNotDecryptedError

from auditor.api import InputError
from auditor_plugins.exporters.pdf.settings import PAPERS, PdfSettings

_TYPESETTING_MARKS = dict.fromkeys(map(ord, "\u200b\u200e"))
_ASK = "Ask its author for the file as it was exported."


def attached_report(pdf: bytes) -> bytes:
    # Its notes on what it repaired would reach the terminal beside our one message.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        reader = PdfReader(io.BytesIO(pdf))
        found = [file.content for file in reader.attachment_list if file.name == "report.json"]
        compares = any(file.name == "comparison.json" for file in reader.attachment_list)
    except (FileNotDecryptedError, DependencyError):
        raise InputError(f"It has been encrypted. {_ASK}") from None
    except Exception:  # A damaged file makes the parser raise errors of every kind.
        raise InputError(f"It is damaged, or is not a PDF. {_ASK}") from None
    if compares and not found:
        raise InputError("It compares two audits, and holds neither. Open one of their reports.")
    if not found:
        raise InputError(
            "It has no attachment report.json. Either Confound Auditor did not make it, or it was "
            f"printed or saved again by a program that drops attachments. {_ASK}"
        )
    if len(set(found)) > 1:
        raise InputError(f"It holds several reports, as merged PDFs do. {_ASK}")
    # The engine says what is wrong with a damaged report, and a report needs no properties.
    with contextlib.suppress(Exception):
        return _with_properties(found[0], reader)
    return found[0]


def _with_properties(attachment: bytes, reader: PdfReader) -> bytes:
    """Format 1 has settings that were chosen after the audit only in the PDF's properties."""
    report = json.loads(attachment)
    if report["format"] != 1 or reader.metadata is None:
        return attachment
    width = reader.pages[0].mediabox.width
    properties = {
        "title": reader.metadata.title or "",
        "author": reader.metadata.author or "",
        "paper": min(PAPERS, key=lambda name: abs(PAPERS[name][0] - width)),
    }
    settings, defaults = report["provenance"]["settings"], PdfSettings().model_dump()
    for name, value in properties.items():
        if value and value != defaults[name]:
            settings.setdefault("pdf", defaults.copy())[name] = value.translate(_TYPESETTING_MARKS)
    return json.dumps(report).encode()
