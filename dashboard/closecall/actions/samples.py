"""Asking for random labels. They come back as reviews, or as an imported sheet."""

from typing import Annotated, Unpack

from pydantic import Field

from closecall.actions.fields import AnyKey, Count, Key, ResolvedModel, Scoped, Share, fill
from closecall.actions.registry import Caller, Permission, action
from closecall.model.errors import InputError
from closecall.model.samples import Sample, SampleRequest, SheetRow
from closecall.store.samples.draws import remove_draw, vouch_for_imported
from closecall.store.samples.stored import find_sample
from closecall.workflows.samples import sheets, starting
from closecall.workflows.samples.watch import start_due_periods

SampleId = Annotated[int, Field(alias="id")]


@action(Permission.EDIT, "POST /api/samples")
def sample(
    caller: Caller,
    key: Key,
    *,
    size: int | None = None,
    max_error: Share = None,
    against: str | None = None,
    every: str | None = None,
    as_question: bool = False,
    model: ResolvedModel = None,
    **scope: Unpack[Scoped],
) -> Sample:
    """Start a sample of `size` traces, or one that goes on until `max_error` or a verdict `against` is proven.

    `every`, such as 7d, draws a fresh sample of each period's traffic. With `as_question`, the key names a
    question, which may be new, and the sample is of every trace with text.
    """
    request = fill(SampleRequest, locals(), classifier=key, **scope)
    if not as_question:
        return starting.start_sample(caller.store, request)
    if size is None or (max_error, against, every, model) != (None, None, None, None):
        raise InputError("A sample of a question takes a size, and no goal, period or model.")
    return starting.start_question_sample(caller.store, key, request.scope, size)


@action(Permission.READ, "GET /api/samples")
def samples(caller: Caller, key: AnyKey = None, *, limit: Count | None = None) -> list[Sample]:
    """List samples, oldest first. A classifier keeps to those on its question, and `limit` to the latest."""
    return starting.all_samples(caller.store, key, limit)


@action(Permission.READ, "GET /api/samples/{id}", command="samples show")
def get_sample(caller: Caller, sample: SampleId) -> Sample:
    """Return a sample, and how far it has come."""
    return starting.sample_by_id(caller.store, sample)


@action(Permission.LABEL, "GET /api/samples/{id}/next", command="samples next")
def next_to_label(caller: Caller, sample: SampleId, *, size: int | None = None) -> list[SheetRow]:
    """Return the next traces to label, without any model's answer. It is empty once the sample needs no more.

    It first starts any period of a watch that is due.
    """
    with caller.store.hold():
        start_due_periods(caller.store)
        return sheets.next_to_label(caller.store, sample, size)


@action(Permission.EDIT, "POST /api/samples/{id}/close", command="samples close")
def close_sample(caller: Caller, sample: SampleId) -> Sample:
    """Stop asking for labels. Those that the sample has still count."""
    return starting.close_sample(caller.store, sample)


@action(Permission.EDIT, "POST /api/samples/random", command="samples random")
def count_as_random(caller: Caller, question: str) -> None:
    """Record that the traces with a question's imported labels were drawn at random, so estimates may use them."""
    vouch_for_imported(caller.store, starting.question_of(caller.store, question))


@action(Permission.EDIT, "POST /api/samples/{id}/not-random", command="samples not-random")
def take_back_random(caller: Caller, sample: SampleId) -> None:
    """Take back the word that imported labels were drawn at random. The labels stay."""
    if find_sample(caller.store, sample).kind != "draw":
        raise InputError(f"Closecall drew sample {sample} itself, so it is random.")
    remove_draw(caller.store, sample)
