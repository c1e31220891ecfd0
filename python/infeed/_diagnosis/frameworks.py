"""Which framework a step uses. None is imported or started that the user has not."""

import sys
import weakref
from typing import Any

from .._jax_state import started_jax
from .host import Framework, Step, leaves, mapped


def first_step(step: Step, batch: Any) -> Framework:
    """Runs the step once, and tells its framework from what it took, gave and left behind."""
    earlier = weakref.WeakValueDictionary({id(it): it for it in _jax_arrays()})
    # The step may take values out of its batch.
    values, again = list(leaves(batch)), mapped(lambda it: it, batch)
    values += leaves(step(batch))
    jax, torch, keras = started_jax(), sys.modules.get("torch"), sys.modules.get("keras")
    made = [it for it in _jax_arrays() if id(it) not in earlier]
    given = [it for it in values if jax and isinstance(it, jax.Array)]
    has_tensors = torch is not None and any(map(torch.is_tensor, values))
    if jax and not (made or given or has_tensors):
        from .._jax_flops import of_call

        # A step that takes NumPy arrays and reads its loss leaves nothing behind.
        made = [jax.numpy.zeros(())] if of_call(lambda: step(again)) else []

    framework: Framework
    if made or given:
        from .jax_devices import Jax

        framework = Jax(made + given, donates=any(it.is_deleted() for it in given))
    elif not has_tensors and _runs_tensorflow(keras, values):
        from .tensorflow_devices import TensorFlow

        framework = TensorFlow()
    elif torch is not None:
        from .torch_devices import torch_framework

        framework = torch_framework(values)
    else:
        framework = Framework()
    framework.end_step()
    framework.finish()
    return framework


def _jax_arrays() -> list[Any]:
    return jax.live_arrays() if (jax := started_jax()) else []


def _runs_tensorflow(keras: Any, values: list[Any]) -> bool:
    if (tensorflow := sys.modules.get("tensorflow")) is None:
        return False
    is_backend = keras is not None and keras.backend.backend() == "tensorflow"
    return is_backend or any(isinstance(it, tensorflow.Tensor) for it in values)
