// Where LLVM's own decisions stand whatever a policy says.
//
// LLVM keeps the meaning of portable code under any inlining and allocation. But some code only
// builds, or only works, because of what LLVM happens to decide: an operand of inline assembly is a
// constant once a call is inlined, or a recursion fits the stack while a large frame stays out.

#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/CallGraph.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Support/Regex.h"

namespace {

const InlineAsm *assemblyOf(const Instruction &I) {
  auto *Call = dyn_cast<CallBase>(&I);
  return Call ? dyn_cast<InlineAsm>(Call->getCalledOperand()) : nullptr;
}

/// Whether inline assembly has an operand that must be a constant, and is none yet.
bool lacksAConstant(const CallBase &Call, const InlineAsm &Assembly) {
  unsigned Argument = 0;
  for (const InlineAsm::ConstraintInfo &Constraint : Assembly.ParseConstraints()) {
    bool TakesVariable = Constraint.Type != InlineAsm::isInput;
    for (StringRef Code : Constraint.Codes)
      TakesVariable |= Code.find_first_of("{rmlqxwftvQXA0123456789") != StringRef::npos;
    if (Constraint.hasArg() && !isa<Constant>(Call.getArgOperand(Argument++)) && !TakesVariable)
      return true;
  }
  return false;
}

/// Whether inline assembly is empty, or one instruction that is known to use only its operands.
bool usesOnlyItsOperands(const InlineAsm &Assembly) {
  static const Regex Known("^[ \t\n]*((nop|pause|yield|wf[ie]|sev|[lms]?fence(\\.i)?|[di][sm]b|cpsi[de]|"
                           "\\.p2align|mrs|msr|csr[rwsc]+i?|rev(16|sh)?|rbit|clz|[us]sat)([ \t][^\n;]*)?)?[ \t\n]*$",
                           Regex::IgnoreCase);
  static const Regex Register("[[:<:]][rxwast][0-9]+[[:>:]]", Regex::IgnoreCase);
  return Known.match(Assembly.getAsmString()) && !Register.match(Assembly.getAsmString());
}

/// Whether inline assembly means the same, and assembles, in any function and any number of times.
bool isSelfContained(const CallBase &Call, const InlineAsm &Assembly) {
  constexpr unsigned MostOperands = 4;
  static const Regex Definition("[A-Za-z_.][A-Za-z0-9_.]*[ \t]*[:=]|(^|[\n;:])[ \t]*\\.[^bp]|"
                                "\\.(byte|p[^2])");
  static const Regex Machinery("%|[[:<:]](push|pop|call|ret|bl|blx|jal|[er]?[sb]p|fp|lr|ra)",
                               Regex::IgnoreCase);
  StringRef Text = Assembly.getAsmString();
  if (isa<CallBrInst>(Call) || Definition.match(Text) || Machinery.match(Text) ||
      lacksAConstant(Call, Assembly))
    return false;
  unsigned Operands = 0;
  for (const InlineAsm::ConstraintInfo &Constraint : Assembly.ParseConstraints()) {
    for (StringRef Code : Constraint.Codes)
      if (Code.starts_with("{") &&
          !is_contained({"{memory}", "{cc}", "{flags}", "{dirflag}", "{fpsr}"}, Code))
        return false;
    Operands += Constraint.Type != InlineAsm::isClobber;
  }
  return Operands <= MostOperands;
}

/// Whether a loop's pragma asks for something that clang warns of if it cannot be done.
bool hasLoopPragma(const Instruction &I) {
  const MDNode *Loop = I.getMetadata(LLVMContext::MD_loop);
  return Loop && any_of(drop_begin(Loop->operands()), [](const MDOperand &Operand) {
           auto *Hint = dyn_cast<MDTuple>(Operand);
           auto *Name = Hint && Hint->getNumOperands() ? dyn_cast<MDString>(Hint->getOperand(0))
                                                       : nullptr;
           return Name && !Name->getString().ends_with(".disable") &&
                  !is_contained({"llvm.loop.mustprogress", "llvm.loop.isvectorized",
                                 "llvm.loop.peeled.count", "llvm.loop.estimated_trip_count"},
                                Name->getString());
         });
}

/// Whether a function may only build once it is inlined, through any number of its callers.
bool needsInlining(const Function &F) {
  return any_of(instructions(F), [](const Instruction &I) {
    auto *Call = dyn_cast<CallBase>(&I);
    if (const InlineAsm *Assembly = assemblyOf(I))
      return lacksAConstant(*Call, *Assembly);
    return Call && (Call->hasFnAttr("dontcall-error") || Call->hasFnAttr("dontcall-warn"));
  });
}

/// Whether a function's behaviour, or that it builds, may hang on what is inlined in and around it.
bool dependsOnInlining(const Function &F) {
  // Code that has a section to itself may run where the rest cannot be reached, as from RAM.
  if (F.hasFnAttribute("warn-stack-size") || (F.hasSection() && F.getSection() != ".text.startup"))
    return true;
  return needsInlining(F) || any_of(instructions(F), [](const Instruction &I) {
    auto *Call = dyn_cast<CallBase>(&I);
    if (!Call)
      return hasLoopPragma(I);
    if (const InlineAsm *Assembly = assemblyOf(I))
      return !isSelfContained(*Call, *Assembly);
    return is_contained({Intrinsic::returnaddress, Intrinsic::frameaddress,
                         Intrinsic::addressofreturnaddress},
                        Call->getIntrinsicID());
  });
}

/// Whether a function may be given other registers, or a frame pointer.
bool mayReallocate(const Function &F) {
  if (F.hasFnAttribute(Attribute::Naked) || F.hasFnAttribute("warn-stack-size") ||
      F.callsFunctionThatReturnsTwice())
    return false;
  return none_of(instructions(F), [](const Instruction &I) {
    auto *Call = dyn_cast<CallBase>(&I);
    if (const InlineAsm *Assembly = assemblyOf(I))
      return !usesOnlyItsOperands(*Assembly) || !isSelfContained(*Call, *Assembly);
    return Call && is_contained({Intrinsic::read_register, Intrinsic::write_register,
                                 Intrinsic::read_volatile_register, Intrinsic::eh_sjlj_setjmp},
                                Call->getIntrinsicID());
  });
}

/// Whether passes may be added to a function or skipped, and its code outlined.
bool mayRecompile(const Function &F) {
  // Hardening and tracing rely on the shape of the code, and a handler on its own prologue.
  for (StringRef Name : {"patchable-function-entry", "fentry-call", "zero-call-used-regs",
                         "split-stack", "interrupt", "no_caller_saved_registers"})
    if (F.hasFnAttribute(Name))
      return false;
  return !F.hasOptNone() && !F.hasFnAttribute(Attribute::SpeculativeLoadHardening) &&
         !F.hasFnAttribute(Attribute::FnRetThunkExtern) && !F.hasFnAttribute(Attribute::StrictFP) &&
         F.getCallingConv() != CallingConv::X86_INTR && mayReallocate(F) && !dependsOnInlining(F);
}

/// Whether a function lets LLVM choose among floating-point results, as -ffast-math does.
bool hasInexactMath(const Function &F) {
  return any_of(instructions(F), [](const Instruction &I) {
    return isa<FPMathOperator>(I) &&
           (I.hasAllowReassoc() || I.hasAllowContract() || I.hasAllowReciprocal() || I.hasApproxFunc());
  });
}

/// Whether a function may be optimised in another way, and is sure to give the same results.
bool mayRework(const Function &F) { return mayRecompile(F) && !hasInexactMath(F); }

/// Whether the register of the frame pointer is free to be one.
bool mayKeepFramePointer(const Function &F) {
  auto IsOrdinary = [](CallingConv::ID Convention) {
    return is_contained({CallingConv::C, CallingConv::Fast, CallingConv::Cold,
                         CallingConv::ARM_AAPCS, CallingConv::ARM_AAPCS_VFP},
                        Convention);
  };
  return IsOrdinary(F.getCallingConv()) &&
         !F.getFnAttribute("target-features").getValueAsString().contains("+reserve-") &&
         all_of(instructions(F), [&](const Instruction &I) {
           auto *Call = dyn_cast<CallBase>(&I);
           return !Call || IsOrdinary(Call->getCallingConv());
         });
}

/// The functions that call themselves, also by way of others in the module.
StringSet<> recursiveFunctions(Module &M) {
  StringSet<> Recursive;
  CallGraph Graph(M);
  for (auto Component = scc_begin(&Graph); !Component.isAtEnd(); ++Component)
    for (const CallGraphNode *Member : *Component)
      if (Component.hasCycle() && Member->getFunction())
        Recursive.insert(Member->getFunction()->getName());
  return Recursive;
}

/// The bytes of a function's variables, and of the largest arguments that it copies for a call.
uint64_t frameBytes(const Function &F) {
  constexpr uint64_t Unbounded = uint64_t(1) << 40;
  const DataLayout &Layout = F.getDataLayout();
  uint64_t Variables = 0, Outgoing = 0;
  for (const Argument &Parameter : F.args())
    Variables += Parameter.getPassPointeeByValueCopySize(Layout);
  for (const Instruction &I : instructions(F)) {
    if (auto *Variable = dyn_cast<AllocaInst>(&I)) {
      // Either kind takes a register to address the frame, which inline assembly may need.
      if (!Variable->isStaticAlloca() || Variable->getAlign() > 16)
        return Unbounded;
      Variables += alignTo(Variable->getAllocationSize(Layout)->getKnownMinValue(),
                           Variable->getAlign());
    } else if (auto *Call = dyn_cast<CallBase>(&I)) {
      uint64_t Copied = 0;
      for (unsigned Index = 0; Index < Call->arg_size(); ++Index)
        if (Type *Copy = Call->getParamByValType(Index))
          Copied += Layout.getTypeAllocSize(Copy);
      Outgoing = std::max(Outgoing, Copied);
    }
  }
  return Variables + Outgoing;
}

/// Whether inlining a call would fold a branch or its result. Code that is thereby dead may name
/// symbols that nothing defines.
bool foldsWhenInlined(const CallBase &Call) {
  const Function &Callee = *Call.getCalledFunction();
  bool NamesOthers = false;
  for (const Instruction &I : instructions(Callee)) {
    if (isa<ReturnInst>(I) && I.getNumOperands() && isa<Constant>(I.getOperand(0)) &&
        Callee.size() == 1 && !Call.use_empty())
      return true;
    NamesOthers |= !isa<IntrinsicInst>(I) && any_of(I.operands(), IsaPred<GlobalValue>);
  }
  SmallPtrSet<const Value *, 16> Known;
  SmallVector<const Value *> Waiting;
  for (auto [Parameter, Given] : zip(Callee.args(), Call.args()))
    if (isa<Constant>(Given))
      Known.insert(&Parameter), Waiting.push_back(&Parameter);
  auto IsKnown = [&](const Value *V) { return isa<Constant>(V) || Known.contains(V); };
  while (!Waiting.empty()) {
    for (const User *Next : Waiting.pop_back_val()->users()) {
      auto *Inner = dyn_cast<CallBase>(Next);
      const Function *Called = Inner ? Inner->getCalledFunction() : nullptr;
      if (isa<BranchInst, SwitchInst>(Next) ? NamesOthers || !Call.use_empty()
          : isa<ReturnInst>(Next)           ? !Call.use_empty()
                                            : Called && !Called->isDeclaration())
        return true;
      bool IsPure = !cast<Instruction>(Next)->mayHaveSideEffects();
      bool Folds = isa<SelectInst>(Next) || Next->getType()->isIntegerTy(1) ||
                   all_of(Next->operands(), IsKnown);
      if (IsPure && Folds && Known.insert(Next).second)
        Waiting.push_back(Next);
    }
  }
  return false;
}

/// What a policy may do to one module's calls. Functions go by name, since passes replace them.
class InliningLimits {
public:
  InliningLimits() = default;

