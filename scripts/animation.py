"""Records the README's animation from the real widget. Run as `python -m scripts.animation`.

Each frame is a screenshot that is held for a set time, so the pace is not the machine's.
"""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.browser.lab import Notebook, open_notebook

ANIMATION = Path(__file__).parents[1] / "docs" / "images" / "demo.webp"
# Left to itself, the search goes straight to the node that the error names.
STEPS = ("truncate_suffix", "truncate_suffix", "delta_debugging")
MOST_FRAMES_OF_THE_RUN = 6
MODEL = """
import torch
from torch import nn

import graphmin_widget as gw


class Block(nn.Module):
    def __init__(self, is_broken):
        super().__init__()
        self.up, self.down = nn.Linear(32, 64, bias=False), nn.Linear(64, 32, bias=False)
        self.is_broken = is_broken

    def forward(self, x):
        hidden = self.up(x)
        gate = hidden.sigmoid()
        if self.is_broken:
            gate = torch.ops.aten._foobar(gate)  # Inductor cannot lower it
        return x + self.down(hidden.relu() * gate)


model = nn.Sequential(*(Block(n == 1) for n in range(4))).requires_grad_(False)
inputs = (torch.randn(8, 32),)
"""
Frame = tuple[Image.Image, int]  # and how many milliseconds it is held


def record(notebook: Notebook) -> list[Frame]:
    notebook.execute(MODEL)
    widget = notebook.show("gw.debug(model, inputs)")

    def frame(milliseconds: int) -> Frame:
        return Image.open(io.BytesIO(widget.screenshot())).convert("RGB"), milliseconds

    def press(name: str) -> Frame:
        """The focus ring shows which button it is."""
        button = widget.get_by_role("button", name=name, exact=True)
        notebook.page.keyboard.press("Shift")
        button.focus()
        pressed = frame(350)
        button.press("Enter")
        notebook.wait_until("busy")
        button.page.evaluate("document.activeElement.blur()")
        return pressed

    def choose(strategy: str | None, granularity: int | None) -> None:
        notebook.execute(f"widget.strategy, widget.granularity = {strategy!r}, {granularity}")
        expect(widget.get_by_label("Strategy")).to_have_value(strategy or "auto")

    frames = [frame(1000)]
    for strategy in STEPS:
        choose(strategy, 8)
        frames.append(press("Step"))
        notebook.wait_until("idle")
        frames.append(frame(1200))

    choose(None, None)
    notebook.execute("widget.minimizer.set_delay(1)")
    frames.append(press("Run"))
    running, seen = [], len(STEPS)
    while widget.get_attribute("data-status") != "done":
        notebook.page.wait_for_timeout(400)
        if (count := widget.get_by_label("History").locator("[data-verdict]").count()) > seen:
            seen = count
            notebook.page.wait_for_timeout(300)
            running.append(frame(450))
    frames += running[:: len(running) // MOST_FRAMES_OF_THE_RUN + 1]
    frames.append(frame(1200))

    notebook.eventually("widget.snapshot['explanation']")
    expect(widget.get_by_label("Result")).to_contain_text("Cause")
    notebook.page.wait_for_timeout(500)
    return [*frames, frame(3000)]


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_notebook(Path(folder), device_scale_factor=1.5) as notebook,
    ):
        notebook.page.set_viewport_size({"width": 1320, "height": 1000})
        pictures, times = zip(*record(notebook), strict=True)
    first, *rest = (picture.crop((0, 0, *pictures[0].size)) for picture in pictures)
    first.save(ANIMATION, save_all=True, append_images=rest, duration=times, loop=0, quality=80)


if __name__ == "__main__":
    main()
