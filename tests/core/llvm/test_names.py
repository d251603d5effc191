"""Symbols and addresses get the names and places that they have in the source."""

from llearn.blocks.extract.functions import read_binary
from llearn.core.llvm.symbolizer import inline_stacks


def test_short_names_have_no_parameters_or_template_arguments(toolchain):
    text = "`_ZNSt6vectorIiSaIiEE9push_backERKi` and `_ZN12_GLOBAL__N_1lsERSoi`, 1 < 2 > 0"
    assert toolchain.demangle([text], short=True) == {
        text: "`std::vector<…>::push_back` and `operator<<`, 1 < 2 > 0"
    }


def test_an_object_with_an_index_of_address_ranges_has_its_lines(toolchain, tmp_path):
    (tmp_path / "a.c").write_text(
        "static int square(int x) { return x * x; }\nint f(int x) { return square(x); }"
    )
    toolchain.ask(
        "clang",
        "--target=x86_64-linux",
        "-O2",
        "-g",
        "-gdwarf-aranges",
        "-c",
        tmp_path / "a.c",
        "-o",
        tmp_path / "a.o",
    )
    binary = read_binary((tmp_path / "a.o").read_bytes())
    (tmp_path / "a.o").write_bytes(binary.image)
    start = binary.addresses["f"]
    stacks = inline_stacks(tmp_path / "a.o", range(start, start + 5), toolchain)
    assert [("f", 2), ("square", 1)] in [
        [(place.function, place.line) for place in stack] for stack in stacks
    ]
