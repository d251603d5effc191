import json
import random
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from llearn.blocks.extract.functions import read_binary
from llearn.core import UserError
from llearn.corpus import corpus_stats, export_ircoder, export_mlgo


def words(seed, count=40):
    return " ".join(f"w{n}" for n in random.Random(seed).sample(range(10**6), count))


@pytest.fixture
def sltrans(tmp_path):
    """A corpus as SLTrans is published: two columns, no failures, and a split missing."""
    families = [[f"{words(seed)} v{variant}" for variant in range(3)] for seed in range(40)]
    sources = {
        "C++": [text for family in families for text in family],
        "Swift": [words(-1), words(99) * 200],
    }
    for language, texts in sources.items():
        (tmp_path / "sltrans" / language).mkdir(parents=True)
        table = pa.table({"Source_Code": texts, "IR_Original": ["define void @f()"] * len(texts)})
        for split in ("Perf_Optimized", "Size_Optimized")[: 1 if language == "Swift" else 2]:
            pq.write_table(
                table, tmp_path / "sltrans" / language / f"{split}-00000-of-00001.parquet"
            )
    return tmp_path / "sltrans"


def lines_of(folder):
    return {
        file.stem: list(map(json.loads, file.read_text().splitlines()))
        for file in folder.glob("*.jsonl")
    }


def test_stats_count_yield_failures_repairs_and_duplicates(tree, build, llearn):
    files = {
        "a.c": "int f() { return g(); }",
        "b.c": "int b = 1;",
        "c.c": "int b = 1;",
        "d.c": "#error",
    }
    folder = build(tree(files))[0].folder
    stats = json.loads(llearn("corpus", "stats", folder, "--json").stdout)
    c = stats["languages"]["C"]
    assert (c["pairs"], c["failed"], c["repaired"], c["yield_share"]) == (2, 1, 1, 2 / 3)
    assert c["splits"]["Size_Optimized"]["source_bytes"] == len(files["a.c"] + files["b.c"])
    assert (stats["failures"], stats["left_out"]) == (
        {"#error directive": 1},
        {"exact duplicate": 1},
    )
    assert "66.7%" in llearn("corpus", "stats", folder).stdout


def test_stats_take_sltrans(sltrans, tmp_path):
    languages = corpus_stats(sltrans).languages
    assert [(name, s.pairs, s.yield_share) for name, s in languages.items()] == [
        ("C++", 120, None),
        ("Swift", 2, None),
    ]
    with pytest.raises(UserError, match="not a corpus"):
        corpus_stats(tmp_path)


def test_ircoder_text_goes_both_ways_and_keeps_families_together(sltrans, tmp_path):
    summary = export_ircoder(sltrans, tmp_path / "out", validation=0.3)
    parts = lines_of(tmp_path / "out")
    assert (summary.too_long, sum(map(len, parts.values()))) == (1, 2 * (2 * 120 + 1))
    forward, backward = (line["text"] for line in parts["train"][:2])
    assert forward.split("<source_to_llvm>") == backward.split("<llvm_to_source>")[::-1]
    train, validation = (
        {line["text"][:60] for line in parts[name][::2]} for name in ("train", "validation")
    )
    assert validation
    assert not train & validation


def test_balance_thins_the_larger_language(sltrans, tmp_path):
    """Swift has one pair that fits, so about one of the 240 C++ pairs should stay."""
    summary = export_ircoder(sltrans, tmp_path / "out", balance=True, validation=0)
    languages = [line["language"] for line in lines_of(tmp_path / "out")["train"]]
    assert languages.count("Swift") == 2
    assert languages.count("C++") == 2 * (240 - summary.left_for_balance) <= 2 * 8


def test_sources_that_are_alike_only_through_others_stay_on_one_side(tmp_path):
    """Each text shares 95% of its words with the next, and the first none with the last."""
    vocabulary = words(0, 400).split()
    texts = [" ".join(vocabulary[start : start + 200]) for start in range(0, 201, 10)]
    random.Random(0).shuffle(texts)
    (tmp_path / "corpus/C").mkdir(parents=True)
    table = pa.table({"Source_Code": texts, "IR_Original": ["define void @f()"] * len(texts)})
    pq.write_table(table, tmp_path / "corpus/C/Perf_Optimized-00000.parquet")
    sides = set()
    for seed in range(8):
        export_ircoder(tmp_path / "corpus", tmp_path / "out", validation=0.5, seed=seed)
        (side,) = lines_of(tmp_path / "out")
        sides.add(side)
    assert sides == {"train", "validation"}


def test_a_real_tokenizer_sets_the_limit(sltrans, tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "words.json"))
    export_ircoder(
        sltrans,
        tmp_path / "out",
        tokenizer=str(tmp_path / "words.json"),
        max_tokens=43,
        validation=0,
    )
    assert [line["language"] for line in lines_of(tmp_path / "out")["train"]] == ["Swift"] * 2


def test_mlgo_commands_replay_to_the_code_of_a_plain_compile(example, build, toolchain, tmp_path):
    summary = export_mlgo(build(example)[0].folder, tmp_path / "out", toolchain)
    modules = json.loads((tmp_path / "out/corpus_description.json").read_text())["modules"]
    assert (len(modules), summary.failures) == (5, [])
    clang = toolchain.tool("clang")
    for name in modules:
        arguments = (tmp_path / f"out/{name}.cmd").read_text().split("\0")
        assert arguments[0] == "-cc1"
        assert str(toolchain.prefix) not in "".join(arguments)
        replayed = subprocess.check_output(
            [clang, *arguments, "-x", "ir", f"{name}.bc", "-o", "-"], cwd=summary.folder
        )
        plain = [
            clang,
            *toolchain.host_flags,
            "-Oz",
            "-Iinclude",
            "-c",
            name.replace("--", "/"),
            "-o-",
        ]
        assert (
            read_binary(replayed).functions
            == read_binary(subprocess.check_output(plain, cwd=example)).functions
        )


def test_mlgo_asks_for_a_project_that_has_moved(tree, build, toolchain, tmp_path):
    files = {
        "a.c": '#include "n.h"\nint n = N;',
        "n.h": "#define N 1",
        "b.cpp": "struct S { int f() { return 1; } };",
    }
    folder = build(tree(files))[0].folder
    moved = shutil.move(tmp_path / "project", tmp_path / "moved")
    (failure,) = export_mlgo(folder, tmp_path / "out", toolchain).failures
    assert "--root" in failure.message
    assert "_ZN1S1fEv" in toolchain.ask("llvm-nm", tmp_path / "out/b.cpp.bc")
    assert export_mlgo(folder, tmp_path / "out", toolchain, roots=[moved]).modules == 2
