// Keep a function's floating-point results as they are, while it is optimised further.
//
// Even without -ffast-math, LLVM rounds otherwise once inlining or unrolling has made an operand
// constant. It folds a multiply and add as if they were fused, works out `sinf` in double precision,
// and makes `exp2(3 * x)` of `pow(8, x)`.

#include "llvm/CodeGen/TargetLowering.h"
#include "llvm/IR/IRBuilder.h"

namespace {

constexpr StringLiteral PinnedAttribute = "llearn-pinned";

/// Decides now whether each multiply and add is fused, as the code generator would.
void settleContraction(Function &F, const TargetMachine &Machine) {
  // x86 answers this question only for a machine function.
  const TargetSubtargetInfo &Target = *Machine.getSubtargetImpl(F);
  auto IsFused = [&](Type *Kind) {
    if (!Machine.getTargetTriple().isX86())
      return Target.getTargetLowering()->isFMAFasterThanFMulAndFAdd(F, Kind);
    Kind = Kind->getScalarType();
    if (Kind->isHalfTy())
      return Target.checkFeatures("+avx512fp16");
    return (Kind->isFloatTy() || Kind->isDoubleTy()) &&
           (Target.checkFeatures("+fma") || Target.checkFeatures("+fma4"));
  };
  for (Instruction &I : make_early_inc_range(instructions(F))) {
    auto *Call = dyn_cast<IntrinsicInst>(&I);
    if (!Call || Call->getIntrinsicID() != Intrinsic::fmuladd)
      continue;
    IRBuilder<> Builder(Call);
    Value *A = Call->getArgOperand(0), *B = Call->getArgOperand(1), *C = Call->getArgOperand(2);
    I.replaceAllUsesWith(IsFused(I.getType())
                             ? Builder.CreateFMA(A, B, C)
                             : Builder.CreateFAdd(Builder.CreateFMul(A, B), C));
    I.eraseFromParent();
  }
}

void pinRounding(Function &F, const TargetMachine &Machine) {
  settleContraction(F, Machine);
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallBase>(&I); Call && isa<FPMathOperator>(Call) && !Call->isNoBuiltin()) {
      Call->addFnAttr(Attribute::NoBuiltin);
      Call->addFnAttr(Attribute::get(F.getContext(), PinnedAttribute));
    }
}

/// Lets the code generator see calls such as `sqrt` for what they are.
void unpinCalls(Function &F) {
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallBase>(&I); Call && Call->hasFnAttr(PinnedAttribute)) {
      Call->removeFnAttr(Attribute::NoBuiltin);
      Call->removeFnAttr(PinnedAttribute);
    }
}

} // namespace
