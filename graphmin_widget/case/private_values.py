"""The literals of source or a graph that could be secrets or data, and stand-ins for them."""

import ast
import functools
import itertools
import math
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case import statements
from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.specs import TensorSpec

# A string, bytes, or the source of a number or of a tensor's elements inside a tuple of one.
Value = str | bytes | tuple[str]

# Stand-ins, text that is too short to say anything, and the words that PyTorch itself takes.
_HARMLESS = re.compile(
    r"(--[\w-]+=)?(text\d+|[\W_x1]*|\W*(\w|\d\d)\W*)|__\w+__|(cpu|cuda|xpu|mps|meta)(:\d+)?"
    r"|(aot_)?eager|inductor|reduce-overhead|max-autotune|default|none|utf-?8|[rwa]b"
)
_TORCHS_WORDS = frozenset({*dir(torch), *dir(torch.Tensor), *dir(torch.nn.functional)})
_PLAIN_NUMBERS = (0, 0.5, 1, 2)
_ELEMENTS_AT = {"tensor": 0, "as_tensor": 0, "array": 0, "asarray": 0, "full": 1}
# Shorter lists and tuples are shapes, strides and the like.
_FEWEST_NUMBERS: dict[type, int] = {ast.List: 4, ast.Tuple: 7}
_DISPLAYS = (ast.List, ast.Tuple, ast.UnaryOp, ast.Constant)


def is_private(text: str | bytes) -> bool:
    text = text if isinstance(text, str) else text.decode("latin-1")
    return not (_HARMLESS.fullmatch(text) or text in _TORCHS_WORDS)


def is_private_number(number: Any) -> bool:
    """False for two digits with any zeros, such as 1e-5, and for sizes such as 768 and 4096."""
    if type(number) not in (int, float) or abs(number) in (0, math.inf) or number != number:
        return False
    numerator = abs(number.as_integer_ratio()[0])
    odd_part = numerator // (numerator & -numerator)
    return odd_part >= 100 and len(re.sub(r"e.*|\D", "", repr(number)).strip("0")) > 2


def number_like(number: int | float) -> int | float:
    """The power of ten below it, with its sign."""
    if isinstance(number, int):
        return int(re.sub(r"\d(\d*)", lambda rest: "1" + "0" * len(rest[1]), str(number)))
    return math.copysign(float(f"1e{math.floor(math.log10(abs(number)))}"), number)


def constants_of(graph: Graph) -> list[int | float]:
    """The private numbers that its calls take, apart from the sizes of its tensors."""
    given = dict.fromkeys(number for node in graph.walk() for number in node.numbers)
    if not (numbers := list(filter(is_private_number, given))):
        return []
    specs = (node.facts.spec for node in graph.walk())
    sizes = {size for spec in specs if isinstance(spec, TensorSpec) for size in spec.shape}
    return [n for n in numbers if isinstance(n, float) or n not in {*sizes, sys.maxsize}]


@functools.lru_cache(maxsize=4 * statements.MOST_STATEMENTS)
def in_statement(text: str) -> tuple[Value, ...]:
    before = "try: pass\n" if re.match(r"except\b", text) else ""
    try:
        tree = ast.parse(before + text + (" pass" if text.endswith(":") else ""))
    except SyntaxError:  # `try`, `else` or `finally`
        return ()
    return tuple(value for value, _ in _literals(tree))


def in_nodes(nodes: Iterable[Node]) -> list[Value]:
    texts = (node.target for node in nodes if node.op == "statement")
    return list(dict.fromkeys(value for text in texts for value in in_statement(text)))


def to_try(graph: Graph) -> list[Value]:
    """Leaves out a string that spells one of the program's names, since that shows anyway."""
    parts = ast.walk(statements.tree_of(graph))
    names = {getattr(part, key, "") for part in parts for key in ("attr", "arg", "name")}
    return [
        value
        for value in in_nodes(graph.nodes)
        if not (isinstance(value, str) and value.removeprefix("--").replace("-", "_") in names)
    ]


def with_stand_ins(graph: Graph, values: Collection[Value], keeps_form: bool = False) -> Graph:
    """Equal strings stay equal. With `keeps_form`, they keep their length and punctuation."""
    tree = statements.tree_of(graph)
    used = re.findall(r"\btext(\d+)\b", "\n".join(node.target for node in graph.nodes))
    numbers: dict[Value, int] = dict(
        zip(values, itertools.count(max(map(int, used), default=0) + 1))
    )
    for value, constants in list(_literals(tree)):
        for index, part in enumerate(constants if value in numbers else ()):
            if keeps_form and len(constants) == 1 and is_private_number(part.value):
                part.value = number_like(part.value)
            else:
                part.value = _stand_in(part.value, index, numbers[value], keeps_form)
    return restated(graph, tree)


def restated(graph: Graph, tree: ast.Module) -> Graph:
    """The graph with the texts in `tree`, which has the same statements."""
    texts = {part.node.name: text for _, text, part in statements.flattened(tree) if part}

    def changed(node: Node) -> Node:
        text = texts.get(node.name, node.target)
        old, new = (each.splitlines()[-1] for each in (node.target, text))
        facts = replace(node.facts, source=node.facts.source.replace(old, new))
        return node if text == node.target else replace(node, target=text, facts=facts)

    return graph.having(map(changed, graph.nodes))


def _stand_in(value: Any, index: int, number: int, keeps_form: bool) -> Any:
    if isinstance(value, bytes):
        return _stand_in(value.decode("latin-1"), index, number, keeps_form).encode("latin-1")
    if not isinstance(value, str):
        return type(value)(1 if keeps_form else _PLAIN_NUMBERS[(index + 2) % 3])
    option = re.match(r"(--[\w-]+=)?", value)[0]  # type: ignore[index]
    rest = value.removeprefix(option)
    if keeps_form:
        return option + re.sub(r"[^\W_]", lambda c: "1" if c[0].isdigit() else "x", rest)
    return option + ("2" if re.fullmatch(r"[\d.]+(e-?\d+)?", rest) else f"text{number}")


def _literals(part: ast.AST, is_data: bool = False) -> Iterator[tuple[Value, list[Any]]]:
    """Each private literal, with the constants that it is made of."""
    if isinstance(part, ast.Constant) and isinstance(part.value, str | bytes):
        if is_private(part.value):
            yield part.value, [part]
        return
    if isinstance(part, ast.Constant) and is_private_number(part.value):
        yield (ast.unparse(part),), [part]
        return
    if is_data or type(part) in _FEWEST_NUMBERS:
        inner = [p for p in ast.walk(part) if isinstance(p, ast.expr)]
        numbers = [p for p in inner if isinstance(getattr(p, "value", None), int | float | complex)]
        is_plain = all(isinstance(p, _DISPLAYS) for p in inner)
        is_data = is_data or (is_plain and len(numbers) >= _FEWEST_NUMBERS[type(part)])
        if is_data and any(ast.literal_eval(p) not in _PLAIN_NUMBERS for p in numbers):
            yield (ast.unparse(part),), numbers
    elements: list[ast.expr] = []
    if isinstance(part, ast.Call):
        name = getattr(part.func, "attr", None) or getattr(part.func, "id", "")
        if name == "Size":
            return
        elements = part.args[_ELEMENTS_AT[name] :][:1] if name in _ELEMENTS_AT else []
    for child in ast.iter_child_nodes(part):
        if isinstance(part, ast.FormattedValue) and child is part.format_spec:
            continue
        found = _literals(child, child in elements and isinstance(child, _DISPLAYS))
        yield from (each for each in found if not (is_data and isinstance(each[0], tuple)))
