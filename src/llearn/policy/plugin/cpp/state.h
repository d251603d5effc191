// All that the plugin remembers about a module. LTO compiles several at once, each on a thread.

#include <map>

namespace {

struct ModuleState {
  /// The part of the policy that applies to the module, if any does.
  Node Plan;
  /// Whether the optimiser has run, and so chosen the plan. In llc it does not.
  bool WasOptimised = false;
  ModuleAnalysisManager *Analyses = nullptr;
  InliningLimits Limits;
  /// In a compile for LTO, whether its plan leaves the work to the link, and the module for that.
  bool MayDefer = false;
  std::unique_ptr<Module> Unoptimised;
  /// Whether it leaves at least the vectorisation and the unrolling to the link.
  bool DefersLoops = false;
  /// How many calls of each caller and callee have been decided, and each callee's predicted rule.
  StringMap<size_t> Ordinals;
  StringMap<char> PredictedRules;

  // What is known of the optimised module's functions.
  StringSet<> Recursive;
  /// The recipes that the plan's models chose, by function.
  StringMap<json::Value> PredictedRecipes;
  DenseMap<const Function *, Node> Choices;
  std::optional<DecisionLog> Log;

  // The function whose registers are being allocated.
  const Function *Allocating = nullptr;
  Node Recipe;
  /// In a process that tries a recipe, its place among the function's trials.
  std::optional<size_t> Trial;
  const MachineBlockFrequencyInfo *Frequencies = nullptr;
};

class ModuleStates {
public:
  ModuleState &of(const Module &M) {
    std::lock_guard Lock(Guard);
    return States[&M];
  }

  void forget(const Module &M) {
    std::lock_guard Lock(Guard);
    States.erase(&M);
  }

private:
  std::mutex Guard;
  std::map<const Module *, ModuleState> States;
} States;

ModuleState &stateOf(const Module &M) { return States.of(M); }
ModuleState &stateOf(const MachineFunction &MF) { return stateOf(*MF.getFunction().getParent()); }

} // namespace
