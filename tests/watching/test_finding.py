"""The first run that goes wrong is kept, with the values that it had then."""

import pytest
import torch
from torch import nn

import graphmin_widget as gw
from tests.helpers import breaks_relu, operators, rejects_relu
from tests.watching import programs
from tests.watching.programs import Net, failures, train

pytestmark = pytest.mark.usefixtures("warm_server", "scripts_in_forks")


def opened(caught, **keywords):
    minimizer = gw.Minimizer(caught, **keywords)
    return minimizer, minimizer.progress.watched.failed_at


def test_one_wrong_call_among_many_is_found_shrunk_and_saved():
    with gw.capture() as caught:
        train(Net(), [1] * 6 + [1000] + [1] * 3, programs.clamps_products)
    minimizer, place = opened(caught, run_dir="run")
    assert (place.call, place.function, place.in_backward) == (7, "Net", False)
    result = minimizer.run()
    assert (operators(result.graph_module), result.failure.kind) == (["mul"], "mismatch")
    minimizer.close()
    watched = gw.load("run").progress.watched
    assert (watched.calls, watched.failed_at) == (10, place)
    assert max(range(10), key=lambda call: watched.errors[call] or 0) == 6


def test_stop_ends_the_block_at_the_wrong_call():
    model, calls = torch.compile(lambda x: x * x, backend=programs.clamps_products), []
    with gw.capture(stop=True) as caught:
        for size in (1.0, 2.0, 50.0, 3.0):
            try:
                calls.append(model(torch.full((2,), size)))
            except Exception:
                continue
    assert len(calls) == 2 and caught.error is None
    assert opened(caught)[1].call == 3


def test_wrong_gradients_are_found_without_being_asked_for():
    with gw.capture() as caught:
        train(Net(lambda h, extra: h.sin()), [1, 1], programs.breaks_sin_backward)
    minimizer, place = opened(caught)
    assert (place.call, place.in_backward, minimizer.result.settings.backward) == (1, True, True)
    assert "gradient" in minimizer.result.failure.title


def test_a_bug_that_needs_the_real_output_gradient_keeps_it():
    model = torch.compile(lambda x: x.sin(), backend=programs.clamps_large_gradients)
    with gw.capture() as caught:
        (1000 * model(torch.zeros(3, requires_grad=True))).sum().backward()
    minimizer, _ = opened(caught)
    assert any(value.tolist() == [1000] * 3 for value in minimizer.result.inputs)
    assert minimizer.result.write_repro("repro.py").verified


def test_the_first_of_ten_compiled_blocks_is_checked():
    blocks = [torch.compile(lambda x: torch.relu(x), backend=breaks_relu)]
    blocks += [torch.compile(nn.Linear(2, 2), backend="eager") for _ in range(9)]
    with gw.capture() as caught, torch.no_grad():
        x = -torch.ones(2)
        for block in blocks:
            x = block(x)
    assert opened(caught)[1].call == 1


def test_code_compiled_before_the_block_is_watched_and_other_code_is_not_recompiled():
    def split(x):
        torch._dynamo.graph_break()
        return torch.relu(x)

    compiles = []
    other = torch.compile(lambda x: x.cos(), backend=lambda gm, _: compiles.append(1) or gm)
    model = torch.compile(lambda x: split(x + 1), backend=breaks_relu)
    model(torch.ones(2)), other(torch.ones(2))
    with gw.capture() as caught:
        model(-2 * torch.ones(2))
        model(torch.ones(2))
    other(torch.ones(2))
    assert opened(caught)[1].call == 1 and compiles == [1]


def doubles_updates(gm, _):
    for node in gm.graph.nodes:
        if node.target == "add_" and "alpha" in node.kwargs:
            node.update_kwarg("alpha", 2 * node.kwargs["alpha"])
    gm.recompile()
    return gm


def test_a_compiled_optimizer_step_is_checked_with_the_weights_that_it_had():
    weight = nn.Parameter(torch.ones(3))
    step = torch.compile(torch.optim.SGD([weight], lr=0.25).step, backend=doubles_updates)
    with gw.capture() as caught:
        for gradient in (0.0, 1.0, 0.0):
            weight.grad = torch.full((3,), gradient)
            step()
    minimizer, place = opened(caught)
    assert place.call == 2 and weight.tolist() == [0.5] * 3
    assert "expected 0.75, got 0.5" in minimizer.result.failure.text


def test_an_error_that_the_program_catches_is_found():
    with gw.capture() as caught:
        with pytest.raises(Exception, match="cannot compile"):
            torch.compile(lambda x: x.relu(), backend=rejects_relu)(torch.ones(2))
        torch.compile(lambda x: x.sin(), backend="eager")(torch.ones(2))
    assert "cannot compile" in opened(caught)[0].result.failure.text


