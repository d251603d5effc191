// Which recipe a function's registers are allocated with, and trials of other recipes.

#include <sys/wait.h>
#include <unistd.h>

namespace {

Node recipeOf(const Function &F, const ModuleState &State) {
  if (!State.Plan || !mayReallocate(F) || !isInScope(F, State.Plan))
    return {};
  Node Recipes = State.Plan["allocate"];
  if (Node Own = Recipes[stableName(F)])
    return Own;
  auto Predicted = State.PredictedRecipes.find(F.getName());
  return Predicted != State.PredictedRecipes.end() ? Node{&Predicted->second} : Recipes["*"];
}

/// Sets the state's recipe. Each of the plan's trials for the function is allocated in a forked
/// process, which ends when it has been scored. Only a search's own compiles have trials.
void beginAllocation(const MachineFunction &MF, ModuleState &State) {
  const Function &F = MF.getFunction();
  // Some targets allocate a function in several rounds.
  if (std::exchange(State.Allocating, &F) == &F)
    return;
  Node Trials = State.Plan["trials"][stableName(F)];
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

/// How many of a function's calls may become jumps, since only a return follows them.
size_t exitsByCalls(const Function &F) {
  return count_if(instructions(F), [](const Instruction &I) {
    auto *Call = dyn_cast<CallInst>(&I);
    if (!Call || !Call->isTailCall() || !Call->getNextNode()->isTerminator())
      return false;
    const BasicBlock *After = I.getParent()->getSingleSuccessor();
    return isa<ReturnInst>(After ? &*After->getFirstNonPHIIt() : Call->getNextNode());
  });
}

/// Has the plan's models choose a recipe for a function, and reports what they saw if asked to.
void predictRecipe(const Function &F, ModuleState &State) {
  Node Options = State.Plan["choose_recipe"], Additions = State.Plan["add_choices"];
  if (!Options && !Additions && !State.Plan["report_features"])
    return;
  std::vector<double> Features = featuresOf(F).values();
  if (State.Plan["report_features"])
    report("function features", {{"function", nameOf(F)}, {"values", json::Array(Features)}});
  Features = policyOrder().OfFunction(Features);
  // A frame pointer or plain code lengthens the epilogue, and each tail call has its own.
  Node Best = exitsByCalls(F) < 2 ? bestOption(Options, Features)["recipe"] : Node();
  json::Object Recipe = Best ? *Best.Value->getAsObject() : json::Object();
  json::Array Choices;
  for (size_t Index = 0; Index < Additions.size(); ++Index)
    if (Additions.at(Index)["forest"].predict(Features) < 0)
      Choices.push_back(*Additions.at(Index)["choice"].Value);
  if (!Choices.empty())
    Recipe["choices"] = std::move(Choices);
  if (Recipe.empty())
    return;
  report("recipe", {{"function", nameOf(F)}, {"recipe", json::Object(Recipe)}});
  State.PredictedRecipes.try_emplace(F.getName(), std::move(Recipe));
}

/// Settles the recipe of each function of the optimised module, and which of its choices are safe.
void chooseRecipes(Module &M, ModuleState &State) {
  for (Function &F : M) {
    if (F.isDeclaration() || !mayReallocate(F))
      continue;
    predictRecipe(F, State);
    Node Choices = recipeOf(F, State)["choices"];
    if (Choices.size() && mayRecompile(F))
      State.Choices[&F] = Choices;
  }
}

/// A pseudo-random number from -1 to 1 that depends only on the arguments.
double noise(uint64_t Seed, uint64_t First, uint64_t Second) {
  uint64_t Mixed = Seed << 40 ^ First << 8 ^ Second;
  for (int Round = 0; Round < 3; ++Round)
    Mixed = (Mixed ^ Mixed >> 29) * 0x9E3779B97F4A7C15;
  return int64_t(Mixed) * 0x1p-63;
}

double noise(Node Seed, uint64_t First, uint64_t Second) {
  return noise(int64_t(Seed.number()), First, Second);
}

} // namespace
