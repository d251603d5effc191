// An inlining advisor that asks LLVM's own, and overrides it where the plan says so.

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Analysis/TargetTransformInfo.h"

namespace {

constexpr unsigned LargestCaller = 20000, LargestCallee = 2000;

class PlannedInliner final : public InlineAdvisor {
public:
  PlannedInliner(Module &M, FunctionAnalysisManager &FAM, InlineParams Params, InlineContext IC)
      : InlineAdvisor(M, FAM, IC), Stock(new DefaultInlineAdvisor(M, FAM, Params, IC)) {}

private:
  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &CB) override {
    auto Advice = Stock->getAdvice(CB);
    Function &Caller = *CB.getCaller(), &Callee = *CB.getCalledFunction();
    bool Default = Advice->isInliningRecommended();
    // Attributes and recursion are never overridden, nor what safety.h rules out.
    if (&Caller == &Callee || Limits.isFrozen(CB) ||
        getMandatoryKind(CB, FAM, getCallerORE(CB)) != MandatoryInliningKind::NotMandatory)
      return Advice;

    bool HasSay = Limits.mayChange(Caller);
    bool Inline = Limits.decide(CB, Default, HasSay ? wanted(CB, Default) : Default);
    if (HasSay)
      report({"site", nameOf(Caller), nameOf(Callee), Default, Inline});
    if (Inline == Default)
      return Advice;
    Advice->recordUnattemptedInlining();
    return std::make_unique<InlineAdvice>(this, CB, getCallerORE(CB), Inline);
  }

  /// Whether the plan would inline a call.
  bool wanted(CallBase &CB, bool Default) {
    StringRef Caller = CB.getCaller()->getName(), Callee = CB.getCalledFunction()->getName();
    Node Rules = Plan["inline"][Callee];
    StringRef Rule = Rules[Caller] ? Rules[Caller].text() : Rules["*"].text();
    size_t Ordinal = Ordinals[(Caller + " " + Callee).str()]++;
    char Predicted = predicted(CB, Default);
    char Wish = Rule.empty() ? Predicted : Rule[std::min(Ordinal, Rule.size() - 1)];
    return Wish == '1' ? Default || canForce(CB) : Default && Wish != '0';
  }

  /// LLVM's estimate of what inlining costs. It has none for what it finds unsafe.
  std::optional<int> cost(CallBase &CB) {
    auto Assumptions = [&](Function &F) -> AssumptionCache & {
      return FAM.getResult<AssumptionAnalysis>(F);
    };
    return getInliningCostEstimate(CB, FAM.getResult<TargetIRAnalysis>(*CB.getCalledFunction()),
                                   Assumptions);
  }

  bool canForce(CallBase &CB) {
    Function &Callee = *CB.getCalledFunction();
    return CB.getCaller()->getInstructionCount() < LargestCaller &&
           Callee.getInstructionCount() < LargestCallee && isInlineViable(Callee).isSuccess() &&
           cost(CB);
  }

  /// What the model wants for all calls of a callee. It is asked at the first of them.
  char predicted(CallBase &CB, bool Default) {
    Function &Callee = *CB.getCalledFunction();
    if (!Plan["choose_inlining"] && !Plan["describe"])
      return '-';
    auto [Known, IsNew] = Predictions.try_emplace(Callee.getName(), '-');
    if (!IsNew)
      return Known->second;
    std::vector<double> Facts = factsOf(Callee);
    SmallPtrSet<const Function *, 8> Callers;
    double Sites = 0, Invokes = 0, Constants = 0, Addresses = 0, Unused = 0, Wrappers = 0,
           Local = 0;
    for (const User *U : Callee.users())
      if (auto *Call = dyn_cast<CallBase>(U); Call && Call->getCalledFunction() == &Callee) {
        Callers.insert(Call->getCaller());
        ++Sites, Invokes += isa<InvokeInst>(Call), Unused += Call->use_empty();
        Constants += count_if(Call->args(), IsaPred<Constant>);
        Addresses += count_if(Call->args(), IsaPred<AllocaInst>);
        Wrappers += Call->getCaller()->size() == 1;
        Local += Call->getCaller()->isDiscardableIfUnused();
      }
    double Cost = Callee.getInstructionCount() < LargestCallee ? cost(CB).value_or(1e5) : 1e5;
    append_values(Facts, Default, Cost, Cost * Sites,
                  (Sites - Callee.isDiscardableIfUnused()) * Facts[0], Sites, Callers.size(),
                  Invokes / Sites, Constants / Sites, Addresses / Sites, Unused / Sites,
                  Wrappers / Sites, Local / Sites, CB.getCaller()->getInstructionCount(),
                  CB.getCaller()->size());
    if (Plan["describe"])
      report({"callee", nameOf(Callee), json::Array(Facts)});
    int Best = bestOption(Plan["choose_inlining"], Facts);
    return Known->second = Best < 0 ? '-' : *Plan["choose_inlining"].at(Best)["rule"].text().data();
  }

  const std::unique_ptr<InlineAdvisor> Stock;
  StringMap<size_t> Ordinals;
  StringMap<char> Predictions;
};

/// Has LLVM's learned advisor work out its features, and logs them with the plan's decisions.
class LoggingInliner final : public MLInlineAdvisor {
public:
  LoggingInliner(Module &M, ModuleAnalysisManager &MAM, InlineParams Params, InlineContext IC)
      : MLInlineAdvisor(
            M, MAM, [&M](auto Specs) { return tensors(M, Specs); },
            [this](CallBase &CB) { return ask(*Planned, CB); }),
        Stock(new DefaultInlineAdvisor(M, FAM, Params, IC)),
        Planned(new PlannedInliner(M, FAM, Params, IC)) {
    OpenLog.emplace(static_cast<Tensors &>(*ModelRunner));
  }

  ~LoggingInliner() override { OpenLog.reset(); }

private:
  static std::unique_ptr<Tensors> tensors(Module &M, std::vector<TensorSpec> Specs) {
    append_values(Specs, spec<int64_t>("inlining_default"), spec<int64_t>("inlining_decision"));
    return std::make_unique<Tensors>(M.getContext(), Specs);
  }

  static bool ask(InlineAdvisor &Advisor, CallBase &CB) {
    auto Advice = Advisor.getAdvice(CB);
    Advice->recordUnattemptedInlining();
    return Advice->isInliningRecommended();
  }

  std::unique_ptr<MLInlineAdvice> getAdviceFromModel(CallBase &CB,
                                                     OptimizationRemarkEmitter &ORE) override {
    auto &Current = static_cast<Tensors &>(*ModelRunner);
    *Current.getTensor<int64_t>(FeatureMap.size()) = ask(*Stock, CB);
    bool Inline = *Current.getTensor<int64_t>(FeatureMap.size() + 1) = ask(*Planned, CB);
    OpenLog->record(&M, "default", Current);
    return std::make_unique<MLInlineAdvice>(this, CB, ORE, Inline);
  }

  const std::unique_ptr<InlineAdvisor> Stock, Planned;
};

ModuleAnalysisManager *ModuleAnalyses;

InlineAdvisor *makeInliner(Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
                           InlineContext IC) {
  if (LogAdvisor != "inlining")
    return Plan ? new PlannedInliner(M, FAM, Params, IC)
                : (InlineAdvisor *)new DefaultInlineAdvisor(M, FAM, Params, IC);
  setOption("ml-advisor-size-increase-threshold",
            "1000"); // Or it stops inlining at double the size.
  return new LoggingInliner(M, *ModuleAnalyses, Params, IC);
}

} // namespace
