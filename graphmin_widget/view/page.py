"""Exports a run as one self-contained HTML file that replays it.

All data is embedded as base64, so the browser can never read a user's text as markup.
"""

import base64
import gzip
import json

from graphmin_widget.repro.naming import Anonymizer
from graphmin_widget.session.session import Session
from graphmin_widget.view import STATIC
from graphmin_widget.view.anonymizing import anonymized
from graphmin_widget.view.messages import to_json
from graphmin_widget.view.recording import recording

_ASSETS = ("widget.js", "widget.css", "graphviz.js", "LICENSES.txt")
# This policy makes the browser block every network request.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'wasm-unsafe-eval' blob:; "
    "style-src 'unsafe-inline'; img-src data:"
)
_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,">
<title>A replay of a graph minimization</title>
</head>
<body>
<main class="gm-replay">This replay needs JavaScript, and a browser from 2023 or later.</main>
<script type="application/gzip" id="recording">{recording}</script>
<script type="application/gzip" id="assets">{assets}</script>
<script type="module">
const unpack = (id) => {{
  const bytes = Uint8Array.from(atob(document.getElementById(id).text), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}};
const [recording, assets] = await Promise.all([unpack("recording"), unpack("assets")]);
const bundle = new Blob([assets["widget.js"]], {{ type: "text/javascript" }});
const {{ replay }} = await import(URL.createObjectURL(bundle));
replay(document.querySelector("main"), recording, assets);
</script>
</body>
</html>
"""


def page(run: Session, values: bool, anonymizer: Anonymizer | None = None) -> str:
    assets = {name: (STATIC / name).read_text(encoding="utf-8") for name in _ASSETS}
    recorded = to_json(recording(run, values, anonymizer))
    recorded = anonymized(recorded, anonymizer) if anonymizer else recorded
    return _PAGE.format(policy=_POLICY, recording=_packed(recorded), assets=_packed(assets))


def _packed(value: object) -> str:
    # Paths can hold lone surrogates, which backslashreplace turns into valid JSON escapes.
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    packed = gzip.compress(text.encode(errors="backslashreplace"), compresslevel=6, mtime=0)
    return base64.b64encode(packed).decode()
