"""Numbers that remember how they were computed, so that a trace keeps sizes symbolic."""

import operator
from collections.abc import Callable
from typing import Any

# It adds a node that calls the function on the arguments, and returns a reference to it.
AddNode = Callable[[Any, tuple[Any, ...]], Any]


class Traced:
    """Most sizes never reach a torch call, so a number's node is added only when one does."""

    recipe: tuple[Any, tuple[Any, ...]]
    _ref: Any = None

    def ref(self, add: AddNode) -> Any:
        if self._ref is None:
            target, args = self.recipe
            self._ref = add(target, tuple(a.ref(add) if isinstance(a, Traced) else a for a in args))
        return self._ref

    def __reduce__(self) -> tuple[Any, ...]:
        return type(plain(self)), (plain(self),)


class _Int(Traced, int):
    pass


class _Float(Traced, float):
    pass


def traced(value: Any, target: Any, *args: Any) -> Any:
    kind = {int: _Int, float: _Float}.get(type(value))
    if not kind:
        return value
    number = kind(value)
    number.recipe = target, args
    return number


def plain(value: Any) -> Any:
    if not isinstance(value, Traced):
        return value
    return int.__int__(value) if isinstance(value, int) else float.__float__(value)  # type: ignore[arg-type]


def _arithmetic(function: Any, is_reflected: bool) -> Callable[..., Any]:
    def method(number: Traced, *others: Any) -> Any:
        if not all(isinstance(other, int | float) for other in others):
            return NotImplemented
        args = (*others, number) if is_reflected else (number, *others)
        return traced(function(*map(plain, args)), function, *args)

    return method


for _name in ("add", "sub", "mul", "floordiv", "truediv", "mod", "pow", "neg"):
    setattr(Traced, f"__{_name}__", _arithmetic(getattr(operator, _name), is_reflected=False))
    setattr(Traced, f"__r{_name}__", _arithmetic(getattr(operator, _name), is_reflected=True))
