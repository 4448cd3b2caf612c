"""How a compiling process (child.py) turns Python into LLVM's code, and into less of it."""

import sys
from collections import Counter
from functools import partial
from typing import Any

from numba.core import ir, transforms, types
from numba.core.base import BaseContext
from numba.core.datamodel.models import TupleModel
from numba.core.imputils import builtin_registry
from numba.core.lowering import Lower
from numba.core.postproc import PostProcessor, VariableLifetime
from numba.core.registry import cpu_target
from numba.core.targetconfig import TargetConfig
from numba.core.typing.templates import _TemplateTargetHelperMixin

from leanfit.compiled import fortran

_patch: Any = setattr


def install() -> None:
    _start_quickly()
    _keep_tuples_whole()
    _keep_arrays_in_registers()
    _spare_bookkeeping()


def _start_quickly() -> None:
    # No kernel is run here, so SciPy need not be imported, and any address will do.
    _patch(fortran, "_address", lambda library, name: 1)
    # Each of some hundred methods would look through all the registries again to find this one.
    _patch(_TemplateTargetHelperMixin, "_get_target_registry", lambda *_: builtin_registry)
    modules: Any = sys.modules
    modules["scipy.linalg.cython_blas"] = None
    cpu_target.target_context.refresh()
    del modules["scipy.linalg.cython_blas"]


def _keep_tuples_whole() -> None:
    """Numba would split a tuple of arrays into some hundred numbers, at each call and variable."""
    _patch(TupleModel, "get_argument_type", TupleModel.get_value_type)
    _patch(TupleModel, "as_argument", lambda self, builder, value: value)
    _patch(TupleModel, "from_argument", lambda self, builder, value: value)

    def find_variables_without_storage(lower: Any) -> None:
        """What only the first block assigns, as it does the arguments, is known everywhere."""
        find(lower)
        assigned = {
            label: [step.target.name for step in block.find_insts(ir.Assign)]
            for label, block in lower.blocks.items()
        }
        counts = Counter(name for names in assigned.values() for name in names)
        lower._singly_assigned_vars |= {n for n in assigned[lower.firstblk] if counts[n] == 1}

    find = Lower._find_singly_assigned_variable
    _patch(Lower, "_find_singly_assigned_variable", find_variables_without_storage)


class _Array:
    """An array's fields, read from its value. LLVM's verifier refuses one set in a branch."""

    def __init__(self, kind: Any, context: Any, builder: Any, value: Any = None) -> None:
        model = context.data_model_manager[kind]
        value = model.get_value_type()(None) if value is None else value
        vars(self).update(_context=context, _builder=builder, _datamodel=model, _value=value)

    def __getattr__(self, field: str) -> Any:
        return self._datamodel.get(self._builder, self._value, field)

    def __setattr__(self, field: str, member: Any) -> None:
        vars(self)["_value"] = self._datamodel.set(self._builder, self._value, member, field)

    def _getvalue(self) -> Any:
        return self._value


def _keep_arrays_in_registers() -> None:
    """Numba would copy an array's shape, strides and address to the stack for each index."""
    from numba.np import arrayobj

    _patch(BaseContext, "make_array", staticmethod(arrayobj.make_array))  # arguments need the stack
    _patch(arrayobj, "make_array", lambda kind: partial(_Array, kind))


def _spare_bookkeeping() -> None:
    def tidy(processor: Any, *_: Any, **__: Any) -> None:
        """No kernel counts references or yields, so the lifetimes of variables are seldom read."""
        function = processor.func_ir
        function.blocks = transforms.canonicalize_cfg(function.blocks)
        function.variable_lifetime = VariableLifetime(function.blocks)
        function.generator_info = None

    _patch(PostProcessor, "run", tidy)
    # Options are compared whenever a call is typed. Those that are left unset need no look.
    _patch(TargetConfig, "__eq__", lambda left, right: left._values == right._values)
    _patch(TargetConfig, "__hash__", lambda self: len(self._values))

    # Each `+` and each index would try all its overloads again, in every round of inference.
    known: dict[Any, Any] = {}

    def get_call_type(function: Any, context: Any, arguments: Any, named: Any) -> Any:
        key = id(function), tuple(arguments), tuple(dict(named).items())
        if key not in known:  # keeping the function keeps its id its own
            known[key] = function, resolve(function, context, arguments, named)
        return known[key][1]

    resolve = types.Function.get_call_type
    _patch(types.Function, "get_call_type", get_call_type)