  /// Takes the module before it is optimised.
  explicit InliningLimits(Module &M) : FixedCallers(recursiveFunctions(M)) {
    SmallVector<const Function *> Sensitive, MustBeInlined;
    for (const Function &F : M) {
      if (F.isDeclaration())
        continue;
      if (F.callsFunctionThatReturnsTwice())
        FixedCallers.insert(F.getName());
      if (F.hasLocalLinkage() && F.hasOneUse())
        CalledOnce.insert(F.getName());
      if (dependsOnInlining(F))
        Sensitive.push_back(&F);
      if (needsInlining(F))
        MustBeInlined.push_back(&F);
    }
    for (const Function *Host : withHosts(Sensitive))
      Hosts.insert(Host->getName());
    append_range(Sensitive, withHosts(MustBeInlined));
    // A C `inline` function may have no definition to call.
    for (const Function &F : M)
      if (F.hasAvailableExternallyLinkage() && !F.getName().starts_with("_Z"))
        Sensitive.push_back(&F);
    freezeWithCallees(Sensitive);
  }

  /// Whether a call is LLVM's alone to decide.
  bool isFrozen(const CallBase &Call) const {
    return isFrozen(*Call.getCaller()) || isFrozen(*Call.getCalledFunction());
  }

  bool isFrozen(const Function &F) const { return Frozen.contains(F.getName()); }

