"""What a user can do: one typed function each, with its permission. Every door calls these.

`registry.py` has the decorator, and `fields.py` the shared types. Each other module is a feature, and loads
on first use, so that `actions.floors.report` costs `closecall --help` nothing.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = [
    "classifiers",
    "compare",
    "connections",
    "data",
    "floors",
    "improve",
    "monitoring",
    "results",
    "review",
    "runs",
    "samples",
    "users",
]

if TYPE_CHECKING:
    from closecall.actions import (
        classifiers,
        compare,
        connections,
        data,
        floors,
        improve,
        monitoring,
        results,
        review,
        runs,
        samples,
        users,
    )
else:

    def __getattr__(feature: str) -> ModuleType:
        if feature not in __all__:
            raise AttributeError(feature)
        return import_module(f"closecall.actions.{feature}")
