// Under LTO, leave a module's optimisation to the link, where a plan can steer all of it.
//
// The compile still optimises as usual, but then hands on a copy from before the inliner. It only
// does so if the linker would see the same symbols either way, since a reference from dead code
// could bring in a member of an archive, with its constructors.

#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include <set>

namespace {

/// Whether a function relies on what the compile's own pipeline does to it.
bool needsItsCompile(const Function &F) {
  if (F.isDeclaration())
    return false;
  bool IsInlineOfC = F.hasAvailableExternallyLinkage() && !F.getName().starts_with("_Z");
  return !F.hasOptSize() || IsInlineOfC || F.isPresplitCoroutine() || dependsOnInlining(F);
}

/// The symbols that a module needs or has to define, but for those of the C library, whose
/// functions the optimiser exchanges for one another.
std::set<std::string> symbolsOf(const Module &M) {
  TargetLibraryInfoImpl Library(M.getTargetTriple());
  std::set<std::string> Names;
  for (const GlobalValue &Symbol : M.global_values()) {
    auto *F = dyn_cast<Function>(&Symbol);
    LibFunc Known;
    if (F && F->isDeclaration() && (F->isIntrinsic() || TargetLibraryInfo(Library).getLibFunc(*F, Known)))
      continue;
    Symbol.removeDeadConstantUsers();
    if (Symbol.isDeclaration() ? !Symbol.use_empty() : !Symbol.isDiscardableIfUnused())
      Names.insert(Symbol.getName().str());
  }
  return Names;
}

void keepUnoptimised(Module &M, ModuleState &State) {
  if (!State.MayDefer)
    return;
  GlobalDCEPass().run(M, *State.Analyses);
  State.Analyses->invalidate(M, PreservedAnalyses::none());
  if (none_of(M, needsItsCompile))
    State.Unoptimised = CloneModule(M);
}

void restoreUnoptimised(Module &M, ModuleState &State) {
  std::unique_ptr<Module> Copy = std::move(State.Unoptimised);
  // A profile is read or counted after the copy is made.
  if (!Copy || M.getProfileSummary(/*IsCS=*/false) || symbolsOf(*Copy) != symbolsOf(M))
    return;
  State.Analyses->invalidate(M, PreservedAnalyses::none());
  State.Analyses->clear(M, M.getName());
  M = std::move(*Copy);
  // The assignment leaves the comdats behind.
  for (GlobalObject &Symbol : M.global_objects())
    if (const Comdat *Old = Symbol.getComdat()) {
      Comdat *New = M.getOrInsertComdat(Old->getName());
      New->setSelectionKind(Old->getSelectionKind());
      Symbol.setComdat(New);
    }
}

} // namespace