  /// Whether a policy has a say on a call that is not frozen.
  bool mayChange(const CallBase &Call) const {
    return !FixedCallers.contains(Call.getCaller()->getName()) &&
           !Hosts.contains(Call.getCalledFunction()->getName());
  }

  /// Omitting a pass changes a function's size, and so whether LLVM inlines it.
  bool mayOmitPasses(const Function &F) const { return !isFrozen(F) && !Hosts.contains(F.getName()); }

  /// Gives the decision for a call, given LLVM's and the policy's, and takes note of it.
  bool decide(const CallBase &Call, bool Default, bool Wanted) {
    const Function &Caller = *Call.getCaller(), &Callee = *Call.getCalledFunction();
    // LLVM's own choice may only be due to the policy, if that has made the callee smaller.
    bool IsCalleeChanged = AddedBytes.contains(Callee.getName());
    bool Inline = Wanted || (Default && foldsWhenInlined(Call));
    uint64_t Added = AddedBytes.lookup(Callee.getName());
    if (Inline && (!Default || (IsCalleeChanged && !CalledOnce.contains(Callee.getName())))) {
      Added = frameBytes(Callee);
      Inline = (!Added || Added <= roomIn(Caller)) && !Hosts.contains(Callee.getName());
    }
    if (Inline != Default || (Inline && IsCalleeChanged))
      AddedBytes[Caller.getName()] += Inline ? Added : 0;
    return Inline;
  }

private:
  /// How many more bytes of variables a policy may move into a function's frame.
  uint64_t roomIn(const Function &F) const {
    constexpr uint64_t AlwaysAllowed = 32;
    if (FixedCallers.contains(F.getName()))
      return 0;
    uint64_t Added = AddedBytes.lookup(F.getName()), Frame = frameBytes(F);
    uint64_t Own = Frame >> 40 || Frame < Added ? 0 : Frame - Added;
    uint64_t Allowed = std::max(AlwaysAllowed, Own / 4);
    return Allowed - std::min(Allowed, Added);
  }

