import json
import random

import iced_x86 as iced
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.blocks import Labels, Model, find_model, fit_model, predict_blocks
from llearn.blocks.model.file import SHIPPED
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
    fit_model(Model.from_llvm("skylake", toolchain), Labels.from_tables([table])).save(
        tmp_path / "m.safetensors"
    )
    found = predict_blocks([MULTIPLY * 3], str(tmp_path / "m.safetensors"), memory="bhive")
    assert found.cycles[0] == pytest.approx(12, rel=0.05)


def test_the_shipped_models_are_small_and_credit_their_labels():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 10e6
    for cpu in ("skylake", "haswell", "ivybridge"):
        assert "BHive" in find_model(cpu).provenance["labels"]


@given(place=st.integers(0, 4000), junk=st.binary(min_size=1, max_size=3))
def test_a_damaged_model_works_or_says_so(tmp_path_factory, place, junk):
    content = bytearray((SHIPPED / "skylake.safetensors").read_bytes())
    content[place : place + len(junk)] = junk
    path = tmp_path_factory.getbasetemp() / "damaged.safetensors"
    path.write_bytes(content)
    try:
        outcome = len(predict_blocks([ADD], Model.load(path)))
    except UserError as error:
        outcome = error.remedy
    assert outcome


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


def test_eval_scores_both_tools_on_the_same_rows(tree, llearn):
    root = tree({"labels.csv": f"{ADD},100\n{MULTIPLY},300\n{MULTIPLY * 2},1200\nzz,100\n"})
    done = llearn(
        "blocks", "eval", root / "labels.csv", "--cpu=skylake", "--json", "-o", root / "page.html"
    )
    found = json.loads(done.stdout)
    assert found["unanswered"] == {"llearn": 1, "llvm-mca": 1}
    for score in found["overall"].values():
        assert (score["rows"], score["tau"]) == (3, 1)
        assert score["mape"] == pytest.approx(50 / 3, abs=2)
    assert found["by_kind"]["1 instruction"]["llearn"]["rows"] == 2
    assert (root / "page.html").read_text().count("<svg") == 2


def test_blocks_become_a_data_set_without_repeats_or_jumps(tree, llearn, load_dataset, tmp_path):
    root = tree({f"{name}.c": f"long {name}(long x) {{ return 3 * x; }}" for name in "ab"})
    llearn("blocks", "extract", root, "-o", tmp_path / "blocks")
    rows = load_dataset(tmp_path / "blocks", split="train").to_list()
    assert rows == [{"instructions": "leaq (%rdi,%rdi,2), %rax", "cycles": None, "hex": "488d047f"}]
