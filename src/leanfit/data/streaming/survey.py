"""The pass that settles the rows of a streamed table, and gathers what the design must learn."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leanfit.core.dealing import Deal, Dealer
from leanfit.data.dataset import role_values
from leanfit.data.expression import Expression
from leanfit.data.missing import RowRule, RowTally
from leanfit.data.streaming.passes import merged
from leanfit.data.streaming.recipe import Overview, Recipe
from leanfit.data.streaming.witness import Question, Witness
from leanfit.data.table import Table


class Findings(NamedTuple):
    tally: RowTally
    # Of the rows used, by part.
    counts: list[int]
    witnesses: list[Witness]
    overview: Overview

    @staticmethod
    def merged(parts: Sequence["Findings"]) -> "Findings":
        return Findings(
            RowTally.merged([part.tally for part in parts]),
            [count for part in parts for count in part.counts],
            [Witness.merged(each) for each in zip(*(p.witnesses for p in parts), strict=True)],
            Overview.merged([part.overview for part in parts]),
        )


class Survey(NamedTuple):
    """With a `guess` at the recipe, the same pass summarises the rows by the labels of `deal`."""

    rule: RowRule
    weights: Expression | None
    questions: Sequence[Question]
    guess: Recipe | None
    deal: Deal | None

    def of_part(self, part: int, tables: Iterator[Table]) -> Findings:
        dealer = None if self.deal is None else self.deal.dealer(part)
        found = merged((self._of_block(table, dealer) for table in tables), Findings.merged)
        return found._replace(counts=[sum(found.counts)])

    def _of_block(self, table: Table, dealer: Dealer | None) -> Findings:
        rows, tally = self.rule.apply(table)
        table, overview = table.take(rows), Overview({})
        weights = None if self.weights is None else role_values(self.weights, table)
        witnesses = [Witness.of(question, table, weights) for question in self.questions]
        if self.guess is not None and table.count:
            labels = 1 if self.deal is None else len(self.deal.sizes)
            dealt = self.guess.dealt(self.guess.all_of(table), dealer, labels)
            overview = Overview.of(self.guess.roles.response.family, *dealt)
        return Findings(tally, [table.count], witnesses, overview)
