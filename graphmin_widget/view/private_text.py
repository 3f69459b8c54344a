"""Hides the literals of the user's source from a replay, except those that the result still has."""

import ast
import contextlib
import re
from collections.abc import Iterable

from graphmin_widget.case import private_values
from graphmin_widget.case.graph import Node
from graphmin_widget.checks import echoes

# A sentence cuts a statement short, perhaps in the middle of a literal.
_LITERAL = re.compile(
    rf"""{echoes.QUOTED}|['"].*|(?P<numbers>(?<!\w)[\[(][-\d\s.,e\[\]]*,[-\d\s.,e\[\]…]*)"""
)
_NUMBER = re.compile(rf"(?<![\w.]){echoes.NUMBER}")
_CODE_IN_A_SENTENCE = re.compile("(?<=“).*?(?=”(?:[ .,]|$))")


class PrivateText:
    def __init__(
        self, result: Iterable[Node] = (), earlier: Iterable[Node] = (), is_minimal: bool = False
    ) -> None:
        """`earlier` has the nodes of every checkpoint and candidate.

        The constants of a graph are known to be needed only once it `is_minimal`.
        """
        result = list(result)
        given = (number for node in result for number in node.numbers)
        self._needed = set(map(abs, given)) if is_minimal else set()
        kept, others = ([n for n in each if n.op == "statement"] for each in (result, earlier))
        self._result = "\n".join(node.target for node in kept)
        gone = {*private_values.in_nodes(others)} - {*private_values.in_nodes(kept)}
        self._gone = [value[0] if isinstance(value, tuple) else value for value in gone]
        self._numbers = [value[0] for value in gone if isinstance(value, tuple)]

    def message(self, text: str) -> str:
        return echoes.without(text, self._gone)

    def sentence(self, text: str) -> str:
        return _CODE_IN_A_SENTENCE.sub(lambda code: self.statement(code[0]), text)

    def statement(self, text: str) -> str:
        """Leaves a graph's code alone, whose strings are the arguments of operators."""
        return self.source_line(text) if self._result else text

    def source_line(self, text: str) -> str:
        return self.numbers(_LITERAL.sub(self._literal, text))

    def numbers(self, text: str) -> str:
        return _NUMBER.sub(lambda n: n[0] if self.may_show(n[0]) else echoes.HIDDEN, text)

    def may_show(self, text: str) -> bool:
        with contextlib.suppress(SyntaxError):
            number = abs(ast.literal_eval(text))
            is_needed = number in self._needed or repr(number) in self._result
            return is_needed or not private_values.is_private_number(number)
        return False

    def _literal(self, found: re.Match[str]) -> str:
        if not found["numbers"]:
            return found[0] if found[0] in self._result else echoes.hidden(found)
        start = found[0].rstrip("…], ")
        is_gone = any(start in numbers for numbers in self._numbers) and start not in self._result
        return re.sub(r"\d[-\d.e]*", echoes.HIDDEN, found[0]) if is_gone else found[0]
