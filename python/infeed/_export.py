"""JAX functions to step folders, and their trained state back."""

import contextlib
import json
import pathlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np

from . import _jax_flops, _safetensors
from ._arrays import holds_numbers
from ._batch import Batch
from ._errors import SEVERAL_SHAPES, SpecError
from ._jax_state import started_jax
from ._pipeline import Pipeline
from ._spec import Path

_State = TypeVar("_State")
_MANIFEST_VERSION = 1


def export_step(
    function: Callable[[_State, Batch], tuple[_State, Any]],
    state: _State,
    batch: Pipeline | Mapping[str, Any],
    folder: Path,
    *,
    platform: str | None = None,
    flops: float | None = None,
) -> None:
    """Writes a training function and its state as a step's folder, for the Rust feeder.

    Args:
        function: `function(state, batch) -> (new_state, metrics)`, written for one device and the
            whole batch. `metrics` is a dict of small arrays, or one array, which is called `loss`.
        state: A pytree of arrays, numbers and random keys. The new state must be of the same form.
        batch: The pipeline that will feed the step, or a dict of arrays or `jax.ShapeDtypeStruct`s.
            The function also gets `valid`.
        folder: Where to write. It is created if need be, and an earlier step there is replaced.
        platform: `"cpu"`, `"cuda"` or `"tpu"`: what to lower for, if not JAX's own backend. If
            JAX has not opened its devices yet, they are then left free for a `Feeder`.
        flops: The operations in one step, for MXU utilisation, in place of the count of its
            matrix products and convolutions.
    """
    with _devices_left_free() if platform and not started_jax() else contextlib.nullcontext():
        _export(function, state, batch, folder, platform, flops)


@contextlib.contextmanager
def _devices_left_free() -> Iterator[None]:
    """Lowering needs some backend, and JAX would open them all, so it gets only the CPU's."""
    platforms = jax.config.values["jax_platforms"]
    jax.config.update("jax_platforms", "cpu")
    try:
        yield
    finally:
        jax.extend.backend.clear_backends()
        jax.config.update("jax_platforms", platforms)


