"""Words an error's remedies as the keywords and methods of `Project`."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

from closecall.model.errors import ClosecallError, Remedy, on_command_line
from closecall.model.values import read_number

Class = TypeVar("Class", bound=type)

_METHODS = {"import": "import_file"}
_NO_KEYWORD = {"db": "pass its path to `closecall.open`", "month_first": "pass day_first=False"}


def worded_for_python(project: Class) -> Class:
    def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(*arguments: Any, **keywords: Any) -> Any:
            try:
                return method(*arguments, **keywords)
            except ClosecallError as error:
                error.wording = partial(as_python, project, method.__name__)
                raise

        return call

    for name, method in inspect.getmembers(project, inspect.isfunction):
        setattr(project, name, wrap(method))
    return project


def as_python(project: type, called: str, remedy: Remedy) -> str:
    if remedy.option in _NO_KEYWORD:
        return _NO_KEYWORD[remedy.option]
    name = _METHODS.get(remedy.command, remedy.command) if remedy.command else called
    method = getattr(project, name, None)
    parameters = dict(inspect.signature(method).parameters) if method else {}
    if method is None or (remedy.option and remedy.option not in parameters):
        return on_command_line(remedy)
    keyword = remedy.option and f"{remedy.option}={_literal(remedy.value, parameters[remedy.option])}"
    if not remedy.command:
        return f"pass {keyword}"
    arguments = filter(None, [remedy.argument and f'"{remedy.argument}"', keyword])
    return f"call `project.{name}({', '.join(arguments)})`"


def _literal(value: str | None, parameter: inspect.Parameter) -> str:
    if value is None:
        return "True" if "bool" in str(parameter.annotation) else "..."
    if "=" in value:
        field, _, column = value.partition("=")
        return f'{{"{field}": "{column}"}}'
    return value if read_number(value) is not None and "%" not in value else f'"{value}"'
