"""Products over the rows of chosen columns, which are read where they lie.

`z` holds one column of the design in each of its rows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from leanfit.kernels.compile import kernel

if TYPE_CHECKING:
    from leanfit.core.arrays import Floats, Ints

# Sums may be reordered, so that they vectorise. Nothing allocates, so nothing counts references.
entry_kernel = kernel(fastmath={"reassoc", "contract"}, _nrt=False)
helper_kernel = kernel(fastmath={"reassoc", "contract"}, _nrt=False, no_cpython_wrapper=True)


@helper_kernel
def combine(z: Floats, columns: Ints, coef: Floats, out: Floats) -> None:
    """Write the sum of the columns times their coefficients, taking four at a time."""
    for i in range(len(out)):
        out[i] = 0.0
    whole = len(columns) - len(columns) % 4
    for j in range(0, whole, 4):
        a, b, c, d = z[columns[j]], z[columns[j + 1]], z[columns[j + 2]], z[columns[j + 3]]
        of_a, of_b, of_c, of_d = coef[j], coef[j + 1], coef[j + 2], coef[j + 3]
        for i in range(len(out)):
            out[i] += of_a * a[i] + of_b * b[i] + of_c * c[i] + of_d * d[i]
    for j in range(whole, len(columns)):
        a, of_a = z[columns[j]], coef[j]
        for i in range(len(out)):
            out[i] += of_a * a[i]


@helper_kernel
def weighted_gram(z: Floats, columns: Ints, weights: Floats, out: Floats) -> None:
    """Write the columns' weighted cross products, in tiles of three by three to spare loads."""
    last = len(columns) - 1
    for a in range(0, last + 1, 3):
        b, c = min(a + 1, last), min(a + 2, last)
        za, zb, zc = z[columns[a]], z[columns[b]], z[columns[c]]
        for d in range(0, a + 1, 3):
            e, f = min(d + 1, last), min(d + 2, last)
            zd, ze, zf = z[columns[d]], z[columns[e]], z[columns[f]]
            ad = ae = af = bd = be = bf = cd = ce = cf = 0.0
            for i in range(len(weights)):
                wa, wb, wc = weights[i] * za[i], weights[i] * zb[i], weights[i] * zc[i]
                ad, ae, af = ad + wa * zd[i], ae + wa * ze[i], af + wa * zf[i]
                bd, be, bf = bd + wb * zd[i], be + wb * ze[i], bf + wb * zf[i]
                cd, ce, cf = cd + wc * zd[i], ce + wc * ze[i], cf + wc * zf[i]
            out[a, d], out[a, e], out[a, f] = ad, ae, af
            out[b, d], out[b, e], out[b, f] = bd, be, bf
            out[c, d], out[c, e], out[c, f] = cd, ce, cf
    for a in range(last + 1):
        for d in range(a):
            out[d, a] = out[a, d]


@helper_kernel
def sweep(matrix: Floats, width: int, pivot: int) -> None:
    """One step of Gauss-Jordan inversion in place, on the leading `width` rows and columns."""
    row = matrix[pivot]
    scale = 1 / row[pivot]
    row[pivot] = 1.0
    for j in range(width):
        row[j] *= scale
    for i in range(width):
        if i != pivot:
            other = matrix[i]
            factor, other[pivot] = other[pivot], 0.0
            for j in range(width):
                other[j] -= factor * row[j]
