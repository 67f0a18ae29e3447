"""Whether an import's gold labels may speak for other traces: by the user's word, or by an export's."""

from closecall.model.errors import Remedy
from closecall.model.imports import Finding
from closecall.model.numbers import counted
from closecall.model.samples import COMPLETE_SHARE
from closecall.store.engine.sql import Sql
from closecall.store.loading import journal
from closecall.store.samples import draws

_MEMBERS = "SELECT trace FROM file_labels WHERE question = $question"
_VOUCH = Remedy("Repeat the import if chance chose those traces. To say so", option="random")


def settle_draws(sql: Sql, random: bool | None) -> list[Finding]:
    notes = []
    for question, plain in sql.rows(
        "SELECT question, bool_or(plain) FROM file_labels GROUP BY ALL ORDER BY ALL"
    ):
        if random is not None:
            these = f"$question IN (question, '') AND trace IN ({_MEMBERS})"
            journal.repick(sql, not random, these, question=question)
        if random is False:
            draws.take_back_draws(sql, question, _MEMBERS, question=question)
        elif random:
            drawn, pool = draws.find_pool(sql, _MEMBERS, "SELECT key FROM trace_keys", question=question)
            draws.add_draw(sql, question)
            if drawn < pool:
                notes.append(Finding(f"The {drawn:,} labelled traces count as a random draw from {pool:,}."))
        else:
            notes += _restore(sql, question) or (_offer(sql, question) if plain else [])
    return notes


def _restore(sql: Sql, question: str) -> list[Finding]:
    marks = sql.column(
        "SELECT draw FROM file_labels WHERE question = $question AND draw IS NOT NULL "
        "GROUP BY draw ORDER BY count(*) DESC LIMIT 50",
        question=question,
    )
    members = f"{_MEMBERS} AND draw = $mark"
    lost = [
        mark
        for mark in marks
        if not draws.restore_draw(sql, question, mark, members, question=question, mark=mark)
    ]
    why = (
        "Some of these labels were a random draw, but not all of it is here, or not the traces that it was "
        "drawn from."
    )
    return [Finding(f"{why} Import those traces, and then this file again.")] if lost else []


def _offer(sql: Sql, question: str) -> list[Finding]:
    drawn, pool = draws.find_pool(sql, _MEMBERS, "SELECT key FROM trace_keys", question=question)
    # A file that labels every trace that it brings is a scope of its own.
    own = sql.value(
        "SELECT bool_and(is_new) AND count(*) * $share <= $drawn FROM trace_keys",
        share=COMPLETE_SHARE,
        drawn=drawn,
    )
    if (
        own
        or drawn == pool
        or draws.is_drawn(sql, question)
        or draws.labelled_in_pool(sql, question) >= COMPLETE_SHARE * pool
        or _covers_its_answers(sql, question)
    ):
        return []
    partial = (
        f"These gold labels cover {drawn:,} of {counted(pool, 'trace')}, so they count only where a sample "
        "reaches them."
    )
    return [Finding(partial, (_VOUCH,))]


def _covers_its_answers(sql: Sql, question: str) -> bool:
    """As in a file with several questions, each asked of other traces."""
    share = sql.value(
        """
        SELECT avg(drawn::INTEGER) FROM new_draw WHERE trace IN (
            SELECT trace FROM results JOIN versions ON id = version JOIN classifiers ON key = classifier
            WHERE question = $question
        )
        """,
        question=question,
    )
    return bool(share and share >= COMPLETE_SHARE)
