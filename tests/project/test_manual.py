"""What can be checked of the manual without running its examples."""

import re

from distill_pipeline.sandbox.stack import PROJECT
from scripts import reference


def test_the_reference_is_what_make_docs_would_write():
    stale = [
        path.name
        for path, text in reference.pages().items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    ]
    assert not stale, "Run `make docs`."


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[^)#]+)", (PROJECT / "README.md").read_text()))
    assert {str(page.relative_to(PROJECT)) for page in PROJECT.glob("docs/**/*.md")} <= linked


def test_every_link_between_pages_leads_somewhere():
    for page in [*PROJECT.glob("*.md"), *PROJECT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text() if anchor else "", re.M)
            assert target.exists(), f"{page.name} -> {path}"
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert not anchor or anchor in anchors, f"{page.name} -> {path}#{anchor}"
