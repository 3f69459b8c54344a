"""Measures a script before it is parsed: Python's parser needs some 500 bytes for each token."""

import ast
import re
import string

from graphmin_widget.importers import limits
from graphmin_widget.importers.syntax import Unreadable

# The closing quotes are optional, or a line of unclosed strings would take quadratic time.
_STRING_OR_COMMENT = re.compile(
    r"#.*|"
    + "|".join(
        rf"{q * 3}(?:[^{q}\\]++|\\[\s\S]|{q}(?!{q * 2}))*+(?:{q * 3})?"
        rf"|{q}(?:[^{q}\\\n]++|\\[\s\S])*+{q}?"
        for q in "'\""
    )
)
_F_PREFIX = re.compile(r"\b(f|fr|rf)\Z", re.IGNORECASE)
_NODE = re.compile(r"\n[ \t]++[\w.]++(?: ?:[^=\n]{0,400}+| ?)= ?+(?!None\b|\d)")
_WORD, _SPACE, _SIGN = b"w", b" ", b"."
_CLASSES = b"".join(
    _SPACE if c in string.whitespace else _SIGN if c in string.punctuation and c != "_" else _WORD
    for c in map(chr, range(256))
)
# Python 3.11 reads an f-string from its start again for each field.
_MOST_FIELDS = 1000


def check(lines: list[str]) -> None:
    """Raises if there is more code than a graph within the limits accounts for."""
    if sum(map(len, lines)) > limits.LONGEST_SCRIPT:
        raise Unreadable(1, f"the script is over the limit of {limits.LONGEST_SCRIPT >> 20} MiB.")
    # Text after that many matches is counted as code.
    code = _STRING_OR_COMMENT.sub(_emptied, "\n".join(lines), limits.MOST_LINES)
    nodes = 0
    for nodes, found in enumerate(_NODE.finditer(code), 1):
        if nodes > limits.MOST_NODES:
            raise too_many_nodes(code.count("\n", 0, found.end()) + 1)
    allowed = min(limits.SPARE_TOKENS + limits.TOKENS_PER_NODE * nodes, limits.MOST_TOKENS)
    classes = code.encode(errors="replace").translate(_CLASSES)
    tokens = classes.count(_SIGN) + classes.count(_SIGN + _WORD) + classes.count(_SPACE + _WORD)
    if tokens > allowed:
        bare = code.split("\n")
        raise Unreadable(
            bare.index(max(bare, key=len)) + 1,
            f"the script has {tokens:,} tokens (names, numbers and signs), over the limit of "
            f"{allowed:,} for a graph of its size. This is its longest line. Remove long lists "
            "and any code that is not part of the graph.",
        )


def too_many_nodes(where: ast.AST | int) -> Unreadable:
    return Unreadable(where, f"the graph is over the limit of {limits.MOST_NODES:,} nodes.")


def _emptied(found: re.Match[str]) -> str:
    """Counts a string as one token and a comment as none. An f-string counts as code."""
    text, start = found[0], found.start()
    if text[0] == "#":
        return ""
    if not _F_PREFIX.search(found.string, max(start - 2, 0), start):
        return "?" + "\n" * text.count("\n")
    if text.count("{") > _MOST_FIELDS:
        line = found.string.count("\n", 0, start) + 1
        raise Unreadable(line, f"the f-string is over the limit of {_MOST_FIELDS:,} fields.")
    return text
