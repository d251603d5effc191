// Small rewrites of a function that keep its meaning, each at one place that a seed picks.
//
// None is better or worse in itself. They change the ties that the code generator breaks, and a
// search keeps those after which it happens to make less code.

#include "llvm/IR/ProfDataUtils.h"

namespace {

/// One of a function's instructions that pass a test, or none if none does.
template <typename Test> Instruction *pick(Function &F, uint64_t Seed, Test Suits) {
  SmallVector<Instruction *> Places;
  for (Instruction &I : instructions(F))
    if (Suits(I))
      Places.push_back(&I);
  return Places.empty() ? nullptr : Places[uint64_t(std::abs(noise(Seed, 0, 0)) * 0x1p40) % Places.size()];
}

bool isFork(const Instruction &I) { return isa<BranchInst, SwitchInst>(I) && I.getNumSuccessors() > 1; }

/// Whether an instruction gives one value wherever it stands, and cannot trap.
bool isArithmetic(const Instruction &I) {
  return isa<GetElementPtrInst, CastInst, BinaryOperator, ICmpInst, SelectInst>(I) &&
         I.getType()->isIntOrPtrTy() && !I.isIntDivRem() &&
         all_of(I.operands(), [](const Use &Operand) { return Operand->getType()->isIntOrPtrTy(); });
}

/// Weights steer the layout of blocks, and where spills and copies go.
void weighBranch(Function &F, uint64_t Seed) {
  if (Instruction *Fork = pick(F, Seed, isFork)) {
    SmallVector<uint32_t> Weights;
    for (unsigned Index = 0; Index < Fork->getNumSuccessors(); ++Index)
      Weights.push_back(64 * std::exp2(3 * noise(Seed, 1, Index)));
    setBranchWeights(*Fork, Weights, /*IsExpected=*/false);
  }
}

/// Works a value out again at each of its uses in other blocks, so that it needs no register.
void recompute(Function &F, uint64_t Seed) {
  Instruction *Original = pick(F, Seed, [](const Instruction &I) {
    return isArithmetic(I) && I.isUsedOutsideOfBlock(I.getParent());
  });
  if (!Original)
    return;
  for (Use &Place : make_early_inc_range(Original->uses())) {
    auto *User = cast<Instruction>(Place.getUser());
    if (!isa<PHINode>(User) && !User->isEHPad() && User->getParent() != Original->getParent()) {
      Instruction *Copy = Original->clone();
      Copy->insertBefore(User->getIterator());
      Place.set(Copy);
    }
  }
}

/// Moves arithmetic or a plain load as far up or down its block as its operands and users allow.
void slide(Function &F, uint64_t Seed) {
  Instruction *Moving = pick(F, Seed, [](const Instruction &I) {
    return isArithmetic(I) || (isa<LoadInst>(I) && cast<LoadInst>(I).isSimple());
  });
  if (!Moving)
    return;
  auto MayPass = [&](const Instruction *Other) {
    if (!Other || Other->isTerminator() || Other->isEHPad() || isa<PHINode, AllocaInst>(Other))
      return false;
    if (is_contained(Other->operands(), Moving) || is_contained(Moving->operands(), Other))
      return false;
    if (auto *Call = dyn_cast<CallInst>(Other); Call && Call->isMustTailCall())
      return false;
    return !isa<LoadInst>(Moving) || !(Other->mayHaveSideEffects() || isa<CallBase>(Other));
  };
  bool Up = noise(Seed, 1, 0) > 0;
  while (Up && MayPass(Moving->getPrevNode()))
    Moving->moveBefore(Moving->getPrevNode()->getIterator());
  while (!Up && MayPass(Moving->getNextNode()))
    Moving->moveAfter(Moving->getNextNode());
}

void swapOperands(Function &F, uint64_t Seed) {
  Instruction *Found = pick(F, Seed, [](const Instruction &I) {
    return isArithmetic(I) && (isa<ICmpInst>(I) || (isa<BinaryOperator>(I) && I.isCommutative())) &&
           !isa<Constant>(I.getOperand(1));
  });
  if (auto *Comparison = dyn_cast_if_present<ICmpInst>(Found))
    Comparison->swapOperands();
  else if (Found)
    cast<BinaryOperator>(Found)->swapOperands();
}

/// Puts one of a branch's targets straight after it.
void fallThrough(Function &F, uint64_t Seed) {
  auto IsJump = [](const Instruction &I) { return isa<BranchInst>(I); };
  if (Instruction *Branch = pick(F, Seed, IsJump)) {
    BasicBlock *Target = Branch->getSuccessor(Seed % Branch->getNumSuccessors());
    if (Target != Branch->getParent())
      Target->moveAfter(Branch->getParent());
  }
}

/// Applies `KIND SEED`.
void rewrite(Function &F, StringRef What) {
  auto [Kind, Number] = What.split(' ');
  uint64_t Seed = 0;
  Number.getAsInteger(10, Seed);
  if (Kind == "weights")
    weighBranch(F, Seed);
  else if (Kind == "recompute")
    recompute(F, Seed);
  else if (Kind == "slide")
    slide(F, Seed);
  else if (Kind == "swap")
    swapOperands(F, Seed);
  else if (Kind == "fall-through")
    fallThrough(F, Seed);
}

} // namespace
