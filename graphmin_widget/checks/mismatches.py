"""Compares two runs of a case, and describes each real difference, nearest the cause first."""

import functools
from dataclasses import replace
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.liveness import downstream
from graphmin_widget.checks import comparison, properties, tolerances
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.comparison import Mismatch
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.checks.properties import Properties
from graphmin_widget.checks.rounding import precise_runs
from graphmin_widget.runtime.observation import Observation, Place

Key = tuple[Place, str]


def in_values(
    case: Case, expected: Observation, actual: Observation, check: Check, runs: int = 1
) -> list[Failure]:
    """`runs` is how many times the graph was run on the same tensors."""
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
            if mismatch := compared(key, index, *pair):
                found.append(mismatch)
    failures = [_failure(case, mismatch) for mismatch in found]
    if check.same_draws:  # a search must not drift from a wrong gradient to other draws
        places = (mismatch.where.place for mismatch in found)
        return [
            replace(f, identity=(*f.identity, p)) for f, p in zip(failures, places, strict=True)
        ]
    if found and precise.cache_info().currsize and (why := precise()[1]):
        note = f"\nThe float64 run failed ({why}), so only a large difference was counted."
        return [replace(failure, text=failure.text + note) for failure in failures]
    return failures


def in_properties(case: Case, expected: Properties, actual: Properties) -> list[Failure]:
    found = properties.differences(expected, actual, case.graph.__getitem__)
    return [_failure(case, Mismatch(where.aspect, where, details)) for where, details in found]


def _failure(case: Case, mismatch: Mismatch) -> Failure:
    graph, name = case.graph, mismatch.where.name
    if mismatch.where.place == "output":
        return mismatch.failure(f"output {graph.outputs.index(name)} ({name})", (name,))
    if mismatch.where.place == "gradient":
        return mismatch.failure(f"the gradient of {name}", tuple(graph.users[name][::-1]))
    owners = graph[name].facts.aliases
    writers = (node.name for node in reversed(graph.nodes) if node.facts.writes & owners)
    return mismatch.failure(f"input {name} after the call", tuple(writers))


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
