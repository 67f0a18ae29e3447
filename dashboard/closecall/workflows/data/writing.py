"""The one writer of files that a user names. It destroys no database and no input, and leaves no half file."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from closecall.model.errors import InputError
from closecall.store.engine.location import is_database, is_side_file
from closecall.store.engine.scratch import replacing
from closecall.store.engine.sql import Store


def check_target(store: Store, target: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that must not or cannot be written. Call it before long or paid work that ends in a write."""
    real = Path(os.path.realpath(target))
    if _same_file(real, store.path):
        raise InputError(f"{target} is the database. Name another file.")
    if is_side_file(real, store.path) or is_database(real):
        raise InputError(f"{target} is a database, or one of its own files. Name another file.")
    if any(_same_file(real, other) for other in inputs):
        raise InputError(f"{target} is already in use by this step, and would be lost. Name another file.")
    nearest = next(path for path in (target, *real.parents) if path.exists())
    if nearest.is_dir() == (nearest is target) or not os.access(nearest, os.W_OK):
        raise InputError(f"{target} cannot be written. Name a file in a folder that you can write to.")


@contextmanager
def writing(store: Store, target: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a path to write to, which takes the target's place only if the block succeeds."""
    check_target(store, target, inputs)
    if target.exists() and not target.is_file():  # A pipe or a terminal, such as /dev/stdout.
        yield target
        return
    real = Path(os.path.realpath(target))
    real.parent.mkdir(parents=True, exist_ok=True)
    with replacing(real, real.with_name(f"closecall-{os.urandom(6).hex()}.partial")) as draft:
        if real.exists():
            draft.touch()
            shutil.copymode(real, draft)
        yield draft


def write_text(store: Store, target: Path, text: str, inputs: Iterable[Path] = ()) -> None:
    with writing(store, target, inputs) as draft:
        draft.write_text(text, "utf-8")


def _same_file(one: Path, other: Path) -> bool:
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else os.path.realpath(one) == os.path.realpath(other)
