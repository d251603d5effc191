// Help LLVM's machine outliner choose well on x86-64 and RISC-V.
//
// On x86 it takes every instruction for one byte, and on RISC-V every call for eight, though the
// linker shortens most to four. On neither does it outline a call together with the instructions
// that set up its arguments, as it does on Arm, and on x86 it leaves epilogues alone. The outliner
// asks the target through virtual functions, so we give the target's TargetInstrInfo a copy of its
// virtual table with our answers.

#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/MachineOutliner.h"
#include "llvm/CodeGen/MachineStableHash.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/TargetRegistry.h"

namespace {

using Candidates = std::vector<outliner::Candidate>;
using Outlined = std::optional<std::unique_ptr<outliner::OutlinedFunction>>;

/// A thunk is an outlined sequence that ends in a call, which becomes a jump. This is its kind.
constexpr unsigned Thunk = 100;
/// An entry in .eh_frame, and one in its index.
constexpr unsigned UnwindEntryBytes = 28;

/// The target's own answers.
struct {
  Outlined (*CandidateInfo)(const TargetInstrInfo *, const MachineModuleInfo &, Candidates &,
                            unsigned);
  outliner::InstrType (*Type)(const TargetInstrInfo *, const MachineModuleInfo &,
                              MachineBasicBlock::iterator &, unsigned);
  void (*BuildFrame)(const TargetInstrInfo *, MachineBasicBlock &, MachineFunction &,
                     const outliner::OutlinedFunction &);
  MachineBasicBlock::iterator (*InsertCall)(const TargetInstrInfo *, Module &, MachineBasicBlock &,
                                            MachineBasicBlock::iterator &, MachineFunction &,
                                            outliner::Candidate &);
  bool (*ByDefault)(const TargetInstrInfo *, MachineFunction &);
} StockOutlining;

bool isX86(const MachineFunction &MF) { return MF.getTarget().getTargetTriple().isX86(); }

StringRef opcodeName(const MachineInstr &MI) {
  return MI.getMF()->getSubtarget().getInstrInfo()->getName(MI.getOpcode());
}

/// Whether an instruction reads or writes a register. The targets' own headers are not installed,
/// so registers and opcodes go by name.
bool touches(const MachineInstr &MI, StringRef Name) {
  static thread_local StringMap<MCRegister> Known;
  const TargetRegisterInfo &Registers = *MI.getMF()->getSubtarget().getRegisterInfo();
  auto [Entry, IsNew] = Known.try_emplace(Name);
  for (unsigned Number = 1; IsNew && Number < Registers.getNumRegs(); ++Number)
    if (Registers.getName(Number) == Name)
      Entry->second = Number;
  MCRegister Register = Entry->second;
  return MI.getDesc().hasImplicitUseOfPhysReg(Register) ||
         MI.getDesc().hasImplicitDefOfPhysReg(Register) ||
         any_of(MI.operands(), [&](const MachineOperand &Operand) {
           return Operand.isReg() && Operand.getReg() &&
                  Registers.regsOverlap(Operand.getReg(), Register);
         });
}

bool isOrdinary(const MachineInstr &MI) {
  return !MI.getFlag(MachineInstr::FrameSetup) && !MI.getFlag(MachineInstr::FrameDestroy) &&
         !MI.isCFIInstruction() && !MI.isBundle() && !MI.getPreInstrSymbol() &&
         !MI.getPostInstrSymbol();
}

/// Whether an instruction of x86 undoes the frame, in a function whose frame nothing describes.
bool isPlainEpilogue(const MachineInstr &MI) {
  const MachineFunction &MF = *MI.getMF();
  return isX86(MF) && MI.getFlag(MachineInstr::FrameDestroy) && !MF.needsFrameMoves() &&
         MI.getParent()->isReturnBlock() && !MI.isTerminator() && !MI.isCall();
}

/// Whether a thunk may end in this instruction.
bool isDirectCall(const MachineInstr &MI) {
  if (!is_contained({"CALL64pcrel32", "PseudoCALL"}, opcodeName(MI)) || !isOrdinary(MI))
    return false;
  const MachineOperand &Target = MI.getOperand(0);
  auto *Callee = Target.isGlobal() ? dyn_cast<Function>(Target.getGlobal()) : nullptr;
  if (!Callee)
    return Target.isSymbol();
  // On RISC-V the jump may use t1 or t2, which other conventions keep or pass values in.
  return is_contained({CallingConv::C, CallingConv::Fast}, Callee->getCallingConv()) &&
         !Callee->hasFnAttribute(Attribute::ReturnsTwice) && !Callee->hasExternalWeakLinkage() &&
         (isX86(*MI.getMF()) || !(touches(MI, "X6") || touches(MI, "X7")));
}

unsigned bytesOnX86(const MachineInstr &MI) {
  constexpr uint64_t FormMask = 127; // Form 0 is that of pseudo-instructions.
  if (MI.isCall())
    return 5;
  if (MI.isReturn())
    return 1;
  if (!(MI.getDesc().TSFlags & FormMask))
    return 2;
  MCInst Lowered;
  Lowered.setOpcode(MI.getOpcode());
  for (const MachineOperand &Operand : MI.explicit_operands()) {
    constexpr int64_t LikeAnAddress = 1 << 20;
    if (Operand.isReg())
      Lowered.addOperand(MCOperand::createReg(Operand.getReg()));
    else
      Lowered.addOperand(MCOperand::createImm(Operand.isImm() ? Operand.getImm() : LikeAnAddress));
  }
  const MachineFunction &MF = *MI.getMF();
  const TargetMachine &Machine = MF.getTarget();
  std::unique_ptr<MCCodeEmitter> Emitter(
      Machine.getTarget().createMCCodeEmitter(*Machine.getMCInstrInfo(), MF.getContext()));
  SmallVector<char, 16> Bytes;
  SmallVector<MCFixup, 2> Fixups;
  Emitter->encodeInstruction(Lowered, Bytes, Fixups, MF.getSubtarget());
  // Only the assembly printer gives a small immediate its form of one byte.
  StringRef Name = opcodeName(MI);
  bool HasShortForm = (Name.ends_with("i") || Name.ends_with("i32")) && !Name.contains("8") &&
                      !Name.starts_with("MOV") && !Name.starts_with("TEST") && Bytes.size() > 5;
  const MCOperand *Last = Lowered.size() ? &Lowered.getOperand(Lowered.size() - 1) : nullptr;
  return HasShortForm && Last && Last->isImm() && isInt<8>(Last->getImm()) ? Bytes.size() - 3
                                                                           : Bytes.size();
}

/// An instruction's bytes in the linked program.
unsigned linkedBytes(const TargetInstrInfo &Target, const MachineInstr &MI) {
  if (MI.isMetaInstruction())
    return 0;
  if (isX86(*MI.getMF()))
    return bytesOnX86(MI);
  return std::min(Target.getInstSizeInBytes(MI), MI.isCall() ? 4u : ~0u);
}

Outlined candidateInfo(const TargetInstrInfo *Target, const MachineModuleInfo &Machine,
                       Candidates &Places, unsigned FewestRepeats) {
  bool IsX86 = isX86(*Places[0].getMF()), IsThunk = isDirectCall(Places[0].back());
  // Only a jump leaves the stack as an epilogue expects it.
  if (any_of(Places[0], isPlainEpilogue) && !Places[0].back().isReturn())
    return std::nullopt;
  Outlined Result;
  if (IsThunk) {
    // On RISC-V, the call of the thunk puts the return address in ra before the sequence runs.
    for (const MachineInstr &MI : drop_end(Places[0]))
      if (!MI.isDebugInstr() && (!isOrdinary(MI) || MI.isCall() || (!IsX86 && touches(MI, "X1"))))
        return std::nullopt;
    for (outliner::Candidate &Place : Places)
      Place.CallConstructionID = Thunk;
    Result = std::make_unique<outliner::OutlinedFunction>(Places, 0, 0, Thunk);
  } else {
    Result = StockOutlining.CandidateInfo(Target, Machine, Places, FewestRepeats);
  }
  if (!Result)
    return Result;
  outliner::OutlinedFunction &Function = **Result;
  Function.SequenceSize = 0;
  for (const MachineInstr &MI : Function.Candidates[0])
    Function.SequenceSize += linkedBytes(*Target, MI);
  bool NeedsUnwindEntry = false;
  for (outliner::Candidate &Place : Function.Candidates) {
    Place.setCallInfo(Place.CallConstructionID, IsX86 ? 5 : 4);
    NeedsUnwindEntry |= Place.getMF()->getFunction().needsUnwindTableEntry();
  }
  if (NeedsUnwindEntry)
    Function.FrameOverhead += UnwindEntryBytes;
  return Result;
}

outliner::InstrType instructionType(const TargetInstrInfo *Target, const MachineModuleInfo &Machine,
                                    MachineBasicBlock::iterator &Place, unsigned Flags) {
  const MachineInstr &MI = *Place;
  if (isDirectCall(MI))
    return outliner::InstrType::LegalTerminator;
  if (isX86(*MI.getMF())) {
    // An indirect branch has to land on its marker, and a trap reports its own address.
    bool HasEffects = MI.hasUnmodeledSideEffects() && opcodeName(MI) != "RET64";
    if (opcodeName(MI).starts_with("ENDBR") || HasEffects || MI.isBundle())
      return outliner::InstrType::Illegal;
    if (isPlainEpilogue(MI))
      return outliner::InstrType::Legal;
    // The linker fills in the distance to a symbol, wherever the instruction is.
    bool NamesSymbol = any_of(MI.operands(), std::mem_fn(&MachineOperand::isGlobal));
    if (NamesSymbol && isOrdinary(MI) && !MI.isCall() && !MI.isTerminator() && !touches(MI, "RSP"))
      return outliner::InstrType::Legal;
  }
  return StockOutlining.Type(Target, Machine, Place, Flags);
}

void useOurOutliningHooks(const TargetInstrInfo &Target);

void buildFrame(const TargetInstrInfo *Target, MachineBasicBlock &Body, MachineFunction &MF,
                const outliner::OutlinedFunction &Function) {
  // The calls are made by the new function's subtarget, which no other function need have.
  useOurOutliningHooks(*MF.getSubtarget().getInstrInfo());
  if (Function.FrameConstructionID != Thunk)
    return StockOutlining.BuildFrame(Target, Body, MF, Function);
  unsigned Jump = 0;
  while (Target->getName(Jump) != (isX86(MF) ? "TAILJMPd64" : "PseudoTAIL"))
    ++Jump;
  MachineInstr &Call = Body.back();
  auto Built = BuildMI(&Body, DebugLoc(), Target->get(Jump)).add(Call.getOperand(0));
  for (const MachineOperand &Argument : Call.implicit_operands())
    if (Argument.isReg() && Argument.isUse())
      Built.add(Argument);
  Call.eraseFromParent();
}

MachineBasicBlock::iterator insertCall(const TargetInstrInfo *Target, Module &M,
                                       MachineBasicBlock &Block, MachineBasicBlock::iterator &At,
                                       MachineFunction &Callee, outliner::Candidate &Place) {
  if (Place.CallConstructionID != Thunk)
    return StockOutlining.InsertCall(Target, M, Block, At, Callee, Place);
  const MachineInstr &Call = Place.back();
  unsigned Flags = isX86(Callee) ? 0 : Call.getOperand(0).getTargetFlags();
  auto Built = BuildMI(Block, At, DebugLoc(), Call.getDesc())
                   .addGlobalAddress(&Callee.getFunction(), 0, Flags);
  for (const MachineOperand &Clobbers : Call.operands())
    if (Clobbers.isRegMask())
      Built.add(Clobbers);
  return At = Built.getInstr();
}

bool outlinesByDefault(const TargetInstrInfo *Target, MachineFunction &MF) {
  return MF.getFunction().hasOptSize() || StockOutlining.ByDefault(Target, MF);
}

/// Reports the runs of instructions that the outliner could take from a function, if it is on.
void reportOutlinableCode(MachineFunction &MF, const MachineModuleInfo &Machine) {
  const TargetInstrInfo &Target = *MF.getSubtarget().getInstrInfo();
  if (!MF.getTarget().Options.SupportsDefaultOutlining ||
      !Target.shouldOutlineFromFunctionByDefault(MF) ||
      !Target.isFunctionSafeToOutlineFrom(MF, /*OutlineFromLinkOnceODRs=*/false))
    return;
  constexpr uint64_t HashMask = 0xFFFFFFFFFFF0, MostBytes = 15;
  json::Array Runs, Run;
  for (MachineBasicBlock &Block : MF) {
    unsigned Flags = 0;
    if (!Target.isMBBSafeToOutlineFrom(Block, Flags))
      continue;
    for (auto Place = Block.begin(); Place != Block.end(); ++Place) {
      outliner::InstrType Type = Target.getOutliningType(Machine, Place, Flags);
      bool IsLegal = Type == outliner::Legal || Type == outliner::LegalTerminator;
      uint64_t Hash = IsLegal ? stableHashValue(*Place) & HashMask : 0;
      if (Hash)
        Run.push_back(Hash | std::min<uint64_t>(linkedBytes(Target, *Place), MostBytes));
      bool EndsRun = Type != outliner::Invisible && (!Hash || Place->isCall());
      if (EndsRun || std::next(Place) == Block.end()) {
        if (Run.size() > 1)
          Runs.push_back(std::move(Run));
        Run = {};
      }
    }
  }
  // On Arm, a function that makes no other call has to keep its return address somewhere.
  bool SavesReturn = !MF.getFrameInfo().hasCalls() && !MF.getTarget().getTargetTriple().isRISCV();
  report("outlinable code", {{"function", nameOf(MF.getFunction())},
                             {"call_bytes", isX86(MF) ? 5 : SavesReturn ? 8 : 4},
                             {"runs", std::move(Runs)}});
}

struct ProtectedHooks : TargetInstrInfo {
  using TargetInstrInfo::getOutliningTypeImpl;
};

/// Puts a function in the slot of a virtual function, and keeps the one that was there.
template <typename Method, typename Hook>
void replaceSlot(void **Table, Method Virtual, Hook *Ours, Hook *&Stock) {
  // By the Itanium ABI, a pointer to a virtual function starts with its offset, plus 0 or 1.
  uintptr_t Offset;
  memcpy(&Offset, &Virtual, sizeof Offset);
  Stock = reinterpret_cast<Hook *>(
      std::exchange(Table[Offset / sizeof(void *)], reinterpret_cast<void *>(Ours)));
}

void useOurOutliningHooks(const TargetInstrInfo &Target) {
  constexpr size_t Prefix = 2, MoreSlotsThanAnyTargetHas = 400;
  static void *Copy[Prefix + MoreSlotsThanAnyTargetHas];
  static std::once_flag Copied;
  void **&Table = *reinterpret_cast<void ***>(const_cast<TargetInstrInfo *>(&Target));
  std::call_once(Copied, [&] {
    memcpy(Copy, Table - Prefix, sizeof Copy);
    using Info = TargetInstrInfo;
    auto &Stock = StockOutlining;
    void **Ours = Copy + Prefix;
    replaceSlot(Ours, &Info::getOutliningCandidateInfo, candidateInfo, Stock.CandidateInfo);
    replaceSlot(Ours, &ProtectedHooks::getOutliningTypeImpl, instructionType, Stock.Type);
    replaceSlot(Ours, &Info::buildOutlinedFrame, buildFrame, Stock.BuildFrame);
    replaceSlot(Ours, &Info::insertOutlinedCall, insertCall, Stock.InsertCall);
    replaceSlot(Ours, &Info::shouldOutlineFromFunctionByDefault, outlinesByDefault, Stock.ByDefault);
  });
  Table = Copy + Prefix;
}

bool canOutlineByBytes(const Triple &Target) {
  bool IsX86With64Bits = Target.getArch() == Triple::x86_64 && !Target.isX32();
  return Target.isOSBinFormatELF() && (IsX86With64Bits || Target.isRISCV());
}

/// Has the outliner use our answers for the functions that a policy may change.
void outlineByBytes(Module &M, const TargetMachine &Machine) {
  if (!canOutlineByBytes(Machine.getTargetTriple()) || Machine.getCodeModel() == CodeModel::Large)
    return;
  for (Function &F : M) {
    if (F.isDeclaration())
      continue;
    if (mayRecompile(F))
      useOurOutliningHooks(*Machine.getSubtargetImpl(F)->getInstrInfo());
    else
      F.addFnAttr("nooutline");
  }
}

} // namespace
