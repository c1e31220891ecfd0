"""Helpers that tests import."""

import io
import os
import re
import socket
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import PIL.Image

import infeed
from infeed import ops

ROOT = Path(__file__).resolve().parents[2]


def encode(pixels, format="PNG", **options) -> bytes:
    """An array as an image file, by Pillow."""
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def sideways_jpeg(pixels):
    """With an EXIF tag that asks for a quarter turn."""
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    return encode(pixels, "JPEG", exif=exif)


def noise(seed, shape=(24, 32, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def picture(number):
    """Noise in which the channel `number % 3` is bright, so that a model can learn that label."""
    pixels = noise(number) // 2
    pixels[..., number % 3] += 128
    return pixels


def numbered_records(count):
    for n in range(count):
        yield {"image": encode(picture(n)), "label": n % 3, "number": n, "name": f"photo {n}"}


def pipeline_over(source, batch_size=8, **settings):
    """A pipeline over `numbered_records`, with random crops."""
    fields = {
        "image": infeed.Image("image", [ops.RandomCrop(16), ops.RandomHorizontalFlip()]),
        "label": infeed.Int("label"),
        "number": infeed.Int("number"),
    }
    return infeed.Pipeline(infeed.tfrecord(source), fields, batch_size, **settings)


def assert_same_batches(left, right):
    left, right = list(left), list(right)
    assert len(left) == len(right) > 0
    for one, other in zip(left, right, strict=True):
        assert (one.step, one.state) == (other.step, other.state)
        for name in {*one, *other, "valid"}:
            np.testing.assert_array_equal(np.asarray(one[name]), np.asarray(other[name]), name)


def native_threads(process=None):
    """The name of each thread of this process, or of that of an id, by the thread's id."""
    names = {}
    for task in Path(f"/proc/{process or 'self'}/task").iterdir():
        try:
            names[task.name] = (task / "comm").read_text().strip()
        except OSError:
            continue
    return names


# The ids of threads that have one of our names, but belong to a plugin. See conftest.py.
PLUGIN_THREADS = set()


def our_threads(process=None):
    """The names of the threads that infeed started in this process, or in that of an id."""
    names = [] if process else [thread.name for thread in threading.enumerate()]
    names += [name for task, name in native_threads(process).items() if task not in PLUGIN_THREADS]
    return [name for name in names if name.startswith("infeed")]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.005)


def is_in(function, thread):
    """Whether the innermost Python frame of a thread is one of infeed's, of this name."""
    frame = sys._current_frames().get(thread.ident)
    return frame and (frame.f_code.co_name, frame.f_globals["__package__"]) == (function, "infeed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def threads_left(seconds=10):
    """`our_threads` once they have had time to end, which on a busy machine takes seconds."""
    deadline = time.monotonic() + seconds
    while (names := our_threads()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return names


def start_python(code, *arguments, **environment):
    """Starts an interpreter that can import infeed and this module."""
    folders = [str(Path(infeed.__file__).parents[1]), str(Path(__file__).parent)]
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(folders)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process, timeout=600):
    """What a process prints. It must succeed."""
    try:
        out, errors = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out


def run_python(code, *arguments, **environment):
    return output_of(start_python(code, *arguments, **environment))


def start_example(name, *arguments):
    """Starts a script in `examples`."""
    code = """
        import os, runpy, sys
        del sys.argv[0]
        sys.path.insert(0, os.path.dirname(sys.argv[0]))
        runpy.run_path(sys.argv[0], run_name="__main__")
    """
    return start_python(code, ROOT / "examples" / name, *arguments, KERAS_BACKEND="jax")


def losses_of_example(name, shard, *arguments):
    """Runs a script in `examples` for six epochs, and returns the losses that it prints."""
    out = output_of(start_example(name, shard, "--epochs", 6, *arguments))
    return [float(loss) for loss in re.findall(r"\bloss:? ([\d.]+)", out)]


def pipeline_bench(*arguments):
    """What the console script prints. It must succeed."""
    code = "import infeed._programs as programs; raise SystemExit(programs.pipeline_bench())"
    return output_of(start_python(code, *arguments))
