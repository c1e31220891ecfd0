"""The notebook's cells run, on the download that it makes up and on one of the reader's."""

import csv
import json
import tempfile
from pathlib import Path

import pytest

from converting import write_files
from support import ROOT, encode, picture

CELLS = json.loads((ROOT / "examples/competition.ipynb").read_text())["cells"]
CODE = [cell for cell in CELLS if cell["cell_type"] == "code"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def run(download=None):
    """The names that the cells leave, and the rows of the submission."""
    names = {}
    for cell in CODE:
        code = "".join(cell["source"]).replace("DOWNLOAD = None", f"DOWNLOAD = {download!r}")
        exec(compile(code.replace("seconds=1", "seconds=0.1"), cell["id"], "exec"), names)
    return names, list(csv.reader(Path("submission.csv").read_text().splitlines()))


def test_it_is_stored_without_outputs():
    assert all(cell["outputs"] == [] and cell["execution_count"] is None for cell in CODE)


def test_the_made_up_competition_is_diagnosed_and_solved():
    names, submission = run()
    assert names["report"]["device"]["steps"] >= 4
    assert names["accuracy"] > 0.9
    colours = [[f"test_{n}", ["red", "green", "blue"][n % 3]] for n in range(50)]
    assert submission == [["id", "label"], *colours]


def test_one_line_points_it_at_a_download_with_other_columns_and_numbers_for_labels():
    order = [7, 2, 9, 0, 4]
    files = {f"train/{n}.png": encode(picture(n)) for n in range(180)}
    files |= {f"test/{n}.png": encode(picture(n)) for n in order}
    files["train.csv"] = "image,target\n" + "".join(f"{n}.png,{n % 3}\n" for n in range(180))
    files["sample_submission.csv"] = "image,target\n" + "".join(f"{n}.png,0\n" for n in order)
    write_files(Path("download"), files)
    _, submission = run("download")
    assert submission == [["image", "target"], *([f"{n}.png", str(n % 3)] for n in order)]
