import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.core import UserError
from llearn.policy import read_log

SPECS = [("size", "int64_t", 1), ("weights", "float", 2), ("reward", "float", 1)]
SIZE, WEIGHTS, REWARD = ({"name": n, "type": t, "port": 0, "shape": [s]} for n, t, s in SPECS)
FLOATS = st.floats(width=32, allow_nan=False)
DECISIONS = st.lists(
    st.tuples(st.integers(-(2**63), 2**63 - 1), FLOATS, FLOATS, FLOATS), min_size=1, max_size=4
)
LOGS = st.dictionaries(st.text("abZ_.$1", min_size=1), DECISIONS, min_size=1, max_size=3)
SMALL = {"f": [(10, 0.5, float("inf"), 0.0), (7, 1.0, 2.0, 3.5)]}


def as_binary(log):
    parts = [json.dumps({"features": [SIZE, WEIGHTS], "score": REWARD}).encode()]
    for name, decisions in log.items():
        parts.append(json.dumps({"context": name}).encode())
        for number, (*features, reward) in enumerate(decisions):
            parts += [b'{"observation":%d}' % number, struct.pack("<qff", *features)]
            parts += [b'{"outcome":%d}' % number, struct.pack("<f", reward)]
    return b"\n".join([*parts, b""])


def as_readable(log):
    lines = []
    for name, decisions in log.items():
        lines.append(f"context: {name}")
        for number, (size, a, b, reward) in enumerate(decisions):
            lines += [
                f"observation: {number}",
                f"size: {size}",
                f"weights: {a},{b}",
                f"reward: {reward}",
            ]
    return "\r\n".join(lines).encode("utf-8-sig")


def as_sequence_example(log):
    def tensor(name, kind, rows):
        values = (" ".join(f"value: {value}" for value in row) for row in rows)
        features = "\n".join(f"feature {{ {kind}_list {{ {text} }} }}" for text in values)
        return f'feature_list {{\nkey: \\"{name}\\" value {{\n{features} }} }}'

    def field(name, rows):
        columns = [
            ("size", "int64", slice(1)),
            ("weights", "float", slice(1, 3)),
            ("reward", "float", slice(3, 4)),
        ]
        lists = " ".join(tensor(n, kind, [row[part] for row in rows]) for n, kind, part in columns)
        example = f"feature_lists {{\n{lists} }} "
        return f'fields {{\nkey: "{name}"\nvalue {{\nstring_value: "{example}"\n}}\n}}\n'

    return "".join(field(name, rows) for name, rows in log.items()).encode()


FORMS = [as_binary, as_readable, as_sequence_example]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "log"

    def read_bytes(content):
        path.write_bytes(content)
        return read_log(path)

    return read_bytes


@pytest.mark.parametrize("form", FORMS)
@given(log=LOGS)
def test_every_form_reads_back(read, form, log):
    found = {
        function.name: [(d["size"], *d["weights"], d["reward"]) for d in function.decisions()]
        for function in read(form(log)).functions
    }
    assert found == log


def test_contexts_without_decisions_are_read(read):
    log = read(as_binary({"empty": [], **SMALL}))
    assert [(f.name, len(f), f.reward) for f in log.functions] == [("empty", 0, 0), ("f", 2, 3.5)]


@pytest.mark.parametrize("missing", [1, 5, 19, 25])
def test_a_truncated_log_says_where(read, missing):
    with pytest.raises(UserError, match=r"cut off .* at byte \d+"):
        read(as_binary(SMALL)[:-missing])


@pytest.mark.parametrize("form", FORMS)
@given(place=st.floats(0, 1), junk=st.binary(max_size=4), removed=st.integers(0, 6))
def test_damage_gives_a_log_or_a_message(read, form, place, junk, removed):
    content = form(SMALL)
    at = int(place * len(content))
    try:
        log = read(content[:at] + junk + content[at + removed :])
    except UserError as error:
        outcome = error.remedy
    else:
        outcome = log.decision_count == sum(len(f.decisions()) for f in log.functions)
    assert outcome


def test_show_prints_strict_json(llearn, tmp_path):
    (tmp_path / "log").write_bytes(as_binary(SMALL))
    (function,) = json.loads(llearn("policy", "show", tmp_path / "log", "--json").stdout)[
        "functions"
    ]
    assert (function["name"], function["reward"]) == ("f", 3.5)
    assert function["decisions"][0] == {"size": 10, "weights": [0.5, "inf"], "reward": 0}


def test_show_does_not_let_a_name_steer_the_terminal(llearn, tmp_path):
    (tmp_path / "log").write_bytes(as_binary({"\x1b[2Jf": SMALL["f"]}))
    shown = llearn("policy", "show", tmp_path / "log").stdout
    assert shown.startswith("2 decisions in 1 function")
    assert r"\x1b[2Jf" in shown
