"""Lists the public API: Rust, Python, flags and JSON keys. Run this file to save the list."""

import ast
import importlib
import inspect
import json
import os
import re
import subprocess
import tempfile
import warnings
from pathlib import Path

import infeed
from rust_api import rust_declarations
from rust_tools import BUILD
from support import ROOT, encode, noise

SAVED = ROOT / "tests" / "fixtures" / "api.txt"


def python_names():
    for module in ["", ".ops", ".recipes", ".device", ".jax"]:
        module = importlib.import_module(f"infeed{module}")
        defined = (name for name, it in vars(module).items() if inspect.getmodule(it) is module)
        for name in getattr(module, "__all__", [it for it in defined if not it.startswith("_")]):
            yield from described(f"{module.__name__}.{name}", getattr(module, name))


def described(path, value):
    if inspect.isclass(value):
        ours = [it for it in value.__mro__ if it.__module__.startswith("infeed")]
        # Users get these two from functions, and never make one.
        is_given = value in (infeed.Dataset, infeed.Loader)
        is_made = not is_given and any("__init__" in vars(it) for it in ours)
        yield path + (arguments(value) if is_made else "")
        given = inspect.signature(value).parameters if is_made else ()
        names = {name for it in ours for name in [*vars(it), *inspect.get_annotations(it)]}
        for name in names.difference(given):
            if not name.startswith("_"):
                yield from described(f"{path}.{name}", getattr(value, name, None))
    else:
        yield path + (arguments(value) if inspect.isroutine(value) else "")


def arguments(function):
    """Names and defaults, without the annotations, whose text depends on Python's version."""
    found = inspect.signature(function).parameters.values()
    plain = [it.replace(annotation=it.empty) for it in found if it.name != "self"]
    return str(inspect.Signature(plain))


def optional_names():
    """From the source, since PyTorch, Keras and Ray need not be installed."""
    package = ROOT / "python" / "infeed"
    for module in ["keras", "ray", "torch"]:
        files = [*package.glob(f"{module}.py"), *package.glob(f"{module}/*.py")]
        source = "\n".join(file.read_text() for file in files)
        exported = ast.literal_eval(re.search(r"^__all__ = (\[.*?\])", source, re.M | re.S)[1])
        for node in ast.parse(source).body:
            if getattr(node, "name", None) in exported:
                yield from parsed(f"infeed.{module}.{node.name}", node)


def parsed(path, node):
    if isinstance(node, ast.FunctionDef):
        for argument in ast.walk(node.args):
            argument.annotation = None
        listed = re.sub("^self(, )?", "", ast.unparse(node.args))
        yield path if node.decorator_list else f"{path}({listed})"
        return
    for method in (it for it in node.body if isinstance(it, ast.FunctionDef)):
        if method.name == "__init__":
            yield from parsed(path, method)
        elif not method.name.startswith("_"):
            yield from parsed(f"{path}.{method.name}", method)


def printed(line, folder=None):
    program, *words = line.split()
    environment = os.environ | ({"INFEED_CACHE": str(folder / "cache")} if folder else {})
    done = subprocess.run(
        [BUILD / program, *words], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.stdout, done.stderr
    return done.stdout


def flags():
    listed = printed("infeed -h").split("Commands:")[1].split("Options:")[0]
    commands = [f"infeed {it}" for it in re.findall(r"^  (\w+)", listed, re.M) if it != "help"]
    for command in [*commands, "pipeline-bench"]:
        for flag in re.findall(r"^ {2,6}((?:-\w, )?--[\w-]+)", printed(f"{command} -h"), re.M):
            if "--help" not in flag:
                yield f"{command} {flag}"


# Objects whose keys are names from the data.
MAPS = re.compile(r"(^|\.)(formats|content|types|payloads|\w*(stage|op)_\w*seconds\w*)$")


def keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict) and not MAPS.search(path):
        for key, item in value.items():
            yield (inner := f"{path}.{key}".removeprefix("."))
            yield from keys(item, inner)


def json_keys(folder):
    for number in range(8):
        photo = folder / "photos" / "ab"[number % 2] / f"{number}.jpg"
        photo.parent.mkdir(parents=True, exist_ok=True)
        photo.write_bytes(encode(noise(number, (96, 96, 3)), "JPEG"))
    reports = {"infeed convert": json.loads(printed("infeed convert photos good --json", folder))}
    shard = next((folder / "good").glob("*.tfrec"))
    (folder / "bad.tfrec").write_bytes(shard.read_bytes()[:-9])
    for command, rest in {
        "infeed inspect": "good",
        "infeed index": "good",
        "infeed preview": "good",
        "infeed verify": "bad.tfrec",
        "infeed repair": "bad.tfrec",
        # A device that no feed can satisfy, so that there is advice.
        "pipeline-bench": "good --batch-size 2 --simulate-rate 1e8 --sweep --seconds 0.1",
    }.items():
        reports[command] = json.loads(printed(f"{command} {rest} --json", folder))

    fields = {"image": infeed.Image("image", [infeed.ops.RandomCrop(8)])}
    pipeline = infeed.Pipeline(infeed.tfrecord(folder / "bad.tfrec"), fields, 8, on_error="mask")
    with warnings.catch_warnings(), pipeline.load() as loader:
        warnings.simplefilter("ignore")
        reports["Batch.state"] = next(loader).state
        reports["Loader.stats"] = loader.stats()
        reports["Loader.bad_records"] = loader.bad_records()
    return (f"{name}: {key}" for name, report in reports.items() for key in keys(report))


def listing():
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "rust": rust_declarations(Path(folder, "doc")),
            "python": [*python_names(), *optional_names()],
            "flag": flags(),
            "json": json_keys(Path(folder)),
        }
        return [f"{part} {name}" for part, names in parts.items() for name in sorted(set(names))]


if __name__ == "__main__":
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    SAVED.write_text("".join(f"{line}\n" for line in listing()))
