"""Exports the models of docs/networks/figures.md from PyTorch, with default settings.

    python benches/network/export_models.py FOLDER [NAME...]

Each model gets a folder with `model.onnx`, its input in `input/`, and other inputs to calibrate on
in `samples/`. A name that ends in `-script` comes from the TorchScript exporter, and any other from
the `torch.export` one. It needs torch, torchvision, transformers, timm, onnxscript and scikit-image.
"""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import skimage.data
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from torch import nn

Feed = dict[str, Any]
# A module, the names of its outputs, and its inputs. The first input is not calibrated on.
Export = tuple[Any, list[str], list[Feed]]

PHOTOGRAPHS = ("chelsea.png", "astronaut.png", "coffee.png", "rocket.jpg", "motorcycle_left.png")
TEXTS = (
    "The capital of France is Paris, and the capital of Italy is the old city on the river Tiber",
    "Whisk two eggs with the sugar, then fold in the flour and bake for twenty minutes or more",
    "Prices rose by 3.2 % in March, the statistics office said on Tuesday, after a long winter",
    "A compiler turns source text into instructions that a processor can run, one at a time or not",
    "She had never seen so much snow, and she did not want to go back inside before it got dark",
)
SPOKEN = (
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ.",
    "həlˈoʊ wˈɜːld, ðɪs ɪz ɐ tˈɛst.",
    "ɡˈʊd mˈɔːɹnɪŋ, hˌaʊ ɑːɹ juː tədˈeɪ?",
    "ðə tɹˈeɪn lˈiːvz æt sˈɪks.",
)
SCRIPTED = ("resnet50", "swin")
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


class Wrapped(nn.Module):  # type: ignore[misc, unused-ignore]
    """A module whose forward pass is `run(inner, *inputs)`."""

    def __init__(self, inner: Any, run: Callable[..., Any]) -> None:
        super().__init__()
        self.inner, self.run = inner, run

    def forward(self, *inputs: Any) -> Any:
        return self.run(self.inner, *inputs)


def pictures(side: int) -> list[Feed]:
    def read(name: str) -> Feed:
        picture = Image.open(Path(skimage.data.__file__).parent / name).convert("RGB")
        pixels = np.asarray(picture.resize((side, side)), np.float32) / 255
        pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return {"pixels": torch.tensor(pixels.transpose(2, 0, 1)[None].copy()).float()}

    return [read(name) for name in PHOTOGRAPHS]


def classifier(name: str) -> Export:
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    return Wrapped(model, lambda m, x: m(x).logits), ["logits"], pictures(224)


def detr() -> Export:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return Wrapped(model, lambda m, x: m(x).to_tuple()[:2]), ["logits", "boxes"], pictures(320)


def tokens(name: str) -> list[Feed]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    rows = [tokenizer(text, return_tensors="pt").input_ids[:, :16] for text in TEXTS]
    return [{"ids": row, "mask": torch.ones_like(row)} for row in rows]


def language_model(name: str) -> Export:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    wrapped = Wrapped(model, lambda m, ids, mask: m(ids, attention_mask=mask, use_cache=False)[0])
    return wrapped, ["logits"], tokens(name)


def t5() -> Export:
    """The input has padding, and the samples have none."""
    model = transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small")
    feeds = [
        {**feed, "answer": feed["ids"][:, 3:9].clone()} for feed in tokens("google-t5/t5-small")
    ]
    feeds[0]["ids"][:, 11:] = feeds[0]["mask"][:, 11:] = 0

    def run(model: Any, ids: Any, mask: Any, answer: Any) -> Any:
        result = model(ids, attention_mask=mask, decoder_input_ids=answer, use_cache=False)
        return result.logits, result.encoder_last_hidden_state

    return Wrapped(model, run), ["logits", "encoded"], feeds


def phonemes(noise: float = 1) -> list[Feed]:
    settings = Path(hf_hub_download("rhasspy/piper-voices", VOICE + ".json")).read_text()
    numbers = json.loads(settings)["phoneme_id_map"]
    rows = [[1, 0, *(n for sound in text for n in (*numbers[sound], 0)), 2] for text in SPOKEN]
    scales = np.array([0.667 * noise, 1, 0.8 * noise], np.float32)
    return [
        {"input": np.array([row]), "input_lengths": np.array([len(row)]), "scales": scales}
        for row in rows
    ]


def whisper(half: str) -> Export:
    """It listens to the Piper voice."""
    name = "openai/whisper-tiny"
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    processor = transformers.WhisperProcessor.from_pretrained(name)
    voice = onnxruntime.InferenceSession(hf_hub_download("rhasspy/piper-voices", VOICE))
    feeds = []
    for feed in phonemes():
        sound = voice.run(None, feed)[0].ravel()
        sound = np.interp(np.arange(0, len(sound), 22050 / 16000), np.arange(len(sound)), sound)
        features = processor(sound, sampling_rate=16000, return_tensors="pt").input_features
        if half == "encoder":
            feeds.append({"features": features})
            continue
        encoded = model.model.encoder(features)[0]
        ids = torch.tensor([[50258, 50259, 50359, 50363]])
        while ids.shape[1] < 16:
            logits = model(encoder_outputs=(encoded,), decoder_input_ids=ids).logits
            ids = torch.cat([ids, logits[:, -1:].argmax(-1)], 1)
        print(processor.decode(ids[0]))
        feeds.append({"ids": ids, "encoded": encoded})
    if half == "encoder":
        return Wrapped(model.model.encoder, lambda m, x: m(x)[0]), ["encoded"], feeds

    def run(model: Any, ids: Any, encoded: Any) -> Any:
        return model(encoder_outputs=(encoded,), decoder_input_ids=ids, use_cache=False).logits

    return Wrapped(model, run), ["logits"], feeds


