"""Traces a function for any batch size and length, and writes its jaxpr into a graph."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.extend import core

from mscl_jax.core.types import PyTree
from mscl_jax.lowering import arrays, elementwise, fused, products
from mscl_jax.lowering.graph import Graph, Value
from mscl_jax.lowering.operands import Operand, Sizes, Step, unsupported

_RULES: dict[str, Callable[[Step], Any]] = {**elementwise.RULES, **arrays.RULES, **products.RULES}
_CALLS = {"jit", "closed_call", "remat2", "checkpoint", "custom_jvp_call", "custom_vjp_call"}
_REARRANGING = {"reshape", "slice", "squeeze", "transpose", "convert_element_type", "unstack"}


def lower(
    function: Callable[..., Sequence[jax.Array]],
    params: PyTree,
    is_roundable: PyTree,
    inputs: Sequence[Value],
    axes: Sequence[str | int],
) -> list[Value]:
    """The outputs of `function(params, *inputs)`. Each input has these `axes`.

    `is_roundable` marks the parameters that an 8-bit export may round.
    """
    graph, shape = inputs[0].graph, jax.export.symbolic_shape(", ".join(map(str, axes)))
    types = [jax.dtypes.canonicalize_dtype(value.dtype) for value in inputs]
    try:
        with nn.intercept_methods(fused.keeping_norms_whole):
            traced = jax.make_jaxpr(function)(
                params, *(jax.ShapeDtypeStruct(shape, t) for t in types)
            )
    except (TypeError, ValueError, IndexError, jax.errors.InconclusiveDimensionOperation) as error:
        cause = str(error).splitlines()[0]
        raise unsupported(f"a batch's size or length as a fixed number ({cause})") from error
    named = {name: inputs[0].size(at) for at, name in enumerate(axes) if isinstance(name, str)}
    weights = map(_known, jax.tree.leaves(params), jax.tree.leaves(is_roundable))
    writer = _Writer(graph, Sizes(graph, named))
    outputs = writer.run(traced, [*weights, *(Operand(value, tuple(shape)) for value in inputs)])
    return writer.step(outputs, traced.jaxpr.outvars, {}, traced.jaxpr.outvars).inputs


def _known(values: Any, is_roundable: bool = False) -> Operand:
    return Operand(array := np.asarray(values), array.shape, is_roundable)


def _needed(jaxpr: core.Jaxpr) -> list[core.JaxprEqn]:
    wanted, kept = set(map(id, jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if wanted.intersection(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            kept.append(equation)
    return kept[::-1]


class _Writer:
    def __init__(self, graph: Graph, sizes: Sizes) -> None:
        self._graph, self._sizes = graph, sizes

    def run(self, closed: Any, arguments: Sequence[Operand]) -> list[Operand]:
        jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", [])
        given = [*map(_known, constants), *arguments]
        found = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(variable: Any) -> Operand:
            if isinstance(variable, core.Literal):
                return _known(np.asarray(variable.val, getattr(variable.aval, "dtype", None)))
            return found[variable]

        for equation in _needed(jaxpr):
            results = self._apply(equation, list(map(read, equation.invars)))
            found.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def step(self, operands: list[Operand], inputs: Any, params: Any, outputs: Any) -> Step:
        shapes, first = [variable.aval.shape for variable in inputs], outputs[0].aval
        return Step(self._graph, self._sizes, operands, shapes, params, first.shape, first.dtype)

    def _apply(self, equation: Any, operands: list[Operand]) -> list[Operand]:
        name, params = equation.primitive.name, equation.params
        rule = fused.RULES.get(params["name"]) if name == "jit" else _RULES.get(name)
        variables = [*equation.invars, *equation.outvars]
        sizes: Any = [params.get("dim"), *(size for v in variables for size in v.aval.shape)]
        is_fixed = not any(map(jax.export.is_symbolic_dim, sizes))
        is_known = is_fixed and all(operand.known is not None for operand in operands)
        if name in _CALLS and (is_known or not rule):
            return self.run(params.get("jaxpr") or params["call_jaxpr"], operands)
        if name == "scan":
            return self._unrolled(equation, operands)
        if is_known:
            return _folded(equation, operands)
        if not rule:
            raise unsupported(f"the operation {name}")
        made = rule(self.step(operands, equation.invars, params, equation.outvars))
        results = zip(made if isinstance(made, list) else [made], equation.outvars, strict=True)
        return [r if isinstance(r, Operand) else Operand(r, v.aval.shape) for r, v in results]

    def _unrolled(self, equation: Any, operands: list[Operand]) -> list[Operand]:
        params = equation.params
        if jax.export.is_symbolic_dim(params["length"]):
            raise unsupported("the operation scan over a text's tokens or a batch's texts")
        fixed, carried = params["num_consts"], params["num_carry"]
        given = self.step(operands, equation.invars, params, equation.outvars)
        body = params["jaxpr"]

        def sliced(index: int, turn: int) -> Operand:
            if (weight := given.weight(index)) is not None:
                return _known(weight[turn], operands[index].is_roundable)
            return Operand(given.whole(index).take(turn), given.shapes[index][1:])

        carry, turns = operands[fixed : fixed + carried], {}
        for turn in range(params["length"])[:: -1 if params["reverse"] else 1]:
            slices = [sliced(index, turn) for index in range(fixed + carried, len(operands))]
            results = self.run(body, [*operands[:fixed], *carry, *slices])
            carry, outputs = results[:carried], body.jaxpr.outvars
            turns[turn] = self.step(results, outputs, {}, outputs).inputs[carried:]
        columns = zip(*(turns[turn] for turn in sorted(turns)), strict=True)
        stacks = (self._graph.concatenate([part[None] for part in column]) for column in columns)
        shapes = (variable.aval.shape for variable in equation.outvars[carried:])
        return [*carry, *map(Operand, stacks, shapes)]


def _folded(equation: Any, operands: list[Operand]) -> list[Operand]:
    """What depends on the weights alone is computed now."""
    primitive = equation.primitive
    results = primitive.bind(*(operand.known for operand in operands), **equation.params)
    is_roundable = primitive.name in _REARRANGING and operands[0].is_roundable
    return [_known(r, is_roundable) for r in (results if primitive.multiple_results else [results])]
