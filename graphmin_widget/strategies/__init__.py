"""Strategies propose edits. To add one, write a file here and list it below."""

from graphmin_widget.strategies import (
    bypass_nodes,
    delta_debugging,
    drop_operands,
    drop_settings,
    eliminate_dead_code,
    freeze_sizes,
    lower_to_aten,
    open_subgraphs,
    remove_outputs,
    remove_unused_inputs,
    shrink_shapes,
    simplify_together,
    simplify_values,
    truncate_suffix,
)
from graphmin_widget.strategies.strategy import Strategy

# These only remove nodes and outputs.
CLASSIC: tuple[Strategy, ...] = (
    eliminate_dead_code.STRATEGY,
    remove_unused_inputs.STRATEGY,
    truncate_suffix.STRATEGY,
    delta_debugging.STRATEGY,
    remove_outputs.STRATEGY,
)
STRATEGIES: tuple[Strategy, ...] = (
    *CLASSIC,
    open_subgraphs.STRATEGY,
    bypass_nodes.STRATEGY,
    drop_operands.STRATEGY,
    simplify_together.STRATEGY,
    freeze_sizes.STRATEGY,
    drop_settings.STRATEGY,
    simplify_values.STRATEGY,
    shrink_shapes.STRATEGY,
    lower_to_aten.STRATEGY,
)
