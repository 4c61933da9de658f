"""Every module says what it is for, and every class what it is. ruff asks only public ones."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("folder", ["schemas", "rules", "producer", "gateway", "consumer"])
def test_every_module_and_class_has_a_docstring(folder):
    sources = sorted((ROOT / folder).rglob("*.py"))
    missing = [
        f"{source.relative_to(ROOT)}: {getattr(node, 'name', 'the module')}"
        for source in sources
        for node in ast.walk(ast.parse(source.read_bytes()))
        if isinstance(node, (ast.Module, ast.ClassDef)) and not ast.get_docstring(node)
    ]
    assert sources
    assert missing == []
