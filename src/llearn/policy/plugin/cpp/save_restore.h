// Shared prologues and epilogues.
//
// RISC-V's are those of -msave-restore. They normally come from the compiler's runtime library,
// which a program need not link, so the module brings its own. AArch64's are LLVM's "homogeneous"
// ones, which it has as an option for whole modules.

namespace {

void addFeature(Function &F, StringRef Feature, const TargetMachine &Machine) {
  Attribute Own = F.getFnAttribute("target-features");
  StringRef Features = Own.isValid() ? Own.getValueAsString() : Machine.getTargetFeatureString();
  F.addFnAttr("target-features", Features.empty() ? Feature.str() : (Features + "," + Feature).str());
}

bool canShareSaves(const Function &F) {
  const Triple &Target = F.getParent()->getTargetTriple();
  if (Target.isRISCV()) {
    // The ABIs with 16 registers lay the frame out otherwise.
    auto *ABI = dyn_cast_if_present<MDString>(F.getParent()->getModuleFlag("target-abi"));
    return ABI && !ABI->getString().ends_with("e");
  }
  // AArch64's helpers have no unwind entries, and know nothing of protected return addresses.
  for (StringRef Name : {"sign-return-address", "branch-target-enforcement", "ptrauth-returns",
                         "guarded-control-stack", "probe-stack"})
    if (F.hasFnAttribute(Name))
      return false;
  return Target.isAArch64() && Target.isOSBinFormatELF() && !F.needsUnwindTableEntry() &&
         !F.hasFnAttribute(Attribute::ShadowCallStack) && mayKeepFramePointer(F);
}

bool sharesSaves(const Function &F, const ModuleState &State) {
  return hasChoice(State.Choices.lookup(&F), "share saves") &&
         !State.Recursive.contains(F.getName()) && canShareSaves(F);
}

/// Whether a function calls shared code for its prologue, by a plan or by the build's own flags.
bool callsItsPrologue(const Function &F, const ModuleState &State) {
  return sharesSaves(F, State) ||
         F.getFnAttribute("target-features").getValueAsString().contains("+save-restore");
}

/// Keeps AArch64's helpers out of a library's interface, and has the linker keep one of each.
struct HideFrameHelpers final : ModulePass {
  static inline char ID;
  HideFrameHelpers() : ModulePass(ID) {}
  void getAnalysisUsage(AnalysisUsage &Usage) const override { Usage.setPreservesAll(); }

  bool runOnModule(Module &M) override {
    for (Function &F : M)
      if (F.hasLinkOnceODRLinkage() && F.getName().starts_with("OUTLINED_FUNCTION_")) {
        F.setVisibility(GlobalValue::HiddenVisibility);
        F.setComdat(M.getOrInsertComdat(F.getName()));
      }
    return false;
  }
};

RegisterPass<HideFrameHelpers> HideHelpers("llearn-hide-helpers", "Hide shared prologues");

/// Adds the pass that makes AArch64's helpers, which LLVM only does if all functions use them.
void addFrameHelperPasses(TargetPassConfig &Config) {
  const PassInfo *Lowering = PassRegistry::getPassRegistry()->getPassInfo(
      StringRef("aarch64-lower-homogeneous-prolog-epilog"));
  Config.insertPass(&ExpandPostRAPseudosID, Lowering->getTypeInfo());
  Config.insertPass(&ExpandPostRAPseudosID, &HideFrameHelpers::ID);
}

/// Defines __riscv_save_N and __riscv_restore_N, which save ra and N more registers from s0 on.
///
/// The psABI fixes their frames: ra is at the top, and the size is a multiple of 16. So all N with
/// one size of frame share their code. Each symbol is weak, and gives way to a library's.
void defineSharedSaves(Module &M) {
  constexpr int Registers = 13, GroupBytes = 16;
  bool Has64Bits = M.getTargetTriple().isRISCV64();
  int Word = Has64Bits ? 8 : 4, PerGroup = GroupBytes / Word;
  int Groups = divideCeil(Registers, PerGroup);
  std::string Text;
  raw_string_ostream Out(Text);
  auto Begin = [&](const Twine &Name) {
    Out << ".pushsection .text." << Name << ",\"axG\",@progbits," << Name << ",comdat\n.p2align 1\n";
  };
  auto Labels = [&](StringRef Verb, int Group) {
    for (int N = Group * PerGroup; N < std::min(Registers, (Group + 1) * PerGroup); ++N) {
      std::string Name = ("__riscv_" + Verb + "_" + Twine(N)).str();
      Out << ".weak " << Name << "\n.hidden " << Name << "\n" << Name << ":\n";
    }
  };
  auto Move = [&](char Letter, int First, int Group) {
    for (int N = First; N < std::min(Registers, (Group + 1) * PerGroup); ++N)
      Out << Letter << (Has64Bits ? "d " : "w ") << (N ? "s" + itostr(N - 1) : "ra") << ", "
          << (Group + 1) * GroupBytes - (N + 1) * Word << "(sp)\n";
  };
  for (int Group = 0; Group < Groups; ++Group) {
    Begin("llearn_save_" + Twine(Group));
    Labels("save", Group);
    Out << "addi sp, sp, " << -(Group + 1) * GroupBytes << "\n";
    Move('s', 0, Group);
    Out << "jr t0\n.popsection\n";
  }
  Begin("llearn_restore");
  for (int Group = Groups - 1; Group >= 0; --Group) {
    Labels("restore", Group);
    Move('l', Group * PerGroup, Group);
    Out << "addi sp, sp, " << GroupBytes << "\n";
  }
  Out << "ret\n.popsection\n";
  M.appendModuleInlineAsm(Text);
}

} // namespace
