"""The value that users build, save and load from."""

import dataclasses
import functools
import json
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from . import _native, _threads
from ._arrays import Array, numpy_dtype
from ._batch import Batch, State, assemble
from ._batching import AspectBuckets, Pack
from ._dataset import Dataset
from ._errors import SpecError
from ._fields import Bytes, Field, Mix, MixPartner, MixWeight, RecordIndex
from ._functions import PerBatch, PerSample
from ._loader import Loader
from ._mixing import DeferredMix
from ._options import load_options, state_json
from ._placement import Placement, row_numbers, warn_of_a_jax_job
from ._snapshot import Snapshot
from ._spec import Node, Path, count, from_spec, given, plain, to_spec, validated
from ._stages import Stage, StageRunner


class FieldShape(NamedTuple):
    """The shape and type of one array of a batch. The first axis counts samples."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True, repr=False)
class BlockShuffle(Node):
    """A shuffle for storage where random reads are slow, or for gzip shards too large to inflate.

    Blocks of neighbouring records are shuffled over the whole dataset, then the records within a
    window. Each lane fills its part of every batch from blocks of its own.

    Args:
        block: The records in a block, which is one read.
        window: The records that are mixed and held at a time, over all hosts.
        lanes: It must divide the batch size, and the number of hosts must divide it. By default,
            the largest divisor of the batch size up to 64.
    """

    block: int = 32
    window: int = 8192
    lanes: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Pipeline:
    """A validated, immutable description of a stream of batches. It has no threads and pickles.

    The global batch at a step depends only on the dataset, this description and that step.

    Args:
        dataset: From a function such as `tfrecord`, `parquet`, `folder` or `mixture`.
        fields: Each output's name, and how it is made.
        batch_size: The samples in a batch, over all hosts.
        shuffle: Gives each epoch its own order over the whole dataset; or a `BlockShuffle`.
        seed: Decides the order and every augmentation.
        epochs: The passes over the dataset; `None` never ends.
        remainder: `"drop"` (the default when shuffling) or `"pad"` an epoch's last batch.
        repeats: Puts each record of a batch into so many of its slots, each with its own
            augmentation. An epoch then has so many times the steps.
        on_error: `"fail"` on a bad record, `"mask"` its slot or `"substitute"` another record.
        mix: MixUp or CutMix, after each image's ops.
        pack: Fills each row with the tokens of several records.
        aspect_buckets: Gives each step one of several image sizes.
        max_bad_records: Tolerated in an epoch on a host, whatever their share; 10 by default.
        max_bad_fraction: Tolerated in an epoch on a host, whatever their number; 0.01 by default.
        max_record_bytes: A shard with a larger record is refused; `"1GiB"` by default.
        max_image_pixels: An image with more makes a bad record; 2^28 by default.
        max_inflated_bytes: A compressed shard that inflates to more is refused; `"32GiB"`.
    """

    dataset: Dataset
    fields: Mapping[str, Field]
    batch_size: int
    _: KW_ONLY
    shuffle: bool | BlockShuffle = False
    seed: int = 0
    epochs: int | None = 1
    remainder: str | None = None
    repeats: int = 1
    on_error: str = "fail"
    mix: Mix | None = None
    pack: Pack | None = None
    aspect_buckets: AspectBuckets | None = None
    max_bad_records: int | None = None
    max_bad_fraction: float | None = None
    max_record_bytes: int | str | None = None
    max_image_pixels: int | None = None
    max_inflated_bytes: int | str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.dataset, Dataset):
            raise SpecError(f"dataset must come from infeed.tfrecord(...), not be {self.dataset!r}")
        if not isinstance(self.fields, Mapping):
            raise SpecError('fields must be a dict, such as {"label": infeed.Int("class")}')
        for name, field in self.fields.items():
            if not isinstance(field, Field):
                raise SpecError(f"field {name!r} is {field!r}, not one such as infeed.Int(...)")
        if self.seed is None:
            raise SpecError("seed cannot be None: runs are reproducible, so pass a number")
        names = (it.name for it in dataclasses.fields(self) if it.name not in ("dataset", "fields"))
        settings = {name: plain(getattr(self, name), name) for name in names}
        vars(self).update(settings, fields=types.MappingProxyType(dict(self.fields)))

        limits = {name: settings.pop(name) for name in list(settings) if name.startswith("max_")}
        spec = {**settings, "limits": limits, "dataset": self.dataset._spec, "fields": self.fields}
        if self.epochs is None:
            spec["epochs"] = "endless"
        self._engine: _native.Pipeline
        self._stages: tuple[PerBatch | PerSample, ...]
        self._snapshot: Snapshot | None
        vars(self).update(_engine=validated(to_spec(spec)), _stages=(), _snapshot=None)

    @classmethod
    def from_toml(cls, text: str) -> "Pipeline":
        """Reads a spec, as `to_toml`, Rust and the command line write it."""
        return cls._from_engine(_native.Pipeline.from_toml(text))

    @classmethod
    def from_file(cls, path: Path) -> "Pipeline":
        """Reads a spec from a file. Paths in it are relative to the working directory."""
        return cls._from_engine(_native.Pipeline.from_file(path))

    @classmethod
    def _from_engine(cls, engine: _native.Pipeline) -> "Pipeline":
        spec = engine.spec()
        dataset, limits = Dataset(spec.pop("dataset")), spec.pop("limits", {})
        del spec["version"]
        for name, node in ("mix", Mix), ("pack", Pack), ("aspect_buckets", AspectBuckets):
            if name in spec:
                spec[name] = node(**spec[name])
        if isinstance(spec["shuffle"], dict):
            spec["shuffle"] = BlockShuffle(**spec["shuffle"])
        if spec["epochs"] == "endless":
            spec["epochs"] = None
        return cls(dataset, **from_spec(spec), **limits)

    def to_toml(self) -> str:
        """The spec as TOML, for `from_toml`, Rust and `pipeline-bench`."""
        if self._stages:
            raise SpecError("a spec cannot hold Python functions; save the pipeline before mapping")
        if self.dataset._objects:
            raise SpecError("a spec cannot hold a Python object as its source; pickle the pipeline")
        return self._engine.to_toml()

    def replace(self, **changes: Any) -> "Pipeline":
        """A copy with other arguments, such as `replace(dataset=validation, shuffle=False)`."""
        return _restored(type(self), self._arguments() | changes, self._stages)

    def map_batches(
        self,
        function: Callable[[Batch, np.random.Generator], Mapping[str, Any]],
        *,
        before_mix: bool = False,
    ) -> "Pipeline":
        """A pipeline whose batches pass through `function(batch, rng)`, which returns a dict.

        It runs on a thread of its own, ahead of the trainer, on this host's share of the batch.
        `rng` is seeded by the pipeline's seed and the step, the same on every host.
        `before_mix` is as for `map_samples`.
        """
        return self._then(PerBatch(function, len(self._stages), bool(before_mix)))

    def map_samples(
        self,
        function: Callable[[dict[str, Any], np.random.Generator], Mapping[str, Any]],
        *,
        threads: int = 1,
        before_mix: bool = False,
    ) -> "Pipeline":
        """A pipeline whose valid samples pass through `function(sample, rng)`, dict to dict.

        It runs ahead of the trainer, on `threads` threads at once. `rng` is seeded by the
        pipeline's seed and the sample's position, whatever the number of hosts or threads.

        It sees samples that `mix` has already mixed, unless `before_mix` is true. Then its results
        are mixed: each as the field of its name would be, and new ones of floats as labels.
        """
        if count(threads, "threads") == 0:
            raise SpecError("threads must be at least 1")
        return self._then(PerSample(function, len(self._stages), threads, bool(before_mix)))

    def _then(self, stage: PerBatch | PerSample) -> "Pipeline":
        if not callable(stage.function):
            raise SpecError(f"{stage.function!r} is not a function")
        return _restored(type(self), self._arguments(), (*self._stages, stage))

    def load(
        self,
        *,
        host: tuple[int, int] | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        epoch: int | None = None,
        resume: State | str | None = None,
        prefetch: int | None = None,
        io: str = "auto",
        disk_cache: int | str | None = None,
        cache: int | str | None = None,
    ) -> Loader:
        """Indexes and checks the shards, then starts the threads.

        Args:
            host: `(i, n)` loads the i-th of n equal, contiguous slices of every batch. Under a
                launcher of several processes it must be given.
            threads: Decoding threads; by default, the ranks on a machine share its cores evenly.
            memory: The cap on what the engine holds, in bytes or as `"2GiB"`.
            epoch: Loads this one epoch, whatever `epochs` is.
            resume: A `batch.state`, or its JSON, to continue after.
            prefetch: How many batches to work on ahead, as far as `memory` allows.
            io: `"mmap"` or `"read"`; `"auto"` maps local files and reads the others.
            disk_cache: Keeps up to this much of what is downloaded, such as `"200GiB"`, in the
                cache folder for later epochs and runs.
            cache: Keeps up to this much of the decoded samples in memory, such as `"8GiB"`, on top
                of `memory`. They stay with this pipeline, for later epochs and loaders.
        """
        return self._load(
            (),
            2,
            Placement(),
            host=host,
            threads=threads,
            memory=memory,
            epoch=epoch,
            resume=resume,
            prefetch=prefetch,
            io=io,
            disk_cache=disk_cache,
            cache=cache,
        )

    def _load(
        self, more: Sequence[Stage], depth: int, placement: Placement, /, **given: Any
    ) -> Loader:
        """Loads with an adapter's stages after the user's, `depth` batches ahead."""
        options = self._engine_options(placement, given)
        # With the mix deferred, one opening must serve both the engine and that stage.
        pinned = self._pinned() if self._defers_mix() and not self._snapshot else self
        engine = pinned._reader().load(options, self._string_fields())
        stages = pinned._stages_for(row_numbers(placement.rows, options["host"], self.batch_size))
        assembler = self._assembler()
        return Loader(engine, assembler, (*stages, *more), depth)

    def _engine_options(self, placement: Placement, given: dict[str, Any]) -> dict[str, Any]:
        options = load_options(**given)
        if options["host"] is None and placement.rows is None:
            warn_of_a_jax_job()
        # An engine that does not mix would spread a mixing group over two hosts.
        spreads = placement.spreads_remainder and not self._defers_mix()
        return options | {"rows": placement.rows, "spreads_remainder": spreads}

    def _defers_mix(self) -> bool:
        """Whether the engine loads unmixed batches, which a stage mixes after some functions."""
        return self.mix is not None and any(stage.before_mix for stage in self._stages)

    def _engines_part(self) -> "Pipeline":
        """The plain pipeline whose batches the stages start from."""
        arguments = Pipeline._arguments(self)
        if self._defers_mix():
            fields = self.fields.items()
            kept = {name: it for name, it in fields if not isinstance(it, MixPartner | MixWeight)}
            arguments |= {"mix": None, "fields": kept}
        return Pipeline(**arguments)

    def _stages_for(self, rows: Array) -> list[Stage]:
        """The user's functions and any deferred mix, in order, for these rows of each batch."""
        if not self._defers_mix():
            return list(self._stages)
        before = [stage for stage in self._stages if stage.before_mix]
        after = [stage for stage in self._stages if not stage.before_mix]
        return [*before, DeferredMix(self._engine, rows, self.steps_per_epoch), *after]

    def _pinned(self) -> "Pipeline":
        """An equal pipeline that keeps the dataset as it is now, also in another process."""
        return _restored(type(self), self._arguments(), self._stages, Snapshot(self._unopened))

    @functools.cached_property
    def _unopened(self) -> _native.Pipeline:
        return self._engines_part()._engine if self._defers_mix() else self._engine

    def _reader(self) -> _native.Pipeline:
        """The engine's pipeline for whatever needs the dataset."""
        return self._snapshot.pipeline() if self._snapshot else self._unopened

    def _resumed_step(self, state: State) -> int:
        """The step that comes after a state, which must describe this pipeline's order."""
        return self._reader().resumed_step(state_json(state))

    @property
    def shapes(self) -> dict[str, FieldShape]:
        """The global batch's numeric arrays, before any function. No data is read."""
        shapes, *others = self.possible_shapes
        if others:
            raise SpecError(
                "with aspect_buckets the shapes differ from step to step; possible_shapes lists "
                "them all"
            )
        return shapes

    @property
    def possible_shapes(self) -> list[dict[str, FieldShape]]:
        """The `shapes` that a step may have: those of each aspect bucket in turn, or just one."""
        return [
            {name: FieldShape(tuple(shape), numpy_dtype(dtype)) for name, dtype, shape in shapes}
            for shapes in self._engine.shapes()
        ]

    @property
    def steps_per_epoch(self) -> int:
        """The steps in one epoch, the same on every host."""
        return self._reader().steps_per_epoch()

    def batch_at(self, step: int) -> Batch:
        """The global batch at any step, made directly."""
        parts = self._reader().batch_at(count(step, "step"), self._string_fields())
        stages = StageRunner(self._stages_for(np.arange(self.batch_size)))
        try:
            return stages(self._assembler()(parts))
        finally:
            _threads.close(*stages.pools)

    def samples_at(self, step: int) -> list[dict[str, Any]]:
        """For each valid slot at a step: its record, shard, offset and random `parameters`.

        A packed row has one entry for each of its segments.
        """
        engine = self._engine if self._defers_mix() else self._reader()
        return engine.samples_at(count(step, "step"))

    def state_at(self, step: int) -> State:
        """The state from which `load` continues with `step`, for runs that saved only that."""
        state: State = json.loads(self._reader().state_at(count(step, "step")))
        return state

    def __len__(self) -> int:
        """The steps in all epochs."""
        if self.epochs is None:
            raise TypeError("an endless pipeline has no length; see steps_per_epoch")
        return self.epochs * self.steps_per_epoch

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Pipeline):
            return NotImplemented
        return (self._engine.to_toml(), self._stages) == (other._engine.to_toml(), other._stages)

    def __hash__(self) -> int:
        return hash(self._engine.to_toml())

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (type(self), self._arguments(), self._stages, self._snapshot)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments().items())
        return f"Pipeline({arguments})" + "".join(f" | {stage!r}" for stage in self._stages)

    def _arguments(self) -> dict[str, Any]:
        return given(self) | {"fields": dict(self.fields)}

    def _assembler(self) -> Callable[["_native.BatchParts"], Batch]:
        return functools.partial(
            assemble, fields=self.fields, pipeline=self._engine, index_fields=self._index_fields()
        )

    def _index_fields(self) -> list[str]:
        """The arrays that hold -1 where a slot is not valid, since 0 would name something."""
        fields = self.fields.items()
        names = [name for name, it in fields if isinstance(it, RecordIndex | MixPartner)]
        return [*names, "targets"] if self.pack and self.pack.targets else names

    def _string_fields(self) -> list[str]:
        return [name for name, field in self.fields.items() if isinstance(field, Bytes)]


def _restored(
    cls: type[Pipeline],
    arguments: dict[str, Any],
    stages: tuple[PerBatch | PerSample, ...],
    snapshot: Snapshot | None = None,
) -> Pipeline:
    pipeline = cls(**arguments)
    vars(pipeline).update(_stages=stages, _snapshot=snapshot)
    if snapshot:
        vars(pipeline)["dataset"] = pipeline.dataset._seen_through(snapshot.records)
    return pipeline
