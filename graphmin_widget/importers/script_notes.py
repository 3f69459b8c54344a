"""Notes that tell the user what was made up or left out when a script was read."""

import ast
import re
from collections.abc import Iterator

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node
from graphmin_widget.case.values import tensor_values
from graphmin_widget.importers.inputs import Inputs
from graphmin_widget.importers.kinds import READABLE
from graphmin_widget.importers.modules import Modules
from graphmin_widget.importers.syntax import Names, listed
from graphmin_widget.importers.synthetic_inputs import is_made_up
from graphmin_widget.importers.tensors import UNBOUND_SIZE

# What the statements of torch's own templates call or set.
_USUAL = re.compile(
    r"(mod|opt_mod|compiled|args|reader|load_args)(\.\w+)?|print|exit|os\.environ\.pop"
    r"|.*(run_repro|run_fwd_maybe_bwd|reset_table|synchronize|MINIFIER_SPAWNED)|"
)
_LOADED_ON_USE = re.compile(r"torch\.ops\.(prims|inductor|higher_order|quantized_decomposed)\.")


def about_case(case: Case, inputs: Inputs, modules: Modules) -> Iterator[str]:
    unstored = [
        node.name
        for node in case.graph.nodes
        if any(map(is_made_up, tensor_values(case.inputs.get(node.name, node.attribute))))
    ]
    if unstored:
        yield (
            f"No stored values were found for {listed(unstored)}, so random ones are made up "
            "(zeros for integers). A failure that depends on the values may not show."
        )
    if unbound := modules.names.unbound:
        yield f"The script gives no value for {listed(unbound)}, so {UNBOUND_SIZE} is used."
    if absent := [case.graph.placeholders[position] for position in inputs.absent]:
        yield f"PyTorch could not save {listed(absent)}, so None is used."
    if modules.missing:
        yield (
            f"PyTorch did not write the code of the subgraphs {listed(modules.missing)}. Each is "
            "replaced by one that copies its input, so a failure inside them will not show. "
            f"Put the {READABLE} of the same graph beside the script to have them."
        )
    if unknown := list(dict.fromkeys(n.operator for n in case.graph.walk() if _is_unknown(n))):
        yield (
            f"These operators are not defined here: {listed(unknown)}. To run the graph, give a "
            "`setup` function that imports their library."
        )


def about_additions(statements: list[ast.stmt], names: Names) -> Iterator[str]:
    """Finds lines that were added to the script by hand, which the case does not run."""
    lines = []
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call(target)) | ast.Assign([ast.Attribute() as target]):
                lines += [str(statement.lineno)] * (not _USUAL.fullmatch(names.path(target)))
    if lines:
        yield f"The script is never run, so these lines have no effect: {listed(lines)}."


def _is_unknown(node: Node) -> bool:
    if not node.path.startswith("torch.ops.") or _LOADED_ON_USE.match(node.path):
        return False
    try:
        node.target.resolve()
    except (AttributeError, RuntimeError):
        return True
    return False
