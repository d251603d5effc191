// What a function's allocated code costs, by the formula that LLVM's learned advisors train on.

#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

namespace {

struct Costs {
  double Score = 0;  // LLVM's: what all copies and memory traffic cost in one call.
  double Spills = 0; // The part of it that is copies and spill slots.
  unsigned SpillCount = 0;
};

Costs costsOf(const MachineFunction &MF, const MachineBlockFrequencyInfo &Frequencies,
              bool IsFinal) {
  const TargetInstrInfo &Info = *MF.getSubtarget().getInstrInfo();
  Costs Total;
  for (const MachineBasicBlock &Block : MF) {
    double Frequency = Frequencies.getBlockFreqRelativeToEntryBlock(&Block);
    for (const MachineInstr &MI : Block) {
      if (MI.isDebugInstr() || MI.isKill() || MI.isInlineAsm())
        continue;
      bool IsCopy = MI.isCopy() || (IsFinal && Info.isCopyInstr(MI));
      bool IsSpill =
          any_of(MI.memoperands(),
                 [&](const MachineMemOperand *Access) {
                   auto *Slot =
                       dyn_cast_if_present<FixedStackPseudoSourceValue>(Access->getPseudoValue());
                   return Slot && MF.getFrameInfo().isSpillSlotObjectIndex(Slot->getFrameIndex());
                 }) &&
          !MI.getFlag(MachineInstr::FrameSetup) && !MI.getFlag(MachineInstr::FrameDestroy);
      double Cost = 4 * MI.mayLoad() + MI.mayStore();
      // With physical registers, LLVM no longer knows that a constant can be made again.
      if (IsCopy || (IsFinal && MI.isMoveImmediate()))
        Cost = 0.2;
      else if (!(IsFinal && IsSpill) && Info.isReMaterializable(MI))
        Cost = MI.getDesc().isAsCheapAsAMove() ? 0.2 : 1;
      Total.Score += Frequency * Cost;
      if (IsCopy || IsSpill)
        Total.Spills += Frequency * Cost;
      Total.SpillCount += IsSpill;
    }
  }
  return Total;
}

/// Runs straight after allocation, for LLVM's reward, or on the final code, for the report.
template <bool IsFinal> struct ScorePass final : MachineFunctionPass {
  static inline char ID;
  ScorePass() : MachineFunctionPass(ID) {}

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    Usage.addRequired<MachineBlockFrequencyInfoWrapperPass>();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    Costs Found =
        costsOf(MF, getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI(), IsFinal);
    const Function &F = MF.getFunction();
    ModuleState &State = stateOf(MF);
    if (!IsFinal) {
      if (State.Log)
        State.Log->reward(&F, Found.Score);
      return false;
    }
    if (State.Plan["report_outlinable"])
      reportOutlinableCode(MF, getAnalysis<MachineModuleInfoWrapperPass>().getMMI());
    auto Calls = F.getEntryCount();
    report("cost", {{"function", nameOf(F)},
                    {"trial", State.Trial ? json::Value(*State.Trial) : nullptr},
                    {"score", Found.Score},
                    {"spill_cost", Found.Spills},
                    {"spills", Found.SpillCount},
                    {"frame", MF.getFrameInfo().getStackSize()},
                    {"is_recursive", State.Recursive.contains(F.getName())},
                    {"calls", Calls ? json::Value(Calls->getCount()) : nullptr}});
    if (State.Trial)
      _exit(0);
    return false;
  }
};

RegisterPass<ScorePass<false>> Reward("llearn-reward", "Score the register allocation");
RegisterPass<ScorePass<true>> Final("llearn-score", "Score the final code");

} // namespace
