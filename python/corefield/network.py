"""ONNX networks on the simulated EPU and Myriad."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._support import Path, RunOptions, as_bytes, from_bytes, protect_inputs, readable, run_options
from .errors import InputError
from .records import Record, _Reporter

Input: TypeAlias = ArrayLike | Path
Inputs: TypeAlias = Input | Mapping[str, Input]


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


@dataclass(frozen=True, eq=False)
class Inference:
    """The outcome of `Network.run`. Printing it gives the table of layers."""

    outputs: dict[str, NDArray[Any]]
    """The model's outputs, in its own order. A cycles-only run has none."""
    record: Record
    """``record.frame("network.layers")`` has a row for each layer."""
    table: str

    def __str__(self) -> str:
        return self.table

    def __repr__(self) -> str:
        return f"<Inference of {list(self.outputs)}, {self.record.cycles} cycles>"


class Network:
    """An ONNX model: a file, its bytes, or an ``onnx.ModelProto``."""

    def __init__(self, model: Path | bytes | _Message) -> None:
        self._path = os.path.abspath(model) if isinstance(model, str | os.PathLike) else None
        if isinstance(model, str | os.PathLike):
            self._network = _native.Network(readable(model))
            return
        if not isinstance(model, bytes) and not hasattr(model, "SerializeToString"):
            raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
        with tempfile.TemporaryDirectory(prefix="corefield-") as folder:
            path = os.path.join(folder, "model.onnx")
            with open(path, "wb") as file:
                file.write(model if isinstance(model, bytes) else model.SerializeToString())
            self._network = _native.Network(path)

    @property
    def input_names(self) -> list[str]:
        """The inputs that must be given."""
        return self._network.input_names()

    def run(
        self,
        inputs: Inputs | None = None,
        machine: Path = "q16",
        *,
        calibrate: Path | Iterable[Inputs] | None = None,
        precision: Literal["auto", 8, 16, 32, "float"] = "auto",
        tolerance: float | None = None,
        cycles_only: bool = False,
        compare: bool = False,
        dims: Mapping[str, int] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        **options: Unpack[RunOptions],
    ) -> Inference:
        """Run the network once, as ``corefield infer`` does.

        Parameters
        ----------
        inputs
            By name, or bare if the model has one. Each is an array, or the path of a picture or a
            ``.npy`` file. Without any, seeded random data is used.
        calibrate
            Samples from which a float model's number formats are chosen: a folder, or any number
            of what ``inputs`` may be, with arrays.
        precision, tolerance
            The bits for a float model's tensors. ``"auto"`` takes the cheapest formats that keep
            every output within ``tolerance`` per cent of a float run, 2 by default, and raises
            `AccuracyError` if none do.
        cycles_only
            Count cycles, and give no outputs.
        compare
            Measure each layer's error against a float run, even in a quantised model.
        dims
            The sizes of symbolic dimensions, for random data and pictures.
        mean, std
            A picture's pixels become ``(pixel / 255 - mean) / std``.
        **options
            The common `RunOptions`.
        """
        arrays, files = [], []
        named = self._by_name({} if inputs is None else inputs)
        protect_inputs(options, [self._path, *named.values()])
        for name, value in named.items():
            if isinstance(value, str | os.PathLike):
                files.append(f"{name}={readable(value)}")
            else:
                array = np.asarray(value)
                arrays.append((name, array.dtype.name, array.shape, as_bytes(array)))
        with self._samples(calibrate) as folder:
            keywords = run_options(
                machine,
                options,
                calibrate=folder,
                precision=precision,
                tolerance=tolerance,
                cycles_only=cycles_only,
                compare=compare,
                dims=dims,
                mean=mean,
                std=std,
            )
            made, text, table = self._network.run(arrays, files, keywords)
        outputs = {
            name: from_bytes(data, dtype).reshape(shape) for name, dtype, shape, data in made
        }
        return Inference(outputs, _Reporter().tell(Record(json.loads(text))), table)

    def _by_name(self, inputs: Inputs) -> Mapping[str, Input]:
        if isinstance(inputs, Mapping):
            return inputs
        if len(names := self.input_names) != 1:
            raise InputError(f"give the inputs by name: the model has {names}")
        return {names[0]: inputs}

    @contextlib.contextmanager
    def _samples(self, samples: Path | Iterable[Inputs] | None) -> Iterator[Path | None]:
        """A folder of the samples, which lets the simulator hold one at a time."""
        if samples is None or isinstance(samples, str | os.PathLike):
            yield samples
            return
        with tempfile.TemporaryDirectory(prefix="corefield-") as root:
            for number, sample in enumerate(samples):
                os.mkdir(folder := os.path.join(root, f"sample-{number:06}"))
                for name, array in self._by_name(sample).items():
                    path = os.path.join(folder, name.replace("/", "_") + ".npy")
                    np.save(path, np.asarray(array), allow_pickle=False)
            yield root

    def __repr__(self) -> str:
        return f"<Network of inputs {self.input_names}>"
