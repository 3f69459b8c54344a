"""Gives a node one name in all of a run's checkpoints, though PyTorch renames it between them.

Each call is compared with a bounded number of calls in the checkpoint before, by its operands, its
constants and the calls that follow it. Its name only breaks ties.
"""

import bisect
import itertools
import re
from collections import defaultdict, deque
from dataclasses import replace
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Graph, Node, Ref, fresh_name, substitute
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.case.values import TensorValue
from graphmin_widget.system.blobs import Blob

_MOST_CANDIDATES = 32
_MOST_USERS = 4
_LOOKAHEAD = 24
# What tracing a graph again wraps around the names of its inputs.
_TRACED_AGAIN = re.compile(r"^(l_)+(self_(parameters_|buffers_)?)?|_+$")


def with_matching_names(cases: list[Case]) -> list[Case]:
    """`cases` go from largest to smallest. The first keeps its names."""
    names = {name: name for name in cases[0].graph.position}
    taken, renamed, before = set(names), cases[:1], _Index(cases[0])
    for case in cases[1:]:
        after = _Index(case)
        pairs = _Matcher(before, after).pairs()
        names = {
            name: names[pairs[name]] if name in pairs else fresh_name(name, taken)
            for name in case.graph.position
        }
        renamed.append(_renamed(case, names))
        before = after
    return renamed


def untraced_name(name: str) -> str:
    """Strips what Dynamo adds to an input's name each time that it traces the graph."""
    return _TRACED_AGAIN.sub("", name)


def without_operands(call: Node) -> str:
    """The call's family and constants, which are equal for calls that look alike."""
    return call.family + repr(substitute((call.args, call.kwargs), dict.fromkeys(call.operands)))


class _Index:
    def __init__(self, case: Case) -> None:
        self.graph = case.graph
        self.values = {n.name: case.inputs.get(n.name, n.attribute) for n in case.graph.nodes}
        self.family = {node.name: node.family for node in case.graph.nodes}
        self.reads: dict[str, list[str]] = {}
        self.constants: dict[str, str] = {}
        self.lookalikes: dict[str, list[str]] = defaultdict(list)
        self.families: dict[str, list[int]] = defaultdict(list)  # the positions of the calls
        self.readers: dict[tuple[str, str], deque[str]] = defaultdict(deque)  # by operand, family
        self.by_clue: dict[Any, str] = {}
        for position, node in enumerate(case.graph.nodes):
            for clue in self.clues(node.name):
                self.by_clue.setdefault(clue, node.name)
            if node.is_call:
                self.reads[node.name] = [ref.name for ref in leaves((node.args, node.kwargs), Ref)]
                self.constants[node.name] = without_operands(node)
                self.lookalikes[self.constants[node.name]].append(node.name)
                self.families[node.family].append(position)
                for operand in node.operands:
                    self.readers[operand, node.family].append(node.name)

    def clues(self, name: str) -> list[Any]:
        """Lists hints that two nodes are the same, strongest first."""
        value = self.values[name]
        is_stored = isinstance(value, TensorValue) and isinstance(value.content, Blob)
        stored = [(value.content, value.spec.shape, value.offset)] if is_stored else []
        return [*stored, name, (untraced_name(name),)]


