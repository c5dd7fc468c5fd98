"""`corefield generate` on tiny decoders, against onnxruntime."""

import csv
import functools
import importlib
import json
import os
import re
import shutil
import signal
import subprocess

import numpy as np
import onnx
import pytest
from network_support import ROOT

tiny = importlib.import_module("tiny_decoder")
ReferenceDecoder = importlib.import_module("reference_decoder").ReferenceDecoder
COREFIELD = os.environ["COREFIELD"]
PROMPT = "In the beginning"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("decoders")
    return functools.cache(lambda style="plain": tiny.write_folder(root / style, style))


@pytest.fixture
def folder(model, tmp_path):
    """A copy of the plain model, to be spoiled."""
    return shutil.copytree(model(), tmp_path / "model")


@pytest.fixture
def generate(tmp_path):
    def run(folder, *options, prompt=PROMPT, status=0):
        record = tmp_path / "record.json"
        record.unlink(missing_ok=True)
        command = [COREFIELD, "generate", folder, "--prompt", prompt, "--record", record, *options]
        done = subprocess.run(command, capture_output=True, check=False, timeout=120)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, done.stderr
        if record.exists():
            done.record = json.loads(record.read_text())
            done.made = done.record["generate"]
            done.ids = [token["id"] for token in done.made["tokens"]]
        return done

    return run


@pytest.mark.parametrize("style", ["plain", "fused", "int4"])
@pytest.mark.parametrize(
    "prompt", ["a", "Grüße, 世界! <|end|> -1\n", "the rain in the plain, " * 16]
)
def test_tokens_are_onnxruntimes(model, generate, style, prompt):
    done = generate(model(style), "--tokens=24", "--ignore-eos", prompt=prompt)
    reference = ReferenceDecoder(model(style))
    prompt_ids = reference.tokenizer.encode(prompt).ids
    assert (done.made["prompt_tokens"], len(done.ids)) == (len(prompt_ids), 24)
    assert len(set(done.ids)) > 3
    assert max(reference.shortfalls(prompt, done.ids)) <= 0.05
    assert done.stdout == reference.tokenizer.decode(done.ids) + "\n" == done.made["text"] + "\n"


@pytest.mark.parametrize("style", ["plain", "int4"])
def test_the_text_is_the_same_on_every_machine_and_passes_the_checker(model, generate, style):
    options = ["--machine=q8", "--check"], ["--machine=q32"], ["--set=ocm.bytes=65536"]
    runs = [generate(model(style), "--tokens=6", *own) for own in options]
    assert runs[0].ids == runs[1].ids == runs[2].ids
    assert len({run.record["cycles"] for run in runs}) == 3


def test_the_tokens_add_up_to_the_run_and_the_terminal_shows_each(model, generate):
    done = generate(model(), "--tokens=5", "--ignore-eos")
    (first, *later), made, epu = done.made["tokens"], done.made, done.record["epu"]
    total = lambda field, tokens: sum(token[field] for token in tokens)
    assert total("total_cycles", made["tokens"]) == done.record["cycles"]
    assert total("joules", made["tokens"]) == pytest.approx(epu["joules"])
    assert made["seconds_to_first_token"] == first["seconds"]
    assert made["tokens_per_second"] == pytest.approx(4 / total("seconds", later))
    assert made["ddr_bytes_per_token"] == total("ddr_bytes", later) / 4
    assert total("total_cycles", made["operators"]) == later[-1]["total_cycles"]
    rows = [line.split() for line in done.stderr.splitlines() if line[:5].strip().isdigit()]
    assert [row[-1] for row in rows] == [token["limit"] for token in made["tokens"]]
    assert f"{made['tokens_per_second']:.1f} tokens a second" in done.stderr


@pytest.mark.parametrize("style", ["plain", "fused"])
def test_a_token_reads_the_cache_once_and_does_not_copy_it(model, generate, style):
    def last(words):
        options = "--tokens=2", "--ignore-eos", "--precision=16", "--set=ocm.bytes=32768"
        return generate(model(style), *options, prompt="x" * words).made["tokens"][-1]

    short, long = last(100), last(400)
    # Keys and values of 16 bits, for each of 300 more places.
    cache = 300 * tiny.LAYERS * 2 * tiny.KEY_HEADS * tiny.HEAD * 2
    assert 0.7 * cache < long["ddr_bytes"] - short["ddr_bytes"] < 1.4 * cache
    assert long["total_cycles"] > short["total_cycles"]


