"""A quicker way through Numba's compiler, which saves over half of the wait of a first run.

By default Numba makes optimised machine code of each function that a kernel calls, and then again of the kernel. Ours
are always inlined, so here they stay plain LLVM code until the kernel is built. Nor do kernels allocate, raise or
define functions, so the passes for those are left out.
"""

import gc
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, datamodel, imputils, ir, lowering, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.registry import cpu_target

from neurosim.compiled.operators import Call, define

# No fastmath, so that every processor rounds alike. Kernels allocate nothing, and so need no reference counts.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # it only unpacks the arguments, and is long
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _InlinedLibrary(_KernelLibrary):
    """It does not take in its callees, since the kernel links each of them once."""

    def finalize(self) -> None:
        self._finalized = True


def _passing_whole(context: Any) -> Any:
    """Numba would take a tuple of arrays apart into hundreds of arguments, and put it together again, at each call."""
    models = SimpleNamespace(lookup=lambda kind: datamodel.PrimitiveModel(None, kind, context.get_value_type(kind)))
    return context.subtarget(get_arg_packer=partial(datamodel.ArgPacker, models))


class _Lower(lowering.Lower):  # type: ignore[misc]
    """Keeps a variable that is assigned once out of memory."""

    def init(self) -> None:
        statements = (statement for block in self.blocks.values() for statement in block.find_insts(ir.Assign))
        counts = Counter(statement.target.name for statement in statements)
        self._singly_assigned_vars = {name for name, count in counts.items() if count == 1}
        self._blk_local_varmap: dict[str, Any] = {}

    def pre_block(self, block: Any) -> None:
        self._cur_ir_block = block


class _LowerInlined(_Lower):
    context: Any

    def setup_function(self, description: Any) -> None:
        description.mangled_name, description.inline = description.unique_name, True  # in place of all its types
        context, self.context = self.context, _passing_whole(self.context)
        super().setup_function(description)
        self.context = context

    def extract_function_arguments(self) -> None:
        self.fnargs = self.call_conv.get_arguments(self.function)

    def emit_environment_object(self) -> None:
        pass


@register_pass(mutates_CFG=False, analysis_only=False)
class _Lowering(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name, lowering_class = "neurosim_lowering", _Lower


@register_pass(mutates_CFG=False, analysis_only=False)
class _InlinedLowering(_Lowering):
    _name, lowering_class = "neurosim_inlined_lowering", _LowerInlined


_FRONT_END = (
    untyped_passes.TranslateByteCode, untyped_passes.FixupArgs, untyped_passes.IRProcessing,
    untyped_passes.RewriteSemanticConstants, untyped_passes.DeadBranchPrune, untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA, typed_passes.NopythonTypeInference, typed_passes.PreLowerStripPhis,
    typed_passes.InlineOverloads,
)  # fmt: skip


class KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]
    library_class, lowering_pass = _KernelLibrary, _Lowering

    def compile_extra(self, function: Any) -> Any:
        """Python would search the compiler's many objects for garbage again and again."""
        if not gc.isenabled():
            return super().compile_extra(function)
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            gc.enable()

    def define_pipelines(self) -> list[PassManager]:
        self.state.library = self.library_class(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        passes = PassManager("kernel")
        for step in (*_FRONT_END, self.lowering_pass, typed_passes.NoPythonBackend):
            passes.add_pass(step)
        passes.finalize()
        return [passes]


class _InlinedCompiler(KernelCompiler):
    library_class, lowering_pass = _InlinedLibrary, _InlinedLowering


@cache
def _inlined(function: Callable[..., object], kinds: tuple[Any, ...]) -> Any:
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), OPTIONS | {"nopython": True})
    flags.no_compile = flags.no_cpython_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(*contexts, function, kinds, None, flags, {}, pipeline_class=_InlinedCompiler)


def define_as(function: Any, body: Callable[..., Callable[..., object]], pattern: tuple[Any, ...]) -> None:
    """As `define`, in Python: from the types of the arguments, `body` gives the function that is to be inlined."""

    def emit(call: Call) -> Any:
        callee = _inlined(body(*call.types), call.types)
        call.context.add_linking_libs([callee.library, *callee.library._linking_libraries])
        calling = imputils.user_function(callee.fndesc, ())
        return calling(_passing_whole(call.context), call.builder, callee.signature, call.values)

    define(function, lambda *kinds: _inlined(body(*kinds), kinds).signature.return_type, emit, pattern)
