"""The options of the loader `nifti`."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from auditor.api import Settings

CODE_LENGTH = 8
# A report repeats its settings, so a file's name would give a subject away.
ScanCode = Annotated[str, Field(pattern=f"^[0-9a-f]{{{CODE_LENGTH}}}$")]


class NiftiSettings(Settings):
    pattern: str | None = Field(
        None, description="Use only the files whose path fits this, such as *_T1w.nii.gz."
    )
    channels: tuple[str, ...] = Field(
        (),
        description="Several modalities for each row: a pattern for each, such as *_T1w* and "
        "*_FLAIR*, or else further columns of paths. The first is the one that is registered.",
    )
    session: str | None = Field(
        None,
        description="The column that gives each row's session, or none to match by subject alone. "
        "By default it is the one named session_id or session, or with cells such as ses-1.",
        examples=["none"],
        json_schema_extra={"names": "column"},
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
    space: Literal["world", "voxels"] = Field(
        "world",
        description="With voxels, the headers' positions and tilts are ignored, as by a network "
        "that was trained on the files' arrays.",
    )
    volume: NonNegativeInt | Literal["mean", "all"] | None = Field(
        None,
        description="Which volume of a series to use, counting from 0; mean for their average; or "
        "all to make each a channel.",
    )
    mask: str | None = Field(
        None, description="An image file, relative to the table. Voxels outside it are set to 0."
    )
    registration: Literal["auto", "none", "rigid", "affine"] = Field(
        "auto",
        description="Move each scan onto the cohort's average. With auto, raw scans are registered "
        "(affine), and no others are.",
    )
    template_file: str | None = Field(
        None,
        description="A scan of the same contrast and coverage in the space to register to, such as "
        "that of the atlas. By default the scans stay at their own average position.",
    )
    normalise: Literal["auto", "none", "mean", "z-score"] = Field(
        "auto",
        description="Rescale each image by its own foreground. This suits raw MRI, whose units "
        "are arbitrary, and auto does it (mean) for those alone. Masks are never rescaled.",
    )
    bad_scans: Literal["leave-out", "keep"] = Field(
        "leave-out", description="What to do with scans that cannot be used, such as empty ones."
    )
    keep: tuple[ScanCode, ...] = Field(
        (), description="Scans to use whatever the checks say, by the codes that those give them."
    )
    leave_out: tuple[ScanCode, ...] = Field(
        (), description="Scans to leave out whatever the checks say, by their codes."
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
