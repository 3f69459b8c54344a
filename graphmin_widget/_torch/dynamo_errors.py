"""The lines of a script that turn a graph break or a recompile into an exception."""

ON_GRAPH_BREAK = "with torch._dynamo.error_on_graph_break(True):"
ON_RECOMPILE = "torch._dynamo.config.error_on_recompile = True"
# Inductor would otherwise draw other random numbers than eager mode.
SAME_RANDOM_NUMBERS = [
    "import torch._inductor.config",
    "torch._inductor.config.fallback_random = True",
]
