"""ONNX networks on the simulated EPU and Myriad."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, Unpack, cast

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
    new_plans: int = 0
    """The EPU plans that were made for this run: 0 if an earlier run's served."""

    def __str__(self) -> str:
        return self.table

    def __repr__(self) -> str:
        return f"<Inference of {list(self.outputs)}, {self.record.cycles} cycles>"


@dataclass(frozen=True, eq=False)
class Inferences:
    """The outcome of `Network.run_all`. Printing it gives the last table of layers, and a summary."""

    outputs: list[dict[str, NDArray[Any]]]
    """Each input's outputs, in the order of ``record.frame("network.folder.runs")``."""
    record: Record
    """``record["network"]["folder"]`` has the accuracy and the steady state."""
    table: str

    def __str__(self) -> str:
        return self.table

    def __repr__(self) -> str:
        return f"<Inferences of {len(self.outputs)} inputs>"


def _arrays(made: Iterable[tuple[str, str, Sequence[int], Any]]) -> dict[str, NDArray[Any]]:
    return {name: from_bytes(data, dtype).reshape(shape) for name, dtype, shape, data in made}


class Network:
    """An ONNX model: a file, its bytes, or an ``onnx.ModelProto``.

    Its first run compiles it. Later runs take the same plan and weights for as long as those suit
    their inputs and keywords, and every run is judged against the float run.
    """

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
        save_calibration: Path | None = None,
        precision: Literal["auto", 8, 16, 32, "float"] = "auto",
        tolerance: float | None = None,
        cycles_only: bool = False,
        compare: bool = False,
        dims: Mapping[str, int] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        **options: Unpack[RunOptions],
    ) -> Inference:
        """Run the network on one input, from weights in DDR, as ``corefield infer`` does.

        Parameters
        ----------
        inputs
            By name, or bare if the model has one. Each is an array, or the path of a picture or a
            ``.npy`` file. Without any, seeded random data is used.
        calibrate
            Samples from which a float model's number formats are chosen: a folder, a saved
            calibration, or any number of what ``inputs`` may be, with arrays. Without samples the
            formats are chosen on the inputs so far.
        save_calibration
            A file to write the calibration to.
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
                save_calibration=save_calibration,
                precision=precision,
                tolerance=tolerance,
                cycles_only=cycles_only,
                compare=compare,
                dims=dims,
                mean=mean,
                std=std,
            )
            made, text, table, plans = self._network.run(arrays, files, keywords)
        return Inference(_arrays(made), _Reporter().tell(Record(json.loads(text))), table, plans)

    def run_all(
        self,
        inputs: Path | Iterable[Inputs],
        machine: Path = "q16",
        *,
        labels: Path | Iterable[int] | None = None,
        calibrate: Path | Iterable[Inputs] | None = None,
        save_calibration: Path | None = None,
        precision: Literal["auto", 8, 16, 32, "float"] = "auto",
        tolerance: float | None = None,
        cycles_only: bool = False,
        dims: Mapping[str, int] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        **options: Unpack[RunOptions],
    ) -> Inferences:
        """Run the network on many inputs in turn, as ``corefield infer --input FOLDER`` does.

        An EPU keeps the weights that fit in OCM from one input to the next. The other keywords are
        those of `run`.

        Parameters
        ----------
        inputs
            A folder, or any number of what `run` takes, with arrays. Without ``calibrate`` they are
            their own samples.
        labels
            The true class of each input, or a file with a line ``NAME,CLASS`` for each.
        """
        is_file = isinstance(labels, str | os.PathLike)
        protect_inputs(options, [self._path, labels])
        with self._samples(inputs) as folder, self._samples(calibrate) as samples:
            if folder is None:
                raise TypeError("inputs are a folder or an iterable, not None")
            keywords = run_options(
                machine,
                options,
                labels=None if is_file or labels is None else list(cast(Iterable[int], labels)),
                label_file=labels if is_file else None,
                calibrate=samples,
                save_calibration=save_calibration,
                precision=precision,
                tolerance=tolerance,
                cycles_only=cycles_only,
                dims=dims,
                mean=mean,
                std=std,
            )
            made, text, table = self._network.run_folder(folder, keywords)
        record = _Reporter().tell(Record(json.loads(text)))
        return Inferences([_arrays(own) for own in made], record, table)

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
