"""Takes the README's picture from the real widget. Run as `python -m scripts.screenshot`."""

import tempfile
from pathlib import Path

from tests.browser.lab import open_notebook, quickstart_model

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "widget.png"


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_notebook(Path(folder), device_scale_factor=2) as notebook,
    ):
        notebook.page.set_viewport_size({"width": 1240, "height": 1000})
        notebook.execute(quickstart_model())
        widget = notebook.show("gw.debug(model, inputs)")
        while "InputBuffer" not in notebook.value("widget.minimizer.result.failure.text"):
            notebook.click("Step")
        notebook.page.mouse.move(0, 0)
        widget.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
