"""What a sample is made of, whether it is of one version's answers, of two versions' pairs or of bare traces."""

from closecall.model.classifiers import Version
from closecall.model.definitions import NO_MATCH
from closecall.model.samples import FrozenScope, GradingTarget
from closecall.model.values import FLOOR_SLACK
from closecall.store.classifiers.labels import PREDATES_OPTION, gained_options, label_names
from closecall.store.compare.pairs import SKIPPED, Pairing
from closecall.store.data.traces import key_list
from closecall.store.engine.sql import Sql
from closecall.store.samples.order import Values, answers, exact, floor_of, inside, with_ranks
from closecall.store.selection import floor_percent_of, sureness_column

_TRACE = "trace, trace_dataset, trace_time, trace_is_timed, trace_added, trace_place, created_at"
_LABEL = "given_at, reviewer, sample, picked"


def _usable_labels(sql: Sql, grading: GradingTarget) -> str:
    """Return the blind labels, less those that were given before an option of the graded versions existed."""
    offered = {label for version in grading.versions for label in version.labels}
    gained = [
        label
        for label, name in gained_options(sql, grading.questions).items()
        if name in offered or not grading.versions
    ]
    if not gained or grading.with_older_gold:
        return "blind_labels"
    # A trace that is labelled again keeps the time of its first label, since an edit may be fitted to that one.
    return f"""(
        SELECT given.* REPLACE (least(given_at, first_at) AS given_at) FROM blind_labels given
        ANTI JOIN (FROM new_options WHERE {key_list("label", gained)}) gained
            ON gained.question = given.question AND {PREDATES_OPTION}
        LEFT JOIN (
            SELECT trace, question, min(created_at) AS first_at
            FROM (FROM imported_labels UNION ALL BY NAME FROM kept_reviews WHERE blind) GROUP BY ALL
        ) earliest ON earliest.trace = given.trace AND earliest.question = given.question
    )"""


class Units:
    """Queries to run with `**units.values`. A unit has its trace's columns, its `rank`, and:

    - `choice` and `floor_percent`, the highest floor passed;
    - `other` and `other_floor_percent`, which are the same for a pair's second side;
    - `needed`, which is false where a pair agrees, since no label there can decide between the two.
    """

    def __init__(self, sql: Sql, grading: GradingTarget, bounds: FrozenScope) -> None:
        self.bounds, self._blind = bounds, _usable_labels(sql, grading)
        self.names: dict[int, str | None]
        version, alone = grading.version, "-1 AS other, -1 AS other_floor_percent, true AS needed"
        if version and grading.other:
            self._pair(Pairing(sql, version, grading.other, bounds, grading.mapping))
            return
        self.values = Values(question=grading.question)
        self.names = dict(label_names(sql))
        self.gold = "SELECT trace, label AS gold FROM gold WHERE question = $question"
        self.labels = f"SELECT trace, label AS gold, {_LABEL} FROM {self._blind} WHERE question = $question"
        if version:
            codes = self._refereed(sql, version, grading.referee) if grading.referee else "current_labels"
            sureness = sureness_column(version)
            if grading.accepted_only:
                sureness = f"if({sureness} >= {floor_of(version)} - {FLOOR_SLACK}, 1.0, NULL)"
            rows = f"""
                SELECT {_TRACE}, today.current_id AS choice,
                       coalesce({floor_percent_of(sureness)}, -1) AS floor_percent,
                       {alone}, {sureness} AS sureness, probabilities, top_probability
                FROM ({answers(sql, version, grading.model, bounds, self.values)}) r
                JOIN {codes} today ON today.id = r.choice
            """
        else:
            readable = (
                "true"
                if bounds.pool or bounds.asked_of
                else "trace IN (SELECT key FROM traces WHERE has_text)"
            )
            rows = f"""
                SELECT {_TRACE}, -1 AS choice, -1 AS floor_percent, {alone}
                FROM (SELECT *, trace_added AS created_at FROM trace_copies) r
                WHERE {readable} AND {inside(bounds, None, self.values)}
            """
        self.all = with_ranks(rows, bounds)

    def _refereed(self, sql: Sql, version: Version, referee: Version) -> str:
        """Take the referee's answers as labels, and its errors as unresolved. Return the table that pairs them."""
        pairing = Pairing(sql, version, referee, FrozenScope(), with_picked=True)
        self.values, self.names = pairing.values, dict(enumerate(pairing.names))
        self.gold = f"SELECT trace, label AS gold, asked_at AS created_at FROM ({pairing.answers('b')})"
        self.labels = f"""
            SELECT trace, min(gold) AS gold, max(created_at) AS given_at, {self.values.bind(referee.ref)} AS reviewer,
                   NULL::INTEGER AS sample, false AS picked
            FROM ({self.gold} UNION ALL SELECT trace, NULL, created_at {pairing.results("b")} AND outcome = 'error')
            GROUP BY trace
        """
        return f"(SELECT id, code AS current_id FROM {pairing.codes_table})"

    def _pair(self, pairing: Pairing) -> None:
        self.values, self.names = pairing.values, dict(enumerate(pairing.names))
        # To skip a trace is right when its gold label says that nothing fits.
        nothing = pairing.codes.get(pairing.mapping.get(NO_MATCH, NO_MATCH), -2)
        self.all = with_ranks(
            f"""
            SELECT {_TRACE}, a_label != b_label AS needed,
                   if(a_label = {SKIPPED}, {nothing}, a_label) AS choice,
                   coalesce({floor_percent_of("a_sure")}, -1) AS floor_percent,
                   if(b_label = {SKIPPED}, {nothing}, b_label) AS other,
                   coalesce({floor_percent_of("b_sure")}, -1) AS other_floor_percent
            FROM ({pairing.pairs})
            """,
            self.bounds,
        )
        # A label for either question counts, and two that differ leave it unresolved.
        agreed = "trace, if(min(code) = max(code), min(code), NULL) AS gold"
        coded = (
            f"LEFT JOIN {pairing.codes_table} ON id = label WHERE question IN ($a_question, $b_question) "
            "GROUP BY trace"
        )
        self.gold = f"SELECT {agreed} FROM gold {coded}"
        self.labels = f"""
            SELECT {agreed}, min(given_at) AS given_at, min(reviewer) AS reviewer, max(sample) AS sample,
                   bool_and(picked) AS picked
            FROM {self._blind} {coded}
        """

    @property
    def with_labels(self) -> str:
        """Each unit with any blind label. One that is not `unlabelled` and has no `gold` is unresolved."""
        gaps = [f"(floor_percent >= {low:d} AND rank < {exact(end)})" for low, end in self.bounds.gaps]
        written_off = "needed" if self.bounds.complete else f"(needed AND ({' OR '.join(gaps) or 'false'}))"
        return f"""
            SELECT *, given_at IS NULL AND NOT {written_off} AS unlabelled
            FROM ({self.all}) LEFT JOIN ({self.labels}) USING (trace)
        """

    @property
    def labelled(self) -> str:
        """The rows of `with_labels` that are labelled or unresolved."""
        if self.bounds.complete or self.bounds.gaps:
            return f"FROM ({self.with_labels}) WHERE NOT unlabelled"
        return f"SELECT *, false AS unlabelled FROM ({self.all}) JOIN ({self.labels}) USING (trace)"
