"""Records the README's animation from the real widget. Run as `python -m scripts.animation`.

Each frame is a screenshot that is held for a set time, so the pace is not the machine's.
"""

import io
import tempfile
from pathlib import Path

from PIL import Image, ImageOps
from playwright.sync_api import expect

from tests.browser.lab import Notebook, open_notebook

ANIMATION = Path(__file__).parents[1] / "docs" / "images" / "demo.webp"
STEPS = 2
MOST_FRAMES_OF_THE_RUN = 6
MODEL = """
import time

import torch
import torch._inductor.config
from torch import nn

import graphmin_widget as gw

torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = "accuracy"  # a fault for demonstrations


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(32, 64, bias=False), nn.Linear(64, 32, bias=False)

    def forward(self, x):
        hidden = self.up(x)
        return x + self.down(hidden.relu() * hidden.sigmoid())


model, teacher = nn.Sequential(Block(), Block()), torch.compile(lambda x: x.tanh())
optimizer = torch.optim.SGD(model.parameters(), 0.01)
"""
LOOP = """%%graphmin
for step in range(10_000):
    x = torch.randn(8, 32)
    student = torch.compile(model) if step == 30 else model if step < 30 else student
    (student(x) - teacher(x)).square().mean().backward()
    optimizer.step(), optimizer.zero_grad(), time.sleep(0.1)
"""
Frame = tuple[Image.Image, int]  # and how many milliseconds it is held


def record(notebook: Notebook) -> list[Frame]:
    notebook.execute(MODEL)
    notebook.run_cell(LOOP)
    widget = notebook.widget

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

    expect(widget.locator("[data-call='12']")).to_be_visible()
    frames = [frame(900)]
    expect(widget.get_by_label("Findings").locator("[data-finding=mismatch]").first).to_be_visible()
    notebook.page.wait_for_timeout(600)
    frames += [frame(2200), press("Stop")]
    expect(widget.get_by_label("Legend")).to_be_visible()
    notebook.wait_until("idle")
    notebook.execute("widget = _")
    frames.append(frame(2200))
    for _ in range(STEPS):
        frames.append(press("Step"))
        notebook.wait_until("idle")
        frames.append(frame(1200))

    notebook.execute("widget.minimizer.set_delay(1)")
    frames.append(press("Run"))
    running, seen = [], STEPS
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
    first, *rest = (
        ImageOps.pad(p, pictures[-1].size, color="white", centering=(0, 0)) for p in pictures
    )
    first.save(ANIMATION, save_all=True, append_images=rest, duration=times, loop=0, quality=80)


if __name__ == "__main__":
    main()
