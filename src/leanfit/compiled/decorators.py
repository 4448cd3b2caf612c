"""The decorators that make kernels, and the rules for writing one.

One source serves two tiers. Python interprets a kernel while that is cheaper than compiling it,
and Numba compiles it once the work justifies that (see tiers.py). LEANFIT_TIER=interpreted or
LEANFIT_TIER=compiled forces one; time a kernel with the latter.

A name's second half says who calls the function:

- `*_kernel`: Python, with positional arguments: arrays, numbers, None, and tuples of them, named
  or not. It is compiled as one piece with all that it calls, once for each set of types. So keep
  each array's dtype, dimensions and order the same, and give a rare path a kernel of its own.
- `*_helper`: other kernels and helpers.
- `*_inline`: the same, but its code is copied into each caller. For short or hot functions.

Its first half says how sums are treated. `vector_*` may reorder them, so that they vectorise.
`scalar_*` keeps their order: on short loops, vectorising only doubles the time to compile.
Neither assumes that numbers are finite.

For both tiers:

- Define a kernel at the top level of a module, and import its callees by name. Never import Numba.
- Change nothing but the arrays passed in. An interpreted call works on copies, so that it can be
  abandoned, and does not see what other threads write meanwhile.
- Return within a fraction of a second, when compiled. Count work in operations, never by a clock.
- `leanfit compile` finds kernels by rehearsal (rehearsal.py), which must reach each of them.

For the compiled tier:

- Allocate nothing (`_nrt=False`): the caller passes in scratch arrays, and loops stand in for
  array expressions.
- Start a counter as `np.int64(0)` if it is passed on, since a literal has a type of its own, for
  which the callee is compiled again. A loop of two turns may stand in for two inlined calls.

For the interpreted tier:

- A loop over the rows of the data is slow. Use vectors.py, or write it with `each` (rows.py),
  which NumPy then runs at once. A shared primitive may have a NumPy body: see `Kernel.in_numpy`.
  That body must take whatever the loop does, such as a vector that is longer than it needs.
- Floats give inf and nan in silence, and 64-bit integers wrap round, as when compiled. But NumPy
  does not widen: add booleans and narrow integers only to an `np.int64`, and negate by `not`.
- Whatever Python refuses, such as `int(nan)`, makes the call start again, compiled.
- Sums may differ in their last digits, as they do between processors.
"""

from collections.abc import Callable
from typing import Any

from leanfit.compiled.kernel import Kernel


def _decorator(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    return lambda function: Kernel(function, **options)


_VECTOR = ("contract", "reassoc")

vector_kernel = _decorator(fastmath=_VECTOR, entry=True)
vector_helper = _decorator(fastmath=_VECTOR)
vector_inline = _decorator(fastmath=_VECTOR, inline=True)
scalar_kernel = _decorator(entry=True)
scalar_helper = _decorator()
scalar_inline = _decorator(inline=True)
