"""Functions, debug files and unwind rules, compared with what other tools say."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from llearn.core.sampling.debug_files import open_elf
from llearn.core.sampling.eh_frame import NO_REGISTER, RBP, RSP, UnwindTable
from llearn.core.sampling.images import Image, ImageFunction

ASSEMBLY = """
.text
.weak weak_and_long_name; .globl __reserved_name, name, sizeless, after
.irp alias, local_and_long_name, weak_and_long_name, __reserved_name, name
.type \\alias, @function; .size \\alias, 3; \\alias:
.endr
nop
inner_label: nop; ret
sizeless: nop; nop; nop; ret
.type after, @function; .size after, 1
after: ret
"""


def image_of(path):
    return Image(path, open_elf(path), path)


@pytest.fixture(scope="module")
def symbols(toolchain):
    """The address and size of each symbol, according to llvm-nm."""

    def symbols(path):
        rows = map(str.split, toolchain.ask("llvm-nm", "-P", "--defined-only", path).splitlines())
        return {name: (int(start, 16), int(size, 16)) for name, _, start, size in rows}

    return symbols


def test_functions_and_their_code(split, symbols):
    image, (start, size) = image_of(split), symbols(split)["cold"]
    assert (image.has_symbols, image.has_lines, image.is_x86_64) == (True, True, True)
    assert image.debug_path == split
    assert image.function_at(start + size - 1) == ImageFunction(
        "cold", start, size, True, "split.c"
    )
    assert image.function_at(symbols(split)["hot"][0]).source == ""
    with split.open("rb") as file:
        text = ELFFile(file).get_section_by_name(".text")
        assert image.code(start, size) == text.data()[start - text["sh_addr"] :][:size]
    assert image.code(1 << 40, 4) == b""


def test_aliases_and_labels(build, symbols, tmp_path):
    (tmp_path / "code.s").write_text(ASSEMBLY)
    library = build(tmp_path / "code.s", "-shared", "-nostdlib")
    image, start = image_of(library), symbols(library)["name"][0]
    assert image.function_at(start + 1)[:3] == ("name", start, 3)
    assert image.function_at(start + 5)[:3] == ("sizeless", start + 3, 4)


@pytest.mark.parametrize("flags", ["-fuse-ld=lld", "-fcf-protection -Wl,-z,ibtplt"])
def test_stubs_are_named(build, flags):
    program = build("split.c", "hot.c", "-pthread", *flags.split())
    listing = subprocess.check_output(["objdump", "-d", program], text=True).splitlines()
    call = next(line for line in listing if line.endswith("<fork@plt>") and "call" in line)
    assert image_of(program).function_at(int(call.split()[-2], 16) + 4).symbol == "fork@plt"


def test_a_stripped_file_has_the_extents_of_its_unwind_table(split, symbols, toolchain, tmp_path):
    toolchain.ask("llvm-objcopy", "--strip-all", split, tmp_path / "bare")
    image, (start, size) = image_of(tmp_path / "bare"), symbols(split)["hot"]
    assert (image.has_symbols, image.has_lines) == (False, False)
    assert image.function_at(start + 9) == ImageFunction(f"bare+{start:#x}", start, size, False, "")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_separate_debug_file(build, callers, symbols, toolchain, tmp_path, build_id):
    program = build("split.c", "hot.c", "-pthread", f"-Wl,--build-id={build_id}")
    bare, debug = tmp_path / "bare", tmp_path / "bare.debug"
    toolchain.ask("llvm-objcopy", "--only-keep-debug", program, debug)
    toolchain.ask("llvm-objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program, bare)
    image = image_of(bare)
    assert (image.debug_path, image.has_symbols, image.has_lines) == (debug, True, True)
    assert image.function_at(symbols(program)["cold"][0]).symbol == "cold"
    shutil.copy(callers, debug)
    assert not image_of(bare).has_symbols


@pytest.fixture(scope="module")
def libc():
    maps = Path("/proc/self/maps").read_text().split()
    return Path(next(word for word in maps if word.endswith("/libc.so.6")))


def test_a_debug_file_is_found_by_build_id(libc, toolchain):
    digest = toolchain.ask("llvm-readelf", "-n", libc).partition("Build ID: ")[2].split()[0]
    assert open_elf(libc).build_id().hex() == digest
    expected = Path(f"/usr/lib/debug/.build-id/{digest[:2]}/{digest[2:]}.debug")
    assert image_of(libc).debug_path == (expected if expected.exists() else libc)


def test_unwind_rules_of_the_c_library(libc, toolchain):
    table = UnwindTable(open_elf(libc))
    functions = toolchain.ask("llvm-dwarfdump", "--eh-frame", libc).split(" FDE ")[1:]
    assert len(functions) > 1000

    def offset(register, places):
        saved = re.search(rf"{register}=\[CFA([+-]\d+)\]", places)
        return int(saved[1]) if saved else 0

    for function in functions:
        start, end = (int(a, 16) for a in re.search(r"pc=(\w+)\.\.\.(\w+)", function).groups())
        assert table.extent_at(start) == range(start, end)
        rows = {int(a, 16): row for a, row in re.findall(r"0x(\w+): CFA=(.*)", function)}
        for address, row in rows.items():
            if address < end and (cfa := re.match(r"(RSP|RBP)\+(\d+):", row)):
                register = {"RSP": RSP, "RBP": RBP}[cfa[1]]
                expected = (register, int(cfa[2]), offset("RIP", row), offset("RBP", row))
                assert table.rule_at(address) == expected
            elif address < end and row.startswith("DW_OP"):
                assert table.rule_at(address).cfa_register == NO_REGISTER
