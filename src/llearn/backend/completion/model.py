"""Run the two trained networks without PyTorch: the language model, and the ranker.

A model is one safetensors file. Its tensors are named after the modules in language_training.py and
training.py. Its notes are `words`, the language model's vocabulary, and `provenance`.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from llearn.backend.completion.subwords import subword_ids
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


class LstmState(NamedTuple):
    """The language model's state after some tokens."""

    hidden: Array
    cell: Array
    heads: Array
    """The outputs for the last token, side by side: an embedding, a query and a key."""
    keys: Array
    """The key of each recent token, by which the model can point at it to copy it."""


@dataclass(frozen=True)
class CompletionModel:
    """The weights of both networks."""

    words: list[str]
    tensors: dict[str, Array]
    provenance: dict[str, Any]

    @staticmethod
    def load(path: str | Path | None = None) -> CompletionModel:
        """Read a model's file or, with no path, the model that ships with llearn."""
        tensors, notes = _FILE.read(Path(path or SHIPPED))
        weights = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
        return CompletionModel(notes["words"], weights, notes["provenance"])

    def save(self, path: Path) -> None:
        """Write the model to a file, at half precision."""
        notes = {"words": self.words, "provenance": self.provenance}
        _FILE.write(path, {name: t.astype(np.float16) for name, t in self.tensors.items()}, notes)

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    def initial_state(self) -> LstmState:
        """The language model's state before any token."""
        zeros = np.zeros((1, self.tensors["lstm.weight_hh_l0"].shape[1]), np.float32)
        heads, embedding_size = self.tensors["heads.bias"], self.tensors["word.weight"].shape[1]
        key_size = (len(heads) - embedding_size) // 2
        return LstmState(zeros, zeros, heads, np.zeros((0, key_size), np.float32))

    def _layer(self, name: str, inputs: Array) -> Array:
        return affine(inputs, self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"])

    @functools.cached_property
    def _gate_inputs(self) -> Callable[[str], Array]:
        """Gives a word's contribution to the LSTM's gates, which does not depend on the state."""
        tensors = self.tensors

        @functools.lru_cache(maxsize=4096)
        def gate_inputs(word: str) -> Array:
            subwords = tensors["piece.weight"][list(subword_ids(word))].sum(0, keepdims=True)
            embedding = tensors["word.weight"][self._rows.get(word, 0)] + subwords
            bias = tensors["lstm.bias_ih_l0"] + tensors["lstm.bias_hh_l0"]
            return affine(embedding, tensors["lstm.weight_ih_l0"], bias).ravel()

        return gate_inputs

    def advance(self, state: LstmState, token: str) -> LstmState:
        """Feed one token to the language model."""
        gates = affine(state.hidden, self.tensors["lstm.weight_hh_l0"], self._gate_inputs(token))
        gates = gates.reshape(4, 1, -1)
        input_gate, forget_gate, _, output_gate = 0.5 + 0.5 * np.tanh(0.5 * gates)  # A sigmoid.
        cell = forget_gate * state.cell + input_gate * np.tanh(gates[2])
        hidden = output_gate * np.tanh(cell)
        heads = self._layer("heads", hidden)
        window, key_size = len(self.tensors["distance"]), state.keys.shape[1]
        keys = np.concatenate([state.keys[1 - window :], heads[:, -key_size:]])
        return LstmState(hidden, cell, heads, keys)

    def next_token_probabilities(self, state: LstmState) -> tuple[Array, Array]:
        """The probability of generating each of `words` next, and of copying each recent token."""
        tensors, (key_count, key_size) = self.tensors, state.keys.shape
        embedding = state.heads[:, : -2 * key_size]
        query = state.heads[:, -2 * key_size : -key_size]
        distance_bias = tensors["distance"][:key_count][::-1].copy()
        generating = affine(embedding, tensors["word.weight"], tensors["bias"])[0]
        copying = affine(query, state.keys, distance_bias)[0]
        logits = np.concatenate([generating, copying])
        probabilities = np.exp(np.maximum(logits - logits.max(), -30))
        probabilities /= probabilities.sum()
        return probabilities[: len(generating)], probabilities[len(generating) :]

    def rank(self, features: Array, shared_features: Array) -> Array:
        """Each candidate's log-probability. The rest of the probability is that none is right."""
        shared = self._layer("shared", shared_features[None])[0]
        hidden = np.maximum(affine(features, self.tensors["own.weight"], shared), 0)
        scores = self._layer("score", np.maximum(self._layer("hidden", hidden), 0))[:, 0]
        return np.asarray(scores - np.logaddexp.reduce(scores, initial=0))
