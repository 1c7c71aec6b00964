"""The manual builds, renders as it was meant to, and lists every public name."""

import importlib
import re
import subprocess
import sys
import tomllib

import pytest
import yaml
from bs4 import BeautifulSoup

from tests.paths import ROOT

PUBLIC = ["allocation", "allocation.structured", "dynamics", "dynamics.plots", "learned"]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", site]
    subprocess.run(command, cwd=ROOT, check=True)
    return {
        path.relative_to(site).as_posix(): BeautifulSoup(path.read_bytes(), "html.parser")
        for path in site.rglob("*.html")
    }


@pytest.mark.parametrize("module", PUBLIC)
def test_the_reference_has_every_public_name(pages, module):
    package = module.partition(".")[0]
    page = pages[f"api/{package}.html"]
    listed = {tag["id"] for tag in page.select(":not(.doc-module) > .doc-heading")}
    missing = [
        name
        for name in importlib.import_module(module).__all__
        if not {f"{module}.{name}", f"{package}.{name}", f"{module}.{name}.{name}"} & listed
    ]
    assert missing == []


def test_no_page_loads_anything_from_another_host(pages):
    tags = [tag for page in pages.values() for tag in page.select("[src], link[href]")]
    assert tags
    assert [tag for tag in tags if "//" in tag.get("src", tag.get("href"))] == []


def test_no_markdown_is_left_unrendered(pages):
    """Python-Markdown is stricter than GitHub about blank lines, and freer with emphasis."""
    stray = re.compile(r"^\s*(\||[-*] |\d\. |```)|\*\*|\]\(|\w<em>", re.M)
    faults = [
        (name, tag.get_text()[:80])
        for name, page in pages.items()
        for tag in page.select("article :is(p, li, td)")
        if stray.search(re.sub(r"(?s)<code.*?</code>", "code", str(tag)))
    ]
    assert faults == []
    assert [name for name, page in pages.items() if page.select("blockquote blockquote")] == []


def test_the_links_of_the_readme_lead_somewhere(pages):
    links = re.findall(r"\]\((?!https:)([^)#]+)#?(.*?)\)", (ROOT / "README.md").read_text("utf-8"))
    assert [path for path, _ in links if not (ROOT / path).exists()] == []
    for path, anchor in filter(all, links):
        assert pages[path.removeprefix("docs/").replace(".md", ".html")].find(id=anchor), anchor


def test_the_citation_describes_this_package():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    cited = [citation[key] for key in ("title", "version", "license")]
    assert cited == [project[key] for key in ("name", "version", "license")]
