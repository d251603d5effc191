import contextlib
import itertools
import json
import random

import iced_x86 as iced
import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from llearn.blocks import Labels, Model, find_model, fit_model, predict_blocks
from llearn.blocks.model.catalog import SHIPPED, model_from_tables
from llearn.blocks.x86.code import MachineCode
from llearn.blocks.x86.common import load_common
from llearn.blocks.x86.decoder import Decoder
from llearn.core import UserError

MULTIPLY, ADD, REPEAT = "480fafc0", "4801d8", "f3a4"


def test_a_fit_learns_what_the_bounds_miss_despite_impossible_labels(toolchain, tmp_path):
    """On this made-up CPU a multiply takes 4 cycles, where LLVM says 3."""
    generator = random.Random(0)
    counts = [generator.randint(1, 6) for _ in range(1500)]
    cycles = [400.0 * count if generator.random() > 0.05 else 1.0 for count in counts]
    table = pa.table({"hex": [MULTIPLY * n for n in counts] + [REPEAT], "cycles": [*cycles, 9e6]})
    fit_model(model_from_tables("skylake", toolchain), Labels.from_tables([table])).save(
        tmp_path / "m.safetensors"
    )
    predictions = predict_blocks([MULTIPLY * 3], str(tmp_path / "m.safetensors"), memory="bhive")
    assert predictions.cycles[0] == pytest.approx(12, rel=0.05)


def test_the_shipped_models_are_small_and_credit_their_labels():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 10e6
    for cpu in ("skylake", "haswell", "ivybridge"):
        assert "BHive" in find_model(cpu).provenance["labels"]


@given(place=st.integers(0, 4000), junk=st.binary(min_size=1, max_size=3))
def test_a_model_without_checksums_never_crashes_when_damaged(tmp_path_factory, place, junk):
    content = bytearray((SHIPPED / "skylake.safetensors").read_bytes())
    content[place : place + len(junk)] = junk
    path = tmp_path_factory.getbasetemp() / "damaged.safetensors"
    path.write_bytes(content)
    with contextlib.suppress(UserError):
        assert len(predict_blocks([ADD], Model.load(path))) == 1


@pytest.mark.parametrize("cpu", ["skylake", "znver3"])
def test_a_model_predicts_the_same_after_it_is_saved_again(cpu, tmp_path):
    shipped, blocks = find_model(cpu), [ADD, MULTIPLY * 2, "488b03488901", REPEAT]
    shipped.save(tmp_path / "m.safetensors")
    saved = Model.load(tmp_path / "m.safetensors")
    assert (saved.cpu, saved.provenance) == (cpu, shipped.provenance)
    for memory, loop in itertools.product(("distinct", "bhive"), (False, True)):
        before = predict_blocks(blocks, shipped, memory=memory, loop=loop)
        after = predict_blocks(blocks, saved, memory=memory, loop=loop)
        np.testing.assert_array_equal(after.cycles, before.cycles)
        np.testing.assert_array_equal(after.interval, before.interval)


@pytest.mark.parametrize("place", [0.1, 0.5, 0.99])
def test_one_wrong_bit_in_a_saved_model_is_noticed(place, tmp_path):
    path = tmp_path / "m.safetensors"
    find_model("skylake").save(path)
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 1
    path.write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        Model.load(path)


@pytest.mark.parametrize(
    "metadata", [{"kind": "CPU model", "format": "9"}, {"llearn": json.dumps({"format": 9})}]
)
def test_a_later_format_asks_for_an_upgrade(metadata, tmp_path):
    safetensors.numpy.save_file({"x": np.zeros(1)}, tmp_path / "m.safetensors", metadata)
    with pytest.raises(UserError, match=r"format 9\. Upgrade"):
        Model.load(tmp_path / "m.safetensors")


def test_the_common_templates_are_what_decoding_gives_today():
    common = load_common()
    keys = [key[1 : 1 + key[0]].tobytes() for key in common.keys[::23]]
    whole = [
        key + b"\x02" * (len(iced.Decoder(64, key + b"\x02" * 15).decode()) - len(key))
        for key in keys
    ]
    decoded = Decoder(use_common=False).decode(MachineCode.from_hex([code.hex() for code in whole]))
    np.testing.assert_array_equal(
        decoded.templates[decoded.instructions["template"]], common.records[::23]
    )