def test_weights_stay_on_the_chip_if_they_fit_and_cross_in_four_bits_if_not(model, generate):
    layer = tiny.WIDTH * (2 * tiny.WIDTH + 2 * tiny.KEY_HEADS * tiny.HEAD + 3 * tiny.HIDDEN)
    weights = tiny.LAYERS * layer + tiny.WIDTH * tiny.VOCABULARY
    roomy, tight = (
        generate(model("int4"), "--tokens=4", "--ignore-eos", size).made["tokens"][-1]["ddr_bytes"]
        for size in ("--set=ocm.bytes=8388608", "--set=ocm.bytes=32768")
    )
    assert roomy < 0.05 * weights and 0.4 * weights < tight < 0.7 * weights


def test_weights_in_floats_are_counted(model, generate):
    size = lambda own: generate(model(), "--tokens=1", f"--precision={own}").made["weight_bytes"]
    assert size("float") == pytest.approx(2 * size(16), rel=0.1)


def test_a_seed_repeats_and_another_does_not(model, generate):
    draw = lambda seed: generate(model(), "--tokens=12", "--temperature=3", f"--seed={seed}").ids
    assert draw(1) == draw(1) != draw(2)


def test_the_models_end_of_text_ends_the_run(folder, generate):
    ids = generate(folder, "--tokens=6", "--ignore-eos").ids
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [tiny.END, ids[3]]}))
    done = generate(folder, "--tokens=6")
    assert (done.ids, done.made["stop"]) == (ids[: ids.index(ids[3]) + 1], "end-of-text")
    assert generate(folder, "--tokens=6", "--ignore-eos").ids == ids


def test_an_empty_prompt_starts_a_text(model, generate):
    assert generate(model(), prompt="").ids == generate(model(), prompt="<|end|>").ids


def test_a_tokenizer_may_be_saved_on_windows_and_may_not_cut_the_prompt(folder, generate):
    expected = generate(folder, "--tokens=3").ids
    cut = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    text = json.dumps({**tiny.tokenizer(), "truncation": cut}, indent=1, ensure_ascii=False)
    (folder / "tokenizer.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert generate(folder, "--tokens=3").ids == expected


def test_a_prompt_that_ends_in_a_broken_character_is_not_repeated(model, generate):
    done = generate(model(), "--tokens=8", "--ignore-eos", prompt="abc \ufffd")
    assert done.made["text"] == ReferenceDecoder(model()).tokenizer.decode(done.ids)


def test_a_sentencepiece_tokenizer_keeps_its_spaces_and_survives_stray_bytes(folder, generate):
    # The model can make words, and the bytes that are not ASCII.
    pieces = [f"<0x{n:02X}>" if 128 <= n < 256 else f"▁w{n}" for n in range(tiny.VOCABULARY)]
    pieces += [f"<0x{n:02X}>" for n in range(128)]
    space = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    steps = [space, {"type": "ByteFallback"}, {"type": "Fuse"}, strip]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": True}
    tokenizer = {"version": "1.0", "decoder": {"type": "Sequence", "decoders": steps}}
    (folder / "tokenizer.json").write_text(json.dumps({**tokenizer, "model": model}))
    for prompt in "é世界ü":
        done = generate(folder, "--tokens=16", "--ignore-eos", prompt=prompt)
        words = [pieces[number][1:] for number in done.ids if not 128 <= number < 256]
        assert re.findall(r" (w\d+)", done.stdout) == words and prompt not in done.stdout


def change_nodes(folder, operator, change):
    model = onnx.load(folder / "model.onnx")
    for node in model.graph.node:
        if node.op_type == operator:
            change(model.graph, node)
    onnx.save(model, folder / "model.onnx")


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min])
def test_a_mask_for_one_query_is_not_taken_for_a_bias(folder, generate, hidden):
    def mask(graph, node):
        """Hides the second position from every query."""
        row, start, end = (f"{node.name}.{own}" for own in ["row", "start", "end"])
        node.op_type, node.input[:] = "Slice", [row, start, end]
        for name, value in [(row, np.float32([0, hidden, *[0] * 30])), (start, np.int64([0]))]:
            graph.initializer.append(onnx.numpy_helper.from_array(value, name))
        graph.node.append(onnx.helper.make_node("Shape", ["attention_mask"], [end], start=1))

    def unscale(_, node):
        """Optimum has no factor between the scores and the mask."""
        if node.input[0].startswith("MatMul") and node.input[1].startswith("w"):
            node.op_type, node.input[:] = "Identity", node.input[:1]

    change_nodes(folder, "Where", mask)
    change_nodes(folder, "Mul", unscale)
    done = generate(folder, "--tokens=4", "--ignore-eos", "--precision=16", prompt="abcd")
    assert max(ReferenceDecoder(folder).shortfalls("abcd", done.ids)) <= 0.05


