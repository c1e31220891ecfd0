"""What `make demo` runs, but shorter and on smaller crops."""

import re
import subprocess

from rust_tools import BUILD


def test_the_loss_falls(tmp_path):
    def run(program, *arguments):
        command = [BUILD / program, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout

    run("examples/demo_data", "demo")
    spec = run("pipeline-bench", "demo", "--print-spec", "--image-size", 32, "--batch-size", 16)
    (tmp_path / "demo.toml").write_bytes(spec)
    log = run("examples/train", "demo.toml", "--steps", 60).decode()
    first, _, last = map(float, re.findall(r"loss (\S+)", log))
    assert last < first / 2
