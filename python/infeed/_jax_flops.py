"""Counts the operations of the matrix products and convolutions in JAX's programs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jax.extend import core
from jax.interpreters import partial_eval


def of_program(jaxpr: Any) -> float:
    """Two operations for each multiply-add that a jaxpr's results depend on."""
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    return _of_equations(partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0])


def of_call(run: Callable[[], object]) -> float:
    """The same for all that JAX runs during a call.

    The call is made with real values, since tracing it would leave tracers in the user's state.
    """
    programs = []
    with core.take_current_trace() as outer:
        pass

    class Recorder(type(outer)):  # type: ignore[misc]
        def process_primitive(self, primitive: Any, values: Any, params: Any, /) -> Any:
            operands = [getattr(it, "shape", ()) for it in values]
            with core.set_current_trace(outer):
                result = outer.process_primitive(primitive, values, params)
            programs.append((primitive.name, operands, params, getattr(result, "shape", ())))
            return result

    with core.set_current_trace(Recorder()):
        run()
    return sum(_of_primitive(*it, of_program) for it in programs)


def _of_equations(jaxpr: Any) -> float:
    def of_equation(equation: Any) -> float:
        operands, results = (
            [getattr(it.aval, "shape", ()) for it in variables]
            for variables in (equation.invars, equation.outvars)
        )
        name, result = equation.primitive.name, next(iter(results), ())
        return _of_primitive(name, operands, equation.params, result, _of_equations)

    return sum(map(of_equation, jaxpr.eqns))


def _of_primitive(
    name: str,
    operands: Sequence[Sequence[int]],
    params: Mapping[str, Any],
    result: Sequence[int],
    of_inner: Callable[[Any], float],
) -> float:
    if name == "dot_general":
        (summed_axes, _), _ = params["dimension_numbers"]
        return 2.0 * math.prod(result) * math.prod(operands[0][axis] for axis in summed_axes)
    if name == "conv_general_dilated":
        kernel, outputs_axis = operands[1], params["dimension_numbers"].rhs_spec[0]
        # The gradient of a strided convolution spreads its input with zeros, which are free.
        terms = math.prod(kernel) / max(kernel[outputs_axis], 1) / math.prod(params["lhs_dilation"])
        return 2.0 * math.prod(result) * terms
    inner = list(map(of_inner, core.jaxprs_in_params(params)))
    if name == "cond":
        return max(inner)
    return sum(inner) * _repeats(name, params)


def _repeats(name: str, params: Mapping[str, Any]) -> int:
    """How often an inner program runs. For a `while` nobody knows, and it counts once."""
    if name == "scan":
        return int(params["length"])
    if name == "xla_pmap":
        return int(params["global_axis_size"])
    if name == "shard_map":
        sizes = params["mesh"].shape
        return math.prod(int(sizes[axis]) for axis in params.get("manual_axes", sizes))
    if name == "pallas_call":
        return math.prod(it for it in params["grid_mapping"].grid if isinstance(it, int))
    return 1
