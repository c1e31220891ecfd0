"""Which shards a pipeline reads, and which of their records."""

import functools
import math
import operator
import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, SupportsIndex

from . import _native
from ._arrays import Array, to_array
from ._errors import DataError, SpecError, warn
from ._examples import Features, decode_example
from ._objects import Registered
from ._spec import count, plain, to_spec

_Value = float | str | bytes


class Dataset:
    """An immutable description of records, made by `tfrecord`, `mixture` and the like.

    Each method that chooses records returns a new dataset. `len(dataset)` counts the records, and
    `dataset[i]` gives the features of one as a dict of lists.

    Nothing is read until it is needed. `len`, indexing, `record` and `ids` see the shards as they
    were at the first such call, whereas a pipeline looks again each time that it is loaded.
    """

    __slots__ = ("_first_epochs", "_objects", "_open", "_opened", "_spec")

    def __init__(self, spec: dict[str, Any], objects: tuple[Registered, ...] = ()) -> None:
        self._spec = spec
        # The Python sources that the spec names, which live as long as it is in use.
        self._objects = objects
        self._open: Callable[[], _native.Records] = functools.partial(_native.Records, spec)
        self._opened: _native.Records | None = None
        # What adapters have loaded from its start, so that another can warn of a repeat.
        self._first_epochs: set[Hashable] = set()

    def filter(
        self,
        feature: str,
        *,
        equals: _Value | None = None,
        one_of: Iterable[_Value] | None = None,
        none_of: Iterable[_Value] | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
        above: float | None = None,
        below: float | None = None,
        present: bool | None = None,
    ) -> "Dataset":
        """Keeps the records whose feature, which holds one value, meets every condition given.

        A record that lacks the feature is an error unless `present` is given.
        """
        return self._selecting(
            by="filter",
            feature=feature,
            equals=equals,
            one_of=one_of,
            none_of=none_of,
            at_least=at_least,
            at_most=at_most,
            above=above,
            below=below,
            present=present,
        )

    def fraction(
        self, start: float, stop: float | None = None, *, key: str | None = None, seed: int = 0
    ) -> "Dataset":
        """Keeps a random part: `fraction(0.1)` is a tenth, and `fraction(0.1, 1)` the rest.

        `key` is as for `fold`.
        """
        if stop is None:
            start, stop = 0.0, start
        return self._selecting(by="fraction", start=start, stop=stop, key=key, seed=seed)

    def take(self, indices: Iterable[int]) -> "Dataset":
        """Keeps the records at these indices, in this order and with any repeats."""
        listed = plain(indices, "indices")
        if not isinstance(listed, tuple):
            raise SpecError(f"take() needs a list of indices, such as range({indices!r})")
        return self._selecting(by="take", indices=[count(index, "an index") for index in listed])

    def join(
        self,
        table: Any,
        on: str = "id",
        *,
        column: str | None = None,
        text_columns: str | Sequence[str] = (),
        decimal: Literal["point", "comma"] | None = None,
        encoding: str | None = None,
    ) -> "Dataset":
        """Adds a table's columns as features, or replaces features with them, before any selection.

        A warning reports rows that name no record, and records that have no row.

        Args:
            table: A CSV, TSV, JSON Lines or Parquet file, a dict of columns, or a data frame.
            on: The feature that tells which row is a record's.
            column: The column that it is compared with; by default, the one of the same name.
            text_columns: Columns to keep as text even if they look like numbers.
            decimal: The decimal mark, where numbers such as `1,234` leave it open.
            encoding: The file's encoding, where it is not recognised.
        """
        options = {"on": on, "column": column, "decimal": decimal, "encoding": encoding}
        join = {name: plain(value, name) for name, value in options.items()}
        join["text_columns"] = as_list(plain(text_columns, "text_columns")) or None
        is_file = isinstance(table, str | os.PathLike)
        join |= {"table": plain(table, "table")} if is_file else {"columns": _columns(table)}
        # A file's columns are unknown until it is read.
        moved = [it for it in _split_features(self._spec) if it != on]
        if moved := [it for it in moved if is_file or it in join["columns"]]:
            warn(
                f"this dataset was split by {moved[0]!r}, and a join applies before that. If the "
                "table changes it, this part will overlap the other; join before you split"
            )
        return self._with(join=[*self._spec.get("join", ()), join])

    def fold(
        self,
        index: int,
        count: int,
        *,
        key: str | None = None,
        stratify: str | None = None,
        group: str | None = None,
        by_shard: bool = False,
        seed: int = 0,
    ) -> tuple["Dataset", "Dataset"]:
        """The training and the validation records of fold `index`, from 0, of `count`.

        The validation part has each record once, however this dataset is balanced or weighted.

        Args:
            index: Which fold is held out.
            count: The number of folds.
            key: Splits by this feature, such as `"id"`, and not by the shards' contents. The folds
                then outlast a new conversion, and a mended label moves few records.
            stratify: Gives every fold the same share of each value of this feature.
            group: Keeps records with the same value of this feature together.
            by_shard: Keeps each shard's records together.
            seed: Chooses among the possible splits. The pipeline's seed has no effect on folds.
        """
        once = Dataset(_each_once(self._spec), self._objects)
        train, validation = (
            dataset._selecting(
                by="fold",
                index=index,
                count=count,
                part=part,
                key=key,
                stratify=stratify,
                group=group,
                by_shard=by_shard or None,
                seed=seed,
            )
            for part, dataset in [("train", self), ("validation", once)]
        )
        return train, validation

    def balance(self, feature: str) -> "Dataset":
        """Draws each value of a feature equally often, after all selections."""
        return self._with(balance=plain(feature, "feature"))

    def weighted(self, feature: str) -> "Dataset":
        """Draws each record in proportion to a feature's number, after all selections."""
        return self._with(weighted=plain(feature, "feature"))

    def rename(self, names: Mapping[str, str] | None = None, /, **more: str) -> "Dataset":
        """Lets fields and selections read features under other names.

        After `rename(target="label")`, the stored feature `target` is called `label`.
        """
        added = {stored: plain(used, stored) for stored, used in {**(names or {}), **more}.items()}
        return self._with(rename={**self._spec.get("rename", {}), **added})

    def weight(self, weight: float) -> "Dataset":
        """Sets this dataset's share of a mixture, relative to the other parts' weights."""
        return self._with(weight=plain(weight, "weight"))

    def samples_per_epoch(self, samples: int) -> "Dataset":
        """Sets the length of an epoch. Records are taken in turn, so all are used equally often."""
        return self._with(samples_per_epoch=plain(samples, "samples"))

    @property
    def classes(self) -> list[str] | None:
        """The name of each label, starting with label 0, or `None` if the source has no names."""
        return self._records().classes() or None

    def ids(self) -> Array:
        """Each record's number over all shards before any selection, as in `Batch.ids`."""
        return to_array(self._records().ids())

    def record(self, index: SupportsIndex) -> bytes:
        """The serialised bytes of a record, after checking its checksums."""
        number, length = operator.index(index), len(self)
        if not -length <= number < length:
            raise IndexError(f"there is no record {number} among {length:,}")
        return self._records().record(number % length)

    def __getitem__(self, index: SupportsIndex) -> Features:
        """A record's features as lists, under the names that it stores."""
        payload = self.record(index)
        try:
            return decode_example(payload)
        except DataError as error:
            raise DataError(
                f"record {index} of {self!r}: {error}; record() gives its bytes"
            ) from None

    def __iter__(self) -> Iterator[Features]:
        return (self[index] for index in range(len(self)))

    def __len__(self) -> int:
        return len(self._records())

    def __eq__(self, other: object) -> bool:
        return self._spec == other._spec if isinstance(other, Dataset) else NotImplemented

    def __hash__(self) -> int:
        return hash(frozenset((key, it) for key, it in self._spec.items() if isinstance(it, str)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._spec, {it.key: it for it in self._objects})

    def __repr__(self) -> str:
        # A URL's query may hold a signature.
        return re.sub(r"(?i)(https?://[^?\s]*)\?\S*(['\"])", r"\1\2", f"Dataset({self._spec!r})")

    def _records(self) -> _native.Records:
        if self._opened is None:
            self._opened = self._open()
        return self._opened

    def _seen_through(self, records: Callable[[], _native.Records]) -> "Dataset":
        """An equal dataset whose records are a snapshot's."""
        twin = Dataset(self._spec, self._objects)
        twin._open, twin._first_epochs = records, self._first_epochs
        return twin

    def _with(self, **changes: Any) -> "Dataset":
        return Dataset(to_spec({**self._spec, **changes}), self._objects)

    def _selecting(self, **arguments: Any) -> "Dataset":
        selection = {name: plain(value, name) for name, value in arguments.items()}
        if isinstance(selection.get("equals"), bool):
            selection["equals"] = int(selection["equals"])
        return self._with(select=[*self._spec.get("select", ()), selection])


def as_list(value: Any) -> list[Any]:
    """A plain value's items, or it alone."""
    return list(value) if isinstance(value, tuple | list) else [value]


def _unpickled(spec: dict[str, Any], objects: dict[str, Registered]) -> Dataset:
    """`objects` has the copies of Python sources, by the keys that their originals had."""

    def rekeyed(part: dict[str, Any]) -> dict[str, Any]:
        if "from_python" in part:
            return part | {"from_python": objects[part["from_python"]].key}
        return part | {key: list(map(rekeyed, part[key])) for key in part.keys() & {"mixture"}}

    return Dataset(rekeyed(spec) if objects else spec, tuple(objects.values()))


def _each_once(spec: dict[str, Any]) -> dict[str, Any]:
    resampling = ("weight", "balance", "weighted", "samples_per_epoch")
    kept = {key: value for key, value in spec.items() if key not in resampling}
    return kept | {key: list(map(_each_once, spec[key])) for key in spec.keys() & {"mixture"}}


def _split_features(spec: dict[str, Any]) -> Iterator[str]:
    """The features that decide the folds and fractions of a dataset."""
    filtered = []
    for selection in spec.get("select", ()):
        if selection["by"] == "filter":
            filtered.append(selection["feature"])
        elif selection["by"] != "take":
            yield from filter(None, [*map(selection.get, ["stratify", "group", "key"]), *filtered])
    for part in spec.get("mixture", ()):
        yield from _split_features(part)


def _columns(table: Any) -> dict[str, Any]:
    """The columns of a dict, or of a table of pandas, Polars or Arrow. A gap becomes NaN."""
    if hasattr(table, "reset_index") and any(table.index.names):
        table = table.reset_index()
    names = getattr(table, "column_names", getattr(table, "columns", table))
    if not isinstance(table, Mapping) and names is table:
        raise SpecError(f"join() takes a file, a dict of columns or a data frame, not {table!r}")

    def values(column: Any) -> Any:
        if isinstance(column, str | bytes):
            return plain(column, "a cell")
        column = getattr(column, "to_pylist", getattr(column, "tolist", lambda: column))()
        if isinstance(column, Iterable):
            return [values(it) for it in column]
        is_gap = column is None or type(column).__name__ in ("NAType", "NaTType")
        return math.nan if is_gap else plain(column, "a cell")

    return {str(name): values(table[name]) for name in names}