def test_a_sliding_cache_gives_the_tokens_of_its_window(model, generate, tmp_path):
    folder = shutil.copytree(model("fused"), tmp_path / "model")
    adding = lambda *own: lambda _, node: node.attribute.append(onnx.helper.make_attribute(*own))
    change_nodes(folder, "GroupQueryAttention", adding("local_window_size", 4))
    reference = ReferenceDecoder(folder)
    change_nodes(folder, "GroupQueryAttention", adding("sliding_window_cache", 1))
    done = generate(folder, "--tokens=8", "--ignore-eos")
    assert max(reference.shortfalls(PROMPT, done.ids)) <= 0.05


def test_the_whole_context_can_be_used(model, generate):
    assert len(generate(model(), "--tokens=2", "--ignore-eos", prompt="x" * 511).ids) == 2


def without_cache(folder):
    text = """<ir_version: 8, opset_import: ["" : 17]>
        net (int64[1, N] input_ids) => (float[1, N] logits) { logits = Cast<to=1>(input_ids) }"""
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")


def two_models(folder):
    shutil.copy((folder / "model.onnx").rename(folder / "a.onnx"), folder / "b.onnx")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda at: (at / "tokenizer.json").unlink(), "no tokenizer.json; expected a folder from"),
        (
            lambda at: (at / "tokenizer.json").write_text("{"),
            "tokenizer.json: it is not a tokenizer",
        ),
        (lambda at: (at / "config.json").write_text("{\n,"), "line 2"),
        (lambda at: (at / "config.json").write_text('{"is_encoder_decoder": true}'), "an encoder"),
        (lambda at: (at / "model.onnx").unlink(), "no .onnx file"),
        (shutil.rmtree, "No such file"),
        (two_models, "choose one with --onnx: a.onnx, b.onnx"),
        (without_cache, "text-generation-with-past"),
    ],
)
def test_a_bad_folder_is_refused_with_what_was_expected(folder, generate, spoil, message):
    spoil(folder)
    done = generate(folder, status=1)
    assert message in done.stderr and str(folder) in done.stderr and done.stdout == ""


@pytest.mark.parametrize(
    ("options", "length", "message"),
    [
        ([], 513, "has 513 tokens, and the model's context holds 512; shorten"),
        (["--tokens=14"], 500, "--tokens can be 13 at most"),
        (["--tokens=0"], 1, "at least 1"),
        (["--seed=1"], 1, "both --seed and --temperature"),
        (["--seed=1", "--temperature=nan"], 1, "--temperature must be"),
        (["--machine=myriad2"], 1, "needs epu"),
    ],
)
def test_a_bad_request_is_refused(model, generate, options, length, message):
    assert message in generate(model(), *options, prompt="x" * length, status=1).stderr


def test_a_limit_on_cycles_keeps_the_tokens_so_far(model, generate):
    whole = generate(model(), "--tokens=4", "--ignore-eos")
    limit = whole.record["cycles"] - whole.made["tokens"][-1]["total_cycles"] // 2
    done = generate(model(), "--tokens=4", "--ignore-eos", f"--max-cycles={limit}", status=1)
    assert (done.ids, done.record["outcome"]) == (whole.ids[:3], "cut-short")


@pytest.mark.parametrize("ending", ["Ctrl-C", "closed pipe"])
def test_an_early_end_keeps_the_text_and_the_record(model, tmp_path, ending):
    options = ["--prompt=a", "--tokens=500", "--ignore-eos", "--record", tmp_path / "r.json"]
    with subprocess.Popen(
        [COREFIELD, "generate", model(), *options], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        shown = process.stdout.read(4)
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
            shown += process.stdout.read()
        process.stdout.close()
        assert b"ms to the first token" in process.stderr.read()
    assert process.returncode in ((130, -signal.SIGINT) if ending == "Ctrl-C" else (141,))
    record = json.loads((tmp_path / "r.json").read_text())
    assert record["outcome"] == "cut-short" and record["generate"]["generated_tokens"] < 500
    assert (record["generate"]["text"] + "\n").encode().startswith(shown)


def test_the_example_sweep_finds_the_smallest_chip_that_is_fast_enough(model, tmp_path):
    shutil.copytree(model("int4"), tmp_path / "model")
    # At this clock, only some of the chips run the tiny model fast enough.
    text = (ROOT / "examples/sweeps/tokens.toml").read_text()
    (tmp_path / "tokens.toml").write_text(text.replace("[grid]", "[grid]\nclock_mhz = 2"))
    subprocess.run([COREFIELD, "sweep", tmp_path / "tokens.toml"], check=True, capture_output=True)
    with (tmp_path / "tokens.results/results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["status"] for row in rows} == {"ok"}
    fast = [row for row in rows if float(row["generate.tokens_per_second"]) >= 100]
    assert 0 < len(fast) < len(rows)
    smallest = min(fast, key=lambda row: float(row["epu.area_mm2"]))
    assert [row for row in rows if row["pareto"] == "true"] == [smallest]
