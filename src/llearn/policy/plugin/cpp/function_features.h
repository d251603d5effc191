// Work out the features of a function, and of the calls of one.

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace {

void countCall(const CallBase &Call, FunctionFeatures &Features) {
  constexpr int ArgumentRegisters = 6;
  ++(isa<InvokeInst>(Call) ? Features.invokes : Features.calls);
  Features.tail_calls += Call.isTailCall() && isa_and_nonnull<ReturnInst>(Call.getNextNode());
  Features.call_arguments += Call.arg_size();
  Features.constant_call_arguments += count_if(Call.args(), IsaPred<ConstantInt>);
  Features.stack_call_arguments += std::max(int(Call.arg_size()) - ArgumentRegisters, 0);
}

FunctionFeatures featuresOf(const Function &F) {
  FunctionFeatures Features;
  for (const Instruction &I : instructions(F)) {
    if (isAssumeLikeIntrinsic(&I))
      continue;
    ++Features.instructions;
    if (isa<CallBase>(I) && (!isa<IntrinsicInst>(I) || isa<MemIntrinsic>(I)))
      countCall(cast<CallBase>(I), Features);
    Features.loads += isa<LoadInst>(I);
    Features.stores += isa<StoreInst>(I);
    Features.allocas += isa<AllocaInst>(I);
    Features.alloca_uses += count_if(I.operands(), [](const Use &U) {
      return U->getType()->isPointerTy() && isa<AllocaInst>(U->stripInBoundsConstantOffsets());
    });
    Features.phis += isa<PHINode>(I);
    Features.conditional_branches += isa<BranchInst>(I) && I.getNumSuccessors() > 1;
    Features.switch_targets += isa<SwitchInst>(I) ? I.getNumSuccessors() : 0;
    Features.returns += isa<ReturnInst>(I);
    Features.unreachables += isa<UnreachableInst>(I);
    Features.address_computations += isa<GetElementPtrInst>(I);
    if (isa<PHINode, SelectInst, ReturnInst>(I))
      Features.selected_constants += count_if(I.operands(), IsaPred<ConstantInt>);
  }
  Features.blocks = F.size();
  Features.parameters = F.arg_size();
  Features.has_local_linkage = F.hasLocalLinkage();
  Features.is_discardable = F.isDiscardableIfUnused();
  Features.is_available_externally = F.hasAvailableExternallyLinkage();
  Features.has_address_taken = F.hasAddressTaken();
  Features.does_not_throw = F.doesNotThrow();
  Features.has_minsize = F.hasMinSize();
  Features.needs_unwind_table = F.needsUnwindTableEntry();
  Features.returns_void = F.getReturnType()->isVoidTy();
  Features.is_for_x86 = F.getParent()->getTargetTriple().isX86();
  Features.has_inline_hint = F.hasFnAttribute(Attribute::InlineHint);
  return Features;
}

/// Describes all calls of a callee, given the first that the inliner asks about and LLVM's view.
CalleeFeatures featuresOf(const CallBase &First, bool WouldInline, double InlineCost) {
  const Function &Callee = *First.getCalledFunction();
  SmallVector<const CallBase *> Sites;
  SmallPtrSet<const Function *, 8> Callers;
  for (const User *U : Callee.users())
    if (auto *Call = dyn_cast<CallBase>(U); Call && Call->getCalledFunction() == &Callee)
      Sites.push_back(Call), Callers.insert(Call->getCaller());
  auto MeanOf = [&](auto Count) {
    double Sum = 0;
    for (const CallBase *Site : Sites)
      Sum += Count(*Site);
    return Sum / Sites.size();
  };
  size_t Copies = Callee.isDiscardableIfUnused() ? Sites.size() - 1 : Sites.size();

  CalleeFeatures Features{featuresOf(Callee)};
  Features.llvm_would_inline = WouldInline;
  Features.inline_cost = InlineCost;
  Features.inline_cost_of_all_sites = InlineCost * Sites.size();
  Features.instructions_duplicated = Copies * Features.Callee.instructions;
  Features.sites = Sites.size();
  Features.callers = Callers.size();
  Features.invoke_share = MeanOf([](auto &Site) { return isa<InvokeInst>(Site); });
  Features.constants_per_site =
      MeanOf([](auto &Site) { return count_if(Site.args(), IsaPred<Constant>); });
  Features.allocas_per_site =
      MeanOf([](auto &Site) { return count_if(Site.args(), IsaPred<AllocaInst>); });
  Features.unused_result_share = MeanOf([](auto &Site) { return Site.use_empty(); });
  Features.single_block_caller_share =
      MeanOf([](auto &Site) { return Site.getCaller()->size() == 1; });
  Features.discardable_caller_share =
      MeanOf([](auto &Site) { return Site.getCaller()->isDiscardableIfUnused(); });
  Features.caller_instructions = First.getCaller()->getInstructionCount();
  Features.caller_blocks = First.getCaller()->size();
  return Features;
}

} // namespace
