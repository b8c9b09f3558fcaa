"""Renders a report and reads it back, as a person's PDF viewer would."""

import io
import shutil
import subprocess
from functools import cached_property
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from auditor_plugins.exporters.pdf import PdfExporter, PdfSettings


def squeeze(text):
    """Without white space and invisible marks, which depend on where lines break."""
    return "".join(text.split()).translate(dict.fromkeys([0x200B, 0x200E, 0x202A, 0x202B, 0x202C]))


class Pdf:
    def __init__(self, report, reword=str, **settings):
        exporter = PdfExporter(PdfSettings(**settings))
        exporter.reword = reword
        self.content = exporter.render(report)
        self.reader = PdfReader(io.BytesIO(self.content))

    def _poppler(self, program, *options):
        if not shutil.which(program):
            pytest.skip("poppler-utils is not installed")
        done = subprocess.run([program, *options], input=self.content, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @cached_property
    def pages(self):
        text = self._poppler("pdftotext", "-raw", "-", "-").decode()
        return [squeeze(page) for page in text.split("\f")[:-1]]

    @property
    def text(self):
        return "".join(self.pages)

    @cached_property
    def bookmarks(self):
        """The page of each one at the top level, from 0."""
        top = (item for item in self.reader.outline if not isinstance(item, list))
        return {item.title: self.reader.get_destination_page_number(item) for item in top}

    def page_with(self, words):
        """The last such page."""
        return max(at for at, page in enumerate(self.pages) if squeeze(words) in page)

    def says(self, words, page=None):
        return squeeze(words) in (self.text if page is None else self.pages[page])

    @cached_property
    def words(self):
        """For each page, (text, (left, top, right, bottom)) in points."""
        root = ElementTree.fromstring(self._poppler("pdftotext", "-bbox", "-", "-"))
        sides = ("xMin", "yMin", "xMax", "yMax")
        return [
            [(word.text, [float(word.get(side)) for side in sides]) for word in page]
            for page in root.iterfind(".//{*}page")
        ]

    def pixels(self, page):
        """(rows, columns, 3), at one pixel to a point."""
        number = str(page + 1)
        ppm = self._poppler("pdftoppm", "-r", "72", "-f", number, "-l", number, "-")
        return np.asarray(Image.open(io.BytesIO(ppm))).astype(int)
