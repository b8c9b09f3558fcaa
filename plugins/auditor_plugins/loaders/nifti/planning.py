"""Tells a raw cohort from a prepared one, by its headers and a sample of its voxels."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from nibabel.affines import from_matvec

from auditor.api import Floats, InputError, Option
from auditor_plugins.loaders.nifti import names
from auditor_plugins.loaders.nifti.contents import content_of
from auditor_plugins.loaders.nifti.grid import (
    Grid,
    choose_grid,
    common_view,
    fixed_grid,
    shared_grid,
    working_grid,
)
from auditor_plugins.loaders.nifti.headers import Case, Scan, check_scale, open_volume
from auditor_plugins.loaders.nifti.records import (
    FEWEST_TO_COMPARE,
    Channel,
    Content,
    Plan,
    Tensors,
)
from auditor_plugins.loaders.nifti.registration import Miniature
from auditor_plugins.loaders.nifti.settings import NiftiSettings
from auditor_plugins.loaders.nifti.template import Template, groupwise_poses

_SAMPLE = 40
_SHORTEST_SIDE = 12
_LARGEST_MISFIT = 0.3
# People differ in countless small ways, so all fit their average about equally well.
# Images that differ in a few large ways do not, and any of those may be far from it.
_LARGEST_SCATTER = 0.5
_SMALLEST_HEAD_MM3 = 500_000
# As a share of the field of view: 3 mm for a head.
_LEAST_SCATTER = 0.0125
_STEADY_GAIN = 0.03
_FEW_NEGATIVES = 0.02


def sample_of(count: int) -> list[int]:
    """The positions of the scans that the plan and the template are made from."""
    return [round(at) for at in np.linspace(0, count - 1, min(count, _SAMPLE))]


@dataclass(frozen=True)
class _Sample:
    """One channel of the sampled cases. Only images of intensities have a miniature."""

    scans: list[Scan]
    content: Content
    small: dict[int, Miniature]

    @classmethod
    def read(cls, scans: list[Scan], size: float) -> "_Sample":
        contents, small = Counter[Content](), {}
        for at, scan in enumerate(scans):
            voxels = scan.file.read(scan.volumes)
            contents[content := content_of(scan, voxels)] += 1
            if content == "intensities":
                small[at] = Miniature.of(voxels, scan.grid, size)
        return cls(scans, contents.most_common(1)[0][0], small)

    @property
    def can_be_averaged(self) -> bool:
        solid = _mostly([min(scan.grid.shape) >= _SHORTEST_SIDE for scan in self.scans])
        return self.content == "intensities" and solid and len(self.small) >= FEWEST_TO_COMPARE

    @property
    def is_named_mri(self) -> bool:
        return _mostly([names.is_weighted_mri(scan.path) for scan in self.scans])

    @property
    def is_signed(self) -> bool:
        return _mostly([-each.floor > _FEW_NEGATIVES * each.gain for each in self.small.values()])

    @property
    def gain_varies(self) -> bool:
        gains = np.log([each.gain for each in self.small.values() if each.gain] or [1])
        return bool(1.48 * np.median(np.abs(gains - np.median(gains))) > _STEADY_GAIN)

    @property
    def why_not_raw(self) -> str | None:
        """What shows that these images are not to be touched, however they lie."""
        if _mostly(
            [s.file.standard_space or names.names_standard_space(s.path) for s in self.scans]
        ):
            return "their headers or names give a standard space"
        if _mostly([names.is_quantitative(scan.path) for scan in self.scans]):
            return "their names are those of quantitative maps"
        if self.is_named_mri:
            return None
        if self.is_signed:
            return "they hold negative values, as CT and statistical maps do"
        if _mostly([each.gain < 1 for each in self.small.values()]):
            return "their values are fractions, as in quantitative maps"
        return None


def _mostly(facts: list[bool]) -> bool:
    return 2 * sum(facts) > len(facts)


def make_plan(
    cases: list[Case], settings: NiftiSettings, supplied_model: bool, notes: list[str]
) -> tuple[Plan, Tensors]:
    """The plan, and its templates."""
    scans = [scan for case in cases for scan in case]
    grids = [case[0].grid for case in cases]
    fixed = fixed_grid(settings.grid) if settings.grid else None
    typical = fixed or sorted(grids, key=lambda grid: grid.widest)[len(grids) // 2]
    for scan in {scan.grid: scan for scan in scans}.values():
        check_scale(scan, typical)

    asked = settings.registration in ("rigid", "affine")
    asked |= settings.registration == "auto" and bool(settings.template_file)
    # A fixed grid is that of a model from before scans were compared, which must predict as it did.
    compared = len(cases) >= FEWEST_TO_COMPARE and (asked or not fixed)
    chosen = [cases[at] for at in sample_of(len(cases))] if compared else []
    size = Miniature.voxel_size(typical)
    samples = [_Sample.read(list(channel), size) for channel in zip(*chosen, strict=True)]
    templates: list[Template | None] = [None] * len(cases[0])
    view = typical
    if samples and samples[0].can_be_averaged and settings.values != "labels":
        view = _field_of_view(samples[0])
        templates = _templates(samples, view, asked, settings.registration == "rigid")
    first = templates[0]
    if asked and first is None:
        raise InputError(
            f"Registration needs at least {FEWEST_TO_COMPARE} scans of intensities, each at least "
            f"{_SHORTEST_SIDE} voxels a side. Masks, label maps and slices cannot be registered.",
            Option("nifti.registration", ("none",)),
        )

    apart = first is not None and not first.anatomy.in_place
    spared = apart and (
        samples[0].why_not_raw
        or (supplied_model and "your own model must get them as it did in its training")
    )
    raw = apart and not spared
    registration: Literal["none", "rigid", "affine"] = "none"
    if asked or (raw and settings.registration == "auto"):
        registration = "rigid" if settings.registration == "rigid" else "affine"
        if settings.template_file:
            templates, view = _in_space_of(Path(settings.template_file), templates, settings)
        grid = fixed or working_grid(view, settings.resolution, notes)
    else:
        grid = fixed or choose_grid(grids, settings.resolution, notes)
    if first:
        notes += _describe(first, registration, asked, spared or None, settings)
    notes.append(f"The working grid has {grid.describe()}, in RAS order.")

    channels, tensors = [], Tensors()
    for at, template in enumerate(templates):
        normalise = settings.normalise
        if normalise == "auto":
            normalise = "mean" if raw and _has_arbitrary_units(samples[at]) else "none"
        channels.append(
            Channel(
                content=samples[at].content if samples else "intensities",
                labels=settings.values == "labels",
                normalise=normalise,
                anatomy=template.anatomy if template else None,
            )
        )
        tensors |= template.tensors(at) if template else {}
    plan = Plan(
        shape=grid.shape,
        affine=grid.affine.tolist(),
        registration=registration,
        channels=tuple(channels),
        reviewed=compared,
    )
    return plan, tensors


def _has_arbitrary_units(sample: _Sample) -> bool:
    if sample.content != "intensities" or sample.why_not_raw or sample.is_signed:
        return False
    return sample.is_named_mri or sample.gain_varies


def _field_of_view(sample: _Sample) -> Grid:
    """The scans' own grid, or else what they cover once their centres are put together."""
    middle = np.median([each.centre for each in sample.small.values()], axis=0)
    grids = {at: sample.scans[at].grid for at in sample.small}
    moved = [
        Grid(grid.shape, from_matvec(np.eye(3), middle - sample.small[at].centre) @ grid.affine)
        for at, grid in grids.items()
    ]
    return shared_grid(list(grids.values())) or common_view(moved)


