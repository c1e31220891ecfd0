"""Whether JAX holds devices in this process, told without importing it or making it take them."""

import sys
from typing import Any


def started_jax() -> Any:
    """The `jax` module if it has opened its devices, or else `None`."""
    # Every public way to ask would open them.
    bridge = sys.modules.get("jax._src.xla_bridge")
    return sys.modules["jax"] if bridge and bridge.backends_are_initialized() else None