def block(inputs: int, outputs: int, stride: int = 1, activation: Any = nn.ReLU) -> Any:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=None), activation())


def settled(module: Any, feeds: list[Feed]) -> Any:
    """A module of random weights, with its batch normalisations fitted to the pictures."""
    module.train()(torch.cat([feed["pixels"] for feed in feeds]))
    return module


def unet() -> Export:
    widths = [16, 32, 64, 128]
    pairs = list(zip([3, *widths], widths, strict=False))
    parts = nn.ModuleDict()
    parts["down"] = nn.ModuleList(nn.Sequential(block(a, b), block(b, b)) for a, b in pairs)
    parts["grow"] = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairs[:0:-1])
    parts["up"] = nn.ModuleList(nn.Sequential(block(b, a), block(a, a)) for a, b in pairs[:0:-1])
    parts["classes"] = nn.Conv2d(widths[0], 5, 1)

    def run(parts: Any, x: Any) -> Any:
        skips: list[Any] = []
        for down in parts["down"]:
            x = down(nn.functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for grow, up, skip in zip(parts["grow"], parts["up"], skips[-2::-1], strict=True):
            x = up(torch.cat([grow(x), skip], 1))
        return parts["classes"](x)

    feeds = pictures(128)
    return settled(Wrapped(parts, run), feeds), ["classes"], feeds


def yolo() -> Export:
    """Boxes in pixels beside scores, and the boxes that non-maximum suppression keeps."""
    widths = [3, 16, 32, 64, 128]
    stages = [block(a, b, 2, nn.SiLU) for a, b in zip(widths, widths[1:], strict=False)]  # noqa: RUF007
    body = nn.Sequential(*stages, block(128, 128, 1, nn.SiLU), nn.Conv2d(128, 4 * 16 + 20, 1))

    def run(body: Any, x: Any) -> Any:
        bins, logits = (4 * body(x).flatten(2)).split([64, 20], 1)
        reach = (bins.reshape(-1, 4, 16, 400).softmax(2) * torch.arange(16.0)[:, None]).sum(2)
        cell = torch.arange(400)
        centres = torch.stack([cell % 20, cell // 20])[None] + 0.5
        boxes = 16 * torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1)
        scores = (logits - 4).sigmoid()
        best, classes = scores[0].max(0)
        kept = torchvision.ops.nms(boxes[0].T, best, 0.45)
        return torch.cat([boxes, scores], 1), boxes[0].T[kept], classes[kept]

    feeds = pictures(320)
    return settled(Wrapped(body, run), feeds), ["head", "boxes", "classes"], feeds


def recurrent() -> Export:
    parts = nn.ModuleList([nn.LSTM(40, 64, 2, bidirectional=True), nn.GRU(128, 32)])
    wrapped = Wrapped(parts, lambda parts, x: parts[1](parts[0](x)[0])[0])
    return wrapped, ["states"], [{"frames": torch.randn(30, 2, 40)} for _ in range(5)]


def swin() -> Export:
    return torchvision.models.swin_t(), ["logits"], pictures(224)


MODELS: dict[str, Callable[[], Export]] = {
    "unet": unet,
    "yolo": yolo,
    "recurrent": recurrent,
    "distilgpt2": lambda: language_model("distilbert/distilgpt2"),
    "t5": t5,
    "resnet50": lambda: classifier("microsoft/resnet-50"),
    "vit": lambda: classifier("google/vit-base-patch16-224"),
    "smollm2": lambda: language_model("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "whisper-encoder": lambda: whisper("encoder"),
    "whisper-decoder": lambda: whisper("decoder"),
    "detr": detr,
    "swin": swin,
}


def export(folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    if name == "piper":
        shutil.copyfile(hf_hub_download("rhasspy/piper-voices", VOICE), folder / "model.onnx")
        feeds = phonemes(noise=0)
    else:
        module, outputs, feeds = MODELS[name.removesuffix("-script")]()
        torch.onnx.export(
            module.eval(),
            tuple(feeds[0].values()),
            folder / "model.onnx",
            input_names=list(feeds[0]),
            output_names=outputs,
            dynamo=not name.endswith("-script"),
        )
    for index, feed in enumerate(feeds):
        place = folder / "samples" / str(index) if index else folder / "input"
        place.mkdir(parents=True, exist_ok=True)
        for key, value in feed.items():
            np.save(place / f"{key}.npy", np.asarray(value))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for model_name in sys.argv[2:] or [
        *(own + "-script" * (own in SCRIPTED) for own in MODELS),
        "piper",
    ]:
        export(Path(sys.argv[1]) / model_name, model_name)
