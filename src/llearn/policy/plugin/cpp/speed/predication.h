// If-conversion that goes further than LLVM's: run both sides of a branch, and select the results.
//
// An access that the program would not have made goes to a slot on the stack, and a division that it
// would not have made is by 1. So nothing can fault that did not before, and no other thread can
// tell. This pays where the branch cannot be predicted.

#include "llvm/ADT/MapVector.h"
#include "llvm/Analysis/PostDominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace {

constexpr unsigned SlotBytes = 16;

bool mayPredicate(const Instruction &I) {
  if (isa<PHINode, BranchInst, AssumeInst>(I) || isSafeToSpeculativelyExecute(&I))
    return true;
  if (isa<LoadInst, StoreInst>(I))
    return !I.isVolatile() && !I.isAtomic() && !getLoadStoreAddressSpace(&I) &&
           getLoadStoreAlignment(&I) <= SlotBytes &&
           I.getDataLayout().getTypeStoreSize(getLoadStoreType(&I)).getKnownMinValue() <= SlotBytes &&
           !getLoadStoreType(&I)->isScalableTy();
  return I.isIntDivRem();
}

void markUnpredictable(Instruction &I) {
  I.setMetadata(LLVMContext::MD_unpredictable, MDNode::get(I.getContext(), {}));
  I.setMetadata(LLVMContext::MD_prof, nullptr);
}

/// A conditional branch, and the blocks after it that are to become one with its own.
class BranchRegion {
public:
  /// A region that is not wide ends at the blocks that both sides of the branch lead to.
  BranchRegion(BasicBlock &Entry, bool IsWide, const Analysed &Analyses) {
    Blocks.insert(&Entry);
    if (!conditionOf(*Entry.getTerminator()))
      return;
    auto *Node = Analyses.Manager.getResult<PostDominatorTreeAnalysis>(Analyses.F).getNode(&Entry);
    BasicBlock *Join = Node && Node->getIDom() ? Node->getIDom()->getBlock() : nullptr;
    constexpr unsigned BothSides = 3, MostInstructions = 160;
    DenseMap<BasicBlock *, unsigned> Sides;
    Sides[Entry.getTerminator()->getSuccessor(0)] |= 1;
    Sides[Entry.getTerminator()->getSuccessor(1)] |= 2;
    for (size_t Index = 0; Index < Blocks.size(); ++Index) {
      for (BasicBlock *Next : successors(Blocks[Index])) {
        if (Next == Join || (!IsWide && Sides[Next] == BothSides) || !mayTake(*Next, Analyses.loops()) ||
            Instructions + Next->size() > MostInstructions)
          continue;
        Blocks.insert(Next);
        Instructions += Next->size();
        unsigned Own = Sides[Next];
        for (BasicBlock *After : successors(Next))
          Sides[After] |= Own;
      }
    }
    Merges = Blocks.size() > 1 && is_contained(Sides.values(), BothSides);
  }

  /// How many instructions would always run. It is 0 if the branch would remain.
  unsigned size() const { return Merges ? Instructions : 0; }

  void predicate() {
    if (!Merges)
      return;
    BasicBlock *Entry = Blocks.front();
    Instruction *End = Entry->getTerminator();
    IRBuilder<> Builder(End);
    noteEdges(*Entry, Builder.getTrue(), Builder);
    for (BasicBlock *Block : drop_begin(Blocks)) {
      Value *Runs = isReached(*Block, Builder);
      for (PHINode &Phi : make_early_inc_range(Block->phis())) {
        Phi.replaceAllUsesWith(incoming(Phi, Builder));
        Phi.eraseFromParent();
      }
      for (Instruction &I : make_early_inc_range(drop_end(*Block)))
        hoist(I, Runs, Builder);
      noteEdges(*Block, Runs, Builder);
    }
    leave(Builder);
  }

private:
  bool mayTake(BasicBlock &Block, const LoopInfo &Loops) const {
    const Loop *Own = Loops.getLoopFor(Blocks.front());
    auto IsInside = [&](BasicBlock *Other) { return Blocks.contains(Other); };
    return !IsInside(&Block) && Loops.getLoopFor(&Block) == Own && !(Own && Own->isLoopLatch(&Block)) &&
           !Block.hasAddressTaken() && all_of(predecessors(&Block), IsInside) &&
           all_of(Block, mayPredicate);
  }

  /// The conditions are joined by selects, since one that is not reached may be poison.
  void noteEdges(BasicBlock &Block, Value *Runs, IRBuilder<> &Builder) {
    Instruction *Branch = Block.getTerminator();
    Value *Condition = conditionOf(*Branch);
    if (!Condition || Branch->getSuccessor(0) == Branch->getSuccessor(1)) {
      Edges[Branch->getSuccessor(0)].emplace_back(&Block, Runs);
      return;
    }
    Edges[Branch->getSuccessor(0)].emplace_back(&Block, Builder.CreateLogicalAnd(Runs, Condition));
    Edges[Branch->getSuccessor(1)].emplace_back(
        &Block, Builder.CreateLogicalAnd(Runs, Builder.CreateNot(Condition)));
  }

  Value *isReached(BasicBlock &Block, IRBuilder<> &Builder) {
    return Builder.CreateLogicalOr(to_vector(make_second_range(Edges[&Block])));
  }

