import torch

from graphmin_widget._torch import name_tables


def test_a_printed_dtype_is_found_by_its_abbreviation():
    assert name_tables.dtypes_by_abbreviation()["bf16"] == torch.bfloat16


def test_tensor_functions_are_native_and_file_functions_are_not():
    assert name_tables.native_function("sin") is torch.sin
    assert name_tables.native_function("save") is None
    assert name_tables.native_modules()["torch._C._nn"].gelu is torch.nn.functional.gelu


def test_a_custom_operator_gives_its_qualified_name():
    op = torch.library.custom_op(
        "name_tables::copy", lambda x: x.clone(), mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    assert name_tables.custom_op_name(op) == "name_tables::copy"
    assert name_tables.custom_op_name(torch.sin) is None


def test_a_setting_gives_its_default_and_type():
    assert name_tables.declared_setting("torch._dynamo.config", "dynamic_shapes") == (True, bool)
    assert name_tables.declared_setting("torch._dynamo.config", "no_such_key") is None
