import collections

import torch
from torch._dynamo.utils import counters

from graphmin_widget._torch import dynamo_events


def test_events_agree_with_dynamos_own_counters():
    def step(x, text):
        torch._dynamo.graph_break()
        return x + len(text)

    torch.compiler.reset()
    counters.clear()
    events, compiled = [], torch.compile(step, backend="eager")
    with dynamo_events.noticed(events.append), torch._dynamo.config.patch(recompile_limit=2):
        for text in ("a", "bb", "ccc"):
            compiled(torch.ones(1), text)
    kinds = collections.Counter(event.kind for event in events)
    assert kinds["graph_break"] == sum(counters["graph_break"].values()) > 0
    assert kinds["recompile"] == counters["stats"]["unique_graphs"] - 1 == 1
    assert kinds["fallback"] == 1 and "recompile limit" in events[-1].reason
    assert {event.stack[-1][0] for event in events} == {__file__}
