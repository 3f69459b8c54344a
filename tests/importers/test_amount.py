import ast
import zipfile
from pathlib import Path

import pytest

from graphmin_widget.errors import GraphminError
from graphmin_widget.importers import limits, read
from tests.importers.scripts import by_hand, opened


def nodes(count):
    return "".join(f"v{n} = torch.sin(x)\n" for n in range(count)) + "return (x,)"


LIST = f"[{'1,' * 200_000}]"
LOG = "Started off with 9 nodes\n"
TOO_LARGE = {
    "lines": (lambda: "\n" * 500_001, "limit of 500,000 lines"),
    "list": (lambda: by_hand(f"y = x.view({LIST})\nreturn y"), "line 7: .*tokens"),
    "list before prose": (lambda: by_hand(f"return {LIST}") + "It fails.", "line 7: .*tokens"),
    "list in an f-string": (lambda: by_hand(before=f"a = f'{{{LIST}}}'"), "line 2: .*tokens"),
    "fields": (lambda: by_hand(before=f"a = f'{'{a}' * 2000}'"), "line 2: .*1,000 fields"),
    "statements": (lambda: by_hand(before="a;" * 200_000), "line 2: .*tokens"),
    "nodes": (lambda: by_hand(nodes(200_001)), "line 200007: .*limit of 200,000 nodes"),
    "steps": (lambda: LOG + "Strategy: A (G: 1) (9 nodes, 1 inputs)\n" * 10_001, "10,000 steps"),
    "colours": (lambda: LOG + "\x1b[m" * 2_000_001, "colour codes"),
}


@pytest.mark.parametrize("kind", TOO_LARGE)
def test_too_much_of_anything_is_refused_by_name_and_never_parsed(kind, monkeypatch):
    text, cause = TOO_LARGE[kind]
    parse, lengths = ast.parse, [0]
    monkeypatch.setattr(ast, "parse", lambda s, **how: lengths.append(len(s)) or parse(s, **how))
    with pytest.raises(GraphminError, match=cause):
        opened(text())
    assert max(lengths) < 100_000


@pytest.mark.parametrize(
    "parts",
    [
        {"before": f"# {LIST}"},
        {"before": f"a = '''\n{LIST}'''"},
        {"before": f"a = b'\\'{LIST}'"},
        {
            "after": "args = [rand_strided((4,), (1,))]"
            + "\nIt fails, and I don't see why." * 50_000
        },
    ],
    ids=["comment", "text", "bytes", "prose"],
)
def test_what_is_not_code_does_not_count_as_tokens(parts):
    assert opened(by_hand(**parts))[0].graph.calls == ("y",)


def test_a_graph_may_have_more_tokens_the_more_nodes_it_has(monkeypatch):
    monkeypatch.setattr(limits, "SPARE_TOKENS", 100)
    assert opened(by_hand(nodes(100)))[0].size.calls == 100


def test_an_error_does_not_quote_all_of_a_huge_name():
    with pytest.raises(GraphminError, match="is not defined") as caught:
        opened(by_hand("return " + "a" * 100_000))
    assert len(str(caught.value)) < 2000


def test_an_archive_whose_program_is_one_long_list_is_refused():
    with zipfile.ZipFile("list.pt2", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("models/model.json", f"[{'[],' * 1_100_000}[]]")
    with pytest.raises(GraphminError, match="limit of 2,000,000 items"):
        read(Path("list.pt2"))
