"""Pairs two versions' answers by trace, and lists the pairs."""

from collections.abc import Mapping
from typing import Literal

from closecall.model.classifiers import Version
from closecall.model.compare import LabelSet, PairedTrace, PairFilter
from closecall.model.samples import FrozenScope
from closecall.store.compare.label_maps import checked_label_map, label_map
from closecall.store.engine.parts import count_of, first_rows
from closecall.store.engine.sql import Sql, cached_read
from closecall.store.samples.order import Values, has_trials, inside, unlearned
from closecall.store.selection import sureness_column

SideName = Literal["a", "b"]

SKIPPED = 0  # A code that no label has.
IS_ANSWER = "(r.outcome = 'skipped' OR (r.outcome != 'error' AND r.choice IS NOT NULL))"

# A clash is as confident as its less sure side.
_CLASH_ORDER = "least(a_sure, b_sure) DESC NULLS LAST, greatest(a_sure, b_sure) DESC NULLS LAST, trace"


class Pairing:
    """SQL that gives each side one answer for each trace: its first trial that has one.

    Labels are compared as codes. Those that share a name today, after mapping, share a code.
    Picked answers are left out unless `with_picked`, since the traces that they pair are not typical.
    """

    def __init__(
        self,
        sql: Sql,
        a: Version,
        b: Version,
        bounds: FrozenScope,
        mapping: Mapping[str, str] | None = None,
        with_picked: bool = False,
    ) -> None:
        self.versions: dict[SideName, Version] = {"a": a, "b": b}
        self.mapping = label_map(sql, a, b) if mapping is None else checked_label_map(sql, a, b, mapping)
        labels = sql.rows(
            "SELECT id, name FROM current_labels WHERE question IN ($a, $b)", a=a.question, b=b.question
        )
        read_as = {label: self.mapping.get(name, name) for label, name in labels}
        self.names: list[str | None] = [None, *sorted(set(read_as.values()))]
        self.codes = {name: code for code, name in enumerate(self.names)}
        self.values = Values(
            pair_ids=list(read_as),
            pair_codes=[self.codes[name] for name in read_as.values()],
            a_question=a.question,
            b_question=b.question,
        )
        self._inside = {
            side: inside(bounds, version, self.values) + ("" if with_picked else " AND NOT r.is_picked")
            for side, version in self.versions.items()
        }
        self._unlearned = f"{unlearned(a, self.values)} AND {unlearned(b, self.values)}"
        self._repeated = [one.id for one in (a, b) if has_trials(sql, one.id)]

    def has_trials(self, side: SideName) -> bool:
        return self.versions[side].id in self._repeated

    @property
    def codes_table(self) -> str:
        return "(SELECT unnest($pair_ids::INTEGER[]) AS id, unnest($pair_codes::INTEGER[]) AS code)"

    def results(self, side: SideName) -> str:
        """Return one side's `FROM results r WHERE ...`, which may be followed by `AND`."""
        return f"FROM results r WHERE r.version = {self.versions[side].id:d} AND {self._inside[side]}"

    def trials(self, side: SideName) -> str:
        """A query for (trace, trial, label, sure), and the trace's columns: every answer of one side."""
        return f"""
            SELECT * EXCLUDE (id, code), coalesce(code, {SKIPPED}) AS label
            FROM (
                SELECT trace, trial, if(outcome = 'skipped', NULL, choice) AS id, COLUMNS('^trace_'), created_at,
                       coalesce(asked_at, created_at) AS asked_at,
                       {sureness_column(self.versions[side])} AS sure
                {self.results(side)} AND {IS_ANSWER}
            ) LEFT JOIN {self.codes_table} USING (id)
        """

    def answers(self, side: SideName) -> str:
        """Return a query with the columns of `trials`, and one row for each trace."""
        if not self.has_trials(side):
            return self.trials(side)
        return (
            f"SELECT trace, arg_min_null(COLUMNS(* EXCLUDE (trace)), trial) FROM ({self.trials(side)}) "
            "GROUP BY trace"
        )

    @property
    def both(self) -> str:
        """A query for the traces that both answered."""
        return f"""
            SELECT a.* EXCLUDE (label, sure, trial), a.label AS a_label, b.label AS b_label, a.sure AS a_sure,
                   b.sure AS b_sure, a.trial AS a_trial, b.trial AS b_trial
            FROM ({self.answers("a")}) a JOIN ({self.answers("b")}) b USING (trace)
        """

    @property
    def pairs(self) -> str:
        """A query for the traces that both answered, and on which a trained side may be graded."""
        return f"FROM ({self.both}) r WHERE {self._unlearned}"

    def matching(self, wanted: PairFilter) -> str:
        conditions = [self._among("a_label", wanted.a), self._among("b_label", wanted.b)]
        if wanted.disagreements_only:
            # Written as `!=`, it becomes part of the join, and doubles its time.
            conditions.append("a_label - b_label != 0")
        if wanted.right is not None:
            gold = f"SELECT trace, code FROM gold JOIN {self.codes_table} ON id = label"
            conditions.append(f"(trace, {wanted.right}_label) IN ({gold})")
        return f"FROM ({self.pairs}) WHERE {' AND '.join(conditions)}"

    @property
    def disagreements(self) -> str:
        """A query for (trace, a_sure, b_sure, ...). Run it with `**pairing.values`."""
        return self.matching(PairFilter())

    def _among(self, column: str, wanted: LabelSet | None) -> str:
        if wanted is None:
            return "true"
        codes = ", ".join(str(self.codes.get(label, -1)) for label in wanted.labels) or "-1"
        return f"{column} {'NOT IN' if wanted.rest else 'IN'} ({codes})"


@cached_read
def paired_traces(
    sql: Sql, a: Version, b: Version, bounds: FrozenScope, wanted: PairFilter, limit: int, offset: int = 0
) -> list[PairedTrace]:
    """Disagreements before agreements, and the most confident first."""
    pairing = Pairing(sql, a, b, bounds)
    matching = pairing.matching(wanted)
    listed = f"SELECT trace, a_trial, b_trial, a_label = b_label AS agree, a_sure, b_sure {matching}"
    rows = first_rows(sql, listed, f"agree, {_CLASH_ORDER}", limit, offset, pairing.values)
    total = count_of(sql, matching, **pairing.values)
    return [PairedTrace(trace, a_trial, b_trial, total) for trace, a_trial, b_trial, *_ in rows]
