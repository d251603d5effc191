"""The ELF reader agrees with llvm-readobj and llvm-ar."""

import json
import subprocess

import pytest

from llearn.core.llvm.elf import SHT_REL, SHT_RELA, ElfError, ElfFile, archive_members

SOURCE = """\
extern int table[];
int common_block;
static int __attribute__((noinline)) helper(int x) { return table[x + 2]; }
int __attribute__((weak)) entry(int x) { return helper(x) * helper(x + 1); }
"""
# Both word sizes, in both byte orders. i386 has SHT_REL sections, and the others SHT_RELA.
TARGETS = ["x86_64-linux", "i386-linux", "aarch64_be-linux", "powerpc-linux"]


@pytest.fixture(scope="module", params=TARGETS)
def object_file(request, toolchain, tmp_path_factory):
    path = tmp_path_factory.mktemp("elf") / "a.o"
    flags = [f"--target={request.param}", "-O1", "-fcommon", "-ffunction-sections"]
    clang = [toolchain.tool("clang"), "--no-default-config", *flags, "-xc", "-c", "-", "-o", path]
    subprocess.run(clang, input=SOURCE.encode(), check=True)
    return path


def readobj(toolchain, path, *options):
    (report,) = json.loads(toolchain.ask("llvm-readobj", "--elf-output-style=JSON", *options, path))
    return report


def test_sections_symbols_and_relocations(object_file, toolchain):
    file = ElfFile(object_file.read_bytes())
    report = readobj(toolchain, object_file, "--sections", "--symbols", "--relocations")
    assert [(s.name, s.type, s.flags, s.offset, s.size, s.link, s.info) for s in file.sections] == [
        (s["Name"]["Name"], s["Type"]["Value"], s["Flags"]["Value"], s["Offset"], s["Size"], s["Link"], s["Info"])
        for s in (entry["Section"] for entry in report["Sections"])
    ]  # fmt: skip
    symbols = file.symbols()
    assert [(abs(s.section), s.type, s.binding, s.value, s.size) for s in symbols] == [
        (s["Section"]["Value"], s["Type"]["Value"], s["Binding"]["Value"], s["Value"], s["Size"])
        for s in (entry["Symbol"] for entry in report["Symbols"])
    ]
    sections = {symbol.name: symbol.section for symbol in symbols}
    assert file.sections[sections["entry"]].name == ".text.entry"
    assert sections["common_block"] < sections["table"] == 0
    tables = [section for section in file.sections if section.type in (SHT_REL, SHT_RELA)]
    relocations = [entry for table in tables for entry in file.relocations(table, len(symbols))]
    assert "table" in {symbols[entry.symbol].name for entry in relocations}
    assert relocations == [
        (r["Offset"], r["Symbol"]["Value"], r["Type"]["Value"], as_signed(r.get("Addend", 0), file.bits))
        for r in (entry["Relocation"] for table in report["Relocations"] for entry in table["Relocs"])
    ]  # fmt: skip


def as_signed(value, bits):
    return value - (1 << bits) if value >= 1 << (bits - 1) else value


def test_a_section_can_be_given_an_address(object_file, toolchain, tmp_path):
    moved = ElfFile(object_file.read_bytes()).with_section_addresses({2: 0x1234})
    (tmp_path / "moved.o").write_bytes(moved)
    sections = readobj(toolchain, tmp_path / "moved.o", "--sections")["Sections"]
    assert [entry["Section"]["Address"] for entry in sections[:4]] == [0, 0, 0x1234, 0]


def test_a_file_that_is_cut_short_anywhere_is_refused(object_file):
    content = object_file.read_bytes()
    for length in range(len(content)):
        with pytest.raises(ElfError, match="not a whole ELF file"):
            ElfFile(content[:length])


def test_more_sections_than_16_bits_can_number(toolchain):
    count = 66_000
    source = "".join(f'.section .text.f{n},"ax"\nf{n}: ret\n' for n in range(count))
    llvm_mc = [toolchain.tool("llvm-mc"), "-triple=x86_64-linux", "-filetype=obj"]
    file = ElfFile(subprocess.check_output(llvm_mc, input=source.encode()))
    homes = {symbol.name: file.section(symbol.section).name for symbol in file.symbols()[1:]}
    assert homes == {f"f{n}": f".text.f{n}" for n in range(count)}


def test_an_archive_gives_back_its_members(tree, toolchain):
    members = {"odd.txt": b"123", "a_name_longer_than_16_bytes.txt": b"4567", "last": b"8"}
    root = tree(members)
    subprocess.run([toolchain.tool("llvm-ar"), "rcs", "a.a", *members], cwd=root, check=True)
    assert list(archive_members((root / "a.a").read_bytes())) == list(members.items())
