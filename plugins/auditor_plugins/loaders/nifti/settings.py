"""The options of the loader `nifti`."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from auditor.api import Settings


class NiftiSettings(Settings):
    pattern: str | None = Field(
        None, description="Use only the files whose path fits this, such as *_T1w.nii.gz."
    )
    session: str | None = Field(
        None,
        description="The column that gives each row's session, or none to match by subject alone. "
        "By default it is the one named session_id or session, or with cells such as ses-1.",
    )
    mixed: bool = Field(
        False, description="Accept images whose names give different modalities or spaces."
    )
    resolution: float | None = Field(
        None,
        gt=0,
        allow_inf_nan=False,
        description="The working voxel size in mm. By default small images keep theirs, and a "
        "1 mm head is averaged to about 4 mm.",
    )
    volume: NonNegativeInt | Literal["mean"] | None = Field(
        None, description="Which volume of a series to use, counting from 0, or mean for them all."
    )
    mask: str | None = Field(
        None, description="An image file, relative to the table. Voxels outside it are set to 0."
    )
    normalise: Literal["none", "mean", "z-score"] = Field(
        "none",
        description="Rescale each image by its own foreground. This suits raw MRI, whose units "
        "are arbitrary, and not quantitative maps. Binary masks are never rescaled.",
    )
    values: Literal["auto", "intensities", "labels"] = Field(
        "auto",
        description="What the voxels hold. Intensities are averaged onto the working grid, and "
        "labels, such as a segmentation's, never are.",
    )
    transform: Literal["sform", "qform"] | None = Field(
        None, description="Which affine to trust where a header's two are mirror images."
    )
    cache_gb: float = Field(
        20, ge=0, description="Older cohorts leave the image cache when it would pass this size."
    )
    grid: tuple[float, ...] | None = Field(
        None,
        min_length=15,
        max_length=15,
        description="A fixed working grid: its shape, then the first three rows of its affine.",
        json_schema_extra={"hidden": True},
    )
