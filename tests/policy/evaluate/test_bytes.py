import json
import re
import shutil

import pytest

from llearn.cli import output as out
from llearn.cli.policy import printing
from llearn.core import Jobs, Project
from llearn.policy import write_comparisons
from llearn.policy.compile.link import Linker
from llearn.policy.compile.recorded_links import choose_link
from llearn.policy.evaluate.baselines import stock_baselines
from llearn.policy.evaluate.comparison import Baseline, Comparison, ModuleChange, Pair
from llearn.policy.evaluate.memory import Memory

FIRMWARE = """
.section .text,"ax"; .globl _start; _start: .space 400
.section .ramfunc,"ax"; .space 32
.section .rodata,"a"; .space 200
.section .gcc_except_table,"a"; .space 24
.section .init_array,"aw"; .space 8
.section .data,"aw"; .space 16
.section .tdata,"awT"; .space 4
.section .tbss,"awT",%nobits; .space 12
.section .bss,"aw"; .space 1000
.section .noinit,"aw"; .space 64
"""
SCRIPT = """
MEMORY { FLASH : ORIGIN = 0x08000000, LENGTH = 1M   RAM : ORIGIN = 0x20000000, LENGTH = 64K }
SECTIONS {
  .text : { *(.text*) } > FLASH
  .rodata : { *(.rodata*) } > FLASH
  .gcc_except_table : { *(.gcc_except_table) } > FLASH
  .init_array : { *(.init_array) } > FLASH
  .ramfunc : { *(.ramfunc) } > RAM AT > FLASH
  .data : { *(.data*) } > RAM AT > FLASH
  .tdata : { *(.tdata) } > RAM AT > FLASH
  .tbss : { *(.tbss) } > RAM
  .bss : { . += SIZEOF(.tbss); *(.bss*) } > RAM
  .noinit (NOLOAD) : { *(.noinit) } > RAM
  .stack (NOLOAD) : { . += 512; } > RAM
  .settings 0x080F0000 (NOLOAD) : { . += 2048; } > FLASH
}
"""


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def berkeley_size(shell, folder, program):
    """The `text`, `data` and `bss` columns of GNU size."""
    return [int(n) for n in shell(f"size {program}", folder).stdout.split("\n")[1].split()[:3]]


@pytest.mark.parametrize("linker", ["ld.lld", "arm-none-eabi-ld"])
def test_firmware_is_divided_between_flash_and_ram(linker, tree, shell, toolchain):
    is_lld = linker == "ld.lld"
    linker, relro = (toolchain.tool(linker), "-z norelro") if is_lld else (linker, "")
    needs(linker)
    root = tree({"a.s": FIRMWARE, "a.ld": SCRIPT})
    shell(
        f"llearn-cc --target=thumbv7m-none-eabi -c a.s && {linker} {relro} -T a.ld a.o -o a", root
    )
    flash, ram = Memory.of((root / "a").read_bytes())
    assert flash == {"code": 432, "constants": 200, "unwind": 24, "other": 8, "data": 20}
    # The script makes room for .tbss, as GNU ld gives it none. lld does, so there it is twice.
    thread_local = 24 if is_lld else 12
    assert ram == {"code": 32, "data": 20, "zeroed": thread_local + 1000 + 64 + 512}


def test_avrs_eeprom_is_neither_flash_nor_ram(tree, shell):
    needs("avr-gcc")
    source = """#include <avr/eeprom.h>
    #include <avr/pgmspace.h>
    char saved[100] EEMEM = {1}, counts[30]; const char copied[20] = {1}, kept[50] PROGMEM = {1};
    int main(void) { return 0; }"""
    root = tree({"a.c": source})
    shell("avr-gcc -Os -mmcu=atmega328p a.c -o a && avr-objcopy -Obinary -R.eeprom a bin", root)
    flash, ram = Memory.of((root / "a").read_bytes())
    assert flash.total() == (root / "bin").stat().st_size
    assert ram == {"data": 20, "zeroed": 30}


def test_a_hosted_program_weighs_what_size_says(small, shell):
    shell("llearn-cc -Oz main.c library.c -o a", small)
    text, data, bss = berkeley_size(shell, small, "a")
    flash, ram = Memory.of((small / "a").read_bytes())
    assert (flash.total(), ram.total()) == (text + data, data + bss)


def test_the_table_of_modules_adds_up(capsys):
    modules = [ModuleChange(f"{n}.c", Pair(100, 100 - n), Pair(50, 50)) for n in range(20)]
    linked = ModuleChange("linked program", Pair(1500, 1400), Pair(1200, 1100))
    printing.say_comparison(Comparison("p", "size", modules, linked=linked))
    lines = capsys.readouterr().out.splitlines()[1:-1]
    rows = [[int(n.replace(",", "")) for n in re.findall(r"  (-?[\d,]+)(?= |$)", s)] for s in lines]
    assert lines[-3].startswith("8 other modules")
    assert [sum(column) for column in zip(*rows[:-1], strict=True)] == rows[-1]
    assert rows[-2:] == [[-500, -410, 200, 100], [1500, 1400, 1200, 1100]]


