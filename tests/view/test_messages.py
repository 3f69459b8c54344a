import json

import msgspec
import pytest
import torch

import graphmin_widget as gw
from graphmin_widget.minimizer import session_of
from graphmin_widget.view import messages
from graphmin_widget.view.details import detail
from graphmin_widget.view.recording import recording
from scripts import typescript_types
from tests.helpers import breaks_relu, chain, has_nodes


def test_what_is_sent_matches_its_declared_types():
    # Building a Struct does not validate it, but decoding does.
    minimizer = gw.Minimizer(*chain(6), check=has_nodes("sin_3"))
    minimizer.run(until_success=True)
    minimizer.rerun([0])
    recorded = json.loads(
        json.dumps(messages.to_json(recording(session_of(minimizer), values=False)))
    )
    decoded = msgspec.json.decode(json.dumps(recorded), type=messages.Recording)
    assert len(decoded.attempts) == len(minimizer.history) > 0

    numbers = {"failure": decoded.snapshot.reruns[0].failure}
    kinds = messages.Details.__struct_fields__
    with gw.capture() as caught:
        torch.compile(lambda x: torch.relu(x), backend=breaks_relu)(-torch.ones(2))
    session_of(watched := gw.Minimizer(caught, workers=0)).locate()
    watched.close()
    runs = {"finding": watched, "errors": watched}
    numbers["finding"] = 1
    sent = {k: detail(runs.get(k, minimizer), f"{k}/{numbers.get(k, 0)}") for k in kinds}
    assert msgspec.convert(sent, messages.Details).checkpoint.has_graph
    minimizer.close()


def test_the_check_fails_until_the_typescript_is_regenerated(tmp_path, monkeypatch):
    output = tmp_path / "messages.ts"
    output.write_text(typescript_types.typescript().replace("hasGraph", "has_graph"))
    monkeypatch.setattr(typescript_types, "OUTPUT", output)

    def generate(*arguments):
        monkeypatch.setattr("sys.argv", ["typescript_types", *arguments])
        typescript_types.main()

    with pytest.raises(SystemExit, match="make types"):
        generate("--check")
    generate()
    generate("--check")
    assert "  hasGraph: boolean;\n" in output.read_text()
