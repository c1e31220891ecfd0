"""The page of `pipeline-bench --html`, as headless Chromium sees it."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import PIL.Image
import pytest

from support import encode, noise, pipeline_bench

SHARD = "<img src=x onerror=\"document.title='hit'\"><script>alert(1)&amp;.tfrec"

# The page allows no scripts, so a second page frames it and reports what the browser made of it.
INSPECTOR = """<iframe src="report.html" width="%d" height="900" onload="
  const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  const inside = (part) => {
    const [a, b] = [part, part.closest('section')].map((it) => it.getBoundingClientRect());
    return a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  };
  document.querySelector('pre').textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    foreign: all('img, script, link, [src], [href]').length,
    points: all('#curve circle').length,
    stages: all('#stages rect').length,
    slices: all('#timeline rect').length,
    strays: all('svg text, svg rect, svg circle, td').filter((it) => !inside(it)).length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe><pre></pre>"""


def chromium(page, *flags):
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    assert program, "install Chromium, for instance with `apt-get install chromium`"
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = [program, "--headless", "--no-first-run", *(f"--disable-{it}" for it in quiet)]
    # Chromium's sandbox refuses to run as root.
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [f"--user-data-dir={page.parent / 'profile'}", *flags, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


@pytest.fixture
def report(write_shard, tmp_path):
    records = ({"image": encode(noise(n, (96, 96, 3)), "JPEG"), "label": n} for n in range(32))
    arguments = "--simulate-rate 2000 --threads 2 --batch-size 8 --image-size 64 --seconds 0.5"
    page = tmp_path / "report.html"
    shard = write_shard(records, SHARD)
    return page, json.loads(pipeline_bench(shard, *arguments.split(), "--json", "--html", page))


@pytest.mark.parametrize("width", [1200, 420])
def test_the_page_shows_the_report_and_a_shards_name_stays_text(report, width):
    page, figures = report
    inspector = page.with_name("inspector.html")
    inspector.write_text(INSPECTOR % width)
    dom = chromium(inspector, "--allow-file-access-from-files", "--dump-dom")
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))

    assert seen["title"].endswith(SHARD)
    for phrase in [SHARD, f"Bottleneck: {figures['bottleneck']}", figures["verdict"], "(modelled)"]:
        assert phrase in seen["text"]
    assert seen["points"] == len(figures["sweep"]) == 7
    assert seen["stages"] >= 4
    assert seen["slices"] >= 9
    assert (seen["foreign"], seen["strays"], seen["overflow"]) == (0, 0, 0)


def test_the_plots_are_painted(report):
    page, _ = report
    screenshot = page.with_name("page.png")
    chromium(page, "--window-size=1200,1400", f"--screenshot={screenshot}")
    pixels = np.asarray(PIL.Image.open(screenshot).convert("RGB"))
    blue, teal = (0x25, 0x63, 0xB8), (0x17, 0x90, 0x7F)
    assert all((pixels == colour).all(axis=-1).sum() > 1000 for colour in [blue, teal])