class _Matcher:
    def __init__(self, before: _Index, after: _Index) -> None:
        self._before, self._after = before, after
        self._pairs: dict[str, str] = {}
        self._used: set[str] = set()
        self._reached = 0  # cuts keep the order, so the next match is likely to follow the last

    def pairs(self) -> dict[str, str]:
        """For each node of the smaller graph that is in the larger one, its name there."""
        nodes = self._after.graph.nodes
        for node in nodes:
            if node.is_call and (candidates := self._candidates(node)):
                self._pair_call(node.name, self._best(node, candidates))
        for node in nodes:
            for old in self._suggested(node.name):
                if not node.is_call or self._before.graph[old].op == "call_module":
                    self._pair(node.name, old)
        return self._pairs

    def _pair(self, name: str, old: str) -> None:
        if name not in self._pairs and old not in self._used:
            self._pairs[name] = old
            self._used.add(old)

    def _pair_call(self, name: str, old: str) -> None:
        self._pair(name, old)
        self._reached = self._before.graph.position[old]
        reads, old_reads = self._after.reads[name], self._before.reads[old]
        for operand, old_operand in zip(reads, old_reads, strict=False):
            # A call that was not found stands for a layer that has been opened.
            is_layer = self._before.graph[old_operand].op == "call_module"
            if len(reads) == len(old_reads) and (is_layer or operand not in self._after.reads):
                self._pair(operand, old_operand)

    def _suggested(self, name: str) -> list[str]:
        known = self._before.by_clue
        return [known[clue] for clue in self._after.clues(name) if clue in known]

    def _candidates(self, node: Node) -> list[str]:
        before, family, found = self._before, node.family, list[str]()
        for operand in node.operands[:_MOST_USERS]:
            olds = [self._pairs[operand]] if operand in self._pairs else self._suggested(operand)
            for old in olds:
                readers = before.readers.get((old, family), deque())
                while readers and readers[0] in self._used:
                    readers.popleft()
                found += itertools.islice(readers, _MOST_CANDIDATES)
        found += [old for old in self._suggested(node.name) if old in before.reads]
        if not any(name in self._pairs and name in self._after.reads for name in node.operands):
            positions = before.families.get(family, [])
            start = bisect.bisect_left(positions, self._reached)
            nearby = positions[start : start + _MOST_CANDIDATES] or positions[-_MOST_CANDIDATES:]
            found += [before.graph.nodes[position].name for position in nearby]
            found += self._traced_back(node.name)
        free = (old for old in dict.fromkeys(found) if old not in self._used)
        return [old for old in free if before.family[old] == family]

    def _traced_back(self, name: str) -> list[str]:
        """Picks among repeated blocks by tracing back from the rarest call that follows."""
        before, after = self._before, self._after
        ways: list[tuple[str, tuple[int, ...]]] = [(name, ())]
        for here, way in ways:
            users = after.graph.users[here][: _MOST_USERS * (len(ways) < _LOOKAHEAD)]
            ways += [(user, (after.reads[user].index(here), *way)) for user in users]
        known = [
            (olds, way) for n, way in ways if (olds := before.lookalikes.get(after.constants[n]))
        ]
        found, way = min(known, key=lambda pair: len(pair[0]), default=([], ()))
        found = found[:_MOST_CANDIDATES]
        for index in way:
            found = [read for old in found for read in before.reads.get(old, [])[index : index + 1]]
        return [old for old in found if old in before.reads]

    def _best(self, node: Node, candidates: list[str]) -> str:
        fits = {old: self._fit(node, old) for old in candidates}
        best, _ = max(fits.values())
        tied = [old for old, (fit, _) in fits.items() if fit == best]
        if len(tied) == 1:
            return tied[0]
        return max(tied, key=lambda old: (self._likeness(node.name, old), fits[old]))

    def _fit(self, node: Node, old: str) -> tuple[int, int]:
        """Scores a match by how well the operands agree and how many clues the nodes share."""
        reads = zip(self._after.reads[node.name], self._before.reads[old], strict=False)
        fit, clues = 0, int(node.name == old)
        for operand, old_operand in reads:
            value, old_value = self._after.values[operand], self._before.values[old_operand]
            if operand in self._pairs:
                fit += 1 if self._pairs[operand] == old_operand else -1
            elif isinstance(value, TensorValue) and isinstance(old_value, TensorValue):
                fit -= value.spec.shape != old_value.spec.shape
            clues += self._suggested(operand).count(old_operand)
        return fit, clues

    def _likeness(self, name: str, old: str) -> int:
        """Measures how long the two calls and their successors stay alike."""
        before, after = self._before, self._after
        pairs, score = [(name, old)], 0
        for name, old in pairs:
            score += 1 + (after.constants[name] == before.constants[old])
            for user in after.graph.users[name][:_MOST_USERS]:
                readers = before.readers.get((old, after.family[user]), ())
                alike = list(itertools.islice(readers, _MOST_USERS))
                same = (r for r in alike if before.constants[r] == after.constants[user])
                if alike and len(pairs) < _LOOKAHEAD:
                    pairs.append((user, next(same, alike[0])))
        return score


def _renamed(case: Case, names: dict[str, str]) -> Case:
    def owned(value: Any) -> Any:
        is_named = isinstance(value, TensorValue) and value.owner in names
        return replace(value, owner=names[value.owner]) if is_named else value

    refs = {old: Ref(new) for old, new in names.items()}
    nodes = (replace(node.rewired(refs), name=names[node.name]) for node in case.graph.nodes)
    inputs = {names[name]: map_leaves(owned, value) for name, value in case.inputs.items()}
    return Case(Graph(tuple(nodes), substitute(case.graph.returns, refs)), inputs, case.settings)
