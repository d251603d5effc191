// Find blocks that end alike, so that SimplifyCFG can keep one copy of their last instructions.
//
// SimplifyCFG only sinks what all of a block's predecessors have in common. GVNSink handles some of
// them too, but it sorts by address, and so gives other code from one run to the next.

#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace {

/// Whether two instructions could be one, with a phi for each operand that differs.
bool areAlike(const Instruction &One, const Instruction &Other) {
  if (isa<PHINode>(One) || !One.isSameOperationAs(&Other, Instruction::CompareUsingIntersectedAttrs))
    return false;
  if (auto *Call = dyn_cast<CallBase>(&One))
    return Call->getCalledOperand() == cast<CallBase>(Other).getCalledOperand();
  // A phi of addresses would cost the offsets that a load or a store takes for free.
  const Value *Address = getLoadStorePointerOperand(&One);
  const Value *OtherAddress = getLoadStorePointerOperand(&Other);
  return Address == OtherAddress ||
         (isa<Instruction>(Address) && isa<Instruction>(OtherAddress) &&
          cast<Instruction>(Address)->isIdenticalToWhenDefined(cast<Instruction>(OtherAddress)));
}

bool endAlike(const BasicBlock &One, const BasicBlock &Other, unsigned Length) {
  const Instruction *Left = One.getTerminator(), *Right = Other.getTerminator();
  for (unsigned Count = 0; Count < Length; ++Count) {
    Left = Left->getPrevNode(), Right = Right->getPrevNode();
    if (!Left || !Right || !areAlike(*Left, *Right))
      return false;
  }
  return true;
}

/// Gives each group of blocks that end in `Length` like instructions, and then jump to the same
/// place, a new block of their own to jump to.
void joinLikeTails(Function &F, unsigned Length) {
  MapVector<BasicBlock *, SmallVector<SmallVector<BasicBlock *>>> GroupsBefore;
  for (BasicBlock &Block : F) {
    auto *Jump = dyn_cast<BranchInst>(Block.getTerminator());
    if (!Jump || Jump->isConditional() || Jump->hasMetadata(LLVMContext::MD_loop))
      continue;
    auto &Groups = GroupsBefore[Jump->getSuccessor(0)];
    auto *Group = find_if(Groups, [&](auto &Some) { return endAlike(*Some[0], Block, Length); });
    (Group == Groups.end() ? Groups.emplace_back() : *Group).push_back(&Block);
  }
  for (auto &[Target, Groups] : GroupsBefore)
    for (ArrayRef<BasicBlock *> Group : Groups)
      if (Group.size() > 1 && Group.size() < pred_size(Target))
        SplitBlockPredecessors(Target, Group, ".tail", static_cast<DomTreeUpdater *>(nullptr));
}

} // namespace
