"""From a request to a Dataset. Rows give the same one whether they are in memory or streamed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leanfit.core.arrays import Ints
from leanfit.core.block import is_constant
from leanfit.core.classes import ClassLikelihood
from leanfit.core.errors import LeanfitError, listing
from leanfit.core.families import family_named
from leanfit.core.folds import FoldScheme
from leanfit.core.links import Log
from leanfit.core.multinomial import Multinomial
from leanfit.core.problem import Problem
from leanfit.core.terms import Terms, term_key
from leanfit.design.blocks import BlockEncoder, Groups
from leanfit.design.dataset import Dataset, Roles
from leanfit.design.encoder import Encoder, code_terms
from leanfit.design.expression import Expression
from leanfit.design.missing import RowRule
from leanfit.design.offsets import check_logged
from leanfit.design.request import Request
from leanfit.design.response import Response, learn_response
from leanfit.design.scan import MemoryScan, StreamedScan
from leanfit.design.survival import Surv, learn_survival
from leanfit.design.variable import learn_variable
from leanfit.design.weights import design_effect
from leanfit.sources.streaming.table import StreamedTable, needs_memory
from leanfit.sources.table import Table

# A fitted transform of streamed rows learns from its own columns, gathered up to this many rows.
MOST_GATHERED = 10_000_000
# The summary of this many streamed columns takes half a gigabyte.
MOST_COLUMNS = 8000


def build_dataset(
    request: Request, used: Ints | RowRule | None = None, scheme: FoldScheme | None = None
) -> Dataset:
    """`used` is another Dataset's `positions`. `scheme` is that of the folds that may be wanted."""
    table, formula = request.table, request.formula
    surviving = isinstance(formula.response, Surv)
    if isinstance(table, StreamedTable) and not isinstance(used, np.ndarray) and not surviving:
        may_load, names = table.load is not None and used is None, _learnt_variables(request)
        expressions = [formula.response, *map(formula.expression, names)]
        expressions += [request.groups] if request.groups else []
        if _stays_streamed(may_load, table.count, len(formula.terms), expressions):
            guess, rule = None if names else _guessed_design(request), used or RowRule.of(request)
            scan = StreamedScan(request, table, rule, expressions, guess, scheme)
            design = _learn(request, scan)
            # Methods other than least squares make many passes.
            one_pass = (family := design.roles.response.family).quadratic
            if family.joint and not may_load:
                raise needs_memory(f"The {family.name} family")
            if _stays_streamed(may_load, scan.count, design.width) and (one_pass or not may_load):
                return _assemble(request, scan, design)
    assert not isinstance(used, RowRule)
    request = replace(request, table=table.loaded)
    if surviving and isinstance(request.table, StreamedTable):
        raise needs_memory("The cox family")
    held = MemoryScan(request, used)
    dataset = _assemble(request, held, _learn(request, held))
    if (
        dataset.encoder.coded
        or dataset.problem.p < len(formula.terms)
        or held.table.rows is not None
    ):
        return dataset  # whose design is a copy
    return replace(dataset, checksums=held.table.checksums(dataset.encoder.names))


