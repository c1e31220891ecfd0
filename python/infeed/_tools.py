"""The data tool's commands as functions. Each returns what `--json` prints, as a dict."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from . import _native
from ._errors import SpecError
from ._pipeline import Pipeline
from ._sources import layout_options
from ._spec import optional_count, plain, to_spec

Path = str | os.PathLike[str]
Sources = Path | Iterable[Path]
Progress = Callable[[int, int], object]
DatasetFormat = Literal["arrayrecord", "folders", "parquet", "tfrecord", "webdataset"]


def convert(
    inputs: Sources,
    output: Path,
    *,
    input_format: DatasetFormat | None = None,
    output_format: DatasetFormat = "tfrecord",
    labels: Path | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    label_separator: str | None = None,
    several_rows: bool = False,
    text_columns: str | Sequence[str] = (),
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
    classes: Path | Sequence[str] | None = None,
    pattern: str | None = None,
    masks: Path | None = None,
    types: Mapping[str, str] | None = None,
    frame: Literal["stored", "upright"] | None = None,
    folds: int | None = None,
    group: str | None = None,
    caption: str | None = None,
    token_pattern: str | None = None,
    vocabulary: Path | None = None,
    resize: int | None = None,
    square: bool = False,
    format: Literal["jpeg", "png", "raw"] | None = None,
    quality: int | None = None,
    channels: int | None = None,
    stack: Sequence[str] = (),
    box_format: Literal["xyxy", "yxyx", "xywh", "cxcywh"] | None = None,
    rename: Mapping[str, str] | None = None,
    shard_size: int | str = "100MB",
    shuffle: bool = True,
    seed: int = 0,
    seek_points: bool = True,
    skip_bad: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Turns images, tables, archives or shards into shuffled, indexed shards.

    The result is the same for any number of threads. If the call is interrupted, the same call
    continues it.

    Args:
        inputs: Folders, zip or tar archives, WebDataset, Parquet, TFRecord or ArrayRecord files, or
            globs.
        output: The folder to write to.
        input_format: What the input is, where that is not recognised.
        output_format: What to write. Parquet can only be read.
        labels: A CSV, TSV, JSON Lines, Parquet or COCO file, or a folder of YOLO labels.
        id_column: The column that names the files; by default, the one that matches most.
        label_column: The column that becomes `label`; by default, one with such a name.
        label_separator: What stands between several labels in one cell.
        several_rows: Lets an image have several rows, whose values become lists.
        text_columns: Columns to keep as text even if they look like numbers.
        decimal: The decimal mark, where numbers such as `1,234` leave it open.
        encoding: The table's encoding, such as `"gbk"`, where it is not recognised.
        classes: Numbers the classes as this converted folder, or this list of names, does.
        pattern: Reads the files whose paths fit a template such as `"{plate}/{well}_s{site}"`.
        masks: A folder, an ending of file names, a column of run lengths, or for COCO and YOLO
            labels `"segmentation"` or `"instances"`.
        types: What features hold, as in `{"depth": "image", "x,y,w,h": "xywh"}`.
        frame: Which way up annotations were drawn on photos with an EXIF orientation.
        folds: Adds `fold`, with each class spread evenly over this many.
        group: Keeps equal values of this column in one fold; `"name"` is the file's name.
        caption: The column of text that becomes `tokens`.
        token_pattern: A regular expression for one token; by default, each character is one.
        vocabulary: Numbers the tokens as this converted folder, list or JSON object does.
        resize: Shrinks images whose shorter side is longer than this.
        square: Crops the centre to a square, of exactly the side in `resize`.
        format: Encodes every image anew; by default, bytes are copied.
        quality: Encodes JPEGs of this quality, from 1 to 100; 95 by default.
        channels: Converts to grey (1), grey and alpha (2), RGB (3) or RGBA (4).
        stack: Makes one sample of the files that differ in these endings, or in these folders.
        box_format: How to read boxes in a feature such as `objects/bbox`.
        rename: New names for features, by their old ones.
        shard_size: About how large a shard is.
        shuffle: Whether samples are shuffled as they are written.
        seed: The seed of the shuffle and the folds.
        seek_points: Whether JPEGs get seek points, which also checks them fully.
        skip_bad: Leaves out and lists what cannot be converted, in place of raising `DataError`.
        overwrite: Replaces the output of another conversion.
        threads: All cores by default.
        progress: Called now and then with the records done and their total.
    """
    options = dict(locals())
    for name in ("inputs", "output", "threads", "progress"):
        del options[name]
    return _native.convert(
        _listed(inputs), plain(output, "output"), *_settings(options, threads, progress)
    )


def inspect(
    sources: Sources,
    *,
    all: bool = False,
    label: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Describes shards: counts, features, images, labels, and under `"pipeline"` code to read them.

    Up to 20,000 records are examined, or with `all` every one. `label` names the feature whose
    values are counted.
    """
    options = {"all": all, "label": label}
    return _native.inspect(_listed(sources), *_settings(options, threads, progress))


def verify(
    sources: Sources, *, threads: int | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    """Checks every checksum and decodes every image. Damage is listed under `"problems"`."""
    return _native.verify(_listed(sources), *_settings({}, threads, progress))


def repair(
    sources: Sources,
    output: Path | None = None,
    *,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Copies the good records to new shards, and lists the rest under `"problems"`.

    They go to `output`, or else to a folder named `repaired` beside the first shard.
    """
    options = {"output": output, "overwrite": overwrite}
    return _native.repair(_listed(sources), *_settings(options, threads, progress))


def index(
    sources: Sources | Pipeline,
    *,
    beside: bool = False,
    feature: str | Sequence[str] = (),
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Builds indexes and JPEG seek points now, rather than during the first epoch.

    With `beside` they also go beside the shards, for other hosts. `feature` names the features
    that hold JPEGs, which are otherwise looked for. Given a pipeline or its spec's file, it also
    measures the records for `pack` or `aspect_buckets`.
    """
    options: dict[str, Any] = {"beside": beside, "features": _listed(feature)}
    if isinstance(sources, Pipeline):
        if sources.dataset._objects:
            raise SpecError("a Python object cannot be indexed ahead; write its items to shards")
        options["pipeline"], sources = sources._engine.spec(), []
    return _native.index(_listed(sources), *_settings(options, threads, progress))


def _listed(value: Sources) -> list[str]:
    items = plain(value, "a path or name")
    listed = list(items) if isinstance(items, tuple) else [items]
    if not all(isinstance(item, str) for item in listed):
        raise SpecError(f"expected a path or a name, or a list of them, not {value!r}")
    return listed


def _settings(
    options: Mapping[str, Any], threads: int | None, progress: Progress | None
) -> tuple[Any, int | None, Progress | None]:
    return to_spec(layout_options(options)), optional_count(threads, "threads"), progress
