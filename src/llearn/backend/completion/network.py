"""Run the trained networks, with no framework: the language model, and the ranker.

A model is one safetensors file. Its tensors have the names that they have in training, and its
notes are `words` and `provenance`.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from llearn.backend.completion.words import piece_numbers
from llearn.core.kernel import Array, kernel
from llearn.core.store.tensors import TensorFile

SHIPPED = Path(__file__).with_name("model.safetensors")
_FILE = TensorFile("completion model", 1, "Make one with `llearn backend train`.")


def _affine(inputs: Array, weight: Array, bias: Array) -> Array:
    outputs = np.empty((len(inputs), len(weight)), np.float32)
    for row in range(len(inputs)):
        for column in range(len(weight)):
            total = bias[column]
            for at in range(weight.shape[1]):
                total += inputs[row, at] * weight[column, at]
            outputs[row, column] = total
    return outputs


# A BLAS would bring threads of its own, which cost more than they gain on matrices this small.
affine = kernel(_affine, fastmath=True)


class Memory(NamedTuple):
    """What the language model has read."""

    state: Array
    cell: Array
    heads: Array
    keys: Array
    """One for each of the last tokens, to point at it by."""


@dataclass(frozen=True)
class Model:
    """The weights of both networks."""

    words: list[str]
    tensors: dict[str, Array]
    provenance: dict[str, Any]

    @staticmethod
    def load(path: str | Path | None = None) -> Model:
        """Read a model's file, or the one that ships."""
        tensors, notes = _FILE.read(Path(path or SHIPPED))
        weights = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
        return Model(notes["words"], weights, notes["provenance"])

    def save(self, path: Path) -> None:
        """Write it, at half precision."""
        notes = {"words": self.words, "provenance": self.provenance}
        _FILE.write(path, {name: t.astype(np.float16) for name, t in self.tensors.items()}, notes)

    @functools.cached_property
    def numbers(self) -> dict[str, int]:
        """Each word's row."""
        return {word: number for number, word in enumerate(self.words)}

    def blank(self) -> Memory:
        """The memory before any token."""
        state = np.zeros((1, self.tensors["lstm.weight_hh_l0"].shape[1]), np.float32)
        heads, width = self.tensors["heads.bias"], self.tensors["word.weight"].shape[1]
        return Memory(state, state, heads, np.zeros((0, (len(heads) - width) // 2), np.float32))

    def _layer(self, name: str, inputs: Array) -> Array:
        return affine(inputs, self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"])

    @functools.cached_property
    def _gates_by_word(self) -> Callable[[str], Array]:
        t = self.tensors

        @functools.lru_cache(maxsize=4096)
        def gates(word: str) -> Array:
            pieces = t["piece.weight"][list(piece_numbers(word))].sum(0, keepdims=True)
            meaning = t["word.weight"][self.numbers.get(word, 0)] + pieces
            bias = t["lstm.bias_ih_l0"] + t["lstm.bias_hh_l0"]
            return affine(meaning, t["lstm.weight_ih_l0"], bias).ravel()

        return gates

    def read(self, memory: Memory, word: str) -> Memory:
        """Take in one token."""
        gates = affine(memory.state, self.tensors["lstm.weight_hh_l0"], self._gates_by_word(word))
        gates = gates.reshape(4, 1, -1)
        admit, keep, _, show = 0.5 + 0.5 * np.tanh(0.5 * gates)
        cell = keep * memory.cell + admit * np.tanh(gates[2])
        state = show * np.tanh(cell)
        heads = self._layer("heads", state)
        kept = memory.keys[1 - len(self.tensors["distance"]) :]
        return Memory(state, cell, heads, np.concatenate([kept, heads[:, -kept.shape[1] :]]))

    def foresee(self, memory: Memory) -> tuple[Array, Array]:
        """The chance that the next token is each word, or is a copy of each of the last ones."""
        t, (count, size) = self.tensors, memory.keys.shape
        meaning, query = memory.heads[:, : -2 * size], memory.heads[:, -2 * size : -size]
        naming = affine(meaning, t["word.weight"], t["bias"])[0]
        pointing = affine(query, memory.keys, t["distance"][:count][::-1].copy())[0]
        scores = np.concatenate([naming, pointing])
        chances = np.exp(np.maximum(scores - scores.max(), -30))
        chances /= chances.sum()
        return chances[: len(naming)], chances[len(naming) :]

    def rank(self, features: Array, context: Array) -> Array:
        """The logarithm of each candidate's chance. What is left over is that none is right."""
        shared = self._layer("shared", context[None])[0]
        hidden = np.maximum(affine(features, self.tensors["own.weight"], shared), 0)
        scores = self._layer("score", np.maximum(self._layer("hidden", hidden), 0))[:, 0]
        return np.asarray(scores - np.logaddexp.reduce(scores, initial=0))
