import re

import pytest
from playwright.sync_api import expect

from tests.browser.reading import CHAIN, axe_findings, needs_axe

pytestmark = pytest.mark.browser


@needs_axe
def test_one_click_shows_the_outcome_on_every_device_side_by_side(notebook):
    widget = notebook.show("gw.debug(chain, x, check=has_sin_on_meta, device='meta', workers=0)")
    notebook.click("Try all devices")
    cpu, meta = (widget.locator(f"[data-device={name}]") for name in ("cpu", "meta"))
    expect(cpu).to_have_text(re.compile(r"cpu ✗ Does not fail [\d.]+ s$"))
    expect(meta).to_have_text(re.compile(r"in use✓ Still fails [\d.]+ sYour check fails$"))
    assert cpu.bounding_box()["y"] == meta.bounding_box()["y"]
    expect(widget.get_by_label("Device")).to_have_value("meta")
    assert axe_findings(notebook) == []

    notebook.execute("widget.minimizer.try_removing(['sigmoid'])")
    expect(meta).to_contain_text("Not run yet")
    notebook.click("Hide the outcomes")
    expect(meta).to_have_count(0)
    notebook.eventually("not widget.show_devices")


def test_the_header_states_the_rate_of_a_flaky_failure_once(notebook):
    expect(notebook.show(CHAIN)).not_to_contain_text("Flaky")
    widget = notebook.show("gw.debug(fx.symbolic_trace(chain), x, check=every_other_time())")
    tries = notebook.value("widget.minimizer.progress.rate.tries")
    expect(widget.locator(".gm-header")).to_contain_text(
        f"Flaky: fails 50% of runs · up to {tries} tries per candidate"
    )
    assert tries > 1
    assert widget.inner_text().lower().count("flaky") == 1
