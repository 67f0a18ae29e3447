"""Saving reviews. Rows are only ever added, so a save waits for no import or run."""

from typing import Any

from closecall.model.base import now
from closecall.model.errors import InputError, NotFoundError
from closecall.model.review import NewReview, RejectedReview, SavedReviews
from closecall.store.classifiers.labels import label_ids, question_labels
from closecall.store.engine.sql import Sql, appends, reads, writes


@appends
def append_reviews(sql: Sql, reviews: list[NewReview]) -> SavedReviews:
    """In the order given. A review that cannot be stored does not hold back the others."""
    stored, rejected = [], []
    for index, review in enumerate(reviews):
        try:
            stored.append(_append(sql, review))
        except InputError as error:
            rejected.append(RejectedReview(index=index, reason=str(error)))
    return SavedReviews(saved=stored.count(True), duplicates=stored.count(False), rejected=rejected)


@reads
def may_add_labels(sql: Sql, question: str) -> bool:
    """The sides of a noul and the levels of a score are fixed."""
    kinds = sql.column("SELECT kind FROM classifiers WHERE question = $question", question=question)
    return "choice" in kinds if kinds else bool(question_labels(sql, question))


@writes
def add_label(sql: Sql, question: str, name: str) -> None:
    label_ids(sql, question, [name])


def _append(sql: Sql, review: NewReview) -> bool:
    """False when it was stored before."""
    row: dict[str, Any] = review.model_dump() | {"trace": _trace_key(sql, review), "now": now()}
    if review.request_id is not None and sql.rows(
        "SELECT 1 FROM reviews WHERE trace = $trace AND request_id = $request_id AND (source = 'undo') = $undo",
        **row,
    ):
        return False
    if review.undo:
        row |= {"label": None, "note": None, "sample": None, "source": "undo"}
        row |= {"blind": False, "representative": False}
    else:
        row |= {"label": _label_id(sql, review), **_standing(sql, review, row["trace"])}
    sql.run(
        """
        INSERT INTO reviews (trace, question, label, reviewer, source, blind, representative, sample, note,
                             request_id, created_at)
        VALUES ($trace, $question, $label, $reviewer, $source, $blind, $representative, $sample, $note,
                $request_id, $now)
        """,
        **row,
    )
    return True


def _trace_key(sql: Sql, review: NewReview) -> int:
    query = "SELECT key FROM traces WHERE id = $trace_id AND dataset = $dataset"
    values = review.model_dump()
    hinted = review.trace_key is not None and sql.column(f"{query} AND key = $trace_key", **values)
    keys: list[int] = hinted or sql.column(query, **values)
    if not keys:
        raise NotFoundError(f"There is no trace {review.trace_id} in the dataset {review.dataset}.")
    return keys[0]


def _label_id(sql: Sql, review: NewReview) -> int:
    known: dict[str, int] = dict(
        sql.rows(
            "SELECT name, id FROM labels WHERE question = $question ORDER BY merged_into IS NULL",
            question=review.question,
        )
    )
    if review.label in known:
        return known[review.label]
    if not known:
        raise NotFoundError(f"No classifier answers the question {review.question}. Check its spelling.")
    advice = "Set new_label to add it." if may_add_labels(sql, review.question) else "Its labels are fixed."
    raise NotFoundError(f"The question {review.question} has no label {review.label}. {advice}")


def _standing(sql: Sql, review: NewReview, trace: int) -> dict[str, Any]:
    """Which estimates a review may count in. That follows from what is stored, never from the request."""
    if review.source == "settled":
        query = "SELECT blind, representative FROM conflicts WHERE trace = $trace AND question = $question"
        settles = sql.records(query, trace=trace, question=review.question)
        return {"blind": False, "representative": False, "sample": None} | next(iter(settles), {})
    if review.sample is None:
        if review.source == "sample":
            raise InputError("A review from a sample must give that sample's id.")
        return {"blind": False, "representative": False}
    of_all_traffic = sql.value(
        """
        SELECT other_version IS NULL FROM samples JOIN sample_members ON sample = id
        WHERE id = $sample AND trace = $trace AND question = $question
        """,
        sample=review.sample,
        trace=trace,
        question=review.question,
    )
    if of_all_traffic is None:
        raise NotFoundError(f"Sample {review.sample} of {review.question} does not hold this trace.")
    source = "sample" if of_all_traffic else "disagreements"
    return {"blind": True, "representative": of_all_traffic, "source": source}
