"""The PyTorch adapter."""

import os
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from .._adapter import Adapter, EpochIterator
from .._batch import Batch, State, with_fields
from .._errors import SpecError, warn
from .._loader import Loader
from .._pipeline import Pipeline
from .._placement import Placement
from .._rows import kept_rows
from .._spec import count, counts
from .._threads import ThreadPool
from ._runtimes import (
    Rank,
    accelerate_wrapper,
    calling_lightning_modules,
    current_rank,
    pass_to_xla_trainer,
    running_xla,
)
from ._sampler import EpochSampler
from ._tensors import Uploader, as_tensor, uploader_for


class DataLoader(Adapter, torch.utils.data.IterableDataset):  # type: ignore[misc]
    """An iterable of batches of tensors. Each pass over it is a new epoch.

    Unlike with PyTorch's, **the pipeline's `batch_size` counts the samples of all ranks**. Each
    rank loads its own slice, and all run the same number of steps. Give it to Lightning and
    Accelerate as it is, without PyTorch's `DataLoader` around it.

    A batch holds each numeric field, and `valid`, as a tensor; `Bytes` fields are lists.

    Args:
        pipeline: What to load.
        fields: Yields tuples of these fields in place of dicts, for `for x, y in loader`. Unless
            `"valid"` is among them, padded and masked rows are cut off.
        device: Where to put the tensors, ahead of the trainer. By default they stay on the host,
            and nothing is copied.
        ahead: How many batches wait on the device.
        **options: Those of `Pipeline.load`. `host` defaults to the rank and world size of
            `torch.distributed`, or else of PyTorch/XLA.
    """

    batch_sampler = None
    """Lightning reads this from whatever has a `sampler`."""

    def __init__(
        self,
        pipeline: Pipeline,
        fields: Sequence[str] | None = None,
        *,
        device: Any = None,
        ahead: int = 2,
        **options: Any,
    ) -> None:
        self._process: int | None = None
        self._thread = threading.get_ident()
        self._unseen_error: Exception | None = None
        # The epoch that a trainer last announced, and the one that it got for that.
        self._trainers_epoch, self._given_epoch = 0, -1
        self._has_joined_late = False
        super().__init__(pipeline, options)
        if isinstance(fields, str):
            raise SpecError(f"fields takes a list of names, such as [{fields!r}]")
        self._names = fields and tuple(fields)
        self._ahead = max(count(ahead, "ahead"), 1)
        self.device = None if device is None else torch.device(device)
        # GPU 0 may only mean that this rank has yet to choose its own.
        if torch.cuda.is_initialized() and torch.cuda.current_device() > 0:
            self._choose_gpu()
        self._uploader: Uploader | None = None
        self._rank: Rank | None = None
        self._is_dispatched = False
        self._prepare_for_workers()
        self._host()  # Refuses now what is known now.
        _LOADERS.add(self)

    @property
    def dataset(self) -> Any:
        """The pipeline's dataset, whose `len` counts the records of all ranks."""
        return self.pipeline.dataset

    @property
    def sampler(self) -> Any:
        """Lets a trainer announce its epoch with `sampler.set_epoch`, as Lightning does.

        When Lightning counts from 0 again, as in a second `fit` or `predict`, it gets new epochs.
        For any other caller, this is the loader's own `set_epoch`.
        """
        return vars(self).get("sampler", EpochSampler(self._announce))

    @sampler.setter
    def sampler(self, sampler: Any) -> None:
        self.__dict__["sampler"] = sampler

    def __iter__(self) -> Iterator[Any]:
        self._raise_unseen_error()
        worker = torch.utils.data.get_worker_info()
        # The engine has threads of its own, so one worker loads all and the others nothing.
        return iter(()) if worker and worker.id > 0 else _Iterator(self)

    def __len__(self) -> int:
        """The steps in one epoch, the same on every rank."""
        self._raise_unseen_error()
        return super().__len__()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch. A state just loaded in that epoch keeps its place."""
        self._raise_unseen_error()
        # Accelerate's wrapper counts from 0 even after a resume.
        if accelerate_wrapper(self) is not None:
            self._follow_trainer(epoch, may_go_back=False)
        else:
            super().set_epoch(epoch)

    def state_dict(self) -> State:
        """The state after the last batch handed out, ready for JSON."""
        self._raise_unseen_error()
        return super().state_dict()

    def _announce(self, epoch: int) -> None:
        if callers := calling_lightning_modules():
            self._follow_trainer(epoch, may_go_back="fit_loop" in callers)
        else:
            self.set_epoch(epoch)

    def _follow_trainer(self, epoch: int, may_go_back: bool) -> None:
        """Moves to a trainer's epoch; to a used one only if it went back to a checkpoint."""
        self._raise_unseen_error()
        epoch, given = count(epoch, "epoch"), self._given_epoch
        # A trainer's pass counts even if it was cut short. Anyone else's may have been a peek.
        unused = max(min(self.epoch, given + 1), self._next_step() // self._steps)
        has_run = self.epoch > given and 0 < epoch <= self._trainers_epoch
        self._has_joined_late |= given < 0 and epoch > unused
        given = epoch if may_go_back and has_run else max(epoch, unused)
        self._move_to_epoch(given)
        self._trainers_epoch, self._given_epoch = epoch, given

    def _raise_unseen_error(self) -> None:
        """Raises what a pass raised on a wrapper's thread, which may have ended in silence."""
        if self._unseen_error and threading.get_ident() == self._thread:
            error, self._unseen_error = self._unseen_error, None
            raise error

    def _open(self, step: int) -> Loader:
        if self.device and torch.utils.data.get_worker_info():
            raise SpecError("a DataLoader's workers cannot use a device; leave device= out")
        self._prepare_for_workers()
        self._choose_gpu()
        self._warn_of_a_lost_cache()
        self._warn_of_an_ended_group()
        if self._is_dispatched:
            warn(
                "Accelerate gives each rank a whole batch, because PyTorch's DataLoader wraps this "
                "one; give infeed's own to prepare()"
            )
        if 0 <= self._given_epoch < step // self._steps:
            self._count_a_further_pass(step // self._steps)
        if self.device is not None:
            self._uploader = uploader_for(self.device)
        stages = [self._to_device] if self._uploader else []
        # With contiguous slices, the later ranks would often be left with no rows at all.
        placement = Placement(
            spreads_remainder=self._hides_valid() and not self._needs_fixed_shapes()
        )
        return self._load(step, stages, self._ahead, placement, host=self._host())

    def _count_a_further_pass(self, epoch: int) -> None:
        """Beside a longer loader, Lightning starts several passes in an epoch and announces one."""
        if "combined_loader" not in calling_lightning_modules():
            return
        self._given_epoch = epoch
        if self._has_joined_late:
            self._has_joined_late = False
            warn(
                "this loader started at the trainer's epoch, but Lightning makes several passes "
                "over it in each, so earlier ones will repeat; give it epoch= with their number"
            )

    def _warn_of_a_lost_cache(self) -> None:
        is_new_worker = torch.utils.data.get_worker_info() and self._loader is None
        if is_new_worker and self._options.get("cache") and self.epoch == 1:
            warn(
                "this worker process is new, so its cache is empty, and will be lost with it; give "
                "PyTorch's DataLoader persistent_workers=True, or no workers"
            )

    def _warn_of_an_ended_group(self) -> None:
        rank = self._rank
        if rank is None or rank.world_size == 1 or self._options.get("host"):
            return
        if rank.process == os.getpid() and current_rank() is None:
            warn(
                f"the process group has ended, and this loader still gives rank {rank.number}'s "
                f"slice, one of {rank.world_size}; for all data, make a new one with host=(0, 1)"
            )

    def _choose_gpu(self) -> None:
        if self.device == torch.device("cuda"):
            self.device = torch.device("cuda", torch.cuda.current_device())

    def _host(self) -> tuple[int, ...] | None:
        """The slice of each batch to load."""
        host, rank = counts(self._options.get("host"), "host", "index, count"), self._rank
        if self._is_dispatched:
            return 0, 1
        if rank is None or not rank.is_spmd:
            return host or (rank and rank[:2])
        if self._is_on_xla() and host in (None, (0, 1)):
            return 0, 1
        if self._is_on_xla() or host is None:
            raise SpecError(
                "under SPMD, PyTorch/XLA takes each tensor as the global batch, so "
                f"{rank.world_size} hosts that each load a slice would lose most of the data. Pass "
                "host=(0, 1) to load the whole batch on every host. Or leave device= out, pass "
                "host=(xr.process_index(), xr.process_count()), and give MpDeviceLoader an "
                'input_sharding with a ShardingSpec(..., minibatch=True) for "valid" and each field'
            )
        return host

    def _is_on_xla(self) -> bool:
        return self.device is not None and self.device.type == "xla"

    def _needs_fixed_shapes(self) -> bool:
        return self._is_on_xla() or (self.device is None and running_xla() is not None)

    def _hides_valid(self) -> bool:
        """Whether the trainer's loop cannot see `valid`."""
        return bool(self._names) and "valid" not in self._names

    def _tensors(self, batch: Batch) -> dict[str, Any]:
        """The fields that the trainer gets, on the host."""
        fields = {name: batch[name] for name in self._names or [*batch, "valid"]}
        if self._hides_valid() and not (valid := np.asarray(batch.valid, bool)).all():
            fields = self._without_padding(fields, valid)
        return {name: as_tensor(it) for name, it in fields.items()}

    def _without_padding(self, fields: dict[str, Any], valid: Any) -> dict[str, Any]:
        way_out = 'add "valid" to the fields, and leave the rows where it is false out of the loss'
        if self._needs_fixed_shapes():
            warn(
                "a batch has padded or masked rows, which are all zeros. They are not cut off, "
                f"since PyTorch/XLA needs fixed shapes; {way_out}"
            )
            return fields
        if not valid.any():
            warn(
                "a batch has too few valid samples for all ranks, so this one gets no rows, and a "
                f"mean over them is NaN; sum the loss, or {way_out}"
            )
        return {name: kept_rows(name, it, valid) for name, it in fields.items()}

    def _to_device(self, batch: Batch, _: ThreadPool) -> Batch:
        assert self._uploader
        return with_fields(batch, self._uploader.upload(self._tensors(batch)))

    def _item(self, batch: Batch) -> Any:
        if self._uploader:
            self._uploader.hand_over(batch)
        else:
            batch = with_fields(batch, self._tensors(batch))
        return tuple(batch[name] for name in self._names) if self._names else batch

    def _position(self) -> Any:
        """The cursor, in memory that this process shares with its workers but no other rank."""
        if self._process != os.getpid() and not torch.utils.data.get_worker_info():
            cursor = torch.tensor([int(step) for step in self._cursor], device="cpu")
            self._cursor, self._process = cursor.share_memory_(), os.getpid()
        return self._cursor

    def _prepare_for_workers(self) -> None:
        """Learns what a worker could not: whose cursor it moves, and whom it serves."""
        if not torch.utils.data.get_worker_info():
            self._position()
            self._learn_rank()
            self._is_dispatched = self._rank is not None and accelerate_wrapper(self) is not None

    def _learn_rank(self) -> None:
        rank, known = current_rank(), self._rank
        # Replicas may be threads, as on TPU v2 and v3. Any other thread then gives a wrong number.
        if rank and known and threading.get_ident() != self._thread:
            rank = known if rank._replace(number=known.number) == known else rank
        self._rank = rank or known

    def __getstate__(self) -> dict[str, Any]:
        self._prepare_for_workers()
        return super().__getstate__() | {"_uploader": None, "_unseen_error": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _process=None, _thread=threading.get_ident())
        _LOADERS.add(self)


class _Iterator(EpochIterator[Any]):
    def __init__(self, loader: DataLoader) -> None:
        super().__init__(loader, loader._item)
        self._owner = loader

    def __next__(self) -> Any:
        if self._loader is not None and self._owner._is_on_xla():
            sys.modules["torch_xla"].sync()
        try:
            return super().__next__()
        except StopIteration:
            raise
        except Exception as error:
            if pass_to_xla_trainer(error):
                raise StopIteration from None
            if threading.get_ident() != self._owner._thread:
                self._owner._unseen_error = error
            raise


def _prepare_all_for_workers() -> None:
    for loader in list(_LOADERS):
        loader._prepare_for_workers()


_LOADERS: "weakref.WeakSet[DataLoader]" = weakref.WeakSet()
os.register_at_fork(before=_prepare_all_for_workers)
