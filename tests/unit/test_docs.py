"""The manual's examples run, and its links lead somewhere."""

import re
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


def test_links():
    for page in PAGES:
        assert all((page.parent / target).exists() for target in re.findall(r"\]\(([\w/-]+\.md)", page.read_text())), (
            page
        )
