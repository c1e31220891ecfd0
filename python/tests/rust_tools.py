"""Running rustc and rustdoc against the workspace's last debug build, without Cargo.

Cargo would check or build every dependency again for them.
"""

import os
import subprocess

from support import ROOT

BUILD = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"


def run_against_build(tool, source, *flags):
    crates = [
        f"--extern={it.stem.removeprefix('lib')}={it}" for it in BUILD.glob("libinfeed*.rlib")
    ]
    assert crates, "run scripts/build-extension first"
    command = [tool, source, "--edition=2024", "--crate-type=lib", f"-Ldependency={BUILD}/deps"]
    done = subprocess.run([*command, *crates, *flags], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
