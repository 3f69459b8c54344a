"""Hides the literals of the user's source from a replay, except those that the result still has."""

import re

from graphmin_widget.case import private_values
from graphmin_widget.checks import echoes
from graphmin_widget.session.session import Session

# A sentence cuts a statement short, perhaps in the middle of a literal.
_LITERAL = re.compile(
    rf"""{echoes.QUOTED}|['"].*|(?P<numbers>(?<!\w)[\[(][-\d\s.,e\[\]]*,[-\d\s.,e\[\]…]*)"""
)
_CODE_IN_A_SENTENCE = re.compile("(?<=“).*?(?=”(?:[ .,]|$))")


class PrivateText:
    def __init__(self, run: Session) -> None:
        best = run.state.best.case.graph
        self._is_source = best.is_source
        self._result = "\n".join(node.target for node in best.nodes) if best.is_source else ""
        nodes = [node for point in run.checkpoints for node in point.case.graph.nodes]
        nodes += [n for a in run.history for new in a.edit.rewrite.values() for n in new]
        kept = set(private_values.in_nodes(best.nodes if best.is_source else ()))
        gone = set(private_values.in_nodes(n for n in nodes if n.op == "statement")) - kept
        self._gone = [value[0] if isinstance(value, tuple) else value for value in gone]
        self._numbers = [value[0] for value in gone if isinstance(value, tuple)]

    def message(self, text: str) -> str:
        return echoes.without(text, self._gone)

    def sentence(self, text: str) -> str:
        return _CODE_IN_A_SENTENCE.sub(lambda code: self.statement(code[0]), text)

    def statement(self, text: str) -> str:
        """Leaves a graph's code alone, whose strings are the arguments of operators."""
        return self.source_line(text) if self._is_source else text

    def source_line(self, text: str) -> str:
        return _LITERAL.sub(self._literal, text)

    def _literal(self, found: re.Match[str]) -> str:
        if not found["numbers"]:
            return found[0] if found[0] in self._result else echoes.hidden(found)
        start = found[0].rstrip("…], ")
        is_gone = any(start in numbers for numbers in self._numbers) and start not in self._result
        return re.sub(r"\d[-\d.e]*", echoes.HIDDEN, found[0]) if is_gone else found[0]
