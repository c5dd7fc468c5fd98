"""The page on generated text."""

import runpy

from page_support import Page
from profile_support import ROOT, Run


def test_the_page_shows_the_text_as_text_and_each_tokens_cost(browser, tmp_path):
    runpy.run_path(str(ROOT / "examples/networks/tiny_decoder.py"))["write_folder"](tmp_path / "m")
    prompt = "</script><b>bold"
    run = Run(tmp_path, "text", "generate", "m", "--prompt", prompt, "--tokens=6", "--ignore-eos")
    page, made = Page(browser, run.page), run.record["generate"]
    assert page.text(".generated") == prompt + made["text"] and page.all(".generated b") == []
    rate = float(f"{made['tokens_per_second']:.3g}")
    assert page.tiles()["Tokens a second"].startswith(f"{rate:,g}")
    rows = page.table('[data-name="Tokens"]')
    assert [(int(row[1]), row[-1]) for row in rows] == [
        (token["context"], token["limit"]) for token in made["tokens"]
    ]
    assert len(page.all('[aria-label="Tokens a second"] circle')) == 5
    parts = run.record["epu"]["joules_by_part"]
    assert [row[0] for row in page.table('[data-name="Energy"]')] == sorted(parts, key=parts.get)[
        ::-1
    ]
    page.try_every_choice()
