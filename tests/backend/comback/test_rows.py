import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.backend import predict_rows, read_rows
from llearn.backend.comback.rows import lines_of, write_lines
from llearn.core import UserError

ROW = {"Idx": 1, "Target": "Toy", "Compiler_Type": "LLVM", "Template_token": ["<s>", "return"]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "is not JSON"),
        ("[" * 10**5, "nests"),
        ("[]", "is not an object"),
        (json.dumps(ROW | {"Template_token": "a b"}), "no list of strings"),
        ('{"Idx": 1}', "has no Target"),
    ],
    ids=range(5),
)
def test_a_malformed_row_is_named_by_its_line(tmp_path, line, cause):
    (tmp_path / "rows").write_text(f"{json.dumps(ROW)}\n\n{line}\n")
    with pytest.raises(UserError, match=f"Line 3 .*{cause}"):
        read_rows(tmp_path / "rows")


def test_rows_as_people_save_them(tmp_path):
    shouting = json.dumps({key.upper(): value for key, value in ROW.items()})
    (tmp_path / "rows").write_text(f"\ufeff{json.dumps(ROW)}\r\n \r\n{shouting}", newline="")
    assert read_rows(tmp_path / "rows") == [ROW, ROW]


TOKENS = st.lists(
    st.sampled_from([*"(){};:]", "case", "<s>", "<NUM_LIT>", "MI", "", "é\u2028", "1", "A::B"]),
    max_size=12,
)


@pytest.mark.slow
@given(first=TOKENS, second=TOKENS, is_completion=st.booleans())
def test_any_row_reads_back_and_gets_an_answer(
    index, tmp_path_factory, first, second, is_completion
):
    question = (
        {"Template_token": first}
        if is_completion
        else {"natrual_language": ["noop", *first], "TS_V_token": second}
    )
    row, path = (
        {key: ROW[key] for key in list(ROW)[:3]} | question,
        tmp_path_factory.getbasetemp() / "row",
    )
    write_lines(path, lines_of([row]))
    assert read_rows(path) == [row]
    assert next(predict_rows([row], index))["prediction"]
