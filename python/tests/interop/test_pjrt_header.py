"""Our PJRT structs against the newest header at hand, which TensorFlow's wheel holds."""

import importlib.util
import re
import subprocess
from pathlib import Path

from support import ROOT

MAIN = '#[path = "%s"] mod sys; fn main() { print!("{}", sys::header_probe()) }'


def test_no_struct_is_smaller_than_the_newest_headers(tmp_path):
    headers = Path(importlib.util.find_spec("tensorflow").origin).parent / "include/xla/pjrt/c"
    header = (headers / "pjrt_c_api.h").read_text()
    assert int(re.search(r"#define PJRT_API_MINOR (\d+)", header)[1]) >= 115

    (tmp_path / "main.rs").write_text(MAIN % (ROOT / "device/src/pjrt/sys.rs"))
    build = ["rustc", "--edition=2024", "--cfg=test", "-Awarnings", "--out-dir", tmp_path]
    subprocess.run([*build, tmp_path / "main.rs"], check=True)
    probe = subprocess.check_output([tmp_path / "main"], text=True)

    def complaints(folder):
        command = ["cc", "-xc", "-fsyntax-only", "-I", folder]
        return subprocess.run([*command, "-"], input=probe, capture_output=True, text=True).stderr

    assert complaints(headers) == ""
    last_field = "  size_t num_hlo_output_callbacks;"
    (tmp_path / "pjrt_c_api.h").write_text(header.replace(last_field, f"{last_field} void* more;"))
    assert "sizeof(PJRT_ExecuteOptions)" in complaints(tmp_path)
