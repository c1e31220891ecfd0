"""A replacement for PyTorch's `DataLoader`, on CPUs, GPUs and PyTorch/XLA."""

from ._loader import DataLoader

__all__ = ["DataLoader"]

DataLoader.__module__ = __name__
