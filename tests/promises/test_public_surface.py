"""A program written against a release keeps working. `surface.txt` lists what it may rely on."""

import inspect
import typing
from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

import closecall
from closecall.api.app import create_api
from closecall.cli.main import app


def commands(command, name):
    yield f"command {name}"
    for parameter in command.params:
        required = " (required)" * parameter.required
        if parameter.param_type_name == "option":
            yield from (
                f"command {name} {flag}{required}" for flag in parameter.opts + parameter.secondary_opts
            )
        else:
            yield f"command {name} <{parameter.name}>{required}"
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{name} {word}")


def routes():
    described = create_api().openapi()
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            yield f"route {method.upper()} {path}"
            for parameter in route.get("parameters", []):
                yield f"route {method.upper()} {path} {parameter['name']}{' (required)' * parameter['required']}"
    for name, schema in described["components"]["schemas"].items():
        yield from (f"json {name.split('-')[0]}.{field}" for field in schema.get("properties", {}))


def fields(annotation):
    """Those of every model that can be reached from this type."""
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield from (f"python {annotation.__name__}.{name}" for name in annotation.model_computed_fields)
        for name, field in annotation.model_fields.items():
            yield f"python {annotation.__name__}.{name}"
            yield from fields(field.annotation)
    for argument in typing.get_args(annotation):
        yield from fields(argument)


def python_names():
    for name in closecall.__all__:
        yield f"python closecall.{name}"
        yield from fields(getattr(closecall, name))
    for name, method in inspect.getmembers(closecall.Project, inspect.isfunction):
        if name.startswith("_"):
            continue
        signature = inspect.signature(method)
        yield f"python Project.{name}"
        for place, parameter in enumerate(list(signature.parameters.values())[1:]):
            at = f" at {place}" * (parameter.kind is parameter.POSITIONAL_OR_KEYWORD)
            yield f"python Project.{name}({parameter.replace(annotation=parameter.empty)}){at}"
        yield from fields(signature.return_annotation)


def surface():
    return {*commands(get_command(app), "closecall"), *routes(), *python_names()}


def test_the_public_surface_only_grows():
    pinned, now = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), surface()
    assert not sorted(pinned - now), "These were released, and have to keep working."
    assert not sorted(now - pinned), "If these are meant to be public for good, add them to surface.txt."
