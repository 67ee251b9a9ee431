"""Shorter LLVM IR for what kernels mostly do, which is to index arrays.

Compiling takes about as long as the IR is. To read one element, Numba's own lowering copies the whole array's
struct to the stack and loads each field back, and it clears every variable when that goes out of use.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.np.arrayobj import load_item, store_item


class _Lower(Lower):
    def _element(self, array: Any, index: Any) -> Any:
        """A pointer to `array[index]`, or None unless that is one element of a contiguous array."""
        builder = self.builder
        array_type = self.typeof(array.name)
        index_type = self.typeof(index.name)
        is_tuple = isinstance(index_type, types.BaseTuple)
        kinds = list(index_type) if is_tuple else [index_type]
        if (
            not isinstance(array_type, types.Array)
            or array_type.layout != "C"
            or self.context.enable_boundscheck
        ):
            return None
        if not 0 < len(kinds) == array_type.ndim or not all(
            isinstance(kind, types.Integer) for kind in kinds
        ):
            return None
        model = self.context.data_model_manager[array_type]
        struct = self.loadvar(array.name)
        given = self.loadvar(index.name)
        shape = model.get(builder, struct, "shape")
        offset = None
        for axis, kind in enumerate(kinds):
            size = builder.extract_value(shape, axis)
            place = builder.extract_value(given, axis) if is_tuple else given
            place = self.context.cast(builder, place, kind, types.intp)
            if kind.signed:
                place = builder.select(cgutils.is_neg_int(builder, place), builder.add(place, size), place)
            offset = builder.add(builder.mul(offset, size), place) if axis else place
        return builder.gep(model.get(builder, struct, "data"), [offset])

    def lower_getitem(self, result: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if (element := self._element(array, index)) is None:
            return super().lower_getitem(result, expression, array, index, signature)
        item = load_item(self.context, self.builder, signature.args[0], element)
        return self.context.cast(self.builder, item, signature.return_type, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if (element := self._element(array, index)) is None:
            return super().lower_setitem(array, index, value, signature)
        array_type, _, value_type = signature.args
        item = self.context.cast(self.builder, self.loadvar(value.name), self.typeof(value.name), value_type)
        item = self.context.cast(self.builder, item, value_type, array_type.dtype)
        return store_item(self.context, self.builder, array_type, item, element)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op in ("pair_first", "pair_second"):  # a loop's next item, and whether it has one
            pair = self.loadvar(expression.value.name)
            return self.builder.extract_value(pair, int(expression.op == "pair_second"))
        return super().lower_expr(result, expression)

    def delvar(self, name: str) -> None:
        pass


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLowering(NativeLowering):
    """Only for functions that count no references."""

    _name = "gpuforest_lowering"
    lowering_class = _Lower
