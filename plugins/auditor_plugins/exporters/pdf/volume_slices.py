"""Draws `VolumeSlices`: three planes through each overlay's peak region, on one colour scale."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap
from matplotlib.patches import Rectangle
from scipy.ndimage import uniform_filter

from auditor.api import Floats, VolumeSlices
from auditor_plugins.exporters.pdf.canvas import LINE_HEIGHT, MUTED, SIZE, Canvas, colour_bar
from auditor_plugins.exporters.pdf.page import Content, Page

# By the RAS axis that a plane cuts: its name, and the directions to its left and right.
_PLANES = (("Sagittal", "P", "A"), ("Coronal", "L", "R"), ("Axial", "L", "R"))
_TALLEST, _SIDE = 150.0, 12.0
_NOTE = "L and R are the subject's left and right; A is anterior and P posterior."


def peak(values: Floats) -> tuple[int, ...]:
    """The largest voxel of the 3×3×3 region that is largest on average, by absolute value."""
    size = np.abs(values)
    centre = np.unravel_index(uniform_filter(size, 3, mode="constant").argmax(), size.shape)
    region = tuple(slice(max(0, at - 1), at + 2) for at in centre)
    within = np.unravel_index(size[region].argmax(), size[region].shape)
    return tuple(int(part.start + at) for part, at in zip(region, within, strict=True))


def draw_volume_slices(block: VolumeSlices, page: Page) -> Content:
    background = block.background.unpack()
    if not block.overlays:
        panel = _panel(block.background.name, background, None, block.voxel_size, page)
        return {"panels": [panel], "note": _NOTE}
    maps = [overlay.unpack() for overlay in block.overlays]
    high = max(float(np.abs(values).max()) for values in maps) or 1.0
    low = -high if any(overlay.low < 0 for overlay in block.overlays) else 0.0
    colours = colormaps["RdBu_r" if low else "YlOrRd"]
    panels = [
        _panel(overlay.name, background, (values, colours, low, high), block.voxel_size, page)
        for overlay, values in zip(block.overlays, maps, strict=True)
    ]
    note = f"Grey: {block.background.name}. Colour fades out near zero. {_NOTE}"
    bar = colour_bar(block.scale, colours, low, high, page)
    return {"panels": panels, "colour_bar": bar, "note": page.prose(note)}


def _panel(
    name: str,
    background: Floats,
    overlay: tuple[Floats, Colormap, float, float] | None,
    voxel_size: tuple[float, float, float],
    page: Page,
) -> Content:
    shape = background.shape
    through = peak(overlay[0]) if overlay and overlay[0].any() else [size // 2 for size in shape]
    # A single slice has one plane worth drawing.
    cuts = [cut for cut in range(3) if np.delete(shape, cut).min() > 1] or [int(np.argmin(shape))]
    millimetres = np.array([np.delete(np.multiply(shape, voxel_size), cut) for cut in cuts])
    room = page.width - 2 * _SIDE * len(cuts)
    zoom = min(room / millimetres[:, 0].sum(), _TALLEST / millimetres[:, 1].max())
    sizes = millimetres * zoom
    title = page.lettering.lines(name, SIZE, page.width)
    top = len(title) * LINE_HEIGHT + 4
    bottom = top + float(sizes[:, 1].max())
    canvas = Canvas(page.width, bottom + 14)
    canvas.write(title, 0, top / 2 - 2, "left")
    gap = (page.width - float(sizes[:, 0].sum())) / len(cuts)
    left, middle = gap / 2, (top + bottom) / 2
    grey = 0.8 * (background - background.min()) / (np.ptp(background) or 1.0)
    for cut, (width, height) in zip(cuts, sizes.tolist(), strict=True):
        pixels = grey.take(through[cut], cut)[..., None].repeat(3, axis=-1)
        if overlay:
            values, colours, low, high = overlay
            plane = values.take(through[cut], cut)
            opacity = np.clip(np.abs(plane) / high * 3, 0, 1)[..., None]
            tint = np.asarray(colours((plane - low) / (high - low)))[..., :3]
            pixels += opacity * (tint - pixels)
        canvas.axes.add_artist(Rectangle((left, top), width, bottom - top, color="k", zorder=-1))
        canvas.axes.imshow(
            pixels.clip(0, 1).swapaxes(0, 1),
            extent=(left, left + width, middle + height / 2, middle - height / 2),
            origin="lower",
            aspect="auto",
            interpolation="nearest",
        )
        plane_name, to_left, to_right = _PLANES[cut]
        canvas.write([to_left], left - 3, middle, "right")
        canvas.write([to_right], left + width + 3, middle, "left")
        where = f"{plane_name}, slice {through[cut] + 1} of {shape[cut]}"
        canvas.write([where], left + width / 2, bottom + 8, colour=MUTED)
        left += width + gap
    return canvas.finish()
