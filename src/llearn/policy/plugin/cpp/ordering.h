// Put functions near their callers. RV32 has a call of two bytes that reaches 2 KB either way, and
// the linker lays sections out in the order of the module.

namespace {

void orderByCalls(Module &M) {
  constexpr double InstructionsInReach = 500;
  constexpr size_t MostFunctions = 1500, Rounds = 4;
  std::vector<Function *> Order;
  DenseMap<const Function *, MapVector<const Function *, double>> Calls;
  DenseMap<const Function *, double> Sizes, Middles;
  for (Function &F : M)
    if (!F.isDeclaration() && !F.hasSection())
      Order.push_back(&F), Sizes[&F] = 2 + F.getInstructionCount();
  if (Order.size() > MostFunctions)
    return;
  for (const Function *Caller : Order)
    for (const Instruction &I : instructions(*Caller))
      if (auto *Call = dyn_cast<CallBase>(&I))
        if (const Function *Callee = Call->getCalledFunction();
            Callee != Caller && Sizes.contains(Callee))
          ++Calls[Caller][Callee], ++Calls[Callee][Caller];

  // Each function in turn moves to where most calls between it and the others are within reach.
  // The smallest go last, since moving them disturbs the others least.
  std::vector<Function *> Turns = Order;
  stable_sort(Turns, [&](Function *A, Function *B) { return Sizes[A] > Sizes[B]; });
  for (size_t Turn = 0; Turn < Rounds * Turns.size(); ++Turn) {
    Function *Moving = Turns[Turn % Turns.size()];
    size_t Old = find(Order, Moving) - Order.begin();
    Order.erase(Order.begin() + Old);
    std::vector<double> Gaps{0};
    for (const Function *F : Order)
      Middles[F] = Gaps.back() + Sizes[F] / 2, Gaps.push_back(Gaps.back() + Sizes[F]);
    // Putting it into a gap stretches the calls that cross that gap.
    std::vector<double> Stretched(Gaps.size() + 1);
    auto Nearness = [&](double Distance) { return 1 / (1 + std::pow(Distance / InstructionsInReach, 4)); };
    DenseMap<const Function *, size_t> Places;
    for (auto [Place, F] : enumerate(Order))
      Places[F] = Place;
    for (auto [Place, F] : enumerate(Order))
      for (auto [Other, Count] : Calls[F])
        if (Other != Moving && Places[Other] > Place) {
          double Distance = Middles[Other] - Middles[F];
          double Loss = Count * (Nearness(Distance) - Nearness(Distance + Sizes[Moving]));
          Stretched[Place + 1] += Loss, Stretched[Places[Other] + 1] -= Loss;
        }
    std::pair<double, size_t> Best{-INFINITY, Old};
    double Loss = 0;
    for (auto [Gap, Position] : enumerate(Gaps)) {
      double Worth = (Gap == Old ? 1e-3 : 0) - (Loss += Stretched[Gap]);
      for (auto [Other, Count] : Calls[Moving])
        Worth += Count * Nearness(std::abs(Middles[Other] - Position) + Sizes[Moving] / 2);
      Best = std::max(Best, {Worth, Gap});
    }
    Order.insert(Order.begin() + Best.second, Moving);
  }
  for (Function *F : Order)
    M.getFunctionList().splice(M.end(), M.getFunctionList(), F->getIterator());
}

} // namespace
