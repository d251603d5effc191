// What the size models see of a function.

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace {

/// New counts go at the end, since stored models know them by number.
std::vector<double> factsOf(const Function &F) {
  enum {
    Total,
    Calls,
    Invokes,
    TailCalls,
    Arguments,
    ConstantArguments,
    StackArguments,
    Loads,
    Stores,
    Allocas,
    AllocaUses,
    Phis,
    Branches,
    Switches,
    Returns,
    Unreachables,
    Offsets,
    Constants,
    Counts
  };
  std::vector<double> Facts(Counts);
  for (const Instruction &I : instructions(F)) {
    if (isAssumeLikeIntrinsic(&I))
      continue;
    ++Facts[Total];
    if (auto *Call = dyn_cast<CallBase>(&I);
        Call && (!isa<IntrinsicInst>(I) || isa<MemIntrinsic>(I))) {
      ++Facts[isa<InvokeInst>(I) ? Invokes : Calls];
      Facts[TailCalls] += Call->isTailCall() && isa_and_nonnull<ReturnInst>(I.getNextNode());
      Facts[Arguments] += Call->arg_size();
      Facts[ConstantArguments] += count_if(Call->args(), IsaPred<ConstantInt>);
      Facts[StackArguments] += std::max<int>(Call->arg_size() - 6, 0);
    }
    Facts[Loads] += isa<LoadInst>(I);
    Facts[Stores] += isa<StoreInst>(I);
    Facts[Allocas] += isa<AllocaInst>(I);
    Facts[AllocaUses] += count_if(I.operands(), [](const Use &U) {
      return U->getType()->isPointerTy() && isa<AllocaInst>(U->stripInBoundsConstantOffsets());
    });
    Facts[Phis] += isa<PHINode>(I);
    Facts[Branches] += isa<BranchInst>(I) && I.getNumSuccessors() > 1;
    Facts[Switches] += isa<SwitchInst>(I) ? I.getNumSuccessors() : 0;
    Facts[Returns] += isa<ReturnInst>(I);
    Facts[Unreachables] += isa<UnreachableInst>(I);
    Facts[Offsets] += isa<GetElementPtrInst>(I);
    Facts[Constants] +=
        isa<PHINode, SelectInst, ReturnInst>(I) * count_if(I.operands(), IsaPred<ConstantInt>);
  }
  append_values(Facts, F.size(), F.arg_size(), F.hasLocalLinkage(), F.isDiscardableIfUnused(),
                F.hasAvailableExternallyLinkage(), F.hasAddressTaken(), F.doesNotThrow(),
                F.hasMinSize(), F.needsUnwindTableEntry(), F.getReturnType()->isVoidTy(),
                F.getParent()->getTargetTriple().isX86(), F.hasFnAttribute(Attribute::InlineHint));
  return Facts;
}

/// The place of the option whose forest predicts the greatest saving, or -1 if none predicts any.
int bestOption(Node Options, ArrayRef<double> Facts) {
  int Best = -1;
  double Least = 0;
  for (size_t Index = 0; Index < Options.size(); ++Index)
    if (double Change = Options.at(Index)["forest"].predict(Facts); Change < Least)
      Best = Index, Least = Change;
  return Best;
}

} // namespace
