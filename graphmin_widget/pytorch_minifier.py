"""A replacement for `torch._functorch.fx_minifier.minifier`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch import fx

from graphmin_widget import arguments
from graphmin_widget.capturing import fx_graphs
from graphmin_widget.capturing.call import call_of
from graphmin_widget.case.specs import spec_of
from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.checks.check import Predicate
from graphmin_widget.checks.kinds import check_of
from graphmin_widget.checks.report import JobRaised
from graphmin_widget.errors import GraphminError, NothingFails
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.reduce.reducer import Choice, Reducer
from graphmin_widget.strategies import CLASSIC
from graphmin_widget.targets.predicate import predicate_failure
from graphmin_widget.workers.executor import Executor


def print_state(module: fx.GraphModule, inputs: Sequence[Any]) -> None:
    specs = ", ".join(str(spec_of(value)) for value in inputs)
    node_count = sum(node.op != "output" for node in module.graph.nodes)
    print(f"# Fails with {node_count} nodes, on inputs {specs}\n{module.code.strip()}\n")


def minifier(
    fail_f: fx.GraphModule,
    inps: Sequence[Any],
    module_fails: Predicate,
    dump_state: Callable[[fx.GraphModule, Sequence[Any]], None] = print_state,
    *,
    save_dir: str | None = None,
    offload_to_disk: bool = False,
    skip_offload: bool = False,
    skip_sanity: bool = False,
    max_granularity: int | None = None,
) -> tuple[fx.GraphModule, list[Any]]:
    """Removes nodes and outputs from `fail_f` for as long as `module_fails(gm, inputs)` is true.

        def has_nan(gm, inputs):
            return gm(*inputs)[0].isnan().any()

        smaller, inputs = gw.minifier(gm, [x], has_nan)

    `module_fails` runs in this process, on copies of the graph and inputs. `dump_state` is called
    with the original graph and with each smaller one that fails. If you pass `max_granularity`, the
    search uses PyTorch's classic scan, starting at that granularity.
    """
    if max_granularity is not None:
        advice = "Pass 1, 2, 4, …"
        max_granularity = arguments.whole_number("max_granularity", max_granularity, advice)
        if max_granularity < 1 or max_granularity.bit_count() != 1:
            raise GraphminError(f"max_granularity {max_granularity} not power of two. {advice}")
    if not isinstance(inps, Iterable) or isinstance(inps, str | dict):
        raise arguments.BadArgument("inps", inps, "Pass a list of the graph's inputs.")
    arguments.function("module_fails", module_fails, ("gm", "inputs"))
    arguments.function("dump_state", dump_state, ("gm", "inputs"))
    offload_to_disk = arguments.flag("offload_to_disk", offload_to_disk)
    skip_sanity = arguments.flag("skip_sanity", skip_sanity)
    arguments.flag("skip_offload", skip_offload)
    if offload_to_disk and save_dir is None:
        raise AssertionError("offload_to_disk=True needs a save_dir.")  # as PyTorch's raises
    if not isinstance(fail_f, fx.GraphModule):
        kind = type(fail_f).__name__
        raise TypeError(f"minifier takes an fx.GraphModule as fail_f. For a {kind}, use minimize.")
    saved_in = arguments.path("save_dir", save_dir) if save_dir else None
    folder = saved_in / "tensors" if saved_in and offload_to_disk else None
    if folder:
        folder.mkdir(parents=True, exist_ok=True)

    metas = {node.name: node.meta for node in fail_f.graph.nodes if node.meta}

    def annotated(module: fx.GraphModule, inputs: list[Any]) -> tuple[fx.GraphModule, list[Any]]:
        """Restores each node's `meta`. It is still valid, because `minifier` changes no shapes."""
        module.training = fail_f.training
        for node in module.graph.nodes if metas else ():
            if node.op != "output":
                node.meta.update(metas.get(node.name, ()))
        return module, inputs

    case = fx_graphs.case_of(call_of(fail_f, tuple(inps), None), folder)
    check = check_of(lambda *candidate: module_fails(*annotated(*candidate)))
    oracle = Oracle(check, Executor(folder=folder))
    case = oracle.surveyed(case, statistics=False)
    if not skip_sanity:
        report = oracle.executor.run(oracle.query(case))
        if (raised := report.last(JobRaised)) and raised.exception:
            raise raised.exception
        if not report.failure:
            raise NothingFails(
                "Input graph did not fail the tester. It must return True for this graph."
            )

    reducer = Reducer.unsaved(case, predicate_failure(module_fails), oracle, CLASSIC)
    choice = Choice("classic", most=max_granularity) if max_granularity else Choice()
    dump_state(*annotated(*to_fx(case)))
    while attempt := reducer.step(choice):
        if attempt.accepted:
            dump_state(*annotated(*to_fx(reducer.state.best.case)))
    return annotated(*to_fx(reducer.state.best.case))
