"""Finds a font for each character, measures text, and breaks names that are too long for a line.

Widths and sizes are in points.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import matplotlib
import typst
from matplotlib.ft2font import FT2Font

# Lato has Latin, Greek and Cyrillic; DejaVu, which comes with matplotlib, adds Arabic, Hebrew and
# symbols; WenQuanYi adds Chinese, Japanese and Korean.
_BUNDLED = ("Lato", "DejaVu Sans", "WenQuanYi Micro Hei")
_FOLDERS = [
    str(files("auditor_resources") / "fonts"),
    str(Path(matplotlib.get_data_path()) / "fonts" / "ttf"),
]
_MAY_BREAK = "\u200b"
_JOINERS = "\u200c\u200d"
_LEFT_TO_RIGHT_MARK = "\u200e"
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_END_OF_RIGHT_TO_LEFT = re.compile(
    f"(?<=[{_RIGHT_TO_LEFT}])(?![{_JOINERS} \\d]*[{_RIGHT_TO_LEFT}])"
)
# A line may break after any ideograph, so a run of them is no word.
_WORD = re.compile("[^\\s\u3040-\u9fff]+")


@dataclass(frozen=True)
class _Family:
    name: str
    faces: tuple[FT2Font, ...]
    """The regular face, then the one that is used for bold."""

    def has(self, characters: str) -> bool:
        return all(face.get_char_index(ord(c)) for face in self.faces for c in characters)


@cache
def _installed(system: bool) -> tuple[typst.Fonts, dict[str, list[typst.FontInfo]]]:
    fonts = typst.Fonts(system, False, _FOLDERS)
    families: dict[str, list[typst.FontInfo]] = {}
    for font in fonts.fonts():
        # A "last resort" font claims every character and draws a box for it.
        if font.style == "normal" and "lastresort" not in font.family.lower().replace(" ", ""):
            families.setdefault(font.family, []).append(font)
    return fonts, families


def _open(name: str, fonts: list[typst.FontInfo]) -> _Family:
    nearest = [
        min((abs(font.stretch - 1), abs(font.weight - weight), font.path or "") for font in fonts)
        for weight in (400, 700)
    ]
    return _Family(name, tuple(FT2Font(path) for *_, path in nearest))


def _clusters(text: str) -> list[str]:
    """Letters with their accents, which one font must draw and no line break may part."""
    clusters: list[str] = []
    for character in text:
        if clusters and unicodedata.category(character)[0] == "M":
            clusters[-1] += character
        else:
            clusters.append(character)
    return clusters


class Lettering:
    """The fonts of one document. The system's are searched only for what the bundled ones lack."""

    def __init__(self) -> None:
        self.fonts, installed = _installed(system=False)
        self._families = [_open(name, installed[name]) for name in _BUNDLED]
        self._shown: dict[str, str] = {c: c for c in "\n" + _JOINERS} | {"\t": " "}
        self._advance = cache(self._measure)
        self._ems = cache(lambda printable: sum(map(self._advance, printable)))
        self.used_codes = False
        """Whether any character had to be written as its code."""
        self.uses_fallback = False
        """Whether any character is drawn by another font than the first."""

    @property
    def families(self) -> list[str]:
        return [family.name for family in self._families]

    def printable(self, text: str) -> str:
        """The text with `[U+0E01]` for each character that is invisible or that no font has."""
        if text.isascii() and text.isprintable():
            return text
        shown = "".join(map(self._show, _clusters(text.replace("\r\n", "\n"))))
        # Without the mark, numbers after an Arabic or Hebrew name join it and swap places.
        return _END_OF_RIGHT_TO_LEFT.sub(_LEFT_TO_RIGHT_MARK, shown)

    def width(self, printable: str, size: float) -> float:
        """An upper bound: that of bold type with no kerning or joining."""
        return size * self._ems(printable)

    def widest(self, printables: Iterable[str], size: float) -> float:
        return max((self.width(text, size) for text in set(printables)), default=0)

    def longest_word(self, printable: str, size: float) -> float:
        return max((self.width(word, size) for word in _WORD.findall(printable)), default=size)

    def breakable(self, printable: str, size: float, width: float) -> str:
        """Lets a line break inside any word that is wider than `width`."""
        if size * max(map(self._ems, printable.split()), default=0) <= width:
            return printable
        return _WORD.sub(lambda w: _MAY_BREAK.join(self._pieces(w[0], size, width)), printable)

    def lines(self, text: str, size: float, width: float, most: int = 8) -> list[str]:
        """Printable lines no wider than `width`, ending in "…" if there would be over `most`."""
        lines: list[str] = []
        for word in self.printable(text).split():
            if lines and self.width(f"{lines[-1]} {word}", size) <= width:
                lines[-1] += f" {word}"
            else:
                lines += self._pieces(word, size, width)
        if len(lines) > most:
            lines[most - 1 :] = [lines[most - 1][:-2] + "…"]
        return lines or [""]

    def _pieces(self, word: str, size: float, width: float) -> Iterator[str]:
        if self.width(word, size) <= width:
            yield word
            return
        piece, used = "", 0.0
        for cluster in _clusters(word):
            step = self.width(cluster, size)
            if piece and used + step > width:
                yield piece
                piece, used = "", 0.0
            piece, used = piece + cluster, used + step
        yield piece

    def _measure(self, character: str) -> float:
        """Its advance in ems."""
        if character in f"\n{_MAY_BREAK}{_JOINERS}{_LEFT_TO_RIGHT_MARK}":
            return 0.0
        faces = next(family for family in self._families if family.has(character)).faces
        # At 1000 points and 72 dots per inch, advances are in 65,536ths of a milli-em.
        for face in faces:
            face.set_size(1000, 72)
        return max(face.load_char(ord(character)).linearHoriAdvance for face in faces) / 65536e3

    def _show(self, cluster: str) -> str:
        if cluster not in self._shown:
            if unicodedata.category(cluster[0])[0] != "C" and self._find_family(cluster):
                self._shown[cluster] = cluster
                self.uses_fallback |= not self._families[0].has(cluster)
            else:
                self.used_codes = True
                base = self._show(cluster[:-1]) if cluster[:-1] else ""
                self._shown[cluster] = f"{base}[U+{ord(cluster[-1]):04X}]"
        return self._shown[cluster]

    def _find_family(self, cluster: str) -> bool:
        if any(family.has(cluster) for family in self._families):
            return True
        for family in _system_families():
            if family.has(cluster):
                self.fonts = _installed(system=True)[0]
                self._families.append(family)
                return True
        return False


def _system_families() -> Iterator[_Family]:
    for name, fonts in sorted(_installed(system=True)[1].items()):
        try:
            family = _open(name, fonts)
        except (OSError, RuntimeError):
            continue  # FreeType cannot scale a bitmap font, such as some colour emoji.
        if name not in _BUNDLED:
            yield family
