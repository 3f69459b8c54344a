import torch

from graphmin_widget._torch import graph_breaks


def test_a_reason_is_given_only_when_the_graph_breaks():
    def broken(x):
        torch._dynamo.graph_break()
        return x + 1

    reasons = []
    with graph_breaks.noticed(reasons.append):
        torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
    assert reasons == []
    with graph_breaks.noticed(reasons.append):
        torch.compile(broken, backend="eager")(torch.ones(1))
    assert len(reasons) == 1 and "graph_break" in reasons[0]
