"""The functions that make datasets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from ._dataset import Dataset, as_list
from ._errors import SpecError
from ._objects import Registered
from ._spec import Path, count, plain, to_spec

Sources = Path | Iterable[Path]


def tfrecord(*sources: Sources) -> Dataset:
    """Reads the records of TFRecord shards.

    Args:
        *sources: Files, folders, globs or URLs, or lists of them. A list keeps its order and its
            repeats. The files of a folder or a glob are sorted bytewise, and hidden files, indexes
            and notes among them are skipped.
    """
    return Dataset(_naming("tfrecord", sources))


def arrayrecord(*sources: Sources) -> Dataset:
    """Reads the records of ArrayRecord files, as TensorFlow Datasets and MaxText write them.

    The files are named as for `tfrecord`.
    """
    return Dataset(_naming("arrayrecord", sources))


def webdataset(*sources: Sources) -> Dataset:
    """Reads WebDataset's tar files, which are named as for `tfrecord`.

    A record's features are `image`, `id`, `label` from its `.cls` file, `txt`, and each key of its
    `.json` file. Any other file becomes a feature that is named after its extension.
    """
    return Dataset(_naming("webdataset", sources))


def parquet(*sources: Sources) -> Dataset:
    """Reads the rows of Parquet files, such as Hugging Face's, which are named as for `tfrecord`.

    Each column is a feature. The first column of images is `image`, and their file names are `id`.
    """
    return Dataset(_naming("parquet", sources))


def folder(
    path: Sources,
    labels: Path | None = None,
    *,
    id_column: str | None = None,
    label_column: str | None = None,
    label_separator: str | None = None,
    several_rows: bool = False,
    text_columns: str | Sequence[str] = (),
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
    classes: Path | Sequence[str] | None = None,
    pattern: str | None = None,
    stack: Sequence[str] = (),
    masks: Path | None = None,
    types: Mapping[str, str] | None = None,
    frame: Literal["stored", "upright"] | None = None,
    skip_bad: bool = False,
) -> Dataset:
    """Reads the image files in folders, or in zip or tar archives, where they lie.

    Each sub-folder is a class, unless `labels` or `pattern` says otherwise. The records have the
    features that `convert` would write. The keyword arguments describe the files' layout, and mean
    what they do for `convert`.

    Args:
        path: A folder or an archive, or a list of them.
        labels: A table of labels, a COCO file or a folder of YOLO labels.
        id_column: The table's column that names the files.
        label_column: The table's column that becomes `label`.
        label_separator: What stands between several labels in one cell.
        several_rows: Lets an image have several rows, whose values become lists.
        text_columns: Columns to keep as text even if they look like numbers.
        decimal: The table's decimal mark.
        encoding: The table's encoding.
        classes: A converted folder or a list of names, whose numbers the classes take.
        pattern: A template that the files' paths must fit, such as `"{plate}/{well}"`.
        stack: Makes one record of the files that differ in these endings, or in these folders.
        masks: Where the masks are.
        types: What features hold, as in `{"x,y,w,h": "xywh"}`.
        frame: Which way up annotations were drawn on photos with an EXIF orientation.
        skip_bad: Leaves out files and labels that do not match, in place of an error.
    """
    given = {name: value for name, value in locals().items() if name != "path" and value}
    layout = to_spec(layout_options(given))
    return Dataset(_naming("folder", (path,)) | ({"layout": layout} if layout else {}))


def layout_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options as a spec holds them, where one name may stand for a list."""
    values = {
        name: dict(value) if isinstance(value, Mapping) else plain(value, name)
        for name, value in options.items()
    }
    return values | {
        name: as_list(values[name]) for name in values.keys() & {"text_columns", "stack"}
    }


def from_python(source: Any, *, threads: int = 1) -> Dataset:
    """The items of anything with `__len__` and `__getitem__`, such as an HDF5 file's reader.

    Each item is a dict of bytes, text, numbers, arrays and Pillow images. Threads of their own ask
    for items ahead of time, so the decoding threads never wait for Python. An index must always
    give the same item. An exception makes a bad record, but an `OSError` always ends the run.

    Args:
        source: The object. It must pickle if the pipeline is to.
        threads: How many threads may be in `__getitem__` at once.
    """
    if isinstance(source, str | bytes | Mapping) or not all(
        hasattr(source, it) for it in ("__len__", "__getitem__")
    ):
        raise SpecError(f"from_python() needs a sequence of dicts, not a {type(source).__name__}")
    if count(threads, "threads") == 0:
        raise SpecError("threads must be at least 1")
    registered = Registered(source, threads)
    return Dataset({"from_python": registered.key}, (registered,))


def mixture(datasets: Iterable[Dataset], weights: Iterable[float] | None = None) -> Dataset:
    """Combines several datasets into one.

    Args:
        datasets: The parts.
        weights: The share of every epoch that each part gets, relative to the others. Without
            weights, the parts are joined end to end.
    """
    parts = [] if isinstance(datasets, Dataset) else list(datasets)
    if not parts or not all(isinstance(part, Dataset) for part in parts):
        raise SpecError(f"mixture() takes a list of datasets made by tfrecord(), not {datasets!r}")
    if weights is not None:
        shares = list(weights)
        if len(shares) != len(parts):
            raise SpecError(f"{len(parts)} datasets need as many weights, not {len(shares)}")
        parts = [part.weight(share) for part, share in zip(parts, shares, strict=True)]
    objects = tuple(it for part in parts for it in part._objects)
    return Dataset({"mixture": [part._spec for part in parts]}, objects)


def _naming(kind: str, sources: object) -> dict[str, Any]:
    paths = [path for group in plain(sources, "a source") for path in as_list(group)]
    if not paths:
        raise SpecError(f"{kind}() got no file, folder or glob; was its list empty?")
    return {kind: paths[0] if len(paths) == 1 else paths}
