"""The report page, in headless Chromium."""

import json

import pytest
from page_support import Page
from profile_support import Run, assembled, corefield, pair
from selenium.webdriver import Keys

MARKUP = "</script><!--<img src=x onerror=document.title=1>\"'&amp;"
SECTIONS = ["Overview", "Chip", "Timeline", "Code", "Memory", "Roofline", "Traffic"]

ALL_HAVE_COLOURS = """return [...document.querySelectorAll(".core rect, .links path")]
    .every(shape => getComputedStyle(shape).fill.startsWith("oklab"))"""


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("e16", SECTIONS),
        ("e1024", SECTIONS),
        ("host", SECTIONS),
        ("e16-solve", [*SECTIONS, "Solve"]),
        ("filter", [*SECTIONS, "Energy"]),
        ("q8-solve", [*SECTIONS, "Solve", "Energy"]),
        ("network", [*set(SECTIONS) - {"Code"}, "Layers", "Findings", "Energy"]),
        ("myriad", [*SECTIONS, "Solve"]),
        ("native", ["Overview", "Solve"]),
    ],
)
def test_each_workload_has_its_sections(browser, sample, name, sections):
    run = sample(name)
    page = Page(browser, run.page)
    assert sorted(page.texts("nav button")) == sorted(sections)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert run.page.stat().st_size < 5_000_000
    if run.profile:
        assert page.text(".sentence") == run.profile["bottleneck"]
        assert len(page.texts(".chip .core")) == len(run.profile["cores"])
        assert len(page.timeline_colours()) > 3
        assert browser.execute_script(ALL_HAVE_COLOURS)
    if "solve" in run.record:
        dots = page.all("[data-name=Solve] .dot")
        assert len(dots) == len(run.record["solve"]["history"])
    page.try_every_choice()
    assert not any(word in page.text() for word in ["NaN", "undefined", "[object", "false"])


def test_the_keyboard_chooses_cores_zooms_and_shows_source(browser, sample):
    page = Page(browser, sample("e16").page)
    page.press(".chip", *[Keys.UP] * 3, *[Keys.LEFT] * 3, Keys.DOWN, Keys.RIGHT, Keys.RIGHT)
    assert page.text(".account h2") == "core (1,2)"
    assert page.text("[data-name=Memory] h3").startswith("core (1,2):")
    whole = page.text(".readout"), page.timeline_colours()
    page.press(".area", "+", "+", Keys.RIGHT)
    assert not page.text(".readout").startswith("Cycles 0 ")
    page.press(".area", "0")
    assert (page.text(".readout"), page.timeline_colours()) == whole
    names = [function["name"] for function in sample("e16").profile["functions"]]
    page.press(f"[data-name=Code] [data-function='{names.index('escape_time')}']", Keys.ENTER)
    assert "im = 2.0f * re * im + y;" in page.text(".listing")


def test_the_theme_changes_the_page_and_its_canvas(browser, sample):
    page = Page(browser, sample("e16").page)

    def colours():
        return page.all("body")[0].value_of_css_property("color"), page.timeline_colours()

    before = colours()
    page.press(".top > button", Keys.ENTER)
    assert all(old != new for old, new in zip(before, colours(), strict=True))


def assert_is_only_text(page, count):
    page.try_every_choice()
    assert page.text().count(MARKUP) >= count
    assert not page.all("img") and len(page.all("script")) == 2


def test_symbols_files_and_source_with_markup_stay_text(browser, tmp_path):
    label, name = "x" * len(MARKUP), "<img src=x onerror=alert(1)>"
    run = assembled(tmp_path, f"_start:\n{label}: mov r0, #0 ; {MARKUP}\ntrap 3\n", name=name)
    page = Page(browser, run.page)
    assert f"{name}.s" in page.text(".listing") and browser.title.startswith(name)
    assert_is_only_text(page, 1)

    (tmp_path / "a.s").write_text(f"_start: b {label}\n{label}: mov r0, #0\ntrap 3\n")
    corefield("asm", "a.s", "-o", "a.elf", folder=tmp_path)
    elf = tmp_path / "a.elf"
    elf.write_bytes(elf.read_bytes().replace(label.encode(), MARKUP.encode()))
    assert_is_only_text(Page(browser, Run(tmp_path, "symbol", "run", elf).page), 2)


