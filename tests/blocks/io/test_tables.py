"""No row or value of a table vanishes or changes without a message."""

import csv
import io
import json
import subprocess

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.blocks import Labels, Predictor, find_model, predict_table, read_blocks
from llearn.blocks.io.tables import ROWS_AT_ONCE, write_table
from llearn.core import Project, UserError


@pytest.fixture
def read(tmp_path):
    def rows(text, name="t.csv"):
        (tmp_path / name).write_text(text)
        parts = read_blocks(tmp_path / name)
        return pa.concat_tables(list(parts)).to_pylist(), parts.notes

    return rows


def test_rows_that_a_spreadsheet_spoilt_stay(read):
    rows, notes = read("#NAME?,300\n4.80E+11,200\n4801d8,100\n488b07,50\n")
    assert ([row["cycles"] for row in rows], notes) == ([300, 200, 100, 50], set())


def test_a_title_that_is_left_out_is_named(read):
    rows, (note,) = read("My blocks\nhex,cycles\n4801d8,100\n")
    assert (len(rows), "My blocks" in note) == (1, True)


@pytest.mark.parametrize("end", ["4801c3,y\n", '4801c3,5"\n'])
def test_an_open_quote_is_refused_with_its_line(read, end):
    with pytest.raises(UserError, match="line 3"):
        read(f'hex,note\n4801d8,5" disk\n480fafc0,"open quote\n488b07,x\n{end}')


def test_cells_as_people_type_them(read):
    assert read("4801d8,100,\n480fafc0,300,\n")[0] == [
        {"hex": "4801d8", "cycles": 100},
        {"hex": "480fafc0", "cycles": 300},
    ]
    assert read('hex,note\n"4801d8" , "a, b" \n')[0] == [{"hex": "4801d8", "note": "a, b"}]
    rows, (note,) = read("hex,x,x\n90,1,2\n")
    assert (rows, "x_2" in note) == ([{"hex": "90", "x": "1", "x_2": "2"}], True)


@pytest.mark.parametrize(
    "comment",
    [
        "# columns: address, instructions, notes",
        "// hex, instructions",
        "; instructions",
        "#\tinstructions",
    ],
)
def test_a_comment_is_no_header(read, comment):
    (row,), _ = read(f"{comment}\nimul rax, rax\nadd rax, rbx\n", "t.s")
    assert row["hex"] == "480fafc04801d8"


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ({"cycles": 100}, {"cycles": 100.75}),
        ({}, {"note": "x"}),
        ({"n": None}, {"n": 7}),
        ({"o": {"a": 1}}, {"o": {"a": 2, "b": [3]}}),
    ],
)
def test_json_lines_keep_what_comes_late(read, early, late):
    lines = [json.dumps({"hex": "90"} | row) for row in [early] * ROWS_AT_ONCE + [late]]
    rows, notes = read("\n".join(lines), "t.JSONL")
    assert (len(rows), rows[-1], notes) == (ROWS_AT_ONCE + 1, {"hex": "90"} | late, set())


@given(
    st.lists(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("a1"),
        min_size=1,
        max_size=4,
    )
)
def test_a_json_value_is_kept_or_said_to_be_text(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("json") / "t.jsonl"
    path.write_text("\n".join(json.dumps({"hex": "90", "v": value}) for value in values))
    parts = read_blocks(path)
    for value, found in zip(values, next(parts)["v"].to_pylist(), strict=True):
        assert found == value or (parts.notes and json.loads(found) == value)


def test_a_table_of_source_may_have_a_capital_suffix(tree):
    root = tree({"rows.JSONL": json.dumps({"content": "int a;", "lang": "c"})})
    assert [module.language for module in Project.open(root)] == ["C"]


def test_predicting_keeps_what_labels_were_measured_on(tmp_path):
    (tmp_path / "in.csv").write_text("hex,cycles,cpu,memory,error\n4801d8,100,znver3,bhive,none\n")
    predict_table(
        read_blocks(tmp_path / "in.csv"), tmp_path / "out.csv", Predictor(find_model("skylake"))
    )
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["cpu"], row["measured_error"]) == ("skylake", "none")
    labels = Labels.from_tables(read_blocks(tmp_path / "out.csv"))
    assert (labels.cpus, labels.settings()[0].memory) == ({"znver3"}, "bhive")


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("=1+1", "'=1+1"),
        ("\t=2+2", "'\t=2+2"),
        (" @a", "' @a"),
        ("-1e1+cmd", "'-1e1+cmd"),
        ("-1.5", "-1.5"),
        ("a\x1b[2J", r"a\x1b[2J"),
    ],
)
def test_text_stays_text_in_names_and_cells(tmp_path, text, written):
    write_table(
        [pa.table({text: [text], "coded": pa.array([text]).dictionary_encode()})],
        tmp_path / "t.csv",
    )
    assert list(csv.reader(io.StringIO((tmp_path / "t.csv").read_text()))) == [
        [written, "coded"],
        [written, written],
    ]


@pytest.mark.parametrize("option", ["-mtriple=wasm32", "-mtriple=bpf", "-march=wasm32"])
def test_another_architecture_gets_no_figures(llearn, option):
    assert "x86-64 alone" in llearn("blocks", "predict", "90", option, status=2).stderr


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_an_archive_for_lto_is_explained(tree, llearn, toolchain, compiler):
    root = tree({"a.c": "int f(int x) { return x * x; }"})
    program = toolchain.tool("clang") if compiler == "clang" else "gcc"
    script = f"{program} -O2 -flto -c a.c && ar rcS a.a a.o && gcc -O2 -c a.c -o b.o && ar rcS b.a a.o b.o"
    subprocess.run(script, shell=True, cwd=root, check=True)
    assert "LTO" in llearn("blocks", "extract", root / "a.a", "-o", root / "t.csv", status=2).stderr
    assert "a.o" in llearn("blocks", "extract", root / "b.a", "-o", root / "t.csv").stderr


def test_tidy_rows_and_the_untidy_ones_after_them_are_all_read(tmp_path):
    path = tmp_path / "blocks.csv"
    path.write_text("hex,note\n" + "90,a\n" * ROWS_AT_ONCE + '\n4801d8,"b, c"\n90,d')
    rows = [row for table in read_blocks(path) for row in table.to_pylist()]
    assert [row["note"] for row in rows] == ["a"] * ROWS_AT_ONCE + ["b, c", "d"]
    path.write_text("hex,note\n" + "90,a\n" * ROWS_AT_ONCE + '90,"open\n')
    with pytest.raises(UserError, match=f"line {ROWS_AT_ONCE + 2}"):
        list(read_blocks(path))
