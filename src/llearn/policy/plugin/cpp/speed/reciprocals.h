// Divide integers by multiplying, where the divisor is the same throughout a loop.

namespace {

bool dividesByInvariant(const Instruction &I, const Loop &L) {
  return I.isIntDivRem() && I.getType()->isIntegerTy() && I.getType()->getIntegerBitWidth() <= 64 &&
         !isa<Constant>(I.getOperand(1)) && L.isLoopInvariant(I.getOperand(1));
}

/// With m = floor((2^64 - 1) / d), the upper half of m * n is the quotient of n and d or one less.
/// For numbers of 32 bits, that of m * (n + 1) is the quotient.
void multiplyByReciprocal(Instruction &Division, BasicBlock &Preheader) {
  bool IsSigned = is_contained({Instruction::SDiv, Instruction::SRem}, Division.getOpcode());
  IRBuilder<> Before(Preheader.getTerminator()), Here(&Division);
  Type *Word = Here.getInt64Ty(), *Wide = Here.getInt128Ty();
  auto Magnitude = [&](IRBuilder<> &Builder, Value *Number) {
    if (IsSigned)
      Number = Builder.CreateBinaryIntrinsic(Intrinsic::abs, Number, Builder.getFalse());
    return Builder.CreateZExt(Number, Word);
  };
  // The loop may never divide, so before it the divisor may be 0 or poison.
  Value *Divisor = Before.CreateFreeze(Division.getOperand(1));
  Value *D = Magnitude(Before, Divisor);
  Value *NotZero = Before.CreateBinaryIntrinsic(Intrinsic::umax, D, Before.getInt64(1));
  Value *M = Before.CreateUDiv(Constant::getAllOnesValue(Word), NotZero);

  Value *Dividend = Here.CreateFreeze(Division.getOperand(0)), *N = Magnitude(Here, Dividend);
  bool IsShort = Division.getType()->getIntegerBitWidth() <= 32;
  Value *Factor = IsShort ? Here.CreateAdd(N, Here.getInt64(1)) : N;
  Value *Product = Here.CreateMul(Here.CreateZExt(M, Wide), Here.CreateZExt(Factor, Wide));
  Value *Quotient = Here.CreateTrunc(Here.CreateLShr(Product, 64), Word);
  Value *Rest = Here.CreateSub(N, Here.CreateMul(Quotient, D));
  if (!IsShort) {
    Value *IsOneLess = Here.CreateICmpUGE(Rest, D);
    Quotient = Here.CreateAdd(Quotient, Here.CreateZExt(IsOneLess, Word));
    Rest = Here.CreateSelect(IsOneLess, Here.CreateSub(Rest, D), Rest);
  }
  bool IsQuotient = is_contained({Instruction::SDiv, Instruction::UDiv}, Division.getOpcode());
  Value *Result = Here.CreateTrunc(IsQuotient ? Quotient : Rest, Division.getType());
  if (IsSigned) {
    Value *IsNegative = Here.CreateIsNeg(IsQuotient ? Here.CreateXor(Dividend, Divisor) : Dividend);
    Result = Here.CreateSelect(IsNegative, Here.CreateNeg(Result), Result);
  }
  Division.replaceAllUsesWith(Result);
  Division.eraseFromParent();
}

/// Takes each reciprocal outside as many loops as its divisor stays the same in.
void useReciprocals(Loop &L, unsigned, const Analysed &) {
  for (BasicBlock *Block : L.blocks())
    for (Instruction &I : make_early_inc_range(*Block)) {
      BasicBlock *Preheader = nullptr;
      for (Loop *Outer = &L; Outer && dividesByInvariant(I, *Outer); Outer = Outer->getParentLoop())
        if (Outer->getLoopPreheader())
          Preheader = Outer->getLoopPreheader();
      if (Preheader)
        multiplyByReciprocal(I, *Preheader);
    }
}

} // namespace
