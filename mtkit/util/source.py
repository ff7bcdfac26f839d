"""Tell one state of mtkit's code from another."""

import ast
import hashlib
from collections.abc import Iterable
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def code_hash(paths: Iterable[Path]) -> str:
    """Hash what these Python files do. Comments, docstrings and layout do not count."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        tree = ast.parse(path.read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                node.body = node.body[ast.get_docstring(node) is not None :]
        digest.update(ast.unparse(tree).encode())
    return digest.hexdigest()[:12]
