"""What a reader does with a page: choosing cores, scrolling, sorting and filtering."""

import csv
import re

import pytest
from page_support import Page
from profile_support import Run, corefield, pair
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

# The least contrast, as WCAG defines it, of any label on any choice of heat, and how many there were.
LEAST_CONTRAST = """
const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
function luminance(colour) {
  pen.fillStyle = colour;
  pen.fillRect(0, 0, 1, 1);
  const linear = (v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
  const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => linear(v / 255));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}
const ratios = [];
const add = (...pair) => ratios.push(Math.exp(Math.abs(Math.log(luminance(pair[0]) / luminance(pair[1])))));
const select = document.querySelector("[data-name=Chip] select");
for (let at = 0; at < select.length; at++) {
  select.selectedIndex = at;
  select.dispatchEvent(new Event("change"));
  for (const text of document.querySelectorAll(".core text")) {
    add(getComputedStyle(text).fill, getComputedStyle(text.parentNode.firstChild).fill);
  }
}
for (const region of document.querySelectorAll(".map.large span")) {
  add(getComputedStyle(region).color, getComputedStyle(region).backgroundColor);
}
return [Math.min(...ratios), ratios.length];"""


def choose(page, name):
    script = """[...document.querySelectorAll(".core")]
        .find(core => core.querySelector("title").textContent.startsWith(arguments[0] + ":"))
        .dispatchEvent(new Event("click"))"""
    page.browser.execute_script(script, name)
    page.settle()


def timeline_in_sight(page):
    [area] = page.all(".area")
    page.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", area)
    page.settle()
    return area


def test_the_chosen_one_of_1024_cores_has_a_named_row(browser, sample):
    page = Page(browser, sample("e1024").page)
    pictures = set()
    for name in ["core (0,0)", "core (17,13)", "core (31,31)"]:
        choose(page, name)
        assert page.texts(".names strong") == [name, name]
        assert page.all("canvas.pinned")[0].size["height"] > 30
        pictures.add(tuple(page.timeline_colours("canvas.pinned")))
    assert len(pictures) == 3
    page.press("[data-name=Timeline] select", Keys.DOWN, Keys.DOWN)
    assert page.texts(".names strong") == page.texts(".pinned strong") == ["core (31,31)"]


def test_the_source_follows_the_chosen_core(browser, tmp_path):
    run = pair(tmp_path)
    page = Page(browser, run.page)
    for name, file, line in [
        ("core (0,2)", "receiver.s", "poll"),
        ("core (0,0)", "sender.s", "count"),
    ]:
        choose(page, name)
        assert page.text(".listing h3").endswith(file) and page.text(".listing th") == name
        assert line in page.text(".hottest")
        cycles = run.named("cores", name)["lines"][0][1]
        assert page.text(".hottest td") == f"{100 * cycles / run.profile['total']:.1f}\u00a0%"


def test_a_networks_profile_speaks_of_layers_and_tensors(browser, sample):
    run = sample("network")
    page = Page(browser, run.page)
    assert "result of pool" in page.text("[data-name=Memory]")
    page.try_every_choice()
    assert not re.search(r"\w\.rs\b|`epu\.", page.text() + run.stderr + run.path.read_text())
    assert re.search("most in layer (first|second|pool)", page.text(".sentence"))
    assert page.texts(".account th")[4] == "Layer"
    regions = {region["name"] for region in run.profile["memories"][0]["regions"]}
    assert all(re.search(" of (first|second|pool)$", name) for name in regions)
    for layer in run.record["network"]["layers"][1:]:
        assert sum(run.named("functions", layer["name"])["cycles"]) == layer["total_cycles"]


def test_a_myriads_layers_have_bars_in_its_own_classes(browser, sample, tmp_path):
    model = sample("network").path.with_name("net.onnx")
    run = Run(tmp_path, "myriad", "infer", model, "--machine=myriad2")
    bars = Page(browser, run.page).all("[data-name=Layers] .stack")
    for bar, layer in zip(bars, run.record["network"]["layers"], strict=True):
        parts = bar.get_attribute("aria-label").replace(",", "").split("; ")
        assert set(parts) == {f"{name}: {cycles}" for name, cycles in layer["cycles"].items()}