  /// Some functions, and each function that one of them could be inlined into.
  static SmallVector<const Function *> withHosts(SmallVector<const Function *> Functions) {
    SmallPtrSet<const Function *, 16> Seen(Functions.begin(), Functions.end());
    for (size_t Index = 0; Index < Functions.size(); ++Index)
      if (!Functions[Index]->hasFnAttribute(Attribute::NoInline))
        for (const User *Use : Functions[Index]->users())
          if (auto *I = dyn_cast<Instruction>(Use); I && Seen.insert(I->getFunction()).second)
            Functions.push_back(I->getFunction());
    return Functions;
  }

  /// What is inlined into a function decides its size, and so whether it is inlined in turn.
  /// Start-up code has assembly or a section, and asks nothing of the `main` that it calls.
  void freezeWithCallees(SmallVector<const Function *> Waiting) {
    while (!Waiting.empty()) {
      const Function *F = Waiting.pop_back_val();
      if (Frozen.insert(F->getName()).second)
        for (const Instruction &I : instructions(*F))
          for (const Value *Operand : I.operands())
            if (auto *Named = dyn_cast<Function>(Operand);
                Named && !Named->hasFnAttribute(Attribute::NoInline) && Named->getName() != "main")
              Waiting.push_back(Named);
    }
  }

  StringSet<> FixedCallers, CalledOnce, Frozen;
  StringSet<> Hosts; // The functions that may come to hold code which depends on inlining.
  StringMap<uint64_t> AddedBytes; // Has each function whose code the policy has changed.
};

} // namespace
