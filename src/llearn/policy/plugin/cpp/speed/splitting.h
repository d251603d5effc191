// For a search: let each hot function be compiled alone, and be linked in place of its first form.
//
// `exportLocals` makes all that a hot function may refer to visible to other objects. `isolate` then
// leaves one function in the module, with the bodies that it may inline.

#include "llvm/Support/xxhash.h"

namespace {

bool isReplaceable(const Function &F, Node Plan) {
  return Plan["allocate"][stableName(F)] && !F.isDeclarationForLinker() && !F.isInterposable() &&
         mayRecompile(F);
}

/// Gives the module's local symbols names of their own, and makes the plan's functions weak.
void exportLocals(Module &M, Node Plan) {
  // `stableName` leaves out what follows ".llvm.".
  std::string Suffix = ".llvm.s" + utohexstr(xxh3_64bits(M.getSourceFileName()) ^ StructuralHash(M));
  std::string Assembly = M.getModuleInlineAsm(); // It may refer to a symbol by its name.
  for (Function &F : M)
    for (Instruction &I : instructions(F))
      if (const InlineAsm *Own = assemblyOf(I))
        Assembly += Own->getAsmString();
  SmallVector<GlobalValue *> Used;
  collectUsedGlobalVariables(M, Used, /*CompilerUsed=*/false);
  collectUsedGlobalVariables(M, Used, /*CompilerUsed=*/true);
  for (GlobalValue &Symbol : M.global_values()) {
    auto *Variable = dyn_cast<GlobalVariable>(&Symbol);
    if (Variable && !Variable->isDeclaration() && !Variable->getAlign())
      Variable->setAlignment(M.getDataLayout().getPreferredAlign(Variable));
    if (!Symbol.hasLocalLinkage())
      continue;
    if (!is_contained(Used, &Symbol) || !StringRef(Assembly).contains(Symbol.getName()))
      Symbol.setName((Symbol.hasName() ? Symbol.getName().str() : "unnamed") + Suffix);
    Symbol.setLinkage(GlobalValue::ExternalLinkage);
    Symbol.setVisibility(GlobalValue::HiddenVisibility);
  }
  for (Function &F : M)
    if (isReplaceable(F, Plan))
      F.setLinkage(GlobalValue::WeakODRLinkage);
}

/// Whether a constant has the address of one of a function's blocks, as a table for `goto *` does.
bool pointsInto(const Constant &Value, const Function &F) {
  if (auto *Address = dyn_cast<BlockAddress>(&Value))
    return Address->getFunction() == &F;
  return !isa<GlobalValue>(Value) &&
         any_of(Value.operands(), [&](const Use &Part) { return pointsInto(*cast<Constant>(Part), F); });
}

/// A function, and those that can be inlined into it or into one of them.
SmallPtrSet<Function *, 32> withInlinable(Function &F) {
  constexpr int Depth = 3;
  SetVector<Function *> Found;
  Found.insert(&F);
  for (size_t Done = 0, Level = 0; Level < Depth; ++Level)
    for (size_t End = Found.size(); Done < End; ++Done)
      for (Instruction &I : instructions(*Found[Done]))
        if (auto *Call = dyn_cast<CallBase>(&I))
          Found.insert_range(inlinableAt(*Call));
  return {from_range, Found};
}

void replaceByDeclaration(GlobalValue &Alias) {
  Module &M = *Alias.getParent();
  GlobalValue *Declared;
  if (auto *Signature = dyn_cast<FunctionType>(Alias.getValueType()))
    Declared = Function::Create(Signature, GlobalValue::ExternalLinkage, "", M);
  else
    Declared = new GlobalVariable(M, Alias.getValueType(), /*isConstant=*/false, GlobalValue::ExternalLinkage,
                                  nullptr, "", nullptr, Alias.getThreadLocalMode());
  Declared->takeName(&Alias);
  Declared->setVisibility(Alias.getVisibility());
  Declared->setDSOLocal(Alias.isDSOLocal());
  Alias.replaceAllUsesWith(Declared);
  Alias.eraseFromParent();
}

void isolate(Function &Hot) {
  Module &M = *Hot.getParent();
  M.setModuleInlineAsm("");
  SmallPtrSet<Function *, 32> Needed = withInlinable(Hot);
  for (GlobalValue &Alias : make_early_inc_range(concat<GlobalValue>(M.aliases(), M.ifuncs())))
    replaceByDeclaration(Alias);
  for (GlobalVariable &Variable : make_early_inc_range(M.globals())) {
    Variable.setComdat(nullptr);
    if (Variable.hasAppendingLinkage()) {
      Variable.eraseFromParent();
    } else if (Variable.hasInitializer() && pointsInto(*Variable.getInitializer(), Hot)) {
      Variable.setLinkage(GlobalValue::InternalLinkage);
    } else if (Variable.isConstant() && Variable.hasDefinitiveInitializer()) {
      Variable.setLinkage(GlobalValue::AvailableExternallyLinkage);
    } else if (Variable.hasInitializer()) {
      Variable.setInitializer(nullptr);
      Variable.setLinkage(GlobalValue::ExternalLinkage);
    }
  }
  for (Function &F : M) {
    F.setComdat(nullptr);
    if (Needed.contains(&F))
      F.setLinkage(&F == &Hot ? GlobalValue::ExternalLinkage : GlobalValue::AvailableExternallyLinkage);
    else if (!F.isDeclaration())
      F.deleteBody();
  }
  // What only other functions used would slow down each trial.
  for (bool HasShrunk = true; std::exchange(HasShrunk, false);)
    for (GlobalObject &Symbol : make_early_inc_range(M.global_objects())) {
      Symbol.removeDeadConstantUsers();
      if (Symbol.use_empty() && Symbol.isDeclarationForLinker() && !Needed.contains(dyn_cast<Function>(&Symbol)))
        Symbol.eraseFromParent(), HasShrunk = true;
    }
}

} // namespace
