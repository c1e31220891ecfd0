"""Fixtures for every Python test, light or heavy."""

import os
import signal
import sys
from pathlib import Path

import pytest

import infeed
from bucket_server import BucketServer
from support import PLUGIN_THREADS, ROOT, native_threads, numbered_records
from texts import write_tokenizer

# JAX would load libtpu wherever it is installed. Four CPU devices make sharding real.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")

# Many images forbid bytecode beside the source. Each interpreter that a test starts would then
# compile JAX or TensorFlow again, which takes longer than most tests, so keep it under target/.
if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
    sys.pycache_prefix = os.environ["PYTHONPYCACHEPREFIX"] = str(ROOT / "target" / "pycache")
    sys.dont_write_bytecode = False

# A job started in the background ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Keeps indexes out of the user's cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INFEED_CACHE", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def plugin_threads():
    """A PJRT plugin's threads never end, and inherit the name of our thread that opened it."""
    PLUGIN_THREADS.update(task for task, name in native_threads().items() if name == "infeed-open")


@pytest.fixture
def write_shard(tmp_path):
    """`write_shard(records, name)` writes dicts of features or payloads, and returns the path."""

    def write(records, name="shard.tfrec") -> Path:
        path = tmp_path / name
        with infeed.RecordWriter(path) as writer:
            for record in records:
                writer.write(record)
        return path

    return write


@pytest.fixture
def tokenizer(tmp_path) -> Path:
    """The file of the tokenizer in `texts`."""
    return write_tokenizer(tmp_path / "tokenizer.json")


@pytest.fixture
def web_server(monkeypatch):
    """A `BucketServer` for `http://` sources, which need no credentials, with no proxy between."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    server = BucketServer()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def empty_cache(monkeypatch, tmp_path) -> Path:
    """A cache folder of the test's own, also for the processes that it starts."""
    monkeypatch.setenv("INFEED_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def numbered(tmp_path_factory) -> Path:
    """A shard of `support.numbered_records(50)`. Do not change it."""
    path = tmp_path_factory.mktemp("numbered") / "numbered.tfrec"
    with infeed.RecordWriter(path) as writer:
        for record in numbered_records(50):
            writer.write(record)
    return path


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """The folder of real files beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder
