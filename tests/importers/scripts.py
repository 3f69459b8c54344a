"""Scripts as the installed torch writes them, and small ones in the forms of older versions."""

import io
import textwrap
from pathlib import Path

from torch._dynamo.repro.after_aot import save_graph_repro
from torch._dynamo.repro.after_dynamo import generate_dynamo_fx_repro_string
from torch.fx.experimental.proxy_tensor import make_fx

from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.importers import read

ONE_INPUT = "args = [((4,), (1,), torch.float32, 'cpu')]"


def saved(text, path="script.py"):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def after_aot(function, *inputs, mode="real", **keywords):
    module = make_fx(function, tracing_mode=mode)(*inputs)
    if mode == "symbolic":
        inputs = [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")]
    text = io.StringIO()
    save_graph_repro(text, module, inputs, "inductor", stable_hash=True, **keywords)
    return text.getvalue()


def after_dynamo(module, *inputs, backend="eager", **keywords):
    return generate_dynamo_fx_repro_string(module, inputs, backend, **keywords)


def by_hand(body="y = x.relu()\nreturn (y,)", takes="x", after=ONE_INPUT, before="", init="pass"):
    """`before` is line 2, `init` line 5, and `body` starts at line 7."""
    init, body = (textwrap.indent(code, " " * 8) for code in (init, body))
    return (
        f"import torch\n{before}\nclass Repro(torch.nn.Module):\n    def __init__(self):\n{init}\n"
        f"    def forward(self, {takes}):\n{body}\n{after}\n"
    )


def opened(text, path="script.py"):
    """The case, and the notes as one text."""
    reading = read(saved(text, path))
    return reading.steps[0].case, " ".join(reading.notes)


def outputs_of(case):
    module, inputs = to_fx(case)
    return module(*inputs)
