"""What the user may choose about the PDF."""

from typing import Literal

from pydantic import Field

from auditor.api import Settings


class PdfSettings(Settings):
    title: str = Field("Shift and confounding audit", description="The title on page one.")
    author: str = Field("", description="Who ran the audit.")
    organisation: str = Field("", description="The author's organisation.")
    paper: Literal["A4", "Letter"] = Field("A4", description="The paper size.")