def test_a_graph_with_dropout_is_compared_with_its_random_values_fixed():
    model = torch.compile(lambda x: torch.relu(torch.dropout(x, 0.5, True)), backend=breaks_relu)
    with gw.capture() as caught:
        model(-torch.ones(64))
    assert opened(caught)[0].result.failure.kind == "mismatch"


@pytest.mark.parametrize(
    "keywords",
    [{}, {"dynamic": True}, {"dynamic": False}, {"fullgraph": True}],
    ids=str,
)
def test_a_case_has_the_users_settings_and_none_of_dynamos(keywords):
    model = torch.compile(lambda x: torch.relu(x), backend=breaks_relu, **keywords)
    with gw.capture() as caught, torch._dynamo.config.patch(capture_scalar_outputs=True):
        model(-torch.ones(2))
    settings = caught.record.entries()[0].seen.evidence.value.cases[0].settings
    assert settings.compile_keywords == {"backend": breaks_relu, **keywords}
    assert settings.config == {"torch._dynamo.config.capture_scalar_outputs": True}


# NaN and infinity.


def root(h, extra):
    return h + (h.square() * extra).sqrt()


def test_the_users_own_nan_gradient_is_shrunk_without_a_compiler_and_called_theirs():
    with gw.capture() as caught:
        losses = train(Net(root), [1, 1, 0, 1, 1])
    assert losses[2] == losses[2] and losses[3] != losses[3]
    minimizer, place = opened(caught)
    assert (place.call, place.in_backward) == (3, True)
    assert "your own maths" in minimizer.progress.notes[0]
    result = minimizer.run()
    assert result.settings.backend is None and "gradient" in result.failure.title
    assert "sqrt" in operators(result.graph_module)


def test_a_compilers_fault_outranks_an_earlier_nan_unless_nan_is_asked_for():
    with gw.capture() as caught:
        torch.compile(lambda x: x.log(), backend="eager")(-torch.ones(2))
        torch.compile(lambda x: torch.relu(x), backend=breaks_relu)(-torch.ones(2))
    assert [opened(caught, check=check)[1].call for check in ("auto", "nan")] == [2, 1]


def attends(scores, mask):
    return (scores + mask).softmax(-1)


def test_a_mask_raises_no_alarm_and_does_not_hide_the_row_that_it_empties():
    causal = torch.compile(lambda x: torch.full_like(x, -torch.inf).triu(1), backend="eager")
    model, scores = torch.compile(attends, backend="eager"), torch.randn(3, 3)
    with gw.capture() as caught:
        model(scores, mask := causal(scores))
    assert not failures(caught)
    with gw.capture() as caught:
        model(scores, causal(scores))
        model(scores, mask.index_fill(1, torch.tensor(0), -torch.inf))
    minimizer, place = opened(caught)
    assert place.call == 3 and "no input holds NaN" in minimizer.result.failure.text
    assert minimizer.result.write_repro("repro.py").verified


def test_a_nan_between_graphs_counts_only_if_it_reaches_the_result():
    def model(x, keep):
        logs = x.log()
        torch._dynamo.graph_break()
        return torch.where(keep, logs, 0)

    compiled, x = torch.compile(model, backend="eager"), torch.tensor([-1.0, 1.0])
    with gw.capture() as caught:
        compiled(x, x > 0)
        compiled(x, x < 0)
    assert [finding.moment.call for finding in failures(caught)] == [2]


def train_in_float16(scaler, middle, extras):
    net = Net(middle)
    model, optimizer = torch.compile(net, backend="aot_eager"), torch.optim.SGD(net.parameters())
    for extra in extras:
        with torch.autocast("cpu", torch.float16):
            loss = model(torch.randn(3, 4), torch.full((8,), float(extra))).float().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()


def test_a_scalers_overflow_raises_no_alarm_and_hides_no_real_nan():
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**20)
    with gw.capture() as caught:
        train_in_float16(scaler, lambda h, extra: h * extra, [4] * 12)
    assert scaler.get_scale() < 2**17
    with pytest.raises(gw.NothingFails, match=r"^Nothing fails(.|\n)*overflowed"):
        gw.minimize(caught, check="nan")
    with gw.capture() as caught:
        train_in_float16(torch.amp.GradScaler("cpu", init_scale=2.0**20), root, [4] * 11 + [0])
    assert opened(caught)[1].call == 12


def test_a_nan_from_uncompiled_code_names_the_first_call_that_received_it():
    with gw.capture() as caught:
        train(Net(), [1, 1, float("nan"), 1])
    with pytest.raises(
        gw.NothingFails, match=r"^There is a NaN.*input extra, was the 3rd call of Net"
    ):
        gw.minimize(caught)
