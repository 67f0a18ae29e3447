"""What every estimate says about the labels that it rests on."""

from closecall.model.samples import Covered
from closecall.model.values import counted
from closecall.workflows.samples.choosing import Grounds


def scope_sentence(covered: Covered, uncovered: int) -> str:
    rest = f" It does not cover the other {uncovered:,}." if uncovered else ""
    return f"This is for {covered.text}.{rest}"


def holes_note(holes: int, gain: str | None = None) -> str:
    """`gain` is what settling them could do."""
    found = (
        f"{counted(holes, 'trace was', 'traces were')} skipped or in dispute, which counts against a proof."
    )
    return f"{found} Settle {'it' if holes == 1 else f'these {holes:,}'} to {gain}." if gain else found


def fitted_reason(grounds: Grounds) -> str:
    return (
        f"{' and '.join(grounds.edited)} came from an edit made after these labels were given, and may have been "
        "fitted to them. Label a new sample, or say that the labels played no part in the edit."
    )
