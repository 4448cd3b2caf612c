"""How a compiling process (child.py) turns LLVM's code into machine code."""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.cpu import CPUContext
from numba.core.fastmathpass import FastFloatBinOpVisitor

_patch: Any = setattr
_wrap, _executable = CPUContext.create_cpython_wrapper, CPUContext.get_executable


def install() -> None:
    # Copies of each loop's body take a fifth of LLVM's time, and made no kernel quicker.
    binding.set_option("leanfit", "-unroll-runtime=false")
    # A callee is copied in before its loops are vectorised. If divisions could be reordered,
    # `subtract(x, a / b, y)` would then divide in every turn.
    _patch(FastFloatBinOpVisitor, "float_binops", FastFloatBinOpVisitor.float_binops - {"fdiv"})
    _patch(JITCPUCodegen, "_library_class", _Library)
    _patch(CPUContext, "create_cpython_wrapper", _create_cpython_wrapper)
    _patch(CPUContext, "get_executable", _get_executable)


class _Library(JITCodeLibrary):
    """Numba would optimise each function and make its machine code, and again in each caller."""

    is_kernel = False

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_dead_code_elimination_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)

    def finalize(self) -> None:
        if not self.is_kernel:
            self._finalized = True
            return
        reached = self._linking_libraries
        for library in reached:
            reached += [each for each in library._linking_libraries if each not in reached]
        super().finalize()


def _create_cpython_wrapper(context: Any, library: Any, *rest: Any, **named: Any) -> None:
    library.is_kernel = True
    _wrap(context, library, *rest, **named)


def _get_executable(context: Any, library: Any, *rest: Any) -> Any:
    # A callee's is never called, but must be a built-in function of its own.
    return _executable(context, library, *rest) if library.is_kernel else object().__sizeof__
