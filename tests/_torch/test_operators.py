import pkgutil

import torch
import torch._numpy

from graphmin_widget._torch import operators


def test_each_kind_of_operator_has_its_class():
    assert isinstance(torch.ops.aten.add, operators.OpOverloadPacket)
    assert isinstance(torch.ops.aten.add.Tensor, operators.OpOverload)
    assert isinstance(torch.ops.aten.add.Tensor, operators.OperatorBase)
    assert isinstance(torch.ops.higher_order.cond, operators.HigherOrderOperator)


def test_lazily_registered_operators_are_found_by_import():
    for path, location in operators.LAZILY_REGISTERED.items():
        assert f"torch.ops.higher_order.{pkgutil.resolve_name(location).name()}" == path


def test_a_custom_op_knows_its_name():
    op = torch.library.custom_op("contract::named", abs, mutates_args=(), schema="(int x) -> int")
    assert isinstance(op, operators.CustomOpDef)
    assert operators.qualified_name(op) == "contract::named"


def test_a_numpy_function_is_found_where_torch_exports_it():
    function = torch._numpy.cumsum
    first, *_ = operators.possible_paths(function, function.__module__, function.__name__)
    assert pkgutil.resolve_name(first) is function


def test_schemas_list_the_types_of_arguments():
    assert any("SymInt[] size" in schema for schema in operators.aten_schemas("view"))
    assert operators.aten_schemas("no_such_operator") == []


def test_factories_are_told_from_other_functions():
    assert {"zeros", "arange", "tensor"} <= operators.factory_names()
    assert "zeros_like" not in operators.factory_names()
