"""What an earlier llearn stored still opens. stored/ has an archive for each format version.

An archive is never changed. A later one holds only the files whose format has changed.
"""

import json
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.backend import Index, build_index, find_siblings, read_rows
from llearn.blocks import Model, predict_blocks
from llearn.core import Project, UserError
from llearn.corpus import Corpus
from llearn.policy import Policy, read_log, trace_project
from llearn.workflows import study


@pytest.fixture(
    scope="module",
    params=sorted(Path(__file__).with_name("stored").iterdir()),
    ids=lambda path: path.name,
)
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for path in sorted(request.param.parent.iterdir()):
        if path <= request.param:
            with tarfile.open(path) as archive:
                archive.extractall(folder, filter="data")
    return folder


def test_a_study_and_traces_open_and_can_be_brought_up_to_date(stored, toolchain):
    (pair,) = Corpus.open(stored / "study").pairs()
    assert "@triple" in pair["IR_Original"]
    assert set(pq.read_table(stored / "study/blocks.parquet")["function"].to_pylist()) == {"triple"}
    logs = [read_log(stored / name) for name in ("traces/triple.c.log", "log.parquet")]
    assert logs[0].decision_count == logs[1].decision_count > 0
    project = Project.open(stored / "source")
    assert study(project, stored / "study", toolchain).traces == 1
    assert trace_project(project, stored / "traces", toolchain).logs == 1


def test_data_sets_load(stored, load_dataset):
    assert len(load_dataset(stored / "study/corpus", "C", split="Size_Optimized")) == 1
    assert load_dataset(stored / "blocks")["train"]["hex"]
    assert load_dataset(stored / "ircoder")["train"].num_rows
    assert read_rows(stored / "rows/new_targets/generation/test.jsonl")[0]["Target"] == "cow"
    assert json.loads((stored / "mlgo/corpus_description.json").read_text())["modules"]


def test_models_and_policies_work(stored):
    model = Model.load(stored / "cpu.safetensors")
    assert predict_blocks(["480fafc0"], model).cycles[0] == pytest.approx(3, rel=0.15)
    assert Policy.load(stored / "policy.json").plans[0].file == "triple.c"


def test_an_index_answers_and_takes_another_target(stored):
    index = Index.load(stored / "index")
    assert len(find_siblings("TARGET_RETURN_IN_MEMORY", index).groups[0]) == 2
    assert index.completer().complete(["int_size_in_bytes", "(", "t"]).tokens == [")", ";"]
    assert index.completer(stored / "completion.safetensors").complete(["return"]).tokens
    assert build_index([stored / "gcc/config/cow"], stored / "index", add=True).targets == [
        "ant",
        "bee",
        "cow",
    ]


@pytest.mark.parametrize("name", ["index", "completion.safetensors"])
@given(place=st.floats(0, 1), junk=st.binary(min_size=1, max_size=3), in_header=st.booleans())
def test_a_damaged_index_or_completion_model_is_refused_or_works(
    stored, name, place, junk, in_header
):
    content = bytearray((stored / name).read_bytes())
    at = int(place * (min(1200, len(content)) if in_header else len(content) - 3))
    content[at : at + len(junk)] = junk
    (damaged := stored / "damaged").write_bytes(content)
    try:
        index = Index.load(damaged if name == "index" else stored / "index")
        index.completer(None if name == "index" else damaged).complete(["return"])
        find_siblings("TARGET_RETURN_IN_MEMORY", index)
    except UserError as error:
        assert error.remedy  # noqa: PT017
