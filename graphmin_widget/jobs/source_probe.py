"""Looks for a value that a Python program gets wrong when it is compiled.

Every compiled call's result is noted, and then the variables that the call could have changed. The
program that comes out notes only the first value that differs.
"""

import ast
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from graphmin_widget._torch import config
from graphmin_widget.case import compile_calls, statements, syntax_names
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft, graph_after, parsed
from graphmin_widget.case.whole_script import NOTE, has_backend, whole_script
from graphmin_widget.checks import comparison, tolerances
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime import global_state, object_state
from graphmin_widget.runtime.scratch_program import ScratchProgram, in_scratch
from graphmin_widget.runtime.source_trace import SourceTrace
from graphmin_widget.targets.python import run_compiled

Site = tuple[str, int | str]  # a statement, and the column where a call ends or a variable
Notes = list[tuple[int, dict[object_state.Place, Any]]]
_DRIFT = 0.1


@dataclass(frozen=True)
class Probed:
    calls: int  # that were compared
    case: Case | None = None


def probe(case: Case, check: Check, uses_backend: bool, emit: Emit) -> None:
    """With `uses_backend`, results are also compared under the program's own backend."""
    with global_state.applied(case.settings), config.restored():
        with in_scratch(case, whole_script(case.graph, [])) as program:
            (trace := SourceTrace(program)).run()
        case = replace(case, graph=case.graph.with_facts(trace.facts()))
        calls = sum(node.facts.ran.compiled_calls for node in case.graph.nodes if node.facts.ran)
        sites = list(_sites(case, trace.sites))
        noted = _with_notes(case, {site: ("", f", {n}") for n, site in enumerate(sites)})
        backends = ["eager", *([None] if uses_backend and has_backend(case.graph) else [])]
        with in_scratch(noted, whole_script(noted.graph, [])) as program:
            expected = _notes(program, sites, SourceTrace(program).run) if sites else []
            for backend in backends if sites else ():
                actual = _notes(program, sites, partial(run_compiled, program, backend))
                if found := _first_difference(
                    program, sites, actual, expected, check, bool(backend)
                ):
                    site, place = found
                    around = place if isinstance(site[1], str) else ("", "")
                    emit(Probed(calls, _with_notes(case, {site: around}, bool(backend))))
                    return
    emit(Probed(calls if sites else 0))


def _sites(case: Case, seen: set[tuple[str, int | None]]) -> Iterator[Site]:
    tree = statements.tree_of(case.graph)
    functions = (p for p in ast.walk(tree) if isinstance(p, (*statements.DEFINITIONS, ast.Lambda)))
    shared = {name for function in functions for name in syntax_names.free(function)}
    earlier: set[str] = set()
    for top in tree.body:
        for part in (p for p in ast.walk(top) if hasattr(p, "node")):
            name = part.node.name
            columns = {column for each, column in seen if each == name}
            yield from (
                (name, c.end_col_offset or 0) for c in _calls(part) if c.end_col_offset in columns
            )
            if columns and isinstance(part, ast.Assign | ast.AugAssign | ast.Expr | ast.Assert):
                own = [p.id for p in syntax_names.in_scope([part]) if isinstance(p, ast.Name)]
                yield from ((name, key) for key in dict.fromkeys([*own, *sorted(shared & earlier)]))
        earlier.update(syntax_names.bound([top]) if isinstance(top, ast.Assign) else ())


def _calls(part: ast.AST) -> list[ast.Call]:
    return [p for p in syntax_names.walk(syntax_names.own_parts(part)) if isinstance(p, ast.Call)]


def _with_notes(case: Case, notes: dict[Site, tuple[str, str]], is_traced: bool = False) -> Case:
    """Each note has the text to put around its value. `is_traced` also drops the backend."""
    draft = Draft(case.graph)
    for (name, key), place in reversed(notes.items()):
        part = draft[name]
        if isinstance(key, str):
            draft.replace(part, [part, *parsed(f"{NOTE}({object_state.expression(place, key)})")])
            continue
        call = next(call for call in _calls(part) if call.end_col_offset == key)
        wrapped = parsed(f"{NOTE}(call{place[1]})")[0].value
        vars(call).update(func=wrapped.func, args=[copy.copy(call), *wrapped.args[1:]], keywords=[])
    if is_traced:
        compile_calls.set_backend(draft.tree, "eager")
    return replace(case, graph=graph_after(case.graph, draft.tree))


def _notes(program: ScratchProgram, sites: list[Site], run: Callable[[], Any]) -> Notes:
    notes: Notes = []

    @torch.compiler.disable
    def note(value: Any, site: int) -> Any:
        notes.append((site, object_state.snapshot(value, isinstance(sites[site][1], int))))
        return value

    program.note = note
    run()
    return notes


def _first_difference(
    program: ScratchProgram,
    sites: list[Site],
    actual: Notes,
    expected: Notes,
    check: Check,
    is_exact: bool,
) -> tuple[Site, object_state.Place] | None:
    again: Notes | None = None
    for index, ((site, wanted), (_, got)) in enumerate(zip(expected, actual, strict=False)):
        for place, want in wanted.items():
            is_float = isinstance(want, torch.Tensor) and want.is_floating_point()
            if not (is_exact or (is_float and not place[1].endswith(".grad"))):
                continue  # a backend's rounding can flip everything else
            if not comparison.of_values(got.get(place), want, check, is_rounded=False):
                continue
            again = again or _notes(program, sites, SourceTrace(program).run)
            if index >= len(again) or comparison.plain_difference(again[index][1].get(place), want):
                continue  # such as a clock
            if is_exact or _is_gross(got.get(place), want, check):
                return sites[site], place
            if _error(got[place], want) > _DRIFT * tolerances.of_dtype(want.dtype).unmeasured:
                return None  # the runs have drifted apart, so nothing later can be compared
    return None


def _is_gross(got: Any, want: torch.Tensor, check: Check) -> bool:
    """A few elements may have passed a kink on the other side, so most must differ."""
    if (check.rtol, check.atol) != (None, None) or getattr(got, "shape", None) != want.shape:
        return True
    return not _error(got, want) <= tolerances.of_dtype(want.dtype).unmeasured


def _error(got: torch.Tensor, want: torch.Tensor) -> float:
    return float((got - want).double().norm() / want.double().norm())
