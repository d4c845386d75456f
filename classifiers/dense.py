"""A network's forward pass, a few rows at a time through all layers, within the first cache.

Every row goes through the same operations, so its result does not depend on the other rows.
"""

from itertools import pairwise
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy import float32, uint64
from numpy.typing import NDArray

from livelineage.classifiers.compilation import jit

Table = NDArray[np.float32]

# The features that numba compiles for. They key its cache, which other machines may share.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
# A tile of sums fills twelve vector registers, and leaves four for the operands.
_LANES = 16 if "+avx512f" in _FEATURES else 8
_VECTORS, _UNITS = 3, 4
_ROWS = _LANES * _VECTORS
_BATCH = 192 // _ROWS  # tiles whose features are fetched together


def forward(
    columns: Table,
    mean: Table,
    gain: Table,
    limit: float,
    weights: tuple[Table, ...],
    biases: tuple[Table, ...],
) -> Table:
    """Outputs for the rows of a table that is given by its `columns`."""
    widths = [len(columns), *map(len, biases)]
    if [layer.shape for layer in weights] != list(pairwise(widths)) or len(mean) != widths[0]:
        raise ValueError(f"the model's layers do not fit {len(columns)} features")
    outputs = np.empty((columns.shape[1], widths[-1]), float32)
    inputs = np.zeros((_BATCH, len(columns), _ROWS), float32)
    hidden = np.zeros((2, max(widths), _ROWS), float32)
    _forward(columns, mean, gain, float32(limit), weights, biases, inputs, hidden, outputs)
    return outputs


def spread(builder: Any, value: Any, lanes: int = _LANES) -> Any:
    """In generated code, a vector with one value in all its lanes."""
    first = builder.insert_element(
        ir.VectorType(value.type, lanes)(None), value, cgutils.int32_t(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lanes)(None))


@intrinsic  # type: ignore[untyped-decorator]
def _tile(_: Any, inputs: Any, weights: Any, biases: Any, unit: Any, floor: Any, out: Any) -> Any:
    """Set `_UNITS` rows of `out`, from `unit` on, to `max(weights.T @ inputs + biases, floor)`.

    It is spelled out in vector instructions, since numba keeps no array of sums in registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        inputs, weights, biases, out = (
            context.make_array(signature.args[i])(context, builder, arguments[i])
            for i in (0, 1, 2, 5)
        )
        vector, whole = ir.VectorType(ir.FloatType(), _LANES), arguments[3].type

        def at(array: Any, row: Any, part: int) -> Any:
            index = builder.add(builder.mul(row, whole(_ROWS)), whole(part * _LANES))
            return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())

        depth, width = cgutils.unpack_tuple(builder, weights.shape)
        units = [builder.add(arguments[3], whole(i)) for i in range(_UNITS)]
        last = builder.sub(width, whole(1))  # past it, the last unit is computed again
        units = [builder.select(builder.icmp_signed("<", u, last), u, last) for u in units]
        starts = [spread(builder, builder.load(builder.gep(biases.data, [u]))) for u in units]
        sums = [[cgutils.alloca_once_value(builder, s) for _ in range(_VECTORS)] for s in starts]
        with cgutils.for_range(builder, depth) as loop:
            values = [builder.load(at(inputs, loop.index, i), align=4) for i in range(_VECTORS)]
            row = builder.gep(weights.data, [builder.mul(loop.index, width)])
            for u, totals in zip(units, sums, strict=True):
                weight = spread(builder, builder.load(builder.gep(row, [u])))
                for value, total in zip(values, totals, strict=True):
                    term = builder.fmul(value, weight, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), term, flags=["contract"]), total
                    )
        least = spread(builder, arguments[4])
        for u, totals in zip(units, sums, strict=True):
            for part, value in enumerate(map(builder.load, totals)):
                kept = builder.select(builder.fcmp_ordered("<", value, least), least, value)
                builder.store(kept, at(out, u, part), align=4)

    return numba.void(inputs, weights, biases, numba.intp, numba.float32, out), generate


@jit(_nrt=False)
def _forward(
    columns: Table,
    mean: Table,
    gain: Table,
    limit: float32,
    weights: tuple[Table, ...],
    biases: tuple[Table, ...],
    inputs: Table,
    hidden: Table,
    outputs: Table,
) -> None:
    for batch in range(0, len(outputs), _BATCH * _ROWS):
        tiles = range(batch, min(batch + _BATCH * _ROWS, len(outputs)), _ROWS)
        for feature in range(len(columns)):
            centre, factor = mean[feature], gain[feature]
            for tile, first in enumerate(tiles):
                for i in range(min(_ROWS, len(outputs) - first)):
                    value = (columns[feature, uint64(first + i)] - centre) * factor
                    value = limit if value > limit else value
                    inputs[tile, feature, uint64(i)] = -limit if value < -limit else value
        for tile, first in enumerate(tiles):
            values = inputs[tile]
            for layer in range(len(weights)):
                floor = float32(0 if layer < len(weights) - 1 else -np.inf)
                for unit in range(0, len(biases[layer]), _UNITS):
                    _tile(values, weights[layer], biases[layer], unit, floor, hidden[layer % 2])
                values = hidden[layer % 2]
            for i in range(min(_ROWS, len(outputs) - first)):
                for unit in range(outputs.shape[1]):
                    outputs[first + i, unit] = values[unit, i]
