"""Let a package name its API without importing it, so that a command loads only what it uses."""

import ast
import importlib
import inspect
import sys
from collections.abc import Callable


def lazy_exports(package: str) -> Callable[[str], object]:
    """Make a `__getattr__` that follows the imports which the package has for type checkers."""
    nodes = ast.walk(ast.parse(inspect.getsource(sys.modules[package])))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    homes = {alias.name: node.module for node in imports for alias in node.names}

    def find(name: str) -> object:
        if not (home := homes.get(name)):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(home), name)

    return find
