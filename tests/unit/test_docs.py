"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernelkit as kk

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    return ["\n".join(blocks)] if page.name == "tutorial.md" else blocks


def test_the_readme_example_ends_with_the_error_that_it_shows():
    example = examples(PAGES[0])[0]
    names = {}
    with pytest.raises(kk.ArgumentError) as caught:
        exec(example, names)
    assert f"# ArgumentError: {caught.value}\n" in example
    assert (names["y"] == 4).all()


@pytest.mark.parametrize(
    "example", [example for page in PAGES for example in examples(page)][1:], ids=lambda text: text[:20]
)
def test_examples(example):
    assert "assert " in example
    if "transformers" in example:
        pytest.importorskip("transformers", minversion="5.26")
    for framework in re.findall(r"\b(?:torch|jax)\b", " ".join(re.findall(r"^import .*", example, re.MULTILINE))):
        pytest.importorskip(framework)
    exec(example, {"np": np, "kk": kk})


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no heading for #{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("options", [[], ["--kk-sanitize"]], ids=["plain", "sanitized"])
def test_the_example_library_passes_its_tests(options):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
    done = subprocess.run(command, cwd=ROOT / "examples" / "library", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
