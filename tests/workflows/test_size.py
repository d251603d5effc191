"""A study gives flash, RAM and stack on any target."""

import re

import pyarrow.parquet as pq
import pytest

FIRMWARE = {
    "data.c": "const char table[3000] = {1}; char buffer[5000]; char settings[200] = {1};",
    "code.c": """
        void send(char *);
        void framed(void) { char packet[2000]; send(packet); }
        void growing(int n) { char packet[n]; send(packet); }
    """,
}


@pytest.mark.parametrize(
    ("flags", "constants_in_ram"),
    [
        ("--target=thumbv7m-none-eabi", 0),
        ("--target=riscv32-unknown-elf", 0),
        ("--target=avr -mmcu=atmega2560", 3000),
    ],
)
def test_firmware_gets_sizes_and_no_cycles(
    tree, studying, section, toolchain, tmp_path, flags, constants_in_ram
):
    root, flags = tree(FIRMWARE), ["-Os", *flags.split()]
    summary = studying(root, flags)
    toolchain.ask(
        "clang",
        "--no-default-config",
        "-w",
        *flags,
        "-c",
        root / "code.c",
        "-o",
        tmp_path / "code.o",
    )
    listed = toolchain.ask("llvm-nm", "-S", "--defined-only", tmp_path / "code.o")
    sizes = {name: int(size, 16) for size, name in re.findall(r"(\w+) T (\w+)", listed)}
    flash = int(toolchain.ask("llvm-size", tmp_path / "code.o").split()[6])
    assert (summary.flash, summary.ram, summary.cpu) == (
        3200 + flash,
        5200 + constants_in_ram,
        None,
    )
    rows = {
        row["function"]: row
        for row in pq.read_table(summary.folder / "functions.parquet").to_pylist()
    }
    assert {name: row["bytes"] for name, row in rows.items()} == sizes
    assert 2000 <= rows["framed"]["stack_bytes"] < 2040
    assert {(row["cycles"], row["share"]) for row in rows.values()} == {(None, None)}
    size = section(summary, "size")
    assert re.search(rf"data.c 3,200 +{5200 + constants_in_ram:,}", size)
    assert re.search(r"buffer data.c 0 5,000", size)
    assert re.search(r"growing code.c \d+\+", size)
    assert "Check the stack of framed" in section(summary, "first")
    assert not re.search(
        r"cycle|skylake|\b0 bytes",
        re.sub(r"\d,\d+|<style.*?</style>", "", summary.report.read_text(), flags=re.S),
    )


def test_an_inline_function_counts_once(tree, studying):
    shared = (
        "[[gnu::noinline]] inline int twice(int x) { static int seen[100]; return seen[x]++; }\n"
    )
    root = tree(
        {f"{name}.cpp": f"{shared} int {name}(int x) {{ return twice(x); }}" for name in "abc"}
    )
    summary = studying(root)
    names = pq.read_table(summary.folder / "functions.parquet")["name"].to_pylist()
    assert (sorted(names), summary.ram) == (["a(int)", "b(int)", "c(int)", "twice(int)"], 400)


def test_a_target_without_elf_gets_its_stack_frames(tree, studying, section):
    summary = studying(tree(FIRMWARE), ["--target=arm64-apple-macos"])
    assert summary.flash is None
    assert re.search(r"framed code.c 2,0\d\d", section(summary, "size"))


def test_an_override_has_its_own_row_and_uninitialised_data_takes_no_flash(tree, studying):
    weak = '__attribute__((weak)) void hook(void) {} __attribute__((section(".noinit"))) char kept[1000];'
    summary = studying(
        tree({"a.c": weak, "b.c": "\nint i; void hook(void) { volatile char b[200]; b[i] = 1; }"}),
        ["--target=thumbv7m-none-eabi"],
    )
    rows = pq.read_table(summary.folder / "functions.parquet").to_pylist()
    assert [(row["file"], row["line"], row["stack_bytes"]) for row in rows] == [
        ("a.c", 1, 0),
        ("b.c", 2, 200),
    ]
    assert (summary.flash < 100, summary.ram) == (True, 1004)
