"""Vector operations that move lanes or memory about: probing, gathering and compressing.

Each is portable LLVM. Where LLVM makes poor AVX2 code of that, the AVX2 instruction is named.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuforest.backends.cpu.compiling import HAS_AVX2, IS_ZEN, LANES
from gpuforest.backends.cpu.vectors import I16, I32, I64, INTS, address, call, shuffle, spread

_USE_AVX2 = HAS_AVX2 and LANES == 8
_WORDS = ir.VectorType(I32, LANES)
_HALVES = ir.VectorType(I16, 2 * LANES)
_WIDENED = ir.VectorType(I32, 2 * LANES)
_EVEN, _ODD = list(range(0, 2 * LANES, 2)), list(range(1, 2 * LANES, 2))


def _gather(builder: Any, start: Any, index: Any, lane_type: Any = None) -> Any:
    """`start[index]`, or the `lane_type` there, in each lane, widened with zeros. No index is negative."""
    lane_type = lane_type or start.type.pointee
    if IS_ZEN:
        return _load_lanes(builder, start, index, lane_type)
    pointers = builder.gep(start, [I32(0)])  # LLVM takes a vector index, but llvmlite's check does not
    pointers.indices = [index]
    pointers.type = ir.VectorType(start.type, LANES)
    every = ir.Constant(ir.VectorType(ir.IntType(1), LANES), [1] * LANES)
    name = f"llvm.masked.gather.v{LANES}i32.v{LANES}p0"
    words = call(builder, name, _WORDS, pointers, I32(1), every, ir.Constant(_WORDS, None))
    return builder.and_(words, spread(builder, I32(0xFFFF))) if lane_type == I16 else words


def _load_lanes(builder: Any, start: Any, index: Any, lane_type: Any) -> Any:
    """Plain loads, with the indices taken out in pairs. AMD's cores do this sooner than a gather."""
    pairs = builder.bitcast(index, ir.VectorType(I64, LANES // 2))
    values = ir.Constant(ir.VectorType(lane_type, LANES), None)
    for lane in range(LANES):
        pair = builder.extract_element(pairs, I32(lane // 2))
        place = builder.lshr(pair, I64(32)) if lane % 2 else builder.and_(pair, I64(0xFFFFFFFF))
        pointer = builder.bitcast(builder.gep(start, [place]), lane_type.as_pointer())
        values = builder.insert_element(values, builder.load(pointer, align=2), I32(lane))
    return builder.zext(values, _WORDS)


@intrinsic
def gather_depth(typing: Any, depth: Any, offset: Any, index: Any) -> Any:
    """`depth[offset + index]`. There is no 16-bit gather, so this may read the next value too."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _gather(builder, address(context, builder, depth, args[0], args[1]), args[2])

    return INTS(depth, types.int64, INTS), lower


@intrinsic
def gather_pairs(typing: Any, values: Any, offset: Any, index: Any) -> Any:
    """Of uint16: `values[offset + index]` in each lane's low half, and the next value in its high half."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _gather(builder, address(context, builder, values, args[0], args[1]), args[2], I32)

    return INTS(values, types.int64, INTS), lower


@intrinsic
def gather_words(typing: Any, words: Any, offset: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _gather(builder, address(context, builder, words, args[0], args[1]), args[2])

    return INTS(words, types.int64, INTS), lower


@intrinsic
def permute(typing: Any, floats: Any, index: Any) -> Any:
    """Lane `index % LANES` of a vector of float32, in each lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _USE_AVX2:
            return call(builder, "llvm.x86.avx2.permps", args[0].type, *args)
        lanes = builder.and_(args[1], spread(builder, I32(LANES - 1)))
        found = args[0]
        for lane in map(I32, range(LANES)):
            value = builder.extract_element(args[0], builder.extract_element(lanes, lane))
            found = builder.insert_element(found, value, lane)
        return found

    return floats(floats, INTS), lower


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring a value's cache line in. The index may lie outside the array."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.bitcast(address(context, builder, array, *args), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), start, I32(0), I32(3), I32(1))

    return types.void(array, types.int64), lower


@intrinsic
def move(typing: Any, xy: Any, offset: Any, radius4: Any, size: Any) -> Any:
    """Where probes land. Every lane is an (x, y) pair of 16-bit halves; `radius4` is 4 × radius twice.

    Seen as unsigned, a coordinate off either side of the frame is at least `size`, so one minimum
    sends it to the frame's extra row or column.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        xy, offset, radius4, size = (builder.bitcast(arg, _HALVES) for arg in args)
        product = builder.mul(builder.sext(offset, _WIDENED), builder.sext(radius4, _WIDENED))
        doubled = builder.trunc(builder.lshr(product, spread(builder, I32(16), 2 * LANES)), _HALVES)
        one = spread(builder, I16(1), 2 * LANES)
        landed = builder.add(xy, builder.ashr(builder.add(doubled, one), one))
        landed = builder.select(builder.icmp_unsigned("<", landed, size), landed, size)
        return builder.bitcast(landed, _WORDS)

    return INTS(INTS, INTS, INTS, INTS), lower


@intrinsic
def flat_index(typing: Any, xy: Any, pitch: Any) -> Any:
    """x + y × pitch."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = spread(builder, builder.or_(builder.shl(args[1], I32(16)), I32(1)))
        xy = builder.bitcast(args[0], _HALVES)
        factors = builder.bitcast(factors, _HALVES)
        if _USE_AVX2:
            return call(builder, "llvm.x86.avx2.pmadd.wd", _WORDS, xy, factors)
        terms = builder.mul(builder.sext(xy, _WIDENED), builder.sext(factors, _WIDENED))
        return builder.add(shuffle(builder, terms, terms, _EVEN), shuffle(builder, terms, terms, _ODD))

    return INTS(INTS, types.int32), lower


@intrinsic
def load_features(typing: Any, features: Any, index: Any) -> Any:
    """The packed `u` and `v` of consecutive FEATURE records."""
    result = types.UniTuple(INTS, 2)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = address(context, builder, features, *args)
        both = builder.load(builder.bitcast(start, _WIDENED.as_pointer()), align=1)
        return context.make_tuple(builder, result, [shuffle(builder, both, both, h) for h in (_EVEN, _ODD)])

    return result(features, types.int64), lower


@intrinsic
def gather_nodes(typing: Any, nodes: Any, numbers: Any, index: Any) -> Any:
    """`u`, `v`, threshold and child of the nodes `numbers[index:]`: one load a node, then a transpose."""
    result = types.UniTuple(INTS, 4)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = []
        for lane in range(LANES):
            at = address(context, builder, numbers, args[1], builder.add(args[2], I64(lane)))
            row = builder.shl(builder.zext(builder.load(at), I64), I64(2))
            start = address(context, builder, nodes, args[0], row)
            parts.append(builder.load(builder.bitcast(start, ir.VectorType(I32, 4).as_pointer()), align=1))
        # Vector j holds nodes j, j + 4, …, so that the transpose stays inside each 128-bit part.
        rows = []
        for j in range(4):
            row_parts = parts[j::4]
            while len(row_parts) > 1:
                joined = list(range(2 * row_parts[0].type.count))
                row_parts = [
                    shuffle(builder, a, b, joined)
                    for a, b in zip(row_parts[::2], row_parts[1::2], strict=True)
                ]
            rows.append(row_parts[0])

        def mix(a: Any, b: Any, pattern: tuple[int, ...]) -> Any:
            return shuffle(builder, a, b, [base + p for base in range(0, LANES, 4) for p in pattern])

        fields = []
        for field in (0, 2):
            pairs = (field, LANES + field, field + 1, LANES + field + 1)
            low, high = mix(rows[0], rows[1], pairs), mix(rows[2], rows[3], pairs)
            fields += [mix(low, high, (h, h + 1, LANES + h, LANES + h + 1)) for h in (0, 2)]
        return context.make_tuple(builder, result, fields)

    return result(nodes, numbers, types.int64), lower


def _compress_table() -> bytes:
    """For each 8-bit mask, the lanes whose bit is set, then the others."""
    is_clear = 1 - ((np.arange(256)[:, None] >> np.arange(8)) & 1)
    return np.argsort(is_clear, axis=1, kind="stable").astype("<i4").tobytes()


@intrinsic
def compress(typing: Any, vector: Any, bits: Any) -> Any:
    """The lanes whose bit is set, moved to the front. The rest hold some lane's value, or zero."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not _USE_AVX2:
            mask = builder.trunc(args[1], ir.IntType(LANES))
            mask = builder.bitcast(mask, ir.VectorType(ir.IntType(1), LANES))
            name = f"llvm.experimental.vector.compress.v{LANES}i32"
            return call(builder, name, _WORDS, args[0], mask, ir.Constant(_WORDS, None))
        table = cgutils.make_bytearray(_compress_table())
        table = context.insert_unique_const(builder.module, "compress_table", table)
        row = builder.gep(builder.bitcast(table, _WORDS.as_pointer()), [args[1]])
        return call(builder, "llvm.x86.avx2.permd", _WORDS, args[0], builder.load(row, align=1))

    return INTS(INTS, types.int64), lower