def _templates(
    samples: list[_Sample], view: Grid, asked: bool, rigid: bool
) -> list[Template | None]:
    """For each channel, or None where its scans do not look alike."""
    grid = view.coarsened(np.maximum(Miniature.voxel_size(view) / view.voxel, 1))
    lead = samples[0].small

    def average(sample: _Sample, poses: dict[int, Floats], in_place: bool) -> Template | None:
        shared = [at for at in poses if at in sample.small]
        if not sample.can_be_averaged or 2 * len(shared) < FEWEST_TO_COMPARE:
            return None
        scans, own = [sample.small[at] for at in shared], [poses[at] for at in shared]
        template = Template.at_poses(scans, own, grid, in_place=in_place, rigid=rigid)
        needed = asked and not in_place
        return template if needed or template.anatomy.misfit < _LARGEST_MISFIT else None

    poses: dict[int, Floats] = dict.fromkeys(lead, np.eye(4))
    first = average(samples[0], poses, in_place=True)
    if asked or _may_lie_apart(samples[0], view):
        found, typical = groupwise_poses(list(lead.values()), grid, rigid)
        moved = {at: pose for at, pose, kept in zip(lead, found, typical, strict=True) if kept}
        together = average(samples[0], moved, in_place=False)
        # Looser than for checks, since leaving the scans of several sites apart would cost more.
        if together and not asked and together.anatomy.scatter > 1.5 * _LARGEST_SCATTER:
            together = None
        if together and (asked or first is None or _fits_better(together, first, lead, found)):
            first, poses = together, moved
    first = _if_steady(first)
    others = [first and _if_steady(average(each, poses, in_place=True)) for each in samples[1:]]
    return [first, *others]


