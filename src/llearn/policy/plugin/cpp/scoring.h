// Which recipe a function is allocated with, what its code costs, and trials of other recipes.

#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include <sys/wait.h>
#include <unistd.h>

namespace {

StringMap<Node> ChosenRecipes;
Node Recipe;
int Trial = -1;

Node recipeOf(const Function &F) {
  if (!Plan || !mayReallocate(F))
    return {};
  if (Node Own = Plan["allocate"][F.getName()])
    return Own;
  Node Chosen = ChosenRecipes.lookup(F.getName());
  return Chosen ? Chosen : Plan["allocate"]["*"];
}

/// Sets `Recipe`. Each of the plan's trials gets a process, which ends when it has been scored.
void beginAllocation(const MachineFunction &MF) {
  static const Function *Begun;
  if (std::exchange(Begun, &MF.getFunction()) == &MF.getFunction())
    return;
  Node Trials = Plan["trials"][MF.getName()];
  if (Trials && !mayReallocate(MF.getFunction()))
    Trials = {};
  for (Trial = 0; Trial < int(Trials.size()); ++Trial) {
    Recipe = Trials.at(Trial);
    pid_t Child = fork();
    if (Child == 0)
      return;
    waitpid(Child, nullptr, 0);
  }
  Trial = -1;
  Recipe = recipeOf(MF.getFunction());
}

/// The part of the plan that acts on optimised IR.
void prepareAllocation(Module &M) {
  if (!Plan)
    return;
  // A frame pointer can double a small frame.
  StringSet<> Recursive = recursiveFunctions(M);
  for (Function &F : M) {
    if (F.isDeclaration() || !mayReallocate(F))
      continue;
    if (Plan["choose_recipe"] || Plan["describe"]) {
      std::vector<double> Facts = factsOf(F);
      if (Plan["describe"])
        report({"function", nameOf(F), json::Array(Facts)});
      if (int Best = bestOption(Plan["choose_recipe"], Facts); Best >= 0) {
        Node Chosen = ChosenRecipes[F.getName()] = Plan["choose_recipe"].at(Best)["recipe"];
        report({"recipe", nameOf(F), *Chosen.Value});
      }
    }
    Node Own = recipeOf(F);
    if (Own["frame_pointer"].number() && !Recursive.contains(F.getName()) && mayKeepFramePointer(F))
      F.addFnAttr("frame-pointer", "all");
    if (Own["plain_code"].number() && F.hasMinSize())
      F.removeFnAttr(Attribute::MinSize), F.addFnAttr(Attribute::OptimizeForSize);
  }
}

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
      Total.Spills += Frequency * Cost * (IsCopy || IsSpill);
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
    auto Entries = MF.getFunction().getEntryCount();
    if (IsFinal)
      report({"score", nameOf(MF.getFunction()), Trial, Found.Score, Found.Spills, Found.SpillCount,
              Entries ? json::Value(Entries->getCount()) : nullptr});
    else if (OpenLog)
      OpenLog->reward(&MF.getFunction(), Found.Score);
    if (IsFinal && Trial >= 0)
      _exit(0);
    return false;
  }
};

RegisterPass<ScorePass<false>> Reward("llearn-reward", "Score the register allocation");
RegisterPass<ScorePass<true>> Final("llearn-score", "Score the final code");

} // namespace
