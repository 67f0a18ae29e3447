"""The Python door, whose names `closecall` exports. Its methods are the actions."""

from closecall.client.project import Project, open
from closecall.model.definitions import Definition
from closecall.model.errors import ClosecallError, InputError
from closecall.model.suites import Case, Suite, Task

__all__ = ["Case", "ClosecallError", "Definition", "InputError", "Project", "Suite", "Task", "open"]
