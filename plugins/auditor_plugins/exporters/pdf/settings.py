"""What the user may choose about the PDF."""

from typing import Literal

from pydantic import Field

from auditor.api import Settings

# Width and height in points.
PAPERS = {"A4": (595.28, 841.89), "Letter": (612.0, 792.0)}


class PdfSettings(Settings):
    title: str = Field("Shift and confounding audit", description="The title on page one.")
    author: str = Field("", description="Who ran the audit.")
    organisation: str = Field("", description="The author's organisation.")
    paper: Literal["A4", "Letter"] = Field("A4", description="The paper size.")
