"""A quicker way through Numba's compiler, which about halves the wait of a first run.

By default Numba optimises each function that a kernel calls, makes machine code of it, and then does both again for
the kernel. Ours are always inlined, so here only the kernel is optimised and made into machine code.
"""

from typing import Any

from llvmlite.binding import parse_assembly
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _InlinedLibrary(_KernelLibrary):
    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Load the module's variables without its functions. Numba writes to one of them."""
        whole, empty = self._final_module, str(self._codegen._create_empty_module(self.name))
        self._final_module = self._variables = parse_assembly("\n".join([empty, *map(str, whole.global_variables)]))
        super()._finalize_final_module()
        self._final_module = whole


class KernelCompiler(Compiler):  # type: ignore[misc]
    library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class InlineCompiler(KernelCompiler):
    library_class = _InlinedLibrary
