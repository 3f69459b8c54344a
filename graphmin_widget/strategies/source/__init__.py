"""The strategies that shrink Python source, in the order of the automatic schedule."""

from graphmin_widget.strategies.source import (
    descend,
    drop_calls,
    drop_unused,
    inline_helpers,
    neutral_literals,
    plain_objects,
    remove_statements,
    simpler_backend,
    simplify_expressions,
    take_path,
)
from graphmin_widget.strategies.strategy import Strategy

SOURCE_STRATEGIES: tuple[Strategy, ...] = (
    drop_unused.STRATEGY,
    simpler_backend.STRATEGY,
    drop_calls.STRATEGY,
    descend.STRATEGY,
    remove_statements.STRATEGY,
    take_path.STRATEGY,
    plain_objects.STRATEGY,
    inline_helpers.STRATEGY,
    simplify_expressions.STRATEGY,
    neutral_literals.STRATEGY,
)
