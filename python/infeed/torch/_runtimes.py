"""What `torch.distributed`, PyTorch/XLA, Accelerate and Lightning know of this process.

The last three are asked only if the program has imported them.
"""

import itertools
import os
import sys
import traceback
from typing import Any, NamedTuple

import torch

_LIGHTNING = "lightning", "pytorch_lightning", "lightning_fabric"


class Rank(NamedTuple):
    """This process's place among several."""

    number: int
    world_size: int
    is_spmd: bool = False
    """Whether they are the hosts of PyTorch/XLA's SPMD mode, in which each tensor is global."""
    process: int | None = None
    """The process whose group says so, if it is `torch.distributed` that does."""


def running_xla() -> Any:
    """`torch_xla`, if its runtime runs. Starting it would stop a program from launching later."""
    xla = sys.modules.get("torch_xla")
    return xla if xla and xla._XLAC._xla_runtime_is_initialized() else None


def current_rank() -> Rank | None:
    """`None` unless a runtime knows of several ranks, so that the engine can notice a launcher."""
    xla, rank = running_xla(), Rank(0, 1)
    # SPMD comes first, since its programs also start a process group for their checkpoints.
    if xla and xla.runtime.is_spmd():
        rank = Rank(xla.runtime.process_index(), xla.runtime.process_count(), is_spmd=True)
    elif torch.distributed.is_available() and torch.distributed.is_initialized():
        # Ranks that share a model's layers must share their batches too.
        if (mesh := _lightning_mesh()) is not None:
            data = mesh["data_parallel"]
            return Rank(data.get_local_rank(), data.size(), process=os.getpid())
        rank = Rank(
            torch.distributed.get_rank(), torch.distributed.get_world_size(), process=os.getpid()
        )
    elif xla:
        rank = Rank(xla.runtime.global_ordinal(), xla.runtime.world_size())
    return rank if rank.world_size > 1 else None


def _lightning_mesh() -> Any:
    """The device mesh of `ModelParallelStrategy`, if the present call comes from such a trainer."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        name = frame.f_globals.get("__name__", "")
        if name.startswith(_LIGHTNING) and name.endswith(".trainer.trainer"):
            strategy = getattr(frame.f_locals.get("self"), "strategy", None)
            return getattr(strategy, "_device_mesh", None)
    return None


def accelerate_wrapper(loader: object) -> Any:
    """What `Accelerator.prepare` made of a PyTorch `DataLoader` around `loader`, while it runs."""
    state = sys.modules.get("accelerate.state")
    active = state and state.GradientState().active_dataloader
    dataset = getattr(active, "dataset", None)
    # Without `dispatch_batches`, there is one more layer, which keeps every n-th item.
    return active if dataset is loader or getattr(dataset, "dataset", None) is loader else None


def calling_lightning_modules() -> set[str]:
    """The last names of Lightning's modules that the present call comes from, as `fit_loop`."""
    frames = traceback.walk_stack(sys._getframe())
    names = [frame.f_globals.get("__name__", "").split(".") for frame, _ in frames]
    # Only the nearest callers, since validation runs inside the loop that fits.
    nearest = itertools.dropwhile(lambda name: name[0] == "infeed", names)
    return {name[-1] for name in itertools.islice(nearest, 2) if name[0] in _LIGHTNING}


def pass_to_xla_trainer(error: Exception) -> bool:
    """If `MpDeviceLoader`'s thread is the caller, has the error raised after the batches so far.

    That thread lets no exception through. It has a queue for them, which it offers to nobody.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "torch_xla.distributed.parallel_loader":
            errors = getattr(frame.f_locals.get("self"), "_exception_queue", None)
            if errors is not None:
                errors.put(error)
                return True
    return False
