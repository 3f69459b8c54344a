"""A result that differs from eager mode's. Two are the same if the same aspect differs."""

import functools
from dataclasses import replace
from typing import Any

from graphmin_widget import arguments
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.liveness import downstream
from graphmin_widget.case.whole_script import RUN, whole_script
from graphmin_widget.checks import comparison, properties, tolerances
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.comparison import Mismatch
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.checks.kinds.kind import (
    FailureKind,
    Results,
    ScriptParts,
)
from graphmin_widget.checks.rounding import precise_runs
from graphmin_widget.runtime.observation import Observation, Place

Key = tuple[Place, str]
_IN_PYTHON = """
with torch.compiler.set_stance("force_eager"):
    expected = {run}()
actual = {run}()
assert len(actual) == len(expected), f"mismatch: {{actual}}, expected {{expected}}"
for got, want in zip(actual, expected):
    if isinstance(want, str):
        assert got == want, f"mismatch: {{got}}, expected {{want}}"
    else:
        message = "mismatch: {{}}".format
        torch.testing.assert_close(got, want, {tolerances}equal_nan=True, msg=message)
"""


def mismatch(
    rtol: float | None = None, atol: float | None = None, match: str | None = None
) -> Check:
    """Looks for a result that differs from eager mode's: `check=mismatch(rtol=1e-3)`.

    If you give a tolerance, any larger difference counts. Otherwise the graph is also run in
    float64 to tell bugs from rounding. `match` is searched for in the description of the mismatch.
    """
    rtol, atol = arguments.tolerance("rtol", rtol), arguments.tolerance("atol", atol)
    return Check(("mismatch",), arguments.pattern("match", match), rtol, atol)


def _in_results(results: Results) -> list[Failure]:
    """Returns the failure nearest the cause first."""
    case, expected = results.case, results.expected
    if expected is None:
        return []
    found = _in_values(case, expected, results.actual, results.check, results.runs)
    if seen := results.properties:
        for where, details in properties.differences(seen[0], seen[-1], case.graph.__getitem__):
            found.append(_failure(case, Mismatch(where.aspect, where, details)))
    return found


def _in_values(
    case: Case, expected: Observation, actual: Observation, check: Check, runs: int
) -> list[Failure]:
    # In float64 a graph would draw other numbers.
    precise = functools.cache(lambda: ([], "") if check.same_draws else precise_runs(case, runs))
    limits, random = (
        tolerances.by_node(case),
        () if check.same_draws else _random_keys(case, expected),
    )
    gradients = (t for (place, _), ts in expected.items() if place == "gradient" for t in ts)
    floor = comparison.gradient_floor([comparison.typical(t.to_dense()) for t in gradients])

    def compared(key: Key, index: int, got: Any, want: Any) -> Mismatch | None:
        if key in random:  # a random mask selects a random number of elements
            return comparison.compare_form(Difference(*key), got, want, sizes=False)
        return comparison.compare(
            Difference(*key),
            got,
            want,
            check,
            limits[key[1]] if key[0] == "output" else max(limits.values()),
            lambda: [run[key][index] for run in precise()[0] if key in run],
            floor if key[0] == "gradient" else 0,
        )

    found: list[Mismatch] = []
    for key in sorted(expected, key=functools.partial(_nearest_the_cause, case)):
        if len(expected[key]) != len(actual[key]):
            text = f"{len(actual[key])} values, expected {len(expected[key])}"
            found.append(Mismatch("shape", Difference(*key), text))
            continue
        for index, pair in enumerate(zip(actual[key], expected[key], strict=True)):
            if difference := compared(key, index, *pair):
                found.append(difference)
    failures = [_failure(case, each) for each in found]
    if check.same_draws:  # a search must not drift from a wrong gradient to other draws
        places = (each.where.place for each in found)
        return [
            replace(f, identity=(*f.identity, p)) for f, p in zip(failures, places, strict=True)
        ]
    if found and precise.cache_info().currsize and (why := precise()[1]):
        note = f"\nThe float64 run failed ({why}), so only a large difference was counted."
        return [replace(failure, text=failure.text + note) for failure in failures]
    return failures


def _failure(case: Case, found: Mismatch) -> Failure:
    graph, name = case.graph, found.where.name
    if found.where.place == "output":
        return found.failure(f"output {graph.outputs.index(name)} ({name})", (name,))
    if found.where.place == "gradient":
        return found.failure(f"the gradient of {name}", tuple(graph.users[name][::-1]))
    owners = graph[name].facts.aliases
    writers = (node.name for node in reversed(graph.nodes) if node.facts.writes & owners)
    return found.failure(f"input {name} after the call", tuple(writers))


def _nearest_the_cause(case: Case, key: Key) -> tuple[int, int]:
    """Errors spread forward through values, and backward through gradients."""
    place, name = key
    position = case.graph.position
    if place == "gradient":
        return 2, -max((position[user] for user in case.graph.users[name]), default=position[name])
    return int(place == "output"), position[name]


def _random_keys(case: Case, seen: Observation) -> set[Key]:
    """Compilers draw their own random numbers, so what depends on any is not comparable."""
    random = downstream(case.graph, (node.name for node in case.graph.nodes if node.facts.random))
    in_outputs = not random.isdisjoint(case.graph.outputs)
    return {key for key in seen if key[1] in random or (key[0] == "gradient" and in_outputs)}


def _ending(script: ScriptParts) -> list[str]:
    where, check = script.failure.difference, script.check
    assert where
    runs = script.both_runs()
    if where.aspect:
        message = f"mismatch: {where.aspect}: {{actual}}, expected {{expected}}"
        claim = f'assert actual == expected, f"{message}"'
        return [*script.run_function(_property(script, where)), *runs, claim]
    is_measured = bool(where.rtol or where.atol) or (check.rtol, check.atol) != (None, None)
    limits = f"rtol={where.rtol:g}, atol={where.atol:g}, " if is_measured else ""
    return [
        *script.run_function(script.value_at(where)),
        *runs,
        "torch.testing.assert_close(",
        f'    actual, expected, {limits}equal_nan=True, msg="mismatch: {{}}".format',
        ")",
    ]


def _property(script: ScriptParts, where: Difference) -> str:
    value = script.value_at(where)
    if where.aspect != "aliasing":
        endings = {"strides": ".is_contiguous()", "grad_fn": ".grad_fn is not None"}
        return value + endings.get(where.aspect, ".requires_grad")
    place: Place = "output" if where.other in script.case.graph.outputs else "input"
    pair = value, script.value_at(Difference(place, where.other))
    return " == ".join(f"{each}.untyped_storage().data_ptr()" for each in pair)


def _python_script(graph: Graph, prelude: list[str], failure: Failure) -> str:
    where = failure.difference
    assert where
    limits = f"rtol={where.rtol:g}, atol={where.atol:.2g}, " if where.rtol or where.atol else ""
    return f"{whole_script(graph, prelude).text}\n{_IN_PYTHON.format(run=RUN, tolerances=limits)}"


KIND = FailureKind(mismatch, in_results=_in_results, ending=_ending, python_script=_python_script)
