"""`graphmin view`: JupyterLab on a notebook whose widget is there without running a cell.

The notebook is saved with the widget's id as its output, and its kernel makes the widget with that
id as it starts. The page then finds it, as it does after a reload.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from graphmin_widget import api
from graphmin_widget.cli.keywords import Keywords
from graphmin_widget.cli.output import say
from graphmin_widget.errors import GraphminError

_KERNEL = {"name": "graphmin", "display_name": "Python (graphmin)", "language": "python"}
_NOTEBOOK = "graphmin.ipynb"
_START = """\
import os
import ipywidgets
os.chdir({cwd!a})
{cell}
ipywidgets.VBox([widget], model_id={model_id!a})
"""


def view(path: Path, keywords: Keywords, lab_options: list[str]) -> None:
    if not importlib.util.find_spec("jupyterlab"):
        raise GraphminError("This needs JupyterLab. Run: pip install 'graphmin-widget[lab]'")
    opened = api.load(path, **keywords.resolved())  # report a bad path here, and not in a kernel
    opened.close()
    path = Path(opened.progress.opened)  # for a folder of runs, the one that is newest now
    with tempfile.TemporaryDirectory(prefix="graphmin-view-") as name:
        folder = Path(name)
        _write(folder, path.absolute(), keywords)
        say(f"Opening {path} in JupyterLab. The notebook is temporary. Ctrl-C ends it.")
        _serve(folder, lab_options)


def _write(folder: Path, path: Path, keywords: Keywords) -> None:
    from nbformat import sign, v4

    given = [f"{name}={value!a}" for name, value in vars(keywords).items() if value]
    cell = "import graphmin_widget as gw\n"
    if keywords.backend or keywords.check or keywords.setup:  # these can name a file to load
        cell += "from graphmin_widget.cli.keywords import Keywords\n"
        given = [f"**Keywords({', '.join(given)}).resolved()"]
    cell += f"\nwidget = gw.debug({', '.join([ascii(str(path)), *given])})\nwidget"
    model_id = uuid.uuid4().hex
    shown = {"model_id": model_id, "version_major": 2, "version_minor": 0}
    data = {"application/vnd.jupyter.widget-view+json": shown, "text/plain": "Run this cell."}
    notebook = v4.new_notebook(
        cells=[v4.new_code_cell(cell, outputs=[v4.new_output("display_data", data)])],
        metadata={"kernelspec": _KERNEL},
    )
    sign.NotebookNotary().sign(notebook)  # JupyterLab draws widgets only in a trusted notebook
    (folder / _NOTEBOOK).write_text(v4.writes(notebook), encoding="utf-8")

    kernel = folder / ".jupyter" / "kernels" / _KERNEL["name"]
    kernel.mkdir(parents=True)
    start = kernel / "start.py"
    start.write_text(_START.format(cwd=str(Path.cwd()), cell=cell, model_id=model_id))
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = _KERNEL | {"argv": [*command, f"--IPKernelApp.exec_files={start}"]}
    (kernel / "kernel.json").write_text(json.dumps(spec))


def _serve(folder: Path, options: list[str]) -> None:
    places = filter(None, [str(folder / ".jupyter"), os.environ.get("JUPYTER_PATH")])
    command = [
        *(sys.executable, "-m", "jupyterlab", "-y", "--allow-root"),
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/doc/tree/{_NOTEBOOK}",
        *options,
    ]
    environment = os.environ | {"JUPYTER_PATH": os.pathsep.join(places)}
    with subprocess.Popen(command, cwd=folder, env=environment) as server:
        try:
            if server.wait():
                raise GraphminError("JupyterLab ended with an error. Its messages are above.")
        except KeyboardInterrupt:
            server.terminate()
            server.wait()
