// An inlining advisor that asks LLVM's own, and overrides it where the plan says so.

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Analysis/TargetTransformInfo.h"

namespace {

// In instructions. No call is forced inline past these.
constexpr unsigned LargestCaller = 20000, LargestCallee = 2000;

class PlannedInliner final : public InlineAdvisor {
public:
  PlannedInliner(Module &M, FunctionAnalysisManager &FAM, InlineParams Params, InlineContext IC)
      : InlineAdvisor(M, FAM, IC), Stock(new DefaultInlineAdvisor(M, FAM, Params, IC)),
        State(stateOf(M)), Plan(State.Plan), Limits(State.Limits) {}

private:
  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &CB) override {
    auto Advice = Stock->getAdvice(CB);
    Function &Caller = *CB.getCaller(), &Callee = *CB.getCalledFunction();
    bool Default = Advice->isInliningRecommended();
    // Attributes and recursion are never overridden, nor what safety.h rules out.
    if (&Caller == &Callee || Limits.isFrozen(CB) ||
        getMandatoryKind(CB, FAM, getCallerORE(CB)) != MandatoryInliningKind::NotMandatory)
      return Advice;

    bool HasSay = Limits.mayChange(CB) && isInScope(Caller, Plan);
    bool Inline = Limits.decide(CB, Default, HasSay ? wanted(CB, Default) : Default);
    if (HasSay)
      report("call", {{"caller", nameOf(Caller)},
                      {"callee", nameOf(Callee)},
                      {"default", Default},
                      {"inlined", Inline}});
    if (Inline == Default)
      return Advice;
    Advice->recordUnattemptedInlining();
    return std::make_unique<InlineAdvice>(this, CB, getCallerORE(CB), Inline);
  }

  /// Whether the plan would inline a call.
  bool wanted(CallBase &CB, bool Default) {
    StringRef Caller = stableName(*CB.getCaller()), Callee = stableName(*CB.getCalledFunction());
    Node Rules = Plan["inline"][Callee];
    StringRef Rule = Rules[Caller] ? Rules[Caller].text() : Rules["*"].text();
    size_t Ordinal = State.Ordinals[(Caller + " " + Callee).str()]++;
    char Predicted = predicted(CB, Default);
    for (StringRef Limit : chosen(Plan["options"], "inline-at-most"))
      if (unsigned Most; !Limit.getAsInteger(10, Most) &&
                         CB.getCalledFunction()->getInstructionCount() > Most)
        Predicted = '0';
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

  /// The rule that the plan's models give all calls of a callee. They are asked at the first call.
  char predicted(CallBase &CB, bool Default) {
    constexpr double UnknownCost = 1e5;
    Function &Callee = *CB.getCalledFunction();
    Node Options = Plan["choose_inlining"];
    if (!Options && !Plan["report_features"])
      return '-';
    auto [Known, IsNew] = State.PredictedRules.try_emplace(Callee.getName(), '-');
    if (!IsNew)
      return Known->second;
    bool IsSmall = Callee.getInstructionCount() < LargestCallee;
    double Cost = IsSmall ? cost(CB).value_or(UnknownCost) : UnknownCost;
    std::vector<double> Features = featuresOf(CB, Default, Cost).values();
    if (Plan["report_features"])
      report("callee features", {{"function", nameOf(Callee)}, {"values", json::Array(Features)}});
    if (Node Best = bestOption(Options, policyOrder().OfCallee(Features)))
      Known->second = *Best["rule"].text().data();
    return Known->second;
  }

  const std::unique_ptr<InlineAdvisor> Stock;
  ModuleState &State;
  const Node Plan;
  InliningLimits &Limits;
};

/// Has LLVM's learned advisor work out its features, and logs them with the plan's decisions.
class LoggingInliner final : public MLInlineAdvisor {
public:
  LoggingInliner(Module &M, ModuleAnalysisManager &MAM, InlineParams Params, InlineContext IC)
      : MLInlineAdvisor(
            M, MAM, [&M](auto Specs) { return tensors(M, Specs); },
            [this](CallBase &CB) { return ask(*Planned, CB); }),
        Stock(new DefaultInlineAdvisor(M, FAM, Params, IC)),
        Planned(new PlannedInliner(M, FAM, Params, IC)), Log(stateOf(M).Log) {
    Log.emplace(M, static_cast<Tensors &>(*ModelRunner));
  }

  ~LoggingInliner() override { Log.reset(); }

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
    Log->record(&M, "default", Current);
    return std::make_unique<MLInlineAdvice>(this, CB, ORE, Inline);
  }

  const std::unique_ptr<InlineAdvisor> Stock, Planned;
  std::optional<DecisionLog> &Log;
};

InlineAdvisor *makeInliner(Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
                           InlineContext IC) {
  ModuleState &State = stateOf(M);
  if (LogAdvisor == "inlining" && State.Analyses) {
    // LLVM's learned advisor would otherwise stop inlining once the module has doubled.
    setOption("ml-advisor-size-increase-threshold", "1000");
    return new LoggingInliner(M, *State.Analyses, Params, IC);
  }
  if (State.Plan)
    return new PlannedInliner(M, FAM, Params, IC);
  return new DefaultInlineAdvisor(M, FAM, Params, IC);
}

} // namespace
