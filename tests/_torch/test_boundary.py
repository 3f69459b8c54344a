"""Only `graphmin_widget._torch` may use torch's private names. Strings are not checked."""

import ast
from pathlib import Path

import pytest
import torch

import graphmin_widget

PACKAGE = Path(graphmin_widget.__file__).parent
# Types are not known to a scan, so any use of these names counts, except on `self`.
_INSTANCES = (torch.ones(1), torch.nn.Linear(1, 1), torch.fx.Graph(), torch.ops.aten.add.Tensor)
_OTHER_MEMBERS = {"_config", "_qualname", "_orig_mod", "_COMPILER_FNS"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


PRIVATE_MEMBERS = {name for value in _INSTANCES for name in dir(value) if is_private(name)}
PRIVATE_MEMBERS |= _OTHER_MEMBERS


def private_uses(source):
    nodes = list(ast.walk(ast.parse(source)))
    from_torch, found = {"torch"}, []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if parts[0] == "torch":
                    from_torch.add(alias.asname or alias.name)
                    if any(map(is_private, parts)):
                        found.append(f"{node.lineno}: {'.'.join(parts)}")
    for node in nodes:
        match node:
            case ast.Attribute(holder, name):
                pass
            case ast.Call(ast.Name("getattr" | "hasattr"), [holder, ast.Constant(str(name)), *_]):
                pass
            case _:
                continue
        if is_private(name):
            text = ast.unparse(holder)
            is_member = name in PRIVATE_MEMBERS or name.startswith(("_dynamo", "_torchdynamo"))
            if text.partition(".")[0] in from_torch or (is_member and text != "self"):
                found.append(f"{node.lineno}: {ast.unparse(node)}")
    return found


def test_no_other_module_uses_a_private_name_of_torch():
    paths = [path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE / "_torch"]
    assert paths
    uses = [f"{p.relative_to(PACKAGE)}:{use}" for p in paths for use in private_uses(p.read_text())]
    assert not uses, "Move these behind a function in _torch/:\n" + "\n".join(uses)


def test_every_module_in_torch_has_a_contract_test():
    names = [path.name for path in (PACKAGE / "_torch").glob("[a-z]*.py")]
    assert [name for name in names if not Path(__file__).with_name(f"test_{name}").exists()] == []


@pytest.mark.parametrize(
    "source",
    [
        "import torch._dynamo",
        "from torch.utils._pytree import tree_leaves",
        "from torch.fx import _pytree",
        "torch._C.parse_schema(text)",
        "from torch.autograd import forward_ad as ad; ad._current_level",
        "tensor._version",
        "layer.module._parameters",
        "getattr(tensor, '_dynamo_dynamic_indices', ())",
    ],
)
def test_the_scan_finds(source):
    assert private_uses(source)


def test_the_scan_allows_strings_and_our_own_private_names():
    assert not private_uses("'torch._neg_view'; self._modules; torch.__path__; os._exit(0)")
