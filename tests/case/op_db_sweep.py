"""Compares graphmin with PyTorch on PyTorch's own operator database, and prints what it found.

Run it as `python -m tests.case.op_db_sweep OPERATORS SAMPLES [WAY...]`. It needs its own process,
as importing the database changes torch's and hypothesis's settings.
"""

import json
import random
import sys
import warnings
from functools import partial

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from tests.case import differential

WAYS = {
    "dynamo": partial(differential.check_dynamo, retrace=True),
    "make_fx": differential.check_make_fx,
    "symbolic_trace": differential.check_symbolic_trace,
    "tracer": differential.check_tracer,
}
# These return memory that nothing has written, or need a GPU.
UNDEFINED = ("empty", "new_empty", "resize_", "resize_as_", "jiterator")


def program(function, sample):
    """A function of the sample's tensors alone, and those tensors."""
    flat, spec = tree_flatten((sample.input, sample.args, sample.kwargs), _is_size)
    places = [i for i, leaf in enumerate(flat) if isinstance(leaf, torch.Tensor)]
    names = [f"t{i}" for i in range(len(places))]

    class Name(str):
        __repr__ = str.__str__

    marks = [Name(f"t{places.index(i)}" if i in places else f"c{i}") for i in range(len(flat))]
    first, args, kwargs = tree_unflatten(marks, spec)
    scope = {f"c{i}": leaf for i, leaf in enumerate(flat)} | {"function": function}
    scope["__name__"] = __name__
    model = eval(f"lambda {', '.join(names)}: function({first!r}, *{args!r}, **{kwargs!r})", scope)
    return model, [flat[i].detach().requires_grad_(flat[i].requires_grad) for i in places]


def _is_size(value):
    return isinstance(value, torch.Size)


def programs(op, count, choose):
    supported = op.supported_dtypes("cpu")
    dtype = torch.float32 if torch.float32 in supported else min(supported, key=str, default=None)
    if dtype is None or op.name.startswith(UNDEFINED):
        return
    grad = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=grad))
    variants = {"function": op.op}
    for name, variant in (("method", op.method_variant), ("in place", op.inplace_variant)):
        if variant:
            variants[name] = variant
    for index in choose.sample(range(len(samples)), min(count, len(samples))):
        name = choose.choice(list(variants))
        model, inputs = program(variants[name], samples[index])
        if name == "in place" and inputs:
            inputs[0] = inputs[0].clone()  # autograd refuses to change a leaf
        yield f"{op.full_name} {name} #{index}", model, inputs


def sweep(way, operators, samples):
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal import common_methods_invocations as database

    # Random operators set a seed of their own there, which is no part of any graph.
    database.wrapper_set_seed = lambda function, *args, **kwargs: function(*args, **kwargs)
    choose, agreed, skipped, failures = random.Random(way), 0, 0, {}
    for op in choose.sample(database.op_db, min(operators, len(database.op_db))):
        for name, model, inputs in programs(op, samples, choose):
            try:
                WAYS[way](model, *inputs)
                agreed += 1
            except differential.NoReference:
                skipped += 1
            except Exception as error:
                failures[name] = f"{type(error).__name__}: {error}"
    return {"agreed": agreed, "not captured": skipped, "failures": failures}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    counts, ways = list(map(int, sys.argv[1:3])), sys.argv[3:] or WAYS
    print(json.dumps({way: sweep(way, *counts) for way in ways}))
