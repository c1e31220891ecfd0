"""TensorFlow, as Keras's backend or by itself."""

import sys
from collections.abc import Callable
from typing import Any

from .host import Framework, random_matrix


class TensorFlow(Framework):
    """Its GPUs if it has any. It keeps no count of an eager call's operations."""

    def __init__(self) -> None:
        super().__init__()
        self._tf: Any = sys.modules["tensorflow"]
        config = self._tf.config
        if gpus := config.get_visible_devices("GPU"):
            # Without a strategy, only the first is used.
            gpus = gpus[: self._tf.distribute.get_strategy().num_replicas_in_sync]
            self.platform = "cuda"
            self.kind = config.experimental.get_device_details(gpus[0]).get("device_name", "GPU")
            self.ordinals = [int(it.name.rpartition(":")[2]) for it in gpus]

    def finish(self) -> None:
        """Waits for all the work that has been queued."""
        self._tf.test.experimental.sync_devices()

    def _matrix_power(self, side: int, products: int) -> Callable[[], object]:
        dtype = "float32" if self.platform == "cpu" else "bfloat16"
        matrix = self._tf.cast(random_matrix(side), dtype)

        def power() -> None:
            result = matrix
            for _ in range(products):
                result = result @ matrix
            self.finish()

        return power
