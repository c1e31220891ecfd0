"""Which shards a pipeline reads, and which of their records."""

import functools
import operator
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, SupportsIndex

from . import _native
from ._arrays import Array, to_array
from ._errors import DataError, SpecError
from ._examples import Features, decode_example
from ._spec import Path, plain, to_spec

_Value = float | str | bytes


class Dataset:
    """An immutable description of records, made by `tfrecord`, `mixture` and the like.

    Nothing is read until it is used. `len`, indexing, `record` and `ids` see the shards as they
    were at the first such call; a pipeline looks again each time that it is loaded.
    """

    __slots__ = ("_first_epochs", "_open", "_opened", "_spec")

    def __init__(self, spec: dict[str, Any]) -> None:
        self._spec = spec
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

    def fraction(self, start: float, stop: float | None = None, *, seed: int = 0) -> "Dataset":
        """Keeps a random part: `fraction(0.1)` is a tenth, and `fraction(0.1, 1)` the rest."""
        if stop is None:
            start, stop = 0.0, start
        return self._selecting(by="fraction", start=start, stop=stop, seed=seed)

    def fold(
        self,
        index: int,
        count: int,
        *,
        stratify: str | None = None,
        group: str | None = None,
        by_shard: bool = False,
        seed: int = 0,
    ) -> tuple["Dataset", "Dataset"]:
        """The training and the validation records of fold `index`, from 0, of `count`.

        Args:
            index: Which fold is held out.
            count: The number of folds.
            stratify: Gives every fold the same share of each value of this feature.
            group: Keeps records with the same value of this feature together.
            by_shard: Keeps each shard's records together.
            seed: Chooses among the possible splits. The pipeline's seed has no effect on folds.
        """
        train, validation = (
            self._selecting(
                by="fold",
                index=index,
                count=count,
                part=part,
                stratify=stratify,
                group=group,
                by_shard=by_shard or None,
                seed=seed,
            )
            for part in ("train", "validation")
        )
        return train, validation

    def balance(self, feature: str) -> "Dataset":
        """Draws each value of a feature equally often, after all selections."""
        return self._with(balance=plain(feature, "feature"))

    def rename(self, names: Mapping[str, str] | None = None, /, **more: str) -> "Dataset":
        """Lets fields and selections read features under other names: `rename(target="label")`."""
        added = {stored: plain(used, stored) for stored, used in {**(names or {}), **more}.items()}
        return self._with(rename={**self._spec.get("rename", {}), **added})

    def weight(self, weight: float) -> "Dataset":
        """Sets this dataset's share of a mixture, relative to the other parts' weights."""
        return self._with(weight=plain(weight, "weight"))

    def samples_per_epoch(self, samples: int) -> "Dataset":
        """Sets the length of an epoch. Records are taken in turn, so all are used equally often."""
        return self._with(samples_per_epoch=plain(samples, "samples"))

    def ids(self) -> Array:
        """Each record's number over all shards before any selection, as in `Batch.ids`."""
        return to_array(self._records().ids())

    def record(self, index: SupportsIndex) -> bytes:
        """The payload of a record, with its checksums verified."""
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
        sources = (self._spec.get(kind) for kind in ("tfrecord", "arrayrecord", "webdataset"))
        return hash((frozenset(self._spec), *map(str, sources)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self._spec,)

    def __repr__(self) -> str:
        # A URL's query may hold a signature.
        return re.sub(r"(?i)(https?://[^?\s]*)\?\S*(['\"])", r"\1\2", f"Dataset({self._spec!r})")

    def _records(self) -> _native.Records:
        if self._opened is None:
            self._opened = self._open()
        return self._opened

    def _seen_through(self, records: Callable[[], _native.Records]) -> "Dataset":
        """An equal dataset whose records are a snapshot's."""
        twin = Dataset(self._spec)
        twin._open, twin._first_epochs = records, self._first_epochs
        return twin

    def _with(self, **changes: Any) -> "Dataset":
        return Dataset(to_spec({**self._spec, **changes}))

    def _selecting(self, **arguments: Any) -> "Dataset":
        selection = {name: plain(value, name) for name, value in arguments.items()}
        if isinstance(selection.get("equals"), bool):
            selection["equals"] = int(selection["equals"])
        return self._with(select=[*self._spec.get("select", ()), selection])


def tfrecord(*sources: Path | Iterable[Path]) -> Dataset:
    """The records of TFRecord shards, given as files, folders, globs or lists of them.

    A list keeps its order and its repeats. A folder or glob is sorted bytewise, and passes over
    hidden files, indexes and notes.
    """
    return _of_shards("tfrecord", sources)


def arrayrecord(*sources: Path | Iterable[Path]) -> Dataset:
    """The records of ArrayRecord files, as TFDS and MaxText write them, named as for `tfrecord`."""
    return _of_shards("arrayrecord", sources)


def webdataset(*sources: Path | Iterable[Path]) -> Dataset:
    """The samples of WebDataset's tar files, named as for `tfrecord`.

    A sample's features are `image`, `id`, `label` from `.cls`, `txt`, each key of `.json`, and its
    other files by their extensions.
    """
    return _of_shards("webdataset", sources)


def _of_shards(kind: str, sources: object) -> Dataset:
    groups = (it if isinstance(it, tuple) else (it,) for it in plain(sources, "a source"))
    paths = [path for group in groups for path in group]
    if not paths:
        raise SpecError(f"{kind}() got no file, folder or glob; was its list empty?")
    return Dataset({kind: paths[0] if len(paths) == 1 else paths})


def mixture(datasets: Iterable[Dataset], weights: Iterable[float] | None = None) -> Dataset:
    """Several datasets as one: end to end, or drawn in the shares that `weights` gives them."""
    parts = [] if isinstance(datasets, Dataset) else list(datasets)
    if not parts or not all(isinstance(part, Dataset) for part in parts):
        raise SpecError(f"mixture() takes a list of datasets made by tfrecord(), not {datasets!r}")
    if weights is not None:
        shares = list(weights)
        if len(shares) != len(parts):
            raise SpecError(f"{len(parts)} datasets need as many weights, not {len(shares)}")
        parts = [part.weight(share) for part, share in zip(parts, shares, strict=True)]
    return Dataset({"mixture": [part._spec for part in parts]})
