// RISC-V's shared prologues and epilogues, as with -msave-restore. They normally come from the
// compiler's runtime library, which a program need not link, so the module brings its own.

namespace {

void addFeature(Function &F, StringRef Feature, const TargetMachine &Machine) {
  Attribute Own = F.getFnAttribute("target-features");
  StringRef Features = Own.isValid() ? Own.getValueAsString() : Machine.getTargetFeatureString();
  F.addFnAttr("target-features", Features.empty() ? Feature.str() : (Features + "," + Feature).str());
}

bool canShareSaves(const Module &M) {
  // The ABIs with 16 registers lay the frame out otherwise.
  auto *ABI = dyn_cast_if_present<MDString>(M.getModuleFlag("target-abi"));
  return M.getTargetTriple().isRISCV() && ABI && !ABI->getString().ends_with("e");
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
