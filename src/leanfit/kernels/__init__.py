"""Compiled loops: arrays in, arrays out. compile.py says how they are written.

all                 compile, clock, vectors, fortran
best subset         branch, candidates, bounds, nodes; swaps; both on lanes
stepwise            walk, updating, gram_schmidt; hierarchy, which swaps shares
all subsets         listed_subsets
GLMs                glm_newton, glm_duality, glm_products; best subset adds glm_branch, glm_drops
lasso, elastic net  active_set, active_step, cholesky, coordinate_descent, penalty
PLS                 bidiagonal
"""
