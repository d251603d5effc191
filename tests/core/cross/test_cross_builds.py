"""clang compiles a cross GCC's database for that GCC's CPU, ABI and C library."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from llearn.core import Project
from llearn.core.cross.installed import installed_compiler
from llearn.core.cross.link import gnu_ld_arguments, lld_arguments
from llearn.core.errors import UserError
from llearn.core.llvm.compiler import Action, compile_module
from llearn.core.project.languages import LLVM_LANGUAGES

M4 = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb"
RV32 = "riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32 --specs=picolibc.specs"
AVR = "avr-gcc -mmcu=atmega328p"
COMPILERS = [
    M4,
    f"{M4} --specs=nano.specs -mfloat-abi=hard -mfpu=auto",
    f"{M4} -fno-short-enums -fsigned-char -fshort-wchar -fsingle-precision-constant",
    "arm-none-eabi-gcc",
    "arm-none-eabi-gcc -march=armv7e-m+fp.dp -mfloat-abi=softfp",
    "arm-none-eabi-gcc -mcpu=cortex-m33+nodsp",
    RV32,
    "riscv64-unknown-elf-gcc --specs=picolibc.specs",
    AVR,
    "aarch64-linux-gnu-gcc",
    "arm-linux-gnueabihf-gcc",
]
TYPES = "char wchar_t wint_t size_t int32_t uint32_t int_fast8_t uint_fast16_t int_least32_t FILE"
MACROS = (
    "__ARM_ARCH __thumb__ __ARM_PCS_VFP __ARM_NEON __ARM_FEATURE_DSP __SOFTFP__ __PIE__ __riscv_xlen"
    " __riscv_flen __riscv_atomic __AVR_ARCH__ __STDC_VERSION__ _NANO_FORMATTED_IO"
)
# Each array's size is one fact about the ABI.
FACTS = "\n".join([
    "#include <stdint.h>\n#include <stddef.h>\n#include <stdio.h>\n#include <limits.h>",
    "#ifdef __AVR__\n#define wint_t int\n#else\n#include <wchar.h>\n#endif",
    "#define KIND(x) _Generic(x, int: 1, unsigned: 2, long: 3, unsigned long: 4, default: 5)",
    "#define FACT(name, value) char fact_##name[1 + (value)] = {1};",
    "enum small { A }; FACT(enum, sizeof(enum small)) FACT(sign, CHAR_MIN < 0)",
    "FACT(constant, sizeof 1.0) FACT(suffix, KIND(UINT32_C(1))) FACT(most, KIND(INT32_MAX))",
    *(f"FACT(size_{t}, sizeof({t})) FACT(kind_{t}, KIND(*({t} *)0))" for t in TYPES.split()),
    *(f"#ifdef {m}\nFACT({m}, ({m} + 0) % 97)\n#endif" for m in MACROS.split()),
    "#if __ARM_FP & 8\nFACT(double_precision, 1)\n#endif\n",
])  # fmt: skip


@pytest.fixture
def compiled(tree, toolchain, tmp_path_factory):
    def compile_with(command, source, name="a.c", flags=(), **files):
        entry = {"directory": ".", "file": name, "command": f"{command} -c {name}"}
        root = tree({name: source, "compile_commands.json": [entry], **files})
        (module,) = Project.open(root, flags=flags)
        return compile_module(module, toolchain, Action("test"), tmp_path_factory.mktemp("out"))

    return compile_with


def symbols(toolchain, file):
    listing = toolchain.ask("llvm-nm", "-P", "--defined-only", file).splitlines()
    return {name: int(size, 16) for name, _, _, size in map(str.split, listing) if size != "0"}


def gccs_object(command, module):
    subprocess.run([*shlex.split(command), "-c", module.path], cwd=module.root, check=True)
    return module.root / "a.o"


@pytest.mark.parametrize("command", COMPILERS)
def test_the_abi_is_that_of_the_gcc(compiled, toolchain, command):
    ours = compiled(command, FACTS)
    assert (ours.failure, ours.module.repairs, ours.includes) == (None, (), ())
    theirs = symbols(toolchain, gccs_object(command, ours.module))
    assert symbols(toolchain, ours.output) == {n: s for n, s in theirs.items() if "fact_" in n}


def test_cxx_has_gccs_library_and_its_mangled_names(compiled, toolchain):
    command = "arm-none-eabi-g++ -mcpu=cortex-m4 -Os -fno-exceptions"
    source = (
        "#include <array>\n#include <cstdint>\n#include <cmath>\nvoid f(std::array<uint32_t, 2>) {}"
    )
    ours = compiled(command, source, "a.cpp")
    assert ours.failure is None
    assert list(symbols(toolchain, ours.output)) == ["_Z1fSt5arrayImLj2EE"]
    assert "_Z1fSt5arrayImLj2EE" in symbols(toolchain, gccs_object(command, ours.module))


@pytest.mark.parametrize("command", [M4, RV32, "aarch64-linux-gnu-gcc"])
def test_each_standard_header_compiles(compiled, command):
    names = "stdatomic assert ctype errno float inttypes math setjmp stdarg stdlib string time"
    assert compiled(command, "".join(f"#include <{n}.h>\n" for n in names.split())).failure is None


def test_avr_data_stays_in_flash_and_delays_need_no_builtin(compiled, toolchain):
    source = """#include <avr/pgmspace.h>
        #include <avr/interrupt.h>
        #include <util/delay.h>
        const char text[] PROGMEM = "abc";
        ISR(TIMER0_OVF_vect) { PORTB = pgm_read_byte(text + PINB); _delay_ms(1); }"""
    ours = compiled(f"{AVR} -Os -DF_CPU=16000000UL", source)
    assert ours.failure is None
    assert re.search(
        r"\.progmem\.data\s+0+4 text", toolchain.ask("llvm-objdump", "-t", ours.output)
    )
    assert "builtin" not in toolchain.ask("llvm-nm", ours.output)


@pytest.mark.parametrize(
    ("command", "dropped"),
    [
        (f"{M4} -Wa,-a,-ad,-alms=a.lst -fstack-usage -Wlogical-op -Werror -mgeneral-regs-only", ""),
        (M4, "-mthumb-interwork -mslow-flash-data -fno-tree-loop-distribute-patterns -gstabs"),
        (RV32, "-misa-spec=2.2 -fstrict-volatile-bitfields -malign-data=natural"),
        (f"{RV32} -msave-restore -mstrict-align -msmall-data-limit=8 -mcmodel=medany", ""),
        (f"{AVR} -fpack-struct -fshort-enums -mrelax -Wa,-adhlns=a.lst", "-mcall-prologues"),
    ],
)
def test_gccs_own_flags_fail_no_file(compiled, command, dropped):
    ours = compiled(f"{command} {dropped}", "int f(int x) { return x + 1; }")
    assert ours.failure is None
    assert ours.module.repairs == tuple(f"drop {flag}" for flag in dropped.split())


def test_a_missing_compiler_is_a_failure_unless_the_user_names_the_target(compiled):
    failure = compiled("arm-absent-eabi-gcc", "").failure
    assert failure.reason == "missing compiler"
    assert "arm-absent-eabi-gcc is not installed" in failure.message
    assert compiled("arm-absent-eabi-gcc", "", flags=["--target=arm-none-eabi"]).failure is None


def test_a_flag_that_the_gcc_rejects_is_a_failure_in_its_words(compiled):
    assert "cortex-m99" in compiled("arm-none-eabi-gcc -mcpu=cortex-m99", "").failure.message


@pytest.mark.parametrize("name", ["mine.specs", "./mine.specs", "./nano.specs"])
def test_the_projects_specs_are_not_read(compiled, name):
    files = dict.fromkeys(["mine.specs", "nano.specs"], "*cpp:\n-DREAD\n")
    ours = compiled(f"{M4} -specs={name}", "#ifdef READ\n#error\n#endif", **files)
    assert (ours.failure, ours.module.repairs) == (None, (f"drop -specs={name}",))


def test_a_sysroot_in_the_database_opens_no_folder_outside(compiled, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "usr/include").mkdir(parents=True)
    (outside / "usr/include/private.h").touch()
    command, source = f"aarch64-linux-gnu-gcc --sysroot={outside}", "#include <private.h>"
    assert compiled(command, source).failure.reason == "outside the project"
    assert compiled(command, source, flags=[f"--sysroot={outside}"]).failure is None


def test_a_toolchain_outside_the_system_folders_works(compiled, tmp_path_factory, monkeypatch):
    prefix = tmp_path_factory.mktemp("toolchain")
    (prefix / "bin").mkdir()
    shutil.copy(shutil.which("avr-gcc"), prefix / "bin")
    for part in ("lib/gcc/avr", "lib/avr"):
        others = shutil.ignore_patterns("*.a", "*.o", "cc1plus", "lto1")
        shutil.copytree(Path("/usr", part), prefix / part, ignore=others)
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=":")
    ours = compiled(AVR, "#include <avr/io.h>")
    assert (ours.failure, ours.includes) == (None, ())
    assert f"{prefix}/lib/avr/include/avr/io.h" in ours.system_headers


def test_debians_cross_headers_can_be_read(compiled):
    ours = compiled("cc", "#include <stdio.h>", flags=["--target=aarch64-linux-gnu"])
    assert (ours.failure, ours.includes) == (None, ())
    assert any("aarch64-linux-gnu/include/stdio.h" in file for file in ours.system_headers)


@pytest.mark.parametrize("optimises", [False, True])
@pytest.mark.parametrize(
    "target",
    [
        "--target=aarch64-linux-gnu",
        "--target=arm-none-eabi -mcpu=cortex-m4 -mfloat-abi=hard",
        "--target=riscv32-none-elf -march=rv32imfc -mabi=ilp32f",
    ],
)
def test_bitcode_keeps_its_own_target(tree, toolchain, tmp_path, target, optimises):
    root = tree({"a.c": "float f(float x, float y) { return x * y; }"})
    clang = ("clang", "--no-default-config", *target.split(), "-O2", "-c", root / "a.c")
    toolchain.ask(*clang, "-emit-llvm", "-o", root / "a.bc")
    toolchain.ask(*clang, "-o", root / "a.o")
    (module,) = Project.open(root / "a.bc", flags=["-O2"], languages=LLVM_LANGUAGES)
    ours = compile_module(module, toolchain, Action("test", optimises=optimises), tmp_path)
    assert ours.failure is None
    ours, theirs = (
        toolchain.ask("llvm-objdump", "-s", "-j.text", f) for f in (ours.output, root / "a.o")
    )
    assert ours.partition("file format")[2] == theirs.partition("file format")[2]


HELLO = """#include <stdio.h>
#include <stdlib.h>
#include <math.h>
volatile long long big = 1000000000000; volatile double two = 2;
int main(void) { printf("%d %d\\n", (int)(big / 999999999), (int)(100 * sqrt(two))); exit(0); }
"""
# With a way to print and the emulator for it.
RUNNABLE = {
    "arm-none-eabi-gcc -mcpu=cortex-a7 -mthumb --specs=nano.specs --specs=rdimon.specs": "qemu-arm",
    "aarch64-linux-gnu-gcc": "qemu-aarch64 -L /usr/aarch64-linux-gnu",
    "aarch64-linux-gnu-gcc -static": "qemu-aarch64",
    "arm-linux-gnueabihf-gcc -no-pie": "qemu-arm -L /usr/arm-linux-gnueabihf",
    f"{M4} --specs=nosys.specs": None,
    f"{RV32} --oslib=semihost": None,
    AVR: None,
}


@pytest.mark.parametrize(
    ("command", "translate"),
    [
        *((command, gnu_ld_arguments) for command in RUNNABLE),
        *((command, lld_arguments) for command in RUNNABLE if command != AVR),
    ],
)
def test_clang_links_with_the_gccs_libraries(compiled, toolchain, tmp_path, command, translate):
    name, *flags = command.split()
    gcc = installed_compiler(Path(shutil.which(name)))
    words = [*flags, str(compiled(command, HELLO).output), "-lm", "-Wl,--gc-sections"]
    subprocess.run([name, *words, "-o", tmp_path / "theirs"], check=True)
    arguments = translate(gcc, [*words, "-o", str(tmp_path / "ours")])
    toolchain.ask("clang", *toolchain.host_flags, *arguments)
    ours, theirs = (symbols(toolchain, tmp_path / file) for file in ("ours", "theirs"))
    # A function's size tells one multilib from another.
    assert [ours.get(f) for f in ("printf", "sqrt")] == [theirs.get(f) for f in ("printf", "sqrt")]
    if emulator := RUNNABLE[command]:
        assert subprocess.check_output([*emulator.split(), tmp_path / "ours"]) == b"1000 141\n"


def test_lld_leaves_room_for_picolibcs_thread_local_data(compiled, toolchain, tmp_path):
    source = "#include <errno.h>\n__thread long long t = 7;\nint main(void) { return errno + t; }"
    name, *flags = RV32.split()
    words = [*flags, str(compiled(RV32, source).output), "-o", str(tmp_path / "program")]
    toolchain.ask("clang", *lld_arguments(installed_compiler(Path(shutil.which(name))), words))
    listing = toolchain.ask("llvm-objdump", "-h", tmp_path / "program")
    rows = re.findall(r"\.(\w+) +(\w{8}) (\w{8}) (\w{8})", listing)
    size, ram, flash = ({row[0]: int(row[n], 16) for row in rows} for n in (1, 2, 3))
    assert ram["tdata"] - ram["data"] == flash["tdata"] - flash["data"]
    assert ram["bss"] >= ram["tbss"] + size["tbss"] > ram["tbss"]


@pytest.mark.parametrize(
    ("name", "flag", "cause"),
    [("arm-none-eabi-gcc", "-specs=mine.specs", "own specs"), ("avr-gcc", "-flto", "scripts")],
)
def test_a_link_that_lld_cannot_take_over_is_refused(name, flag, cause):
    gcc = installed_compiler(Path(shutil.which(name)))
    with pytest.raises(UserError, match=cause):
        lld_arguments(gcc, [flag, "a.o"])
