"""Reads shapes and source lines from the annotations and comments in a graph's code."""

import ast
import re

from graphmin_widget._torch import name_tables
from graphmin_widget.case.from_fx import users_line
from graphmin_widget.case.specs import TensorSpec, contiguous_stride
from graphmin_widget.importers.syntax import Names, Unreadable
from graphmin_widget.importers.tensors import bind_symbols, sizes_in, symbolic_dims

_DTYPES = name_tables.dtypes_by_abbreviation()
_TENSOR = re.compile(r"(\w+)(\[[^]]*])(\[[^]]*])?([a-z]+(?::\d+)?)?")
_FILE = re.compile(r"\s*#.*?\bFile: (.+?):(\d+)(?: in \S+)?, code: (.*)")
_LONGEST = 400  # this keeps its nesting low, too


def annotation_text(annotation: ast.expr | None) -> str:
    """Returns the annotation as text. Older graphs do not quote their annotations."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        text = annotation.value
    else:
        text = ast.unparse(annotation) if annotation else ""
    return text if len(text) <= _LONGEST else ""


def annotated_spec(
    annotation: ast.expr | None, names: Names, bind: bool = False
) -> tuple[TensorSpec | None, tuple[int, ...]]:
    """The spec in `f32[s0, 4][4, 1]cpu`, and its dynamic dimensions.

    `bind` gives values to unknown symbols; without it they leave the spec unknown.
    """
    text = annotation_text(annotation)
    if text.startswith("Sym(") or text.endswith("SymInt"):
        return None, (0,)
    found = _TENSOR.fullmatch(text)
    if not found or found[1] not in _DTYPES:
        return None, ()
    try:
        sizes, strides = (ast.parse(found[n] or "[]", mode="eval").body for n in (2, 3))
        if bind:
            bind_symbols([sizes, strides], names)
        shape = sizes_in(sizes, names)
        stride = sizes_in(strides, names) if found[3] else contiguous_stride(shape)
    except (SyntaxError, ValueError, Unreadable):
        return None, ()
    return TensorSpec(_DTYPES[found[1]], shape, stride, found[4] or "cpu"), symbolic_dims(sizes)


def source_in(line: str) -> str | None:
    """Returns the source line in a `# File:` comment, "" if it has none, or None otherwise."""
    if found := "File: " in line and _FILE.match(line[: _LONGEST * 4]):
        return users_line('File "{}", line {}, in f\n    {}'.format(*found.groups()))
    return "" if "# No stacktrace found" in line else None