  /// The value that a phi gets from within the region.
  Value *incoming(PHINode &Phi, IRBuilder<> &Builder) {
    Value *Chosen = nullptr;
    for (auto [From, IsTaken] : reverse(Edges[Phi.getParent()])) {
      Value *Own = Phi.getIncomingValueForBlock(From);
      Chosen = Chosen ? select(IsTaken, Own, Chosen, Builder) : Own;
    }
    return Chosen;
  }

  static Value *select(Value *Condition, Value *IfSo, Value *IfNot, IRBuilder<> &Builder) {
    Value *Chosen = Builder.CreateSelect(Condition, IfSo, IfNot);
    if (auto *Select = dyn_cast<SelectInst>(Chosen))
      markUnpredictable(*Select);
    return Chosen;
  }

  void hoist(Instruction &I, Value *Runs, IRBuilder<> &Builder) {
    I.dropDbgRecords();
    if (isa<AssumeInst>(I)) {
      I.eraseFromParent();
      return;
    }
    if (!isSafeToSpeculativelyExecute(&I)) {
      unsigned Operand = isa<LoadInst>(I) ? 0 : 1;
      Value *Harmless = I.isIntDivRem() ? ConstantInt::get(I.getType(), 1) : slotFor(I);
      I.setOperand(Operand, select(Runs, I.getOperand(Operand), Harmless, Builder));
    }
    if (isa<SelectInst>(I))
      markUnpredictable(I);
    I.dropUBImplyingAttrsAndMetadata({LLVMContext::MD_tbaa, LLVMContext::MD_unpredictable});
    I.moveBefore(Builder.GetInsertPoint());
  }

  /// Loads and stores have a slot each, or a load would wait for the last store.
  Value *slotFor(Instruction &Access) {
    AllocaInst *&Slot = isa<LoadInst>(Access) ? LoadSlot : StoreSlot;
    if (!Slot) {
      IRBuilder<> Builder(&Access.getFunction()->getEntryBlock().front());
      Slot = Builder.CreateAlloca(Builder.getIntNTy(8 * SlotBytes));
      Slot->setAlignment(Align(SlotBytes));
    }
    return Slot;
  }

  /// Replaces the region's branches by a chain of one fewer than it has ways out.
  void leave(IRBuilder<> &Builder) {
    BasicBlock *From = Blocks.front();
    Instruction *End = From->getTerminator();
    SmallVector<std::pair<BasicBlock *, Value *>> Exits;
    SmallVector<std::pair<PHINode *, Value *>> Phis;
    for (BasicBlock *Target : to_vector(Edges.keys())) {
      if (Blocks.contains(Target))
        continue;
      Exits.emplace_back(Target, isReached(*Target, Builder));
      for (PHINode &Phi : Target->phis())
        Phis.emplace_back(&Phi, incoming(Phi, Builder));
    }
    for (PHINode *Phi : make_first_range(Phis))
      Phi->removeIncomingValueIf([&](unsigned Index) { return Blocks.contains(Phi->getIncomingBlock(Index)); },
                                 /*DeletePHIIfEmpty=*/false);
    End->eraseFromParent();
    for (auto [Target, IsTaken] : Exits) {
      for (auto [Phi, Value] : Phis)
        if (Phi->getParent() == Target)
          Phi->addIncoming(Value, From);
      Builder.SetInsertPoint(From);
      if (Target == Exits.back().first) {
        Builder.CreateBr(Target);
      } else {
        From = BasicBlock::Create(From->getContext(), "", From->getParent(), From->getNextNode());
        Builder.CreateCondBr(IsTaken, Target, From);
      }
    }
    for (BasicBlock *Block : drop_begin(Blocks))
      Block->dropAllReferences();
    for (BasicBlock *Block : drop_begin(Blocks))
      Block->eraseFromParent();
  }

  SetVector<BasicBlock *> Blocks; // Each comes after its predecessors.
  unsigned Instructions = 0;
  bool Merges = false;
  /// For each block, those of the region that lead to it, and the condition on which each does.
  MapVector<BasicBlock *, SmallVector<std::pair<BasicBlock *, Value *>>> Edges;
  AllocaInst *LoadSlot = nullptr, *StoreSlot = nullptr;
};

/// x86 branches to select a floating-point value, unless a comparison of like values has made a
/// mask. It has conditional moves for integers.
void selectBitsOfFloats(Function &F) {
  for (Instruction &I : make_early_inc_range(instructions(F))) {
    if (!isa<SelectInst>(I) || !I.hasMetadata(LLVMContext::MD_unpredictable) ||
        !(I.getType()->isFloatTy() || I.getType()->isDoubleTy()))
      continue;
    auto *Comparison = dyn_cast<FCmpInst>(I.getOperand(0));
    if (Comparison && Comparison->hasOneUse() && Comparison->getOperand(0)->getType() == I.getType())
      continue;
    IRBuilder<> Builder(&I);
    Type *Bits = Builder.getIntNTy(I.getType()->getPrimitiveSizeInBits());
    Value *IfSo = Builder.CreateBitCast(I.getOperand(1), Bits);
    Value *IfNot = Builder.CreateBitCast(I.getOperand(2), Bits);
    I.replaceAllUsesWith(
        Builder.CreateBitCast(Builder.CreateSelect(I.getOperand(0), IfSo, IfNot, "", &I), I.getType()));
    I.eraseFromParent();
  }
}

} // namespace
