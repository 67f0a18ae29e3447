"""Importing and calling a user's Python function, as a suite's task or as a classifier."""

import asyncio
import importlib
import inspect
import os
import runpy
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from closecall.engines.failures import scrub
from closecall.model.errors import InputError


def imported(reference: str, folder: Path, afresh: bool = False) -> Callable[[Any], Any]:
    """A file is always read afresh, and with `afresh` so is a module that is already imported."""
    source, _, name = reference.rpartition(":")
    home = (folder / source).parent if source.endswith(".py") else folder
    # It stays on the path, since the function may import its neighbours when it is called.
    if str(home) not in sys.path:
        sys.path.insert(0, str(home))
    try:
        if source.endswith(".py"):
            names = runpy.run_path(str(folder / source), run_name=Path(source).stem)
        elif afresh and source in sys.modules:
            names = vars(importlib.reload(sys.modules[source]))
        else:
            names = vars(importlib.import_module(source))
    except (Exception, SystemExit) as error:
        raise InputError(f"{source} could not be imported: {described(error)}") from None
    function: Callable[[Any], Any] | None = names.get(name)
    if not callable(function):
        raise InputError(f"{source} has no function called {name}")
    return function


def called(function: Callable[[Any], Any], argument: object) -> Any:
    """It may be async."""
    returned = function(argument)
    if not inspect.isawaitable(returned):
        return returned
    # In its own thread, as a notebook or an async test already has a loop in this one.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _awaited(returned)).result()


async def _awaited(returned: Awaitable[Any]) -> Any:
    return await returned


def described(error: BaseException) -> str:
    return scrubbed(f"{type(error).__name__}: {error}")


def scrubbed(text: str) -> str:
    """A failure may quote the user's own key, and reports end up in CI logs."""
    for name, value in os.environ.items():
        if name.endswith(("KEY", "TOKEN", "SECRET", "PASSWORD")) and len(value) >= 8:
            text = text.replace(value, "[key]")
    return scrub(text)
