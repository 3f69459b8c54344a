"""Reads the source of the user's own functions."""

import ast
import inspect
import sys
import textwrap
from typing import Any


def definition_of(value: Any) -> Any:
    """The syntax of a function, lambda or class. Without one, it raises OSError or TypeError."""
    if value.__name__ != "<lambda>":
        lines, first = inspect.getsourcelines(value)
        text = "".join(lines)
        # A string's lines may start further left than the function does.
        tree = ast.parse(f"if True:\n{text}" if text[0].isspace() else f"\n{text}").body[0]
        return ast.increment_lineno(tree.body[0] if isinstance(tree, ast.If) else tree, first - 2)
    code = value.__code__
    found = [
        node
        for node in ast.walk(ast.parse(textwrap.dedent("".join(inspect.findsource(value)[0]))))
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and tuple(arg.arg for arg in node.args.args) == code.co_varnames[: code.co_argcount]
    ]
    if len(found) != 1:
        raise OSError("its line holds several lambdas")
    return found[0]


def is_library(module: str | None) -> bool:
    """True for Python's own modules and installed packages, as opposed to the user's code."""
    if str(module).startswith("graphmin_widget.examples."):  # they stand for the user's code
        return False
    top = (module or "").partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    return top in sys.stdlib_module_names or top == "torch" or "site-packages" in file
