"""A float32 vector type for Numba.

Numba's loop vectoriser cannot keep a block of a matrix product in registers, and BLAS brings threads of its own.
With this type a kernel says what is a vector, and LLVM maps it to the processor at hand. Vectors take ``+``, ``-``
and ``*`` with each other and with scalars. Arrays are addressed by flat position, without bounds checks.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

__all__ = ["WIDTH", "add_to", "cos_sin", "decay", "load", "load_pairs", "maximum", "store", "zero"]

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
# Two registers: four such vectors are the eight independent chains that keep two FMA units busy.
WIDTH = 32 if "+avx512f" in _FEATURES else 16 if "+avx" in _FEATURES else 8

_SINGLES = ir.VectorType(ir.FloatType(), WIDTH)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_Typed = tuple[Any, Callable[..., Any]]  # what an intrinsic returns: its signature and its code generator


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{WIDTH}")


_vector = _VectorType()
register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _SINGLES))


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: ir.Type) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _pick(builder: Any, source: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(source, source, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), list(lanes)))


@intrinsic
def zero(typing: Any) -> _Typed:
    """Return a vector of zeros."""
    return _vector(), lambda *_: ir.Constant(_SINGLES, None)


@intrinsic
def load(typing: Any, array: Any, position: Any) -> _Typed:
    """Read ``WIDTH`` values of a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _SINGLES), align=4)

    return _vector(array, types.intp), generate


@intrinsic
def load_pairs(typing: Any, array: Any, position: Any) -> _Typed:
    """Read ``WIDTH`` pairs of a float32 array, as a vector of first members and a vector of second members."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = ir.VectorType(ir.FloatType(), 2 * WIDTH)
        both = builder.load(_address(context, builder, signature, args, pairs), align=4)
        halves = [_pick(builder, both, range(member, 2 * WIDTH, 2)) for member in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_vector, 2)(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, position: Any, value: Any) -> _Typed:
    """Write a vector to a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, _SINGLES), align=4)

    return types.none(array, types.intp, _vector), generate


@intrinsic
def add_to(typing: Any, array: Any, position: Any, value: Any) -> _Typed:
    """Add a vector to a float64 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, _DOUBLES)
        builder.store(builder.fadd(builder.load(address, align=8), builder.fpext(args[2], _DOUBLES)), address, align=8)

    return types.none(array, types.intp, _vector), generate


@intrinsic
def _rint(typing: Any, value: Any) -> _Typed:
    """Round to the nearest integers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_SINGLES, [_SINGLES])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.rint.v{WIDTH}f32"), args)

    return _vector(_vector), generate


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> _Typed:
    """Return the larger in each lane."""
    return _vector(_vector, _vector), lambda _, builder, __, args: builder.select(
        builder.fcmp_ordered(">", *args), *args
    )


@intrinsic
def _two_to(typing: Any, value: Any) -> _Typed:
    """Return 2ⁿ for whole numbers from −126 to 127, and 0 for −127."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(32), WIDTH)
        exponents = builder.add(builder.fptosi(args[0], integers), ir.Constant(integers, [127] * WIDTH))
        return builder.bitcast(builder.shl(exponents, ir.Constant(integers, [23] * WIDTH)), _SINGLES)

    return _vector(_vector), generate


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = []
        for kind, value in zip(signature.args, args, strict=True):
            if kind != _vector:
                scalar = context.cast(builder, value, kind, types.float32)
                first = builder.insert_element(ir.Constant(_SINGLES, None), scalar, ir.IntType(32)(0))
                value = _pick(builder, first, [0] * WIDTH)
            operands.append(value)
        return getattr(builder, instruction)(*operands, flags=["contract"])  # a product and a sum may fuse

    apply = intrinsic(lambda typing, left, right: (_vector(left, right), generate))
    overload(operation)(
        lambda left, right: (lambda left, right: apply(left, right)) if _vector in (left, right) else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@njit(forceinline=True)
def cos_sin(turns: Any) -> tuple[Any, Any]:
    """Return cos and sin of 2π turns by minimax polynomials on half a turn either way, to about 1e-6."""
    r = turns - _rint(turns)
    q = r * r
    cos = 1.0 + q * (-19.7390496 + q * (64.9302791 + q * (-85.2868525 + q * (58.8525493 + q * -21.1626016))))
    sin = r * (
        6.28318282 + q * (-41.3414214 + q * (81.5961839 + q * (-76.5801006 + q * (41.2053954 + q * -12.2712631))))
    )
    return cos, sin


@njit(forceinline=True)
def decay(gap: Any) -> Any:
    """Return exp(−gap) to about 2e-7, by a minimax polynomial for 2ʳ. A gap below 0, from rounding, counts as 0."""
    power = maximum(maximum(gap, zero()) * -1.44269504, zero() - 127.0)
    whole = _rint(power)
    r = power - whole
    return _two_to(whole) * (
        1.0 + r * (0.693146978 + r * (0.240222421 + r * (0.0555073374 + r * (0.00967151289 + r * 0.00132647271))))
    )
