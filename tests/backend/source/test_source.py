import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.backend.source.formatting import format_tokens
from llearn.backend.source.lexer import lex, lex_file
from llearn.backend.source.masking import masker_for, statement_ends
from llearn.backend.source.outline import outline

SCRAPS = st.sampled_from(
    [
        *"(){}[]<>;:,=~\"'\n#",
        "::",
        "class A",
        "namespace",
        "operator",
        "f",
        "/*",
        "*/",
        "//",
        "public",
        "A_B",
        "#if 0\n",
        "#else\n",
        'R"(',
        "template",
        "enum",
    ]
)


def functions(text):
    return [(f.owner, f.name) for f in outline(lex_file(text)).functions if f.defined]


def test_comments_and_directives_are_no_tokens():
    text = '#define A "/*" \\\n  1\nx->y /* { */ <<= 0x1\'0p-2f; // }\nR"(a")" \'"\''
    assert lex(text).tokens == ["x", "->", "y", "<<=", "0x1'0p-2f", ";", 'R"(a")"', "'\"'"]


def test_functions_are_found_among_macros_and_initialisers():
    text = """
    INITIALIZE_PASS(A, "a", "b", false, false)
    namespace llvm { namespace {
    class LLVM_ABI A final : public B<A, C<int>>, D {
      int X{1};
      A() : X{2}, Y(3) {}
      bool operator()(int) const { return true; }
      std::function<void(int)> get() override { auto L = [] { return 1; }; }
    }; } }
    static const int Table[] = {f(1)};
    extern "C" void LLVMInitializeA() {}
    template <typename T> A<T>::~A() {}
    #if OLD
    int twice(int) {
    #else
    int twice(long) {
    #endif
    }"""
    methods = [("A", "A"), ("A", "operator()"), ("A", "get")]
    assert functions(text) == [*methods, ("", "LLVMInitializeA"), ("A", "~A"), ("", "twice")]
    assert outline(lex_file(text)).classes[0].bases == ("B", "D")


@given(st.lists(SCRAPS, max_size=30).map(" ".join))
def test_any_text_has_an_outline(text):
    found = outline(source := lex_file(text))
    assert all(
        source.text.startswith(t, at) for t, at in zip(source.tokens, source.starts, strict=False)
    )
    assert all(
        f.first <= f.opening < f.body < f.stop <= len(source.tokens) for f in found.functions
    )


def test_masks_and_values():
    tokens = lex(
        "TheToy32Target(toy32, Toy::R1, ToyISD::RET, Triple::toy, 'c', \"Toy\", 1u, MVT::i8)"
    ).tokens
    masked = "The<ISA_LIT>32Target ( toy32 , <STR_LIT> , <STR_LIT> , Triple :: toy , 'c' , <STR_LIT> , <NUM_LIT> , <STR_LIT> )"
    assert " ".join(masker_for("Toy").mask(tokens)[0]) == masked
    assert masker_for("Toy").values_of(tokens) == [
        "Toy",
        "Toy::R1",
        "ToyISD::RET",
        '"Toy"',
        "1u",
        "MVT::i8",
    ]


@pytest.mark.parametrize(
    ("target", "word", "masked"),
    [
        ("VE", "VECTOR_MOVE", "VECTOR_MOVE"),
        ("sh", "sh_push", "<ISA_LIT>_push"),
        ("PowerPC", "PPCII", "<ISA_LIT>II"),
    ],
)
def test_a_short_name_is_not_found_in_other_words(target, word, masked):
    assert masker_for(target)[word] == masked


def test_a_statement_ends_at_a_cases_colon_and_no_other():
    assert statement_ends(lex("case A::B: x = y ? 1 : 2; } else {").tokens) == [5, 13, 16]


@pytest.mark.parametrize(
    "code",
    [
        "const auto *C = dyn_cast<ConstantSDNode>(Op.getOperand(0));",
        "if (!MI->isCall() && Size < -8) {",
        "for (MachineInstr &MI : *MBB) {",
        "case ISD::ADD:",
    ],
)
def test_tokens_are_spaced_as_llvm_does(code):
    assert format_tokens(lex(code).tokens) == code
