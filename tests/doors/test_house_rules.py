"""What keeps each rule in one home: doors only parse and present, and nothing below them knows of a door."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import closecall
from closecall.store.engine.sql import Operation

SOURCE = Path(closecall.__file__).parent
DOORS = ("cli", "api", "ui", "client", "server", "mcp")
BELOW = ("actions", "reports", "workflows", "engines", "importers", "store", "stats", "model")
OTHER_PROGRAMS = ("hf download", "`fp ")


def modules(layers):
    for path in sorted(path for layer in layers for path in (SOURCE / layer).rglob("*.py")):
        yield path.relative_to(SOURCE), ast.parse(path.read_text("utf-8"))


def texts(node):
    """Each string, with an f-string as a whole. Docstrings are left out."""
    if isinstance(node, ast.JoinedStr | ast.Constant):
        yield ast.unparse(node)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


def imported_from(package, tree):
    """What a module imports from a package, with the members of any module that it imports whole."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(package):
            for alias in node.names:
                found = getattr(import_module(node.module), alias.name, None)
                found = import_module(f"{node.module}.{alias.name}") if found is None else found
                yield from vars(found).values() if isinstance(found, type(ast)) else [found]


def test_nothing_below_the_doors_names_a_flag():
    naming = [
        f"{path}: {text}"
        for path, tree in modules(BELOW)
        for text in texts(tree)
        if re.search(r"[ `'\"]--[a-z]{2}", text) and not any(name in text for name in OTHER_PROGRAMS)
    ]
    assert not naming, "Give the error a Remedy, which each door words in its own way."


def test_no_door_writes_to_the_store():
    writing = [
        f"{path}: {found.name}"
        for path, tree in modules(DOORS)
        for found in imported_from("closecall.store", tree)
        if isinstance(found, Operation) and found.access != "reads"
    ]
    assert not writing, "Call an action, so that every door gets the same rules."


def writes_reached(function, seen):
    """The store's writes that a function calls, at any depth, by the names in its code."""
    function = inspect.unwrap(function) if callable(function) else function
    if isinstance(function, Operation):
        return {function.name} if function.access != "reads" else set()
    if (
        not inspect.isfunction(function)
        or function in seen
        or function.__name__ == "finish_upgrade"  # It ends a migration, as opening the file begins one.
        or not function.__module__.startswith("closecall")
    ):
        return set()
    seen.add(function)
    names = set(re.findall(r"\w+(?=\()", inspect.getsource(function)))
    spaces = [
        function.__globals__,
        *(vars(one) for one in function.__globals__.values() if inspect.ismodule(one)),
    ]
    return {
        write
        for space in spaces
        for name in names & space.keys()
        for write in writes_reached(space[name], seen)
    }


def test_a_page_writes_only_through_an_action():
    writing = {
        found.__name__
        for _, tree in modules(["ui"])
        for found in imported_from("closecall.workflows", tree)
        if writes_reached(found, set())
    }
    assert not writing, "Call an action, which checks the permission."


def test_every_package_says_what_lives_there():
    for path, tree in modules(DOORS + BELOW):
        if path.name == "__init__.py":
            assert len((ast.get_docstring(tree) or "").split()) > 3, path