def marked(value, key=None):
    """A record with markup in every string that is not one of a few fixed words."""
    if isinstance(value, dict):
        return {name: marked(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [marked(item, key) for item in value]
    is_free = isinstance(value, str) and key not in ("severity", "timeline")
    return (
        value + MARKUP if is_free and value not in ("compute", "stall", "wait", "idle") else value
    )


@pytest.mark.parametrize("name", ["network", "myriad"])
def test_markup_in_any_field_stays_text(browser, sample, tmp_path, name):
    (tmp_path / "a.json").write_text(json.dumps(marked(sample(name).record)))
    corefield("report", "a.json", "a.json", "-o", "a.html", folder=tmp_path)
    page = Page(browser, tmp_path / "a.html")
    assert_is_only_text(page, 5)
    page.press(".tabs button:last-child", Keys.ENTER)
    assert_is_only_text(page, 20)


def test_two_records_are_compared(browser, tmp_path):
    slow = pair(tmp_path, name="slow")
    fast = pair(tmp_path, "--set", "pipeline.branch_penalty=1", name="fast")
    corefield("report", "slow.json", "fast.json", "-o", "both.html", folder=tmp_path)
    page = Page(browser, tmp_path / "both.html")
    ratio = slow.record["cycles"] / fast.record["cycles"]
    assert f"fast.json is {ratio:.3g} times faster than slow.json" in page.text(".sentence")
    assert "taken branch" in page.text("[data-name=Causes]")
    page.press(".tabs button:last-child", Keys.ENTER)
    assert page.text(".sentence") == fast.profile["bottleneck"]
    assert len(page.timeline_colours()) > 3


def test_unlike_and_large_records_are_compared(browser, sample, tmp_path):
    for names in [("e1024", "e1024"), ("native", "myriad"), ("network", "e16")]:
        corefield("report", *(sample(name).path for name in names), "-o", tmp_path / "both.html")
        assert (tmp_path / "both.html").stat().st_size < 5_000_000
        assert "NaN" not in Page(browser, tmp_path / "both.html").text()


@pytest.mark.parametrize(
    ("name", "shown"), [("e16", "0x808"), ("network", "second"), ("myriad", "SHAVE 11")]
)
def test_a_record_without_a_profile_shows_what_it_has(browser, sample, tmp_path, name, shown):
    record = {key: value for key, value in sample(name).record.items() if key != "profile"}
    (tmp_path / "plain.json").write_text("\ufeff" + json.dumps(record), encoding="utf-16-le")
    corefield("report", "plain.json", folder=tmp_path)
    text = Page(browser, tmp_path / "plain.html").text()
    assert shown in text and "run again with --report" in text


def test_findings_are_shown(browser, tmp_path):
    source = "_start: mov r1, #0x3000\nmovt r1, #0x8080\nstr r0, [r1]\nmov r0, #0\ntrap 3\n"
    source = source.replace("str", "movfs r0, coreid\nstr")
    run = assembled(tmp_path, source, "--cores", "1x2", "--check", status=1)
    shown = Page(browser, run.page).texts(".finding pre")
    assert shown == [finding["message"] for finding in run.record["findings"]] != []


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda text: "", "the file is empty"),
        (lambda text: text[: len(text) // 2], "the record is cut short, at line"),
        (lambda text: "<!doctype html>", "not a corefield run record"),
        (lambda text: '{"name": "package"}', "since it has no `format`"),
        (
            lambda text: text.replace('"findings": []', '"findings": 3'),
            "expected a sequence at line",
        ),
        (lambda text: text.replace('"file": 0', '"file": 9'), "a file is missing"),
        (lambda text: text.replace('"causes"', '"reasons"'), "missing field `causes`"),
    ],
)
def test_a_bad_record_is_refused_and_costs_no_page(tmp_path, damage, problem):
    run = pair(tmp_path)
    before = run.page.read_text()
    run.path.write_text(damage(run.path.read_text()))
    error = corefield("report", "pair.json", folder=tmp_path, status=1).stderr
    assert "pair.json: " in error and problem in error
    assert run.page.read_text() == before


def test_a_page_never_replaces_its_record(tmp_path):
    run = pair(tmp_path)
    error = corefield("report", run.path, "-o", "pair.json", folder=tmp_path, status=1).stderr
    assert "would replace a file that is not an HTML page" in error
    assert json.loads(run.path.read_text()) == run.record
