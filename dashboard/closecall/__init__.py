"""Closecall: review a classifier's unsure answers, and choose a confidence floor that you can defend.

    with closecall.open("evals.duckdb") as project:
        project.import_file("results.jsonl", classifier="jev")
        floor = project.calibrate("jev", max_error=0.05).floor

Only the names in `__all__` are public. Every submodule is private, and may change in any release.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from closecall.client import Case, ClosecallError, Definition, InputError, Project, Suite, Task, open

__all__ = ["Case", "ClosecallError", "Definition", "InputError", "Project", "Suite", "Task", "open"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without pandas.
    if name not in __all__:
        raise AttributeError(f"module 'closecall' has no attribute {name!r}")
    import closecall.client

    return getattr(closecall.client, name)
