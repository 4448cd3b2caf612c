"""A fingerprint of all the source that goes into a kernel's machine code."""

import hashlib
import sys
from collections.abc import Callable
from importlib.resources import files
from types import ModuleType
from typing import Any

import numpy as np

# The text of each module that defines kernels, as it was imported: the file may change later.
_sources: dict[str, str] = {}


def record_source(function: Callable[..., Any]) -> None:
    name = function.__module__
    if name not in _sources:
        _sources[name] = digest(sys.modules[name].__loader__.get_data(sys.modules[name].__file__))  # type: ignore[union-attr]


def digest(content: str | bytes) -> str:
    data = content.encode() if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:16]


# The files that say how kernels are compiled.
_COMPILER_FILES = ("back_end.py", "front_end.py", "machine_code.py")
_COMPILER = digest(b"".join((files("leanfit.compiled") / n).read_bytes() for n in _COMPILER_FILES))


def source_stamp(module: str) -> str:
    """Covers a module's text and constants, and those of the kernel modules that it imports from.

    A kernel's callees and constants are compiled into it, wherever they were defined.
    """
    package = module.partition(".")[0]
    reached, facts = [module], [_COMPILER]
    for name in reached:
        facts.append(f"{name} {_sources.get(name)}")
        for key, value in vars(sys.modules[name]).items():
            if key.startswith("__"):
                continue
            if isinstance(value, ModuleType):
                home, followed = value.__name__, value.__name__.partition(".")[0] == package
            else:
                home = getattr(value, "__module__", "")
                followed = home in _sources and not isinstance(value, type)
                facts.append(_constant(value))
            if followed and home not in reached:
                reached.append(home)
    return digest("\n".join(facts))


def _constant(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape} {digest(value.tobytes())}"
    if isinstance(value, tuple):
        return repr([_constant(item) for item in value])
    if isinstance(value, int | float | str | bytes | np.generic):
        return repr(value)
    # A named tuple's fields, or a kernel's options.
    return repr([getattr(value, name, None) for name in ("_fields", "fastmath", "inline")])
