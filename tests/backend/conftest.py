"""Small backends that compile against the installed LLVM, and three for GCC."""

import pytest

from llearn.backend import Index, build_index

DESCRIPTION = """include "llvm/Target/Target.td"
class NAMEReg<string n> : Register<n> { let Namespace = "NAME"; }
def R0 : NAMEReg<"r0">;
def STACK : NAMEReg<"sp">;
def GPR : RegisterClass<"NAME", [i32], 32, (add R0, STACK)>;
def MOVE : Instruction {
  let Namespace = "NAME";
  let OutOperandList = (outs GPR:$to);
  let InOperandList = (ins GPR:$from);
}
defm : RemapAllTargetPseudoPointerOperands<GPR>;
def NAMEInstrInfo : InstrInfo;
def NAME : Target { let InstructionSet = NAMEInstrInfo; }
"""
BUILD = """set(LLVM_TARGET_DEFINITIONS NAME.td)
tablegen(LLVM NAMEGenInstrInfo.inc -gen-instr-info)
tablegen(LLVM NAMEGenRegisterInfo.inc -gen-register-info)
"""
HEADER = """#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#define GET_INSTRINFO_ENUM
#include "NAMEGenInstrInfo.inc"
#define GET_REGINFO_ENUM
#include "NAMEGenRegisterInfo.inc"

namespace llvm {
class NAMEInstrInfo : public TargetInstrInfo {
public:
  DECLARATIONS

private:
  void countCopy() const;
  unsigned Copies;
};

class NAMEFrameLowering final : public TargetFrameLowering {
  void emitPrologue(MachineFunction &, MachineBasicBlock &) const override {}
  void emitEpilogue(MachineFunction &, MachineBasicBlock &) const override {}
  FRAME
};
}
"""
HOOKS = {
    "copyPhysReg": """(MachineBasicBlock &MBB, MachineBasicBlock::iterator I,
    const DebugLoc &DL, Register To, Register From, bool Kill, bool, bool) const {
  noteOnlyNAMEHas(To);
  countCopy();
  BuildMI(MBB, I, DL, get(NAME::MOVE), To).addReg(From, getKillRegState(Kill));
}""",
    "insertNoop": """(MachineBasicBlock &MBB, MachineBasicBlock::iterator I) const {
  DebugLoc DL = MBB.findDebugLoc(I);
  assert(I != MBB.end() && "NAME needs an instruction");
  BuildMI(MBB, I, DL, get(NAME::MOVE), NAME::STACK).addImm(0);
}""",
}
FRAME = "bool hasFPImpl(const MachineFunction &MF) const override { return true; }"
TARGET_DEF = """#define HOOK_PREFIX "TARGET_"
DEFHOOK
(return_in_memory,
 "Say whether a value of @var{type} is returned in memory.  More\\n\\
follows.",
 bool, (const_tree type, const_tree fntype),
 default_return_in_memory)
#undef HOOK_PREFIX
#define HOOK_PREFIX "TARGET_ASM_"
DEFHOOK
(file_start, "Write what starts an assembler file.", void, (void), default_file_start)
"""
GCC_HOOK = """static bool
NAME_return_in_memory (const_tree t, const_tree)
{
  const HOST_WIDE_INT size = int_size_in_bytes (t);
  return size == -1 || size > 2 * UNITS_PER_WORD;
}
\f
#define TARGET_RETURN_IN_MEMORY \\
  NAME_return_in_memory
"""
GCC_REST = "#define TARGET_ASM_FILE_START default_file_start\nstruct gcc_target targetm = TARGET_INITIALIZER;\n"


def write_backend(folder, name, hooks=tuple(HOOKS), frame=FRAME, **names):
    declared = [f"void {hook}{HOOKS[hook].partition(' {')[0]} override;" for hook in hooks]
    source = '#include "NAMEInstrInfo.h"\nusing namespace llvm;\n\nvoid NAMEInstrInfo::countCopy() const {}\n'
    files = {
        "NAME.td": DESCRIPTION,
        "CMakeLists.txt": BUILD,
        "NAMETargetMachine.cpp": "",
        "NAMEInstrInfo.h": HEADER.replace("DECLARATIONS", "\n  ".join(declared)).replace(
            "FRAME", frame
        ),
        "NAMEInstrInfo.cpp": source
        + "".join(f"\nvoid NAMEInstrInfo::{h}{HOOKS[h]}\n" for h in hooks),
    }
    (folder / name).mkdir(parents=True)
    for path, text in files.items():
        for old, new in ({"NAME": name, "MOVE": "MOVrr", "STACK": "SP"} | names).items():
            text = text.replace(old, new)
        (folder / name / path.replace("NAME", name)).write_text(text)
    return folder / name


def write_gcc_backend(folder, name, hook=GCC_HOOK):
    (folder / name).mkdir(parents=True)
    (folder / name / f"{name}.md").touch()
    (folder / name / f"{name}.cc").write_text((hook + GCC_REST).replace("NAME", name))
    return folder / name


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    root = tmp_path_factory.mktemp("the trées")
    for name in ("Alpha", "Beta", "Gamma"):
        write_backend(root / "llvm", name)
    for name in ("ant", "bee", "cow"):
        write_gcc_backend(root / "gcc/config", name)
    (root / "gcc/target.def").write_text(TARGET_DEF)
    return root


@pytest.fixture(scope="session")
def index_file(trees, tmp_path_factory):
    return build_index([trees], tmp_path_factory.mktemp("index") / "index").index


@pytest.fixture(scope="session")
def index(index_file):
    return Index.load(index_file)


@pytest.fixture
def backend(tmp_path):
    """Write a backend that the index lacks."""
    return lambda name="Toy", **options: write_backend(tmp_path, name, **options)


@pytest.fixture
def gcc_backend(tmp_path):
    return write_gcc_backend(tmp_path, "dog", hook="")
