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
    intended_use: str = Field("", description="The decision that the model is to support.")
    population: str = Field("", description="Whom it is to be used on, and in what setting.")
    users: str = Field("", description="Who is to act on its predictions.")
    appendix: bool = Field(
        True, description="Add every check in full, the methods and the TRIPOD+AI items."
    )
    paper: Literal["A4", "Letter"] = Field("A4", description="The paper size.")
