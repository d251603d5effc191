"""Predict code that differs from what the index holds by more than the target's name."""

import json

from llearn.backend import predict_rows
from llearn.backend.comback.rows import lines_of, write_lines
from llearn.backend.source.lexer import lex

DOG_SOURCE = """static int
dog_load_cost (rtx slot)
{
  return 2 * dog_slot_bytes (slot) + dog_extra_latency;
}

static int
dog_spill_cost (rtx slot)
{
  return 2 * dog_slot_bytes (slot) + dog_extra_latency;
}
"""


def row(question, **keys):
    return {
        "Idx": 0,
        "Target": "dog",
        "Compiler_Type": "GCC",
        "Template_token": ["<s>", *question.split()],
    } | keys


def predicted(index, row):
    (answer,) = predict_rows([row], index)
    return " ".join(answer["prediction"])


def test_a_completion_uses_the_rows_variables_and_not_the_indexed_ones(index):
    # The index has `int_size_in_bytes (t)` and `MBB.findDebugLoc(I)`, in other functions.
    gcc = """static bool <ISA_LIT>_is_large ( const_tree aggregate , const_tree ) {
        const HOST_WIDE_INT bytes = int_size_in_bytes ("""
    llvm = """void <ISA_LIT>InstrInfo :: pad ( MachineBasicBlock & Block , MachineBasicBlock :: iterator Where ) const {
        DebugLoc Loc = Block ."""
    assert predicted(index, row(gcc)) == "aggregate ) ;"
    assert predicted(index, row(llvm, Compiler_Type="LLVM")) == "findDebugLoc ( Where ) ;"


def test_a_name_that_only_the_file_has_needs_context(llearn, index_file, gcc_backend, tmp_path):
    (gcc_backend / "dog.cc").write_text(DOG_SOURCE)
    given = "<ISA_LIT>_spill_cost ( rtx slot ) { return <NUM_LIT> * <ISA_LIT>_slot_bytes ( slot ) +"
    question = row(f"static int {given}", File="dog", Func="dog_spill_cost")
    truth = "<ISA_LIT>_extra_latency ;"
    rows, answers = tmp_path / "rows", tmp_path / "answers"
    write_lines(rows, lines_of([question | {"ground_truth": truth.split()}]))

    def score(*options):
        llearn("backend", "predict", rows, "--index", index_file, "-o", answers, *options)
        result = json.loads(llearn("backend", "eval", rows, answers, "--json").stdout)
        return result["setting"], result["scores"][0]["exact_match"]["value"]

    assert score() == ("row only", 0)
    assert score("--context", gcc_backend) == ("file context", 100)


def test_a_generated_function_takes_the_rows_name_and_values(index):
    values = ["Toy", "Toy", '"no place for it"', "Toy::ADDri", "Toy::ZERO", "7"]
    description = ["Put", "a", "noop", "into", "the", "instruction", "stream"]
    question = {
        "Idx": 0,
        "Target": "Toy",
        "Compiler_Type": "LLVM",
        "natrual_language": description,
        "TS_V_token": values,
    }
    expected = """void ToyInstrInfo::insertNoop(MachineBasicBlock &MBB, MachineBasicBlock::iterator I) const {
      DebugLoc DL = MBB.findDebugLoc(I);
      assert(I != MBB.end() && "no place for it");
      BuildMI(MBB, I, DL, get(Toy::ADDri), Toy::ZERO).addImm(7);
    }"""
    assert predicted(index, question) == " ".join(lex(expected).tokens)


def test_the_answer_in_a_row_is_not_read(index):
    question = row("return")
    planted = question | {"ground_truth": ["planted_answer", ";"], "Length": 3}
    assert predicted(index, planted) == predicted(index, question) != "planted_answer ;"