def test_two_programs_alone_make_a_report(small, shell, toolchain, tmp_path, capsys):
    for level in ("-O2", "-Oz"):
        shell(f"llearn-cc {level} -flto=thin -fuse-ld=lld main.c library.c -o a{level}", small)
    comparison = Comparison("p", "size")
    comparison.add_program((small / "a-O2").read_bytes(), (small / "a-Oz").read_bytes())
    flash = sum(berkeley_size(shell, small, "a-Oz")[:2])
    comparison.baselines = [Baseline("gcc", "-Os", flash - 7, 9), Baseline("cc", "-O", 99999, 9)]
    comparison.frames_before, comparison.frames_after = {"f": 8, "g": 96}, {"_Z1hv": 120, "g": 80}
    printing.say_comparison(comparison)
    write_comparisons([comparison], tmp_path / "page.html", toolchain)
    page = re.sub("<.*?>", "", (tmp_path / "page.html").read_text())
    for report in (capsys.readouterr().out, page):
        assert re.search(r"A stock build beats the policy, by 7 bytes .*: gcc with -Os\.", report)
        assert re.search(r"96 bytes in g before, and 120 bytes in (_Z1hv|h\(\)) after", report)
        assert f"{flash:,}" in report
    described = json.loads(json.dumps(out.plain(printing.described(comparison))))
    assert described["total"]["allocated"]["after"] == flash
    assert described["image"]["total"]["flash"]["after"] == flash
    assert [each["compiler"] for each in described["better_baselines"]] == ["gcc"]
    assert "main" in [function["name"] for function in described["functions"]]


def gcc_project(root, command):
    files = sorted(file.name for file in root.glob("*.c"))
    entries = [{"directory": str(root), "file": f, "command": f"{command} -c {f}"} for f in files]
    (root / "compile_commands.json").write_text(json.dumps(entries))
    return Project.open(root).modules


@pytest.mark.parametrize("driver", ["gcc", "llearn-cc -fuse-ld=lld -Wl,--icf=all"])
def test_each_baseline_is_what_its_flags_build(driver, small, shell, toolchain):
    needs("gcc")
    rows = stock_baselines(gcc_project(small, "gcc -O2"), Linker(driver), toolchain, Jobs(1))
    assert [row.compiler.split()[0] for row in rows] == ["gcc", "gcc", "clang", "clang", "clang"]
    assert ["-flto" in row.flags for row in rows] == [False, True, False, False, True]
    assert "-momit-leaf-frame-pointer" in rows[3].flags
    for row in rows:
        compiler = "gcc" if row.compiler.startswith("gcc") else "llearn-cc"
        flags = "-O2" if row is rows[0] else row.flags
        if driver == "gcc":
            flags += " -Wl,--build-id"
        shell(f"{compiler} {flags} library.c main.c -o a", small)
        text, data, bss = berkeley_size(shell, small, "a")
        assert row.flash == text + data, row
        # size counts the padding that lld adds.
        assert row.ram == data + bss if compiler == "gcc" else data < row.ram < data + 100


def test_without_a_link_baselines_are_sums_of_objects(small, shell, toolchain):
    needs("gcc")
    rows = stock_baselines(gcc_project(small, "gcc -O2 -flto"), None, toolchain, Jobs(1))
    for row, command in zip(rows, ["gcc -O2", "gcc -Os", "llearn-cc -Oz"], strict=False):
        shell(f"{command} -c main.c library.c", small)
        sizes = (berkeley_size(shell, small, name)[:2] for name in ("main.o", "library.o"))
        assert (row.flash, row.ram) == (sum(map(sum, sizes)), None)
    assert len(rows) == 4
    assert not stock_baselines(Project.open(small).modules, Linker("false"), toolchain, Jobs(1))


CORTEX_M4 = "-mcpu=cortex-m4 -mthumb --specs=nano.specs --specs=nosys.specs"


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_cross_gccs_link_serves_every_baseline(is_recorded, small, shell, toolchain):
    needs("arm-none-eabi-gcc")
    gcc = f"arm-none-eabi-gcc {CORTEX_M4}"
    gcc_project(small, f"{gcc} -O2")
    shell(f"{gcc} -O2 -c main.c library.c && ar qc libl.a library.o", small)
    words = [*gcc.split(), "main.o", "-L.", "-ll", "-Wl,-Map=a.map", "-o", "a"]
    link = {"directory": str(small), "output": "a", "arguments": words}
    (small / "compile_commands.links.json").write_text(json.dumps([link]))
    project, linker = choose_link(
        Project.open(small), None if is_recorded else gcc, None, toolchain
    )
    rows = stock_baselines(project.modules, linker, toolchain, Jobs(1))
    assert [row.compiler[:3] for row in rows[:3]] == ["arm", "arm", "cla"]
    assert "-flto" in rows[-1].flags
    assert "--icf=all" in rows[-1].flags
    shell(f"{gcc} {rows[1].flags} main.c library.c -o a", small)
    # The order of the objects can change the padding.
    assert rows[1].flash == pytest.approx(sum(berkeley_size(shell, small, "a")[:2]), abs=8)
    assert not (small / "a.map").exists()
