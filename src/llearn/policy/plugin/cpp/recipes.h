// Which recipe a function's registers are allocated with, and trials of other recipes.

#include <sys/wait.h>
#include <unistd.h>

namespace {

Node recipeOf(const Function &F, const ModuleState &State) {
  if (!State.Plan || !mayReallocate(F))
    return {};
  Node Recipes = State.Plan["allocate"];
  if (Node Own = Recipes[F.getName()])
    return Own;
  Node Predicted = State.PredictedRecipes.lookup(F.getName());
  return Predicted ? Predicted : Recipes["*"];
}

/// Sets the state's recipe. Each of the plan's trials for the function is allocated in a forked
/// process, which ends when it has been scored. Only a search's own compiles have trials.
void beginAllocation(const MachineFunction &MF, ModuleState &State) {
  const Function &F = MF.getFunction();
  // Some targets allocate a function in several rounds.
  if (std::exchange(State.Allocating, &F) == &F)
    return;
  Node Trials = State.Plan["trials"][F.getName()];
  size_t Count = Trials && mayReallocate(F) ? Trials.size() : 0;
  for (size_t Trial = 0; Trial < Count; ++Trial) {
    pid_t Child = fork();
    if (Child == 0) {
      State.Trial = Trial;
      State.Recipe = Trials.at(Trial);
      return;
    }
    waitpid(Child, nullptr, 0);
  }
  State.Recipe = recipeOf(F, State);
}

/// Has the plan's models choose a recipe for a function, and reports what they saw if asked to.
void predictRecipe(const Function &F, ModuleState &State) {
  Node Options = State.Plan["choose_recipe"];
  if (!Options && !State.Plan["report_features"])
    return;
  std::vector<double> Features = featuresOf(F).values();
  if (State.Plan["report_features"])
    report("function features", {{"function", nameOf(F)}, {"values", json::Array(Features)}});
  if (Node Best = bestOption(Options, policyOrder().OfFunction(Features))) {
    State.PredictedRecipes[F.getName()] = Best["recipe"];
    report("recipe", {{"function", nameOf(F)}, {"recipe", *Best["recipe"].Value}});
  }
}

/// Applies the parts of recipes that are attributes of the optimised IR.
void prepareAllocation(Module &M, ModuleState &State) {
  if (!State.Plan)
    return;
  // A frame pointer can double a small frame, which a recursion multiplies.
  StringSet<> Recursive = recursiveFunctions(M);
  for (Function &F : M) {
    if (F.isDeclaration() || !mayReallocate(F))
      continue;
    predictRecipe(F, State);
    Node Recipe = recipeOf(F, State);
    if (Recipe["frame_pointer"].number() && !Recursive.contains(F.getName()) &&
        mayKeepFramePointer(F))
      F.addFnAttr("frame-pointer", "all");
    if (Recipe["plain_code"].number() && F.hasMinSize()) {
      F.removeFnAttr(Attribute::MinSize);
      F.addFnAttr(Attribute::OptimizeForSize);
    }
  }
}

/// A pseudo-random number from -1 to 1 that depends only on the arguments.
double noise(Node Seed, uint64_t First, uint64_t Second) {
  uint64_t Mixed = uint64_t(int64_t(Seed.number())) << 40 ^ First << 8 ^ Second;
  for (int Round = 0; Round < 3; ++Round)
    Mixed = (Mixed ^ Mixed >> 29) * 0x9E3779B97F4A7C15;
  return int64_t(Mixed) * 0x1p-63;
}

} // namespace