def _stays_streamed(
    may_load: bool, count: int, width: int, expressions: Sequence[Expression] = ()
) -> bool:
    """False if the rows are better loaded, and an error if they must be but cannot."""
    fitted = [each.name for each in expressions if each.learns and count > MOST_GATHERED]
    if may_load:
        # The summaries of a wide table are little smaller than its rows.
        return not fitted and width <= min(count // 20, MOST_COLUMNS)
    if fitted:
        raise needs_memory(
            f"{fitted[0]} learns from its whole column. Write it with fixed numbers, as "
            f"in I((x - 3)**2): on more than {MOST_GATHERED:,} rows it"
        )
    if width > MOST_COLUMNS:
        raise needs_memory(f"A design of more than {MOST_COLUMNS:,} columns")
    return True


def _guessed_design(request: Request) -> BlockEncoder | None:
    """With only plain columns, the design for least squares needs no look at the rows."""
    formula, family = request.formula, family_named(request.keywords.family or "gaussian")
    response = formula.response
    if response.learns or request.table.special & {*response.columns} or not family.quadratic:
        return None
    roles = _roles(request, Response(response, {}, family))
    return BlockEncoder(roles, code_terms(formula.terms, {}, formula.intercept))


def _learn(request: Request, scan: MemoryScan | StreamedScan) -> BlockEncoder:
    formula, keywords = request.formula, request.keywords
    if scan.tally is not None:
        scan.tally.check(request)
    responses = scan.sample(formula.response)[0]
    asked = responses, keywords.family, keywords.event
    if isinstance(formula.response, Surv):
        response: Response = learn_survival(formula.response, *asked)
    else:
        response = learn_response(formula.response, *asked, scan.count)
    if isinstance(family := response.family, ClassLikelihood):
        if not formula.intercept:
            raise family.refusal("A model without an intercept", "Each class needs its own.")
        if formula.offsets and isinstance(family, Multinomial):
            raise family.refusal("An offset", "Make it a term, and keep that.")
    _check_varies(response, responses, scan.count, bool(formula.offsets))
    variables, fill = {}, keywords.missing == "fill"
    for name in _learnt_variables(request):
        expression = formula.expression(name)
        variables[name] = learn_variable(expression, *scan.sample(expression), fill)
    grouping = request.groups
    groups = Groups.learn(grouping, scan.sample(grouping)[0]) if grouping else None
    encoder = code_terms(formula.terms, variables, formula.intercept)
    return BlockEncoder(_roles(request, response), encoder, groups)


def _assemble(request: Request, scan: MemoryScan | StreamedScan, design: BlockEncoder) -> Dataset:
    design, weight_alerts = _with_checked_roles(request, scan, design)
    rows, encoder, intercept = scan.rows(design), design.encoder, request.formula.intercept
    low, high = scan.ranges(rows)
    # Terms that have no column which varies are dropped.
    owner = np.repeat(np.arange(len(encoder.terms)), np.diff(encoder.starts))
    varies = np.zeros(len(encoder.terms), dtype=bool)
    # Without an intercept, only a column of zeros is of no use.
    varies[owner[~(is_constant(low, high) & (intercept | (high == 0)))]] = True
    constants = [encoder.names[term] for term in np.flatnonzero(~varies)]
    if constants:
        encoder, rows = encoder.subset(varies), rows.with_columns(np.flatnonzero(varies[owner]))
    terms = _with_kept(encoder.structure(), request.keywords.keep, constants)
    alerts, row_notes = ([], []) if scan.tally is None else scan.tally.sentences(request)
    alerts += weight_alerts
    notes = [
        f"Left out {name!r} ({why})."
        for name, why in request.left_out.items()
        if name not in encoder.variables and name not in encoder.names
    ]
    notes += [*row_notes, *request.table.notes]
    notes += [f"Left out as constant: {listing(constants, 12)}."] if constants else []
    problem = Problem(rows, terms, design.roles.response.family, intercept)
    count = request.table.count
    return Dataset(problem, encoder, design.roles, scan.positions, count, (*alerts,), (*notes,))


def _with_checked_roles(
    request: Request, scan: MemoryScan | StreamedScan, design: BlockEncoder
) -> tuple[BlockEncoder, list[str]]:
    """Refuse an offset that lacks its logarithm, and rescale weights that are no counts."""
    roles, response = design.roles, design.roles.response
    without_design = BlockEncoder(roles, Encoder([], {}))
    if roles.offsets and isinstance(response.family.link, Log) and not response.family.joint:
        check_logged(roles.offsets, scan.rows(without_design))
    takes_counts = response.classes or response.family.partial
    if not (roles.weights and takes_counts and request.keywords.rescale_weights):
        return design, []
    effect, alerts = design_effect(scan.rows(without_design), response)
    return replace(design, design_effect=effect), alerts


def _roles(request: Request, response: Response) -> Roles:
    table, offsets = request.table, request.formula.offsets
    return Roles(response, offsets, request.weights, table.names, table.positional, table.units)


def _check_varies(response: Response, sample: Table, count: int, has_offset: bool) -> None:
    if count < 2:
        raise LeanfitError("Only one row is left, and a model needs at least two.")
    if response.classes is not None:
        return
    y = response.values(sample)
    if is_constant(y.min(), y.max()) and (not has_offset or y[0] in response.family.bounds):
        raise LeanfitError(
            f"The response {response.name!r} is constant ({y[0]:g} in every row used), "
            "so there is nothing to predict."
        )


def _learnt_variables(request: Request) -> list[str]:
    """The variables that are more than plain columns."""
    formula, fill = request.formula, request.keywords.missing == "fill"
    special = request.table.special | formula.expressions.keys()
    special.update(name for term in formula.terms if len(term) > 1 for name in term)
    used = (name for term in formula.terms for name in term) if special or fill else ()
    return list(dict.fromkeys(name for name in used if fill or name in special))


def _with_kept(terms: Terms, keep: Sequence[str], constants: Sequence[str]) -> Terms:
    gone = set(map(term_key, constants)) if keep else set()
    return replace(terms, kept=terms.marked([n for n in keep if term_key(n) not in gone], "kept"))
