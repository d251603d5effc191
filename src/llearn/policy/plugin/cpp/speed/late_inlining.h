// Inline the calls that a rework names, into a function that has been held back.

#include "llvm/IR/MDBuilder.h"
#include "llvm/Transforms/Utils/CallPromotionUtils.h"

namespace {

/// Whether a function's body may stand for its calls in another.
bool mayInlineLate(Function &Callee, const Function &Caller) {
  constexpr unsigned MostInstructions = 1500, MostVariableBytes = 256;
  auto Agree = [&](StringRef Name) { return Callee.getFnAttribute(Name) == Caller.getFnAttribute(Name); };
  bool HasOtherPersonality = Callee.hasPersonalityFn() && Caller.hasPersonalityFn() &&
                             Callee.getPersonalityFn() != Caller.getPersonalityFn();
  return !Callee.isDeclaration() && !Callee.isInterposable() && !Callee.isVarArg() &&
         !Callee.hasFnAttribute(Attribute::NoInline) && !HasOtherPersonality &&
         Callee.getInstructionCount() <= MostInstructions && frameBytes(Callee) <= MostVariableBytes &&
         Agree("target-features") && Agree("target-cpu") && mayRework(Callee) &&
         AttributeFuncs::areInlineCompatible(Caller, Callee) && isInlineViable(Callee).isSuccess();
}

/// Whether a call is of a function or, by a pointer, could be.
bool mayCall(const CallBase &Call, const Function &Callee) {
  return (Call.isIndirectCall() || Call.getCalledOperand() == &Callee) && !Call.isMustTailCall() &&
         !Call.isNoInline() && !Call.hasOperandBundles() &&
         Call.getFunctionType() == Callee.getFunctionType() &&
         Call.getCallingConv() == Callee.getCallingConv();
}

/// Inlines from copies, so that a callee's own rework makes no difference to its callers.
class LateInliner {
public:
  /// Takes a copy of a callee. All are to be taken before any function is changed.
  void remember(Function &Callee, const TargetMachine &Machine) {
    ValueToValueMapTy Map;
    if (!Copies.contains(&Callee))
      pinRounding(*(Copies[&Callee] = CloneFunction(&Callee, Map)), Machine);
  }

  /// Inlines each call of a callee. If there is none, each call by a pointer first tests for it.
  void inlineCalls(Function &Caller, Function &Callee) {
    SmallVector<CallBase *> Direct, Indirect;
    for (Instruction &I : instructions(Caller))
      if (auto *Call = dyn_cast<CallBase>(&I); Call && mayCall(*Call, Callee))
        (Call->isIndirectCall() ? Indirect : Direct).push_back(Call);
    if (Direct.empty())
      for (CallBase *Call : Indirect)
        Direct.push_back(&promoteCallWithIfThenElse(*Call, &Callee));
    for (CallBase *Call : Direct) {
      InlineFunctionInfo Info;
      Call->setCalledFunction(Copies[&Callee]);
      if (Caller.getInstructionCount() > LargestCaller ||
          !InlineFunction(*Call, Info, /*MergeAttributes=*/true).isSuccess())
        Call->setCalledFunction(&Callee);
    }
  }

  ~LateInliner() {
    for (Function *Copy : Copies.values())
      Copy->eraseFromParent();
  }

private:
  DenseMap<Function *, Function *> Copies;
};

} // namespace