def _export(
    function: Callable[[_State, Batch], tuple[_State, Any]],
    state: _State,
    batch: Pipeline | Mapping[str, Any],
    folder: Path,
    platform: str | None,
    flops: float | None,
) -> None:
    leaves = {name: jnp.asarray(leaf) for name, leaf in _named(state, "state").items()}
    stored = {name: np.asarray(_key_data(leaf)) for name, leaf in leaves.items()}
    inputs = _inputs(batch)
    structure = jax.tree.structure(state)
    metric_shapes: dict[str, Any] = {}

    def flat_step(*arguments: jax.Array) -> tuple[jax.Array, ...]:
        old = [_like(leaf, it) for leaf, it in zip(leaves.values(), arguments, strict=False)]
        fields = Batch(zip(inputs, arguments[len(leaves) :], strict=True))
        fields.valid = fields["valid"]
        result = function(jax.tree.unflatten(structure, old), fields)
        if not isinstance(result, tuple) or len(result) != 2:
            raise SpecError("the step's function must return (new_state, metrics)")
        new = {name: jnp.asarray(leaf) for name, leaf in _named(result[0], "state").items()}
        _check_same(leaves, new, "the function's new state")
        metrics = {name: jnp.asarray(it) for name, it in _named(result[1], "loss").items()}
        metric_shapes.update({name: _abstract(it) for name, it in metrics.items()})
        return *(_key_data(new[name]) for name in leaves), *metrics.values()

    traced = jax.jit(flat_step, keep_unused=True).trace(
        *map(_abstract, stored.values()), *inputs.values()
    )
    program = traced.lower(lowering_platforms=(platform,) if platform else None).as_text()
    manifest: dict[str, Any] = {
        "version": _MANIFEST_VERSION,
        "state": list(stored),
        "inputs": _described(inputs),
        "metrics": _described(metric_shapes),
    }
    if flops is not None:
        manifest["flops"] = float(flops)
    elif counted := _jax_flops.of_program(traced.jaxpr):
        manifest["flops"] = counted

    path = pathlib.Path(folder)
    path.mkdir(parents=True, exist_ok=True)
    # The manifest goes first and comes last, so that half a folder is never taken for a step.
    (path / "step.json").unlink(missing_ok=True)
    _safetensors.save(path / "state.safetensors", stored)
    (path / "step.mlir").write_text(program, encoding="utf-8")
    (path / "step.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def load_state(folder: Path, like: _State) -> _State:
    """The state in a step's folder, as a pytree of the form of `like`, the state once exported."""
    path = pathlib.Path(folder, "state.safetensors")
    stored = _safetensors.load(path)
    leaves = {name: jnp.asarray(leaf) for name, leaf in _named(like, "state").items()}
    _check_same({name: _key_data(leaf) for name, leaf in leaves.items()}, stored, str(path))
    values = [_like(leaf, jnp.asarray(stored[name])) for name, leaf in leaves.items()]
    restored: _State = jax.tree.unflatten(jax.tree.structure(like), values)
    return restored


def _named(tree: Any, whole: str) -> dict[str, Any]:
    """A pytree's leaves by path, such as `params/dense/kernel`. A lone leaf is called `whole`."""
    named = {}
    for path, leaf in jax.tree_util.tree_leaves_with_path(tree):
        name = "/".join(map(_key_name, path)) or whole
        if name in named:
            raise SpecError(f"two arrays are both called {name!r}; rename one")
        named[name] = leaf
    return named


def _key_name(key: Any) -> str:
    """What `keystr(simple=True)` gives from JAX 0.5.1 on."""
    return str(next((getattr(key, it) for it in ("key", "idx", "name") if hasattr(key, it)), key))


def _inputs(batch: Pipeline | Mapping[str, Any]) -> dict[str, Any]:
    fields: Mapping[str, Any]
    if isinstance(batch, Pipeline):
        if len(batch.possible_shapes) > 1:
            raise SpecError(SEVERAL_SHAPES)
        fields = batch.batch_at(0) if batch._stages else batch.shapes
    else:
        fields = batch
    inputs = {name: _abstract(it) for name, it in fields.items() if holds_numbers(it)}
    if not inputs or not all(it.shape for it in inputs.values()):
        raise SpecError("a step needs at least one numeric field, and each with an axis of samples")
    samples = next(iter(inputs.values())).shape[0]
    return inputs | {"valid": _abstract(np.ones(samples, bool))}


def _abstract(array: Any) -> Any:
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    return jax.ShapeDtypeStruct(array.shape, dtype)  # type: ignore[no-untyped-call, unused-ignore]


def _described(arrays: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"name": name, "dtype": _safetensors.checked_dtype(name, it.dtype), "shape": it.shape}
        for name, it in arrays.items()
    ]


def _is_key(array: jax.Array) -> bool:
    return bool(jnp.issubdtype(array.dtype, jax.dtypes.prng_key))


def _key_data(array: jax.Array) -> jax.Array:
    return jax.random.key_data(array) if _is_key(array) else array


def _like(model: jax.Array, data: jax.Array) -> jax.Array:
    """The reverse of `_key_data`."""
    return (
        jax.random.wrap_key_data(data, impl=jax.random.key_impl(model)) if _is_key(model) else data
    )


def _check_same(expected: Mapping[str, Any], found: Mapping[str, Any], what: str) -> None:
    def form(arrays: Mapping[str, Any], name: str) -> str:
        return f"{arrays[name].dtype}{list(arrays[name].shape)}" if name in arrays else "absent"

    for name in [*expected, *found]:
        if form(expected, name) != form(found, name):
            raise SpecError(
                f"{name!r} is {form(expected, name)} in the state given but {form(found, name)} in "
                f"{what}; a step's state must keep its names, types and shapes"
            )
