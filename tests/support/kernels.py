"""Kernels that a child process can import, as it cannot a test module."""

from leanfit.compiled.decorators import vector_kernel
from leanfit.compiled.vectors import subtract


@vector_kernel
def views(matrix, k):
    row = matrix[k] if k < 0 else matrix[0]
    while row[-1] > 20:
        row = row[:-1]
    total = 0.0
    for position, value in enumerate(matrix[::-1, k]):
        total += position * value
    matrix[k, -2] = total
    return len(row), len(row[k:]), len(row[5:k]), matrix[1:, k:].size, matrix.T[k, 1], total


@vector_kernel
def subtract_share(x, part, whole, y):
    subtract(x, part / whole, y)
