"""A Numba compiler that optimises a kernel once, after all that it calls has been linked into it.

Numba's own runs LLVM's optimiser twice over every function and makes machine code of it, even if that
function is only ever inlined. It then does all that again in each caller.
"""

import gc
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, DefaultPassBuilder
from numba.core.targetconfig import ConfigStack
from numba.core.types.functions import BaseFunction

from gpuforest.backends.cpu.lowering import KernelLowering

# They are for closures and for expressions of whole arrays, which a function that cannot allocate never has.
_NEEDLESS_PASSES = untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites
_operator_signatures: dict[tuple[Any, ...], Any] = {}


class _Callee(JITCodeLibrary):
    """A function that only compiled code calls. It stays LLVM's IR, for its callers to link in."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self._environments = self.create_ir_module(name)

    def add_ir_module(self, module: ir.Module) -> None:
        for name in module.globals:
            if name.startswith("_ZN08NumbaEnv") and name not in self._environments.globals:
                pointer = ir.GlobalVariable(self._environments, ir.IntType(8).as_pointer(), name)
                pointer.linkage = "common"
                pointer.initializer = pointer.value_type(None)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        _tidy(self._codegen, module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Numba writes to a variable of each function, so that alone becomes machine code."""
        self._finalized = True
        self._get_module_for_linking()
        self._final_module = binding.parse_assembly(str(self._environments))
        super()._finalize_final_module()


class _Entry(JITCodeLibrary):
    """A function that Python calls."""

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # it only unpacks the arguments, once a call
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        _tidy(self._codegen, module)

    def _optimize_final_module(self) -> None:
        if any(function.name == "NRT_decref" for function in self._final_module.functions):
            super()._optimize_final_module()  # its first pass is there to drop reference counts
        else:
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)


def _tidy(codegen: Any, module: Any) -> None:
    """Numba keeps every variable in memory. Moving them to registers leaves far less to copy and link."""
    module.data_layout = codegen._data_layout
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, codegen._pass_builder())


def _new_library(codegen: Any, name: str) -> JITCodeLibrary:
    flags = ConfigStack().top()
    return (_Callee if flags.no_cpython_wrapper and flags.no_cfunc_wrapper else _Entry)(codegen, name)


def _type_call(function: types.Function, context: Any, args: Any, keywords: Any) -> Any:
    """Numba tries dozens of templates for each `+` or `a[i]`, at each of several passes. Once is enough."""
    if keywords or getattr(function.typing_key, "__module__", None) != "_operator":
        return BaseFunction.get_call_type(function, context, args, keywords)
    key = function, *args
    if (signature := _operator_signatures.get(key)) is None:
        signature = BaseFunction.get_call_type(function, context, args, keywords)
        if not isinstance(signature.return_type, types.IterableType):  # whose code depends on the options
            _operator_signatures[key] = signature
    return signature


class LinkingCompiler(Compiler):
    """While it runs, it also takes the functions that Numba brings in, such as `min` and `np.zeros`."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        if not self.state.flags.nrt:
            pipeline.passes[:] = [
                (KernelLowering if step is typed_passes.NativeLowering else step, text)
                for step, text in pipeline.passes
                if step not in _NEEDLESS_PASSES
            ]
            pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        if "create_library" in vars(codegen):  # a caller is being compiled
            return super().compile_extra(function)
        was_collecting = gc.isenabled()
        gc.disable()  # the compiler makes millions of objects, and nearly all live until it ends
        codegen.create_library = lambda name: _new_library(codegen, name)
        types.Function.get_call_type = _type_call
        try:
            return super().compile_extra(function)
        finally:
            del types.Function.get_call_type
            del codegen.create_library
            if was_collecting:
                gc.enable()
