"""Takes tensor values out of what a replay shows.

Messages are free text, so a number in one stays only if it is known to be something else.
"""

import re
from collections.abc import Iterable
from typing import Any

from graphmin_widget.case.graph import family_of
from graphmin_widget.view.details import Json

HIDDEN = "…"
_SCRIPT_NOTE = (
    "# Tensor values were left out of this copy, and 1.0, 0 and False stand in for them.\n"
    "# It has not been run in this form, and may not fail.\n"
)
# Not the digits of a name, a path or a version.
_NUMBER = r"(?<![\w.])-?\d+(?:\.\d+|\.(?=[\],e]))?(?:[eE][+-]?\d+)?[fj]?(?!\w|\.\d)"
_ELEMENT = re.compile(rf'{_NUMBER}|\b(?:True|False|nan|inf)\b(?!")|float\("-?\w+"\)')
# As far as its elements go, which is up to `dtype=` or the like.
_TENSOR = re.compile(
    rf"(?:\b|_)(?:[tT]ensor|array|asarray)\((?:[\s\[\](),.+]|complex|j\b|{_ELEMENT.pattern}|-)*+"
)
_SHAPE = r"\b(?:b?f|[uic])\d+\w*\[[\d, ]*\]|\bbool\[[\d, ]*\]"
_STRUCTURE = (
    _SHAPE,
    r"\b(?:[sS]izes?|shape|strides?|ranges|at)[ =(']{1,2}\[[\d, ]*\]",
    r"\b(?:shape|strides?)[ =]\([\d, ]*\)",
    r"\bline \d+|\.(?:py|cpp|cu|h|hpp)(?::\d+)+",
    r"\b\d+ (?:of \d+ )?(?:elements|nodes|calls|runs|characters)\b",
)
_LIST = rf"\[\s*(?:(?:{_ELEMENT.pattern})[\s,.]*+){{2,}}+\]"
_IN_PROSE = re.compile(f"(?:{'|'.join(_STRUCTURE)})|(?P<list>{_LIST})|(?P<number>{_NUMBER})")
_IN_A_SPEC = re.compile(f"(?:{_SHAPE})|(?P<element>{_ELEMENT.pattern})")
_COMPARED = re.compile(r"(?<=\]: expected )\S+, got \S+|(?<=differ, by up to )\S+")
_READ_ELEMENTS = ("item", "tolist", "_local_scalar_dense")


class Mask:
    def __init__(self, nodes: Iterable[Json], original_code: str) -> None:
        """`nodes` are those of every checkpoint."""
        self._sizes = set("0123456789")
        self._shapes: set[str] = set()
        self._read: set[str] = set()
        for node in nodes:
            shapes = [shape[shape.index("[") :] for shape in re.findall(_SHAPE, node["spec"])]
            self._shapes.update(shapes)
            self._sizes.update(re.findall(r"\d+", "".join(shapes) + node["stride"]))
            if family_of(node["operator"]) in _READ_ELEMENTS:
                self._read.update(re.findall(_NUMBER, node["spec"]))
        self._written = set(re.findall(_NUMBER, _without_literals(original_code)))

    def prose(self, text: str) -> str:
        def unless_a_size(found: re.Match[str]) -> str:
            if found["list"] and found[0] not in self._shapes:
                return _ELEMENT.sub(HIDDEN, found[0])
            number = found["number"]
            return found[0] if not number or number.lstrip("-") in self._sizes else HIDDEN

        text = _COMPARED.sub(lambda found: _ELEMENT.sub(HIDDEN, found[0]), text)
        return _IN_PROSE.sub(unless_a_size, _without_literals(text))

    def everywhere(self, value: Any) -> Any:
        """For JSON in which any text may quote a value."""
        if isinstance(value, dict):
            return {key: self.everywhere(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.everywhere(item) for item in value]
        return self.prose(value) if isinstance(value, str) else value

    def code(self, text: str) -> str:
        """The model's own constants stay. The search can write what `item` gave into a graph."""
        return re.sub(
            _NUMBER, lambda n: HIDDEN if self._is_recorded(n[0]) else n[0], _without_literals(text)
        )

    def script(self, text: str) -> str:
        """Still Python. The comments at its head quote the failure."""
        head = re.match(r"(?:#.*\n)*", text)
        assert head
        body = _TENSOR.sub(lambda found: _ELEMENT.sub(_stand_in, found[0]), text[head.end() :])
        # Settings and tolerances have numbers of their own.
        body = re.sub(
            rf"(?m)^(?:torch\.[\w.]+ = .*|.*\brtol=.*)|(?P<number>{_NUMBER})",
            lambda n: _stand_in(n) if n["number"] and self._is_recorded(n[0]) else n[0],
            body,
        )
        return self.prose(head[0]) + _SCRIPT_NOTE * (body != text[head.end() :]) + body

    def node(self, node: Json) -> Json:
        spec = _IN_A_SPEC.sub(lambda found: HIDDEN if found["element"] else found[0], node["spec"])
        return node | {
            "spec": spec,
            "statistics": "",
            "source": _without_literals(node["source"]),
            "inner": [self.node(inner) for inner in node["inner"]],
        }

    def failure(self, failure: Json) -> Json:
        difference = failure["difference"]
        return failure | {
            "title": self.prose(failure["title"]),
            "text": self.prose(failure["text"]),
            "difference": difference and difference | {"examples": []},
        }

    def explanation(self, explanation: Json) -> Json:
        """Only its listings come from the case. Their comments describe the inputs."""
        if not (nearest := explanation["nearest"]):
            return explanation
        hunks = [
            {
                side: [self.prose(line) if line[:1] == "#" else self.code(line) for line in lines]
                for side, lines in hunk.items()
            }
            for hunk in nearest["hunks"]
        ]
        return explanation | {"nearest": nearest | {"hunks": hunks}}

    def _is_recorded(self, number: str) -> bool:
        """Whether it may have been read from a tensor, or computed from what was."""
        is_suspect = number in self._read or number.lstrip("-") not in self._sizes
        return bool(self._read) and is_suspect and number not in self._written


def _without_literals(text: str) -> str:
    return _TENSOR.sub(lambda found: _ELEMENT.sub(HIDDEN, found[0]), text)


def _stand_in(element: re.Match[str]) -> str:
    if element[0] in ("True", "False"):
        return "False"
    return "0" if element[0].lstrip("-").isdigit() else "1.0"
