"""Resets compile options, config changes and modes such as autocast to their defaults."""

from collections.abc import Iterator
from dataclasses import replace

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.strategies.strategy import Proposal, Strategy, all_then_windows, naming


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    settings = case.settings
    for dropped in all_then_windows(settings.droppable(), 1):
        names = ", ".join(key for _, key in dropped)
        sentence = f"Reset {names} to the default."
        yield Proposal(Edit(settings=settings.without(list(dropped))), sentence)
    for mode in dict.fromkeys(mode for node in case.graph.nodes for mode in node.modes):
        inside = [node for node in case.graph.nodes if mode in node.modes]
        rewrite = {
            node.name: (replace(node, modes=tuple(m for m in node.modes if m != mode)),)
            for node in inside
        }
        where = naming(case.graph, [node.name for node in inside])
        yield Proposal(Edit(rewrite=rewrite), f"Remove the {mode.kind} block around {where}.")


STRATEGY = Strategy(
    "drop_settings",
    "Drop settings",
    __doc__ or "",
    propose,
    purpose="see whether a setting matters",
    pseudocode=(
        "for all settings, then each setting or mode:\n"
        "    candidate = the case with that at its default"
    ),
)