def test_so_does_that_of_a_network_that_was_cut_short(browser, sample, tmp_path):
    model = sample("network").path.with_name("net.onnx")
    run = Run(tmp_path, "cut", "infer", model, "--max-cycles=500", status=1)
    page = Page(browser, run.page)
    assert page.text(".sentence") == "the run passed --max-cycles 500"
    assert "first" in page.text(".account") and ".rs" not in page.text() + run.stderr


def test_and_that_of_a_network_that_the_chip_cannot_hold(browser, sample, tmp_path):
    model = sample("network").path.with_name("net.onnx")
    run = Run(tmp_path, "small", "infer", model, "--set=core.register_words=4", status=1)
    assert "`first`" in run.stderr and "out of registers" in run.stderr
    assert ".rs" not in Page(browser, run.page).text() + run.stderr


@pytest.mark.parametrize("name", ["e16", "myriad"])
def test_labels_are_legible_on_every_heat_in_both_themes(browser, sample, name):
    page = Page(browser, sample(name).page)
    for _ in range(2):
        least, count = browser.execute_script(LEAST_CONTRAST)
        assert least >= 4.5 and count > 100
        page.press(".top > button", Keys.ENTER)


def test_a_double_click_only_shows_all_and_a_click_chooses(browser, sample):
    page = Page(browser, sample("e16").page)
    choose(page, "core (0,0)")
    page.press(".area", "+")
    area = timeline_in_sight(page)
    for pause in (0, 0.35):
        clicks = ActionChains(browser).move_to_element(area).click().pause(pause).click()
        clicks.pause(0.6).perform()
        assert page.text(".account h2") == "core (0,0)"
    ActionChains(browser).move_by_offset(0, -400).perform()
    assert page.text(".readout").startswith("Cycles 0 ")
    ActionChains(browser).click(area).pause(0.6).perform()
    assert page.text(".account h2") != "core (0,0)"


def test_the_wheel_scrolls_the_page_and_zooms_only_with_ctrl(browser, sample):
    page = Page(browser, sample("e16").page)
    area = timeline_in_sight(page)
    page.press(".area", "0")
    origin, ruler = ScrollOrigin.from_element(area), page.text(".ruler")
    top = browser.execute_script("return scrollY")
    ActionChains(browser).scroll_from_origin(origin, 0, -60).pause(0.5).perform()
    assert browser.execute_script("return scrollY") < top and page.text(".ruler") == ruler
    wheel = "arguments[0].dispatchEvent(new WheelEvent('wheel', {deltaY: -60, ctrlKey: true}))"
    for _ in range(4):
        browser.execute_script(wheel, area)
    assert page.text(".ruler") != ruler


def test_a_sweeps_tables_sort_and_filter_all_their_rows(browser, tmp_path):
    kernel = tmp_path / "kernel"
    kernel.write_text("""#!/bin/sh
for word; do case $word in --record=*) echo '{"machine": "q8", "cycles": 5}' >"${word#*=}";; esac; done""")
    kernel.chmod(0o755)
    markup = "<b>'&amp;"
    (tmp_path / "s.toml").write_text(f"""command = "./kernel {{name}}"
        [grid]
        name = ["plain", "{markup}"]
        machine = "q8"
        clock_mhz = {{ from = 1, to = 510 }}
        [columns]
        cost = "1 / (clock_mhz - 500.5)"
        """)
    corefield("sweep", "s.toml", folder=tmp_path)
    rows = list(csv.DictReader((tmp_path / "s.results/results.csv").read_text().splitlines()))
    page = Page(browser, tmp_path / "s.results/report.html")
    last = "body > .scroll:last-of-type"
    names = page.texts(f"{last} th")
    heads, box = page.all(f"{last} th button"), page.all(".filter input")[-1]

    def shown(name):
        return [row[names.index(name)] for row in page.table(last)]

    assert page.texts("[role=status]")[-1] == "1020 of 1020 rows; the first 1000 are shown"
    by_cost = [row["clock_mhz"] for row in sorted(rows, key=lambda row: float(row["cost"]))]
    for expected in (by_cost, by_cost[::-1]):
        heads[names.index("cost")].click()
        assert shown("clock_mhz") == expected[:1000]
    box.send_keys("AMP clock_mhz >= 508")
    assert (shown("clock_mhz"), shown("name")) == (["508", "509", "510"], 3 * [markup])
    box.send_keys(" nothing<3")
    assert page.texts("[role=status]")[-1] == "This table has no column nothing."
    page.settle()
    assert not page.all("b")
