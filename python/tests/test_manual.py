"""The manual's snippets work, and its links lead somewhere. See also interop/test_manual.py."""

import re
from pathlib import Path

import pytest

import infeed
import manual
from rust_tools import run_against_build
from support import ROOT


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme():
    names = manual.run("README.md", most_steps=1)
    assert names["saved"]["step"] == 1


def test_getting_started():
    names = manual.run("docs/getting-started.md")
    assert Path("preview.png").read_bytes().startswith(b"\x89PNG")
    assert len(names["predictions"]) == 26


def test_converting():
    manual.run("docs/converting.md")
    assert len(infeed.tfrecord("shards")) == 4


def test_sources():
    assert manual.run("docs/sources.md")["batch"]["image"].shape == (32, 64, 64, 1)


def test_labels():
    batch = manual.run("docs/labels.md")["batch"]
    assert batch["masks"].any(axis=(2, 3)).tolist() == (batch["labels"] == 0).tolist()
    assert batch["points"].shape == (4, 8, 17, 3)


def test_text():
    assert list(manual.run("docs/text.md")["batch"]) == [
        "tokens",
        "segments",
        "positions",
        "targets",
    ]


def test_sizes():
    names = manual.run("docs/sizes.md")
    assert names["sizes"] == [(8, 64, 64, 3), (8, 48, 80, 3), (8, 80, 48, 3)]
    assert names["batch"]["patches"].shape == (8, 256, 768)


def test_choosing_records():
    names = manual.run("docs/datasets.md")
    assert len(names["train"]) + len(names["validation"]) == 32
    assert len(names["held_out"]) + len(names["hard_ones_more_often"]) == 32


def test_the_block_shuffle():
    assert len(manual.run("docs/buckets.md")["train"]) == 1


def test_decoding():
    assert manual.run("docs/jpeg.md")["patch"].shape == (224, 224, 3)


def test_toml_snippets_are_parts_of_valid_specs():
    blocks = [code for page in manual.PAGES for _, code in manual.snippets(page, "toml")]
    assert blocks
    for code in blocks:
        if code.lstrip().startswith("ops ="):
            code = f"[fields.image]\ntype = 'Image'\nfeature = 'image'\n{code}"
        for key, line in {
            "batch_size": "batch_size = 2",
            "dataset": "dataset.tfrecord = 'data'",
            "fields": "fields.label = { type = 'Int', feature = 'label' }",
        }.items():
            if not re.search(rf"^\[*{key}\b", code, re.M):
                code = f"{line}\n{code}"
        assert infeed.Pipeline.from_toml(code).shapes


def test_rust_snippets_compile():
    wrapper = """
    fn snippet_%d(pipeline: infeed::Pipeline) -> Result<(), Box<dyn std::error::Error>> {
        use infeed::*;
        { %s; }
        Ok(())
    }
    """
    blocks = [code.strip() for page in manual.PAGES for _, code in manual.snippets(page, "rust")]
    assert blocks
    source = Path("snippets.rs").resolve()
    source.write_text("".join(wrapper % numbered for numbered in enumerate(blocks)))
    run_against_build("rustc", source, "--emit=metadata", "-Awarnings", "--out-dir", source.parent)


def test_the_reference_has_every_public_name():
    text = "".join(page.read_text() for page in manual.PAGES)
    assert set(infeed.__all__) <= set(re.findall(r"^::: infeed\.(\w+)$", text, re.M))


def test_the_contents_list_every_page():
    contents = (ROOT / "docs/index.md").read_text()
    pages = {page.name for page in manual.PAGES} - {"README.md", "index.md"}
    assert pages <= set(re.findall(r"\]\(([\w-]+\.md)", contents))


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}

    broken = []
    for page in manual.PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