def _if_steady(template: Template | None) -> Template | None:
    if template and template.anatomy.in_place and template.anatomy.scatter > _LARGEST_SCATTER:
        return None
    return template


def _may_lie_apart(sample: _Sample, view: Grid) -> bool:
    """A small object that moves within one grid, such as a lesion, is a finding and no fault."""
    small = list(sample.small.values())
    if shared_grid([scan.grid for scan in sample.scans]) is None:
        return _mostly([each.foreground.mean() > 0.1 for each in small])
    centres = np.array([each.centre for each in small])
    scatter = np.quantile(np.linalg.norm(centres - np.median(centres, axis=0), axis=1), 0.75)
    volume = np.median([each.foreground.sum() * each.grid.voxel.prod() for each in small])
    return bool(volume > _SMALLEST_HEAD_MM3 and scatter > _LEAST_SCATTER * view.widest)


def _fits_better(
    moved: Template, still: Template, scans: dict[int, Miniature], poses: list[Floats]
) -> bool:
    """Whether registration takes a third off the misfit of a quarter of the scans, net of those
    that it harms as much. Where parts of an image come and go, it harms about as many."""
    after = np.array(list(map(moved.registrar.misfit, scans.values(), poses)))
    before = np.array([still.registrar.misfit(scan, np.eye(4)) for scan in scans.values()])
    return bool(
        np.mean(after + 0.01 < before * 2 / 3) - np.mean(before + 0.01 < after * 2 / 3) > 0.25
    )


def _in_space_of(
    path: Path, templates: list[Template | None], settings: NiftiSettings
) -> tuple[list[Template | None], Grid]:
    """The templates moved onto this image, and its grid."""
    scan, first = open_volume(path, settings), templates[0]
    assert first is not None
    check_scale(scan, first.mean.grid)
    small = Miniature.of(scan.file.read(), scan.grid, Miniature.voxel_size(first.mean.grid))
    placed = first.place(small, np.eye(4))
    if placed.fault or placed.misfit > _LARGEST_MISFIT:
        raise InputError(
            f'The scans cannot be registered to "{path}", which does not look like their average. '
            "It needs their contrast, and a skull only if they have one.",
            Option("nifti.template_file"),
        )
    affine = tuple(map(tuple, (placed.pose @ first.mean.grid.affine).tolist()))
    moved = [
        t and replace(t, anatomy=t.anatomy.model_copy(update={"affine": affine})) for t in templates
    ]
    return moved, scan.grid.in_ras()


def _describe(
    first: Template, registration: str, asked: bool, spared: str | None, settings: NiftiSettings
) -> list[str]:
    if registration != "none":
        start = (
            "Each scan was" if asked else "The scans lie differently, as raw ones do, so each was"
        )
        where = "at their typical position"
        if settings.template_file:
            where = "in the space of nifti.template_file"
        return [
            f"{start} registered ({registration}) to their average, {where} (nifti.registration). "
            "That average was made without the target."
        ]
    if first.anatomy.in_place:
        return ["The scans already lie on one another, and so were not registered."]
    if spared and settings.registration == "auto":
        return [
            f"The scans do not lie on one another, but were not registered or rescaled unasked, "
            f"since {spared}. The settings nifti.registration and nifti.normalise overrule that."
        ]
    return ["The scans do not lie on one another, and were not registered (nifti.registration)."]
