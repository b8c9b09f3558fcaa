"""The manual stays short, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))
PLUGIN_REFERENCE = ("plugins.md", "plugin-api.md", "writing-a-check.md", "writing-a-remedy.md")


def prose(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each relative link and picture."""
    targets = re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"#]*)#?([^)"]*)', prose(page))
    return [((page.parent / path).resolve() if path else page, at) for path, at in targets]


def count_words(pages: list[Path]) -> int:
    return sum(len(page.read_text(encoding="utf-8").split()) for page in pages)


def test_the_manual_and_its_evidence_keep_to_their_lengths():
    evidence = [page for page in PAGES if page.parent.name == "evidence"]
    manual = [page for page in PAGES if page not in evidence and page.name not in PLUGIN_REFERENCE]
    assert count_words(manual) <= 15_000
    assert count_words(evidence) <= 6_000


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "README.md", ROOT / "CHANGELOG.md"],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_every_relative_link_and_anchor_resolves(page):
    for path, anchor in links(page):
        assert path.exists(), path
        assert not anchor or anchor in anchors(path), f"{path}#{anchor}"


def test_the_index_leads_to_every_page():
    index = DOCS / "index.md"
    listed = {path for path, _ in links(index)}
    assert [page for page in PAGES if page != index and page.resolve() not in listed] == []
