"""When there is nothing to shrink, the message says what was done."""

import pytest
import torch

import graphmin_widget as gw
from tests.watching.programs import Net, train

pytestmark = pytest.mark.usefixtures("warm_server")


def message(caught, kind=gw.NothingFails, **keywords):
    with pytest.raises(gw.GraphminError) as raised:
        gw.minimize(caught, **keywords)
    assert type(raised.value) is kind
    return str(raised.value)


def test_it_counts_what_was_checked_and_offers_no_hint_that_does_not_apply():
    with gw.capture() as caught:
        train(Net(), [1] * 5)
    text = message(caught, check="nan")
    assert text.startswith("Nothing fails in 5 compiled calls.")
    assert "1 graph ran in 5 calls. 5 forward runs and 5 backward runs were compared" in text
    assert "ran uncompiled, and subprocesses" in text
    assert not any(hint in text for hint in ("check=", "capture()", "backward=", "rounding"))


def in_float32(gm, _):
    return lambda *inputs: [out.bfloat16() for out in gm(*(x.float() for x in inputs))]


def test_differences_from_rounding_are_given_with_figures():
    def scores(x):
        return (x * 1.01 + 0.3).sin() * 0.7

    x = torch.randn(2000, 16).bfloat16()
    with gw.capture() as caught:
        actual = torch.compile(scores, backend=in_float32)(x)
    flips = int((actual.argmax(-1) != scores(x).argmax(-1)).sum())
    text = message(caught)
    assert flips and f"{flips} of 2,000 argmax results" in text and "only by rounding" in text


def test_a_caught_error_is_shown_with_its_traceback_and_never_as_nothing_fails(capsys):
    model = torch.compile(lambda x, text: x + len(text), backend="eager", fullgraph=True)
    with gw.capture() as caught, torch._dynamo.config.patch(recompile_limit=2):
        for text in ("a", "bb", "ccc"):
            model(torch.ones(1), text)
    assert "Traceback" in capsys.readouterr().err
    text = message(caught, check="nan")
    assert "FailOnRecompileLimitHit" in text and "Traceback" in text
    assert "Nothing fails" not in text
    (minimizer := gw.Minimizer(caught)).close()
    assert "FailOnRecompileLimitHit" in minimizer.result.failure.title


def test_an_error_outside_compiled_code_goes_through_and_is_in_the_message():
    with pytest.raises(RuntimeError, match="inplace operation"), gw.capture() as caught:
        out = torch.compile(lambda x: x * 2, backend="aot_eager")(torch.ones(2).requires_grad_())
        out = out.sigmoid()
        out += 1
        out.sum().backward()
    text = message(caught, gw.Inconclusive)
    assert "inplace operation" in text and "Nothing fails" not in text


def test_a_wrong_run_that_does_not_happen_again_is_not_called_healthy():
    errors = iter([0.0, 1.0])

    def backend(gm, _):
        return lambda x: (gm(x)[0] + next(errors, 0.0),)

    model = torch.compile(lambda x: x.sin(), backend=backend)
    with gw.capture() as caught:
        model(torch.ones(2)), model(torch.ones(2))
    text = message(caught, gw.GraphminError)
    assert (
        text.startswith("In the 2nd call of <lambda>, this was found: Wrong values")
        and "run alone" in text
    )
