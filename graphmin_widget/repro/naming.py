"""Chooses the names in a script: plain ones for inputs, or none of the user's own at all."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from graphmin_widget.case import renaming
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node, fresh_name
from graphmin_widget.case.literals import identifier
from graphmin_widget.case.statements import Statements
from graphmin_widget.checks.failure import Failure
from graphmin_widget.repro import source_names

# These say nothing about anyone's model, and are words that messages use too.
_COMMON = re.compile(r"[a-z]\d*|inputs?|outputs?|out|values?|weight|bias|mask|result|fn|arg\d+")
_FRAME = re.compile(r'^( *)File "([^"\n]*)", line \d+.*\n?(?:\1 +\S.*\n?)*', re.MULTILINE)
_TORCH_PATH = re.compile(r"""[^\s"'(=]*[/\\](?:site|dist)-packages[/\\](?=torch[/\\])""")
_PATH = re.compile(
    r"""(?<![\w.<>)\]/*])(?:-[IL])?(?:[A-Z]:\\|~?/)[\w.@-][^\s"':,)]*[/\\][^\s"':,)]*"""
)


def plain_inputs(case: Case, failure: Failure) -> dict[str, str]:
    """New names for the inputs that are named after the calls which once made them."""
    if failure.kind == "custom":  # the user's check may look for a name
        return {}
    taken = {node.name for node in case.graph.walk()}
    free = (name for name in _input_names() if name not in taken)
    odd = filter(renaming.is_named_like_an_operator, case.graph.placeholders)
    return dict(zip(odd, free, strict=False))


def with_names(case: Case, failure: Failure, names: Mapping[str, str]) -> tuple[Case, Failure]:
    if not names:
        return case, failure
    where = failure.difference
    where = where and replace(where, name=names.get(where.name, where.name))
    title = renaming.renamed_in(failure.title, names) if where else failure.title
    return renaming.renamed(case, names), replace(failure, title=title, difference=where)


class Anonymizer:
    """Replaces the names of a run's variables and modules, the same way wherever they appear."""

    def __init__(self, cases: Iterable[Case]) -> None:
        cases = list(cases)
        programs = [case.graph for case in cases if isinstance(case.graph, Statements)]
        nodes = [] if programs else [node for case in cases for node in case.graph.walk()]
        own = source_names.plain_names(programs)
        self.names = {name: new for name, new in own.items() if not _COMMON.fullmatch(name)}
        self._renamed_in = source_names.renamed_in if programs else renaming.renamed_in
        self._taken = {node.name for node in nodes}
        self._modules: dict[str, str] = {}
        seen = set[str]()
        for node in nodes:
            if node.name not in seen:
                seen.add(node.name)
                self._add_node(node)
        for key in (key for case in cases for key in _keys(case.graph.returns)):
            self._add(key, "output")

    def text(self, text: str) -> str:
        """Also removes paths, and the frames of a traceback that are not torch's."""
        text = _TORCH_PATH.sub("", text)
        text = _FRAME.sub(lambda frame: frame[0] if frame[2].startswith("torch") else "", text)
        return self._renamed_in(_without_paths(text), self.names)

    def module(self, path: str) -> str:
        def part(name: str) -> str:
            fresh = f"m{len(self._modules)}"
            return name if name.isdigit() else self._modules.setdefault(name, fresh)

        return ".".join(map(part, filter(None, path.split("."))))

    def for_script(self, case: Case, failure: Failure) -> tuple[Case, Failure]:
        if isinstance(case.graph, Statements):
            case = replace(case, graph=source_names.renamed(case.graph, self.names, _without_paths))
        else:
            case, failure = with_names(case, failure, self.names)
        return case, replace(failure, title=self.text(failure.title))

    def _add_node(self, node: Node) -> None:
        if not renaming.is_named_like_an_operator(node.name):
            is_known = node.is_call and renaming.is_named_like_an_operator(node.family)
            self._add(node.name, node.family if is_known else "op" if node.is_call else "x")
        if node.op in ("get_attr", "call_module"):
            self._add(node.target, "layer")
            self.names.setdefault(identifier(node.target), self.names.get(node.target, node.target))

    def _add(self, name: str, wanted: str) -> None:
        if name not in self.names and not _COMMON.fullmatch(renaming.stem(name)):
            self.names[name] = fresh_name(wanted, self._taken)


def _without_paths(text: str) -> str:
    return _PATH.sub("<path>", text)


def _input_names() -> Iterator[str]:
    yield from "xyzw"
    yield from (f"x{number}" for number in itertools.count(1))


def _keys(returns: Any) -> Iterator[str]:
    if isinstance(returns, dict):
        yield from (key for key in returns if isinstance(key, str))
        returns = list(returns.values())
    for item in returns if isinstance(returns, list | tuple) else ():
        yield from _keys(item)
