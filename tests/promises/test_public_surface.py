"""A program written against the docs keeps working. `surface.txt` lists what the docs have shown.

After documenting something new, add it with `python tests/promises/test_public_surface.py`. That never removes
a line: taking one out is a breaking change, made by hand beside its upgrade step in CHANGELOG.md.
"""

import inspect
import re
import typing
from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

import closecall
from closecall.api.app import create_api
from closecall.cli.main import app

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("surface.txt")

# Each of these yields a line of the surface, and the words that one page must show for it to count as documented.


def commands(command, path=()):
    name = " ".join(["command closecall", *path])
    yield name, path
    for parameter in command.params:
        if parameter.param_type_name == "option":
            for flag in parameter.opts + parameter.secondary_opts:
                yield f"{name} {flag}", (*path, flag)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, (*path, word))


def json_paths(schema, schemas, above=()):
    """By where a field stands, so that the classes behind it may be renamed."""
    if "$ref" in schema:
        schema = schemas[schema["$ref"].rpartition("/")[2]]
    for inner in [*schema.get("anyOf", []), *filter(None, [schema.get("items")])]:
        yield from json_paths(inner, schemas, above)
    for field, inner in schema.get("properties", {}).items():
        if field not in above:
            yield (*above, field)
            yield from json_paths(inner, schemas, (*above, field))


def routes():
    described = create_api().openapi()
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            name = f"route {method.upper()} {path}"
            yield name, ()
            for parameter in route.get("parameters", []):
                yield f"{name} ?{parameter['name']}", (parameter["name"],)
            reply = next(reply for status, reply in route["responses"].items() if status.startswith("2"))
            for side, part in {"takes": route.get("requestBody", {}), "gives": reply}.items():
                schema = part.get("content", {}).get("application/json", {}).get("schema", {})
                for fields in json_paths(schema, described["components"]["schemas"]):
                    yield f"{name} {side} {'.'.join(fields)}", fields


def attributes(name, annotation, above=()):
    for argument in typing.get_args(annotation):
        yield from attributes(name, argument, above)
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        inner = {field: info.annotation for field, info in annotation.model_fields.items()}
        for field, kind in (inner | dict.fromkeys(annotation.model_computed_fields)).items():
            if field not in above:
                yield f"{name}.{'.'.join([*above, field])}", (*above, field)
                yield from attributes(name, kind, (*above, field))


def python_names():
    for name in closecall.__all__:
        yield f"python closecall.{name}", ()
        yield from attributes(f"python closecall.{name}", getattr(closecall, name))
    for name, method in inspect.getmembers(closecall.Project, inspect.isfunction):
        if name.startswith("_"):
            continue
        signature = inspect.signature(method)
        yield f"python project.{name}", (name,)
        for place, parameter in enumerate(list(signature.parameters.values())[1:]):
            assert parameter.kind is not parameter.VAR_KEYWORD, f"Spell out the keywords of {name}."
            at = f" at {place}" * (parameter.kind is parameter.POSITIONAL_OR_KEYWORD)
            # The docs say that a method's keywords are its command's flags.
            yield f"python project.{name}({parameter.name}){at}", (name,)
        yield from attributes(f"python project.{name}()", signature.return_annotation)


def surface():
    return dict([*commands(get_command(app)), *routes(), *python_names()])


def words_in_code(page):
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", page.read_text("utf-8"), re.DOTALL))
    return set(re.findall(r"(?<!\w)-[\w-]+|\w+", code))


def documented():
    pages = [words_in_code(page) for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]]
    return {line for line, words in surface().items() if any(page.issuperset(words) for page in pages)}


def pinned():
    return set(PINNED.read_text().splitlines())


def test_what_the_docs_have_shown_is_still_there():
    assert not sorted(pinned() - surface().keys()), "These are documented, and have to keep working."


def test_what_the_docs_show_is_pinned():
    assert not sorted(documented() - pinned()), f"Pin these with `python {Path(__file__).relative_to(ROOT)}`."


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | documented())))
