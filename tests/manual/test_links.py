"""The manual's links lead somewhere, and the README leads to every page."""

import re
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.helpers.paths import ROOT

README = ROOT / "README.md"
ARCHITECTURE = ROOT / "ARCHITECTURE.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
EXAMPLES = sorted([*ROOT.glob("examples/*.md"), *ROOT.glob("examples/*/*.md")])


def rendered(page):
    return MarkdownIt().enable("table").render(page.read_text(encoding="utf-8"))


def anchors(page):
    """Those that GitHub gives to the page's headings."""
    headings = re.findall(r"<h\d>(.*?)</h\d>", rendered(page))
    return {re.sub(r"<.*?>|&\w+;|[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


def local_links(page):
    for address in re.findall(r'<(?:a href|img src)="(.*?)"', rendered(page)):
        link = urlsplit(address)
        if not link.scheme:
            yield (page.parent / (link.path or page.name)).resolve(), link.fragment


@pytest.mark.parametrize(
    "page", [README, ARCHITECTURE, *MANUAL, *EXAMPLES], ids=lambda page: str(page.relative_to(ROOT))
)
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in local_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(MANUAL) - {target for target, _ in local_links(README)} == set()
