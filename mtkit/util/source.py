"""Tell one state of mtkit's code from another."""

import ast
import hashlib
from collections.abc import Iterable
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def code_hash(paths: Iterable[Path]) -> str:
    """Hash what these Python files do. Comments, docstrings and layout do not count."""
    trees = [_outline(ast.parse(path.read_bytes())) for path in sorted(paths)]
    return hashlib.sha256(repr(trees).encode()).hexdigest()[:12]


def _outline(node: object) -> object:
    """Unlike `ast.dump`, this leaves out empty fields, which vary with Python's version."""
    if isinstance(node, list):
        return [_outline(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = sorted(item for item in ast.iter_fields(node) if item[1] not in (None, []))
    return type(node).__name__, [(name, _outline(value)) for name, value in fields]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
