"""Reads a setting from the config text in an exported file, without MMEngine and without running the text."""

import ast
from typing import Any


def _plain_value(node: ast.expr) -> Any:
    """Evaluate literals and ``dict(...)``. Anything else becomes ``None``."""
    if isinstance(node, ast.Call):
        return {keyword.arg: _plain_value(keyword.value) for keyword in node.keywords}
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None


def read_test_cfg(config_text: str) -> dict[str, Any] | None:
    """Return a config's ``model.test_cfg``, if it has one."""
    for statement in ast.parse(config_text).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == 'model':
            return (_plain_value(statement.value) or {}).get('test_cfg')
    return None
