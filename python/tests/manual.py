"""Runs the manual's snippets, with the data and the names that they leave to the reader."""

import contextlib
import itertools
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np

import infeed
from converting import smooth, write_files
from infeed import ops
from rust_tools import BUILD
from support import ROOT, encode, noise
from texts import sentence, write_tokenizer

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page, *languages):
    """Each fenced block's language and code, padded so that line numbers are the page's."""
    text = Path(ROOT, page).read_text()
    for block in re.finditer(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
        if block[1] in languages:
            yield block[1], "\n" * text.count("\n", 0, block.start(2)) + block[2]


def coco_of_people():
    """One person on each of the four photos in `images`."""
    person = {
        "category_id": 1,
        "bbox": [4, 4, 16, 12],
        "segmentation": [[4, 4, 20, 4, 20, 16]],
        "keypoints": [10, 8, 2] * 17,
    }
    return {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "height": 24 + n, "width": 40} for n in range(4)
        ],
        "annotations": [person | {"image_id": n} for n in range(4)],
        "categories": [{"id": 1, "name": "person"}],
    }


def write_data():
    """The files that the pages name, in the working directory."""
    photos = [encode(smooth(24 + n, 40), "JPEG") for n in range(50)]
    files = {f"flowers/{['daisy', 'roses'][n % 2]}/{n}.jpg": photos[n % 50] for n in range(130)}
    files |= {f"images/{n}.jpg": photos[n] for n in range(4)}
    files["train.csv"] = "id,label\n0,a\n1,b\n2,a\n3,b\n"
    files["folds.csv"] = "id,fold,loss\n" + "".join(f"p{n},{n % 5},{n / 8}\n" for n in range(40))
    files["people.json"] = json.dumps(coco_of_people())
    write_files(Path(), files)
    write_tokenizer(Path("tokenizer.json"))
    Path("text").mkdir()
    with infeed.RecordWriter("text/0.tfrec") as writer:
        for n in range(40):
            writer.write({"text": sentence(n)})
    for name, count in [("data/train-0.tfrec", 1024), ("melanoma/train0.tfrec", 40)]:
        Path(name).parent.mkdir()
        with infeed.RecordWriter(name) as writer:
            for n in range(count):
                table = {"class": n % 3, "target": n % 2, "age": 10 + n, "patient": n // 2}
                writer.write({"id": f"p{n}", "image": photos[n % 50], **table})


class Enough(Exception):
    """Ends a snippet that would train for 90 epochs."""


def run(page, *, most_steps=None, without=(), **names):
    """Runs a page's Python and shell from top to bottom, and returns the names that it leaves."""
    write_data()
    steps = itertools.count()

    def step(params, images, labels):
        assert len(images) == len(labels)
        if next(steps) == most_steps:
            raise Enough
        return params

    photo = encode(noise(0, (400, 500, 3)), "JPEG")
    names = {
        "infeed": infeed,
        "ops": ops,
        "params": None,
        "step": step,
        "data": photo,
        "jpeg_bytes": photo,
        "top": 1,
        "left": 2,
        "height": 3,
        "width": 4,
        "predict": lambda _, images: np.zeros(len(images), int),
        **names,
    }
    environment = os.environ | {"PATH": f"{BUILD}{os.pathsep}{os.environ['PATH']}"}
    blocks = list(snippets(page, "python", "sh"))
    assert blocks
    for language, code in blocks:
        if any(phrase in code for phrase in without):
            continue
        if language == "sh":
            subprocess.run(["sh", "-ec", code], env=environment, check=True)
        else:
            with contextlib.suppress(Enough):
                exec(compile(code, page, "exec"), names)
    return names
