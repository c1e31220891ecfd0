"""Loading and converting on a Ray cluster, for hosts with too few cores of their own.

    ray.init("auto")
    with infeed.ray.Workers(8, num_cpus=16) as workers:
        for batch in infeed.ray.attach(train, workers).load():
            ...

It needs the extra `infeed[ray]`. Every node needs the same release of infeed, and the data under
the same paths.
"""

try:
    import ray  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "ray":
        raise
    message = "infeed.ray needs Ray: pip install 'infeed[ray]'"
    raise ModuleNotFoundError(message, name="ray") from None

from ._converting import convert
from ._loading import attach
from ._workers import Workers

__all__ = ["Workers", "attach", "convert"]
