import json
import shutil
import subprocess

import pytest

# The least that llc accepts as a target. In place of code, it lists each function and its calls.
SKETCH = {
    "CMakeLists.txt": """set(LLVM_TARGET_DEFINITIONS Sketch.td)
tablegen(LLVM SketchGenRegisterInfo.inc -gen-register-info)
""",
    "Sketch.td": """include "llvm/Target/Target.td"
let Namespace = "Sketch" in { def R0 : Register<"r0">; def R1 : Register<"r1">; }
def GPR : RegisterClass<"Sketch", [i32], 32, (add R0, R1)>;
defm : RemapAllTargetPseudoPointerOperands<GPR>;
def SketchInstrInfo : InstrInfo;
def Sketch : Target { let InstructionSet = SketchInstrInfo; }
""",
    "SketchTargetMachine.cpp": r"""// The licence of its authors.
#include "llvm/CodeGen/TargetLoweringObjectFileImpl.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/TargetMachine.h"
#define GET_REGINFO_ENUM
#include "SketchGenRegisterInfo.inc"
using namespace llvm;

static cl::opt<std::string> Mnemonic("call-mnemonic", cl::init("call"));

struct SketchPrinter : FunctionPass {
  static inline char ID;
  raw_ostream &OS;
  SketchPrinter(raw_ostream &OS) : FunctionPass(ID), OS(OS) {}
  bool runOnFunction(Function &F) override {
    OS << F.getName() << ": ; Sketch has " << Sketch::NUM_TARGET_REGS - 1 << " registers\n";
    for (Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallInst>(&I))
        OS << Mnemonic << " " << Call->getCalledFunction()->getName() << "\n";
    return false;
  }
};

struct SketchTargetMachine : TargetMachine {
  mutable TargetLoweringObjectFileELF Lowering;
  SketchTargetMachine(const Target &T, const Triple &TT, StringRef CPU, StringRef FS,
                      const TargetOptions &Options, std::optional<Reloc::Model>,
                      std::optional<CodeModel::Model>, CodeGenOptLevel, bool)
      : TargetMachine(T, "e-p:32:32", TT, CPU, FS, Options) {
    AsmInfo = std::make_unique<MCAsmInfo>();
  }
  TargetLoweringObjectFile *getObjFileLowering() const override { return &Lowering; }
  bool addPassesToEmitFile(PassManagerBase &PM, raw_pwrite_stream &OS, raw_pwrite_stream *,
                           CodeGenFileType, bool, MachineModuleInfoWrapperPass *) override {
    PM.add(new SketchPrinter(OS));
    return false;
  }
};

static Target TheSketchTarget;
extern "C" void LLVMInitializeSketchTargetInfo() {
  RegisterTarget<Triple::UnknownArch> X(TheSketchTarget, "sketch", "A sketch", "Sketch");
}
extern "C" void LLVMInitializeSketchTarget() {
  RegisterTargetMachine<SketchTargetMachine> X(TheSketchTarget);
}
""",
}


@pytest.mark.slow
@pytest.mark.skipif(
    not (shutil.which("cmake") and shutil.which("make")), reason="CMake or make is not installed"
)
def test_a_fork_is_renamed_built_and_run_by_stock_llc(llearn, tree, snapshot, tmp_path):
    parent, folder = tree(SKETCH, "Sketch"), tmp_path / "a töy"
    before = snapshot(parent)
    fork = json.loads(
        llearn("backend", "new", "Toy", "--from", parent, "-o", folder, "--json").stdout
    )
    assert "-march=toy" in fork["llc"]
    ir = "declare void @g()\ndefine void @f() {\ncall void @g()\nret void\n}"
    listing = subprocess.check_output([*fork["llc"], "-toy-call-mnemonic=jal"], input=ir, text=True)
    assert listing == "f: ; Toy has 2 registers\njal g\n"
    source = (folder / "ToyTargetMachine.cpp").read_text()
    assert source.startswith("// The licence of its authors.")
    assert "Sketch" not in source + (folder / "Toy.td").read_text()
    assert snapshot(parent) == before


def test_new_overwrites_nothing(llearn, index_file, tmp_path):
    (tmp_path / "mine").touch()
    new = ("backend", "new", "--from=Alpha", "--index", index_file, "-o")
    assert "not be overwritten" in llearn(*new, tmp_path, "Toy", status=2).stderr
    assert "cannot name" in llearn(*new, tmp_path / "a", "a;b", status=2).stderr
    assert "already" in llearn(*new, tmp_path / "a", "X86", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
