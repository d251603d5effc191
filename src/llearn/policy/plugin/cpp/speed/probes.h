// For a search: describe the sites of a function, and let a run say how hot each is.

#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/DebugInfo.h"

namespace {

/// The functions that a call may go to, and that could be inlined there.
SmallVector<Function *> inlinableAt(CallBase &Call) {
  SmallVector<Function *> Callees;
  if (Call.isIndirectCall()) {
    for (Function &Other : *Call.getModule())
      if (isHeld(Other))
        Callees.push_back(&Other);
  } else if (Function *Callee = Call.getCalledFunction()) {
    Callees.push_back(Callee);
  }
  erase_if(Callees, [&](Function *Callee) {
    return !mayCall(Call, *Callee) || !mayInlineLate(*Callee, *Call.getFunction());
  });
  return Callees;
}

json::Object describeLoop(Loop &L, const Analysed &Analyses) {
  ScalarEvolution &Evolution = Analyses.evolution();
  int Instructions = 0, Loads = 0, Stores = 0, Calls = 0, Floats = 0, Divisions = 0;
  for (BasicBlock *Block : L.blocks())
    for (Instruction &I : *Block) {
      ++Instructions;
      Loads += isa<LoadInst>(I), Stores += isa<StoreInst>(I);
      Calls += isa<CallBase>(I) && !isa<IntrinsicInst>(I);
      Divisions += dividesByInvariant(I, L);
      Floats += I.getType()->isFPOrFPVectorTy();
    }
  return json::Object{{"instructions", Instructions},
                      {"loads", Loads},
                      {"stores", Stores},
                      {"calls", Calls},
                      {"floats", Floats},
                      {"divisions", Divisions},
                      {"blocks", L.getNumBlocks()},
                      {"phis", range_size(L.getHeader()->phis())},
                      {"is_innermost", L.isInnermost()},
                      {"is_countable", Evolution.hasLoopInvariantBackedgeTakenCount(&L)},
                      {"most_iterations", Evolution.getSmallConstantMaxTripCount(&L)},
                      {"has_float_recurrence", hasFloatRecurrence(L)}};
}

/// `FILE:LINE`, or nothing without debug information.
std::string placeOf(const DebugLoc &Place) {
  if (!Place || !Place.getLine())
    return "";
  return json::fixUTF8((sys::path::filename(Place->getFilename()) + ":" + Twine(Place.getLine())).str());
}

void describeBlock(BasicBlock &Block, const Analysed &Analyses, json::Object &Site) {
  json::Array Callees;
  for (Instruction &I : Block)
    if (auto *Call = dyn_cast<CallBase>(&I))
      for (Function *Callee : inlinableAt(*Call))
        Callees.push_back(json::Object{{"name", nameOf(*Callee)},
                                       {"instructions", Callee->getInstructionCount()},
                                       {"is_direct", !Call->isIndirectCall()}});
  Site["callees"] = std::move(Callees);
  Site["instructions"] = Block.size();
  Site["narrow_region"] = BranchRegion(Block, /*IsWide=*/false, Analyses).size();
  Site["wide_region"] = BranchRegion(Block, /*IsWide=*/true, Analyses).size();
  if (Loop *L = Analyses.loopAt(&Block)) {
    json::Object Described = describeLoop(*L, Analyses);
    Described["place"] = placeOf(L->getStartLoc());
    Site["loop"] = std::move(Described);
  }
}

void reportSites(ArrayRef<Instruction *> Sites, const Analysed &Analyses) {
  DenseMap<const BasicBlock *, size_t> Numbers; // That of a block's last site, its terminator.
  for (auto [Number, Site] : enumerate(Sites))
    Numbers[Site->getParent()] = Number;
  json::Array Described;
  for (Instruction *Site : Sites) {
    BasicBlock *Block = Site->getParent();
    json::Array Loops, Successors;
    for (Loop *L = Analyses.loops().getLoopFor(Block); L; L = L->getParentLoop())
      Loops.push_back(Numbers[L->getHeader()]);
    json::Object Own{{"kind", conditionOf(*Site) && !isa<SelectInst>(Site) ? "branch" : Site->getOpcodeName()},
                     {"block", Numbers[Block]},
                     {"loops", std::move(Loops)},
                     {"place", placeOf(Site->getDebugLoc())}};
    if (Site->isTerminator()) {
      describeBlock(*Block, Analyses, Own);
      for (BasicBlock *Next : successors(Block))
        Successors.push_back(Numbers[Next]);
      Own["successors"] = std::move(Successors);
    }
    Described.push_back(std::move(Own));
  }
  report("sites", {{"function", nameOf(Analyses.F)},
                   {"shape", shapeOf(Analyses.F)},
                   {"sites", std::move(Described)}});
}

/// Has each site tell policy/speed/building/counters.c which way it goes, whenever that asks.
void countSites(ArrayRef<Instruction *> Sites, unsigned FirstCounter) {
  Module &M = *Sites.front()->getModule();
  Type *Word = Type::getInt32Ty(M.getContext());
  FunctionCallee Count = M.getOrInsertFunction("llearn_count", Type::getVoidTy(M.getContext()), Word, Word);
  GlobalVariable *Pause = M.getOrInsertGlobal("llearn_pause", Word);
  Pause->setVisibility(GlobalValue::HiddenVisibility);
  for (auto [Number, Site] : enumerate(Sites)) {
    // Nothing may come between such a call and its return.
    if (Site->getParent()->getTerminatingMustTailCall())
      continue;
    IRBuilder<> Builder(Site);
    Value *Left = Builder.CreateSub(Builder.CreateLoad(Word, Pause), Builder.getInt32(1));
    Builder.CreateStore(Left, Pause);
    Builder.SetInsertPoint(SplitBlockAndInsertIfThen(Builder.CreateIsNeg(Left), Site, /*Unreachable=*/false,
                                                     MDBuilder(M.getContext()).createUnlikelyBranchWeights()));
    Value *Outcome = Builder.getInt32(2);
    if (Value *Condition = conditionOf(*Site))
      Outcome = Builder.CreateZExt(Builder.CreateFreeze(Condition), Word);
    Builder.CreateCall(Count, {Builder.getInt32(FirstCounter + Number), Outcome});
  }
}

/// Gives each instruction the number of its block, plus one, for a line. Samples then name blocks.
void numberLines(Function &F, ArrayRef<Instruction *> Sites) {
  DIBuilder Builder(*F.getParent());
  DIFile *File = Builder.createFile("sites", "/");
  Builder.createCompileUnit(dwarf::DW_LANG_C, File, "", /*isOptimized=*/true, "", 0, "",
                            DICompileUnit::LineTablesOnly);
  F.setSubprogram(Builder.createFunction(File, F.getName(), "", File, 0, Builder.createSubroutineType({}), 0,
                                         DINode::FlagZero, DISubprogram::SPFlagDefinition));
  for (auto [Number, Site] : enumerate(Sites))
    if (Site->isTerminator())
      for (Instruction &I : *Site->getParent())
        I.setDebugLoc(DILocation::get(F.getContext(), Number + 1, 0, F.getSubprogram()));
  Builder.finalize();
}

} // namespace
