// An eviction advisor that has LLVM's learned one work out its features, marks the choice of
// LLVM's default one among them, and then applies the recipe's linear model.

#include "llvm/CodeGen/RegAllocEvictionAdvisor.h"

// As for the priority advisor, the constructor is ours.
static thread_local const llvm::RegAllocEvictionAdvisor *EvictionModel;
__attribute__((visibility("hidden")))
llvm::RegAllocEvictionAdvisor::RegAllocEvictionAdvisor(const MachineFunction &MF,
                                                       const RAGreedy &RA)
    : MF(MF), RA(RA), Matrix(EvictionModel->Matrix), LIS(EvictionModel->LIS),
      VRM(EvictionModel->VRM), MRI(EvictionModel->MRI), TRI(EvictionModel->TRI),
      RegClassInfo(EvictionModel->RegClassInfo), RegCosts(EvictionModel->RegCosts),
      EnableLocalReassign(EvictionModel->EnableLocalReassign) {}

namespace {

constexpr int64_t Slots = 33, EvictNothing = Slots - 1;
enum { Mask = 0, Progress = 20, DefaultIndex, IndexToEvict };

std::vector<TensorSpec> evictionSpecs() {
  std::vector Specs{TensorSpec::createSpec<int64_t>("mask", {1, Slots})};
#define SLOT_TENSOR(Name, Type) Specs.push_back(TensorSpec::createSpec<Type>(#Name, {1, Slots}));
#include "schema.def"
  append_values(Specs, spec<float>("progress"), spec<int64_t>("default_index"),
                spec<int64_t>("index_to_evict"));
  return Specs;
}

/// A register's slot. The first members of the private class AllocationOrder say where it is.
int64_t slotOf(MCRegister Register, const AllocationOrder &Order) {
  struct Layout {
    SmallVector<MCPhysReg, 16> Hints;
    ArrayRef<MCPhysReg> Others;
  };
  auto &[Hints, Others] = reinterpret_cast<const Layout &>(Order);
  SmallVector<MCPhysReg, 64> All(Hints.begin(), Hints.end());
  for (MCPhysReg Other : Others)
    if (!is_contained(Hints, Other))
      All.push_back(Other);
  // LLVM's learned advisor has no room for a longer order.
  return All.size() > EvictNothing ? -1
         : Register                ? find(All, Register.id()) - All.begin()
                                   : EvictNothing;
}

class PlannedEviction final : public RegAllocEvictionAdvisor {
  using Advisor = std::unique_ptr<RegAllocEvictionAdvisor>;

public:
  PlannedEviction(const MachineFunction &MF, const RAGreedy &RA, Advisor Stock, Advisor Learned,
                  Tensors &Current)
      : RegAllocEvictionAdvisor(MF, RA), Stock(std::move(Stock)), Learned(std::move(Learned)),
        Current(Current), State(stateOf(MF)) {
    // In the private class MLEvictAdvisor, the runner follows the base and a default advisor.
    *reinterpret_cast<MLModelRunner **>(this->Learned.get() + 2) = &Current;
  }

  MCRegister tryFindEvictionCandidate(const LiveInterval &LI, const AllocationOrder &Order,
                                      uint8_t Limit, const SmallVirtRegSet &Fixed) const override {
    MCRegister Default = Stock->tryFindEvictionCandidate(LI, Order, Limit, Fixed);
    int64_t DefaultSlot = slotOf(Default, Order), Chosen = DefaultSlot;
    if (DefaultSlot < 0)
      return Default;
    Current.Decide = [&] {
      if (!Current.number(Mask, DefaultSlot)) // The two advisors differ on what is allowed.
        return EvictNothing;
      if (State.Recipe["eviction"])
        Chosen = best(DefaultSlot, LI.reg().virtRegIndex());
      *Current.getTensor<int64_t>(DefaultIndex) = DefaultSlot;
      *Current.getTensor<int64_t>(IndexToEvict) = Chosen;
      if (LogAdvisor == "eviction")
        State.Log->record(&MF.getFunction(), MF.getName(), Current);
      return Chosen;
    };
    MCRegister Other = Learned->tryFindEvictionCandidate(LI, Order, Limit, Fixed);
    return Chosen == DefaultSlot ? Default : Other;
  }

  bool canEvictHintInterference(const LiveInterval &LI, MCRegister Register,
                                const SmallVirtRegSet &Fixed) const override {
    return Stock->canEvictHintInterference(LI, Register, Fixed);
  }

private:
  /// The allowed slot that the recipe's model scores highest. schema.def has its features.
  int64_t best(int64_t DefaultSlot, unsigned Number) const {
    Node Recipe = State.Recipe;
    std::pair<double, int64_t> Best{-INFINITY, DefaultSlot};
    for (int64_t Slot = 0; Slot < Slots; ++Slot) {
      if (!Current.number(Mask, Slot))
        continue;
      SmallVector<double, 32> Features{double(Slot == DefaultSlot), double(Slot == EvictNothing)};
      for (size_t Index = Mask + 1; Index < Progress; ++Index)
        Features.push_back(std::isfinite(Current.number(Index, Slot)) ? Current.number(Index, Slot)
                                                                      : 1);
      double Score = Recipe["eviction"].dot(policyOrder().OfSlot(Features)) +
                     Recipe["eviction_noise"].number() * noise(Recipe["seed"], Number, 2 + Slot);
      Best = Score > Best.first ? std::pair(Score, Slot) : Best;
    }
    return Best.second;
  }

  const Advisor Stock, Learned;
  Tensors &Current;
  ModuleState &State;
};

class EvictionAnalysis final : public RegAllocEvictionAdvisorAnalysisLegacy {
  using Analysis = RegAllocEvictionAdvisorAnalysisLegacy;

  struct Source final : RegAllocEvictionAdvisorProvider {
    RegAllocEvictionAdvisorProvider &Stock, &Learned;
    Tensors Current;

    Source(RegAllocEvictionAdvisorProvider &Stock, RegAllocEvictionAdvisorProvider &Learned,
           Module &M)
        : RegAllocEvictionAdvisorProvider(Stock.getAdvisorMode(), M.getContext()), Stock(Stock),
          Learned(Learned), Current(M.getContext(), evictionSpecs()) {
      if (LogAdvisor == "eviction")
        stateOf(M).Log.emplace(M, Current);
    }

    std::unique_ptr<RegAllocEvictionAdvisor> getAdvisor(const MachineFunction &MF,
                                                        const RAGreedy &RA,
                                                        MachineBlockFrequencyInfo *Given,
                                                        MachineLoopInfo *Loops) override {
      // The allocator asks for this advisor first, so the priority advisor finds the state set.
      ModuleState &State = stateOf(MF);
      beginAllocation(MF, State);
      State.Frequencies = Given;
      auto Advisor = Stock.getAdvisor(MF, RA, Given, Loops);
      if (!State.Recipe["eviction"] && LogAdvisor != "eviction")
        return Advisor;
      EvictionModel = Advisor.get();
      return std::make_unique<PlannedEviction>(MF, RA, std::move(Advisor),
                                               Learned.getAdvisor(MF, RA, Given, Loops), Current);
    }
  };

public:
  using Base = Analysis;
  explicit EvictionAnalysis(Pass *(*MakeStock)())
      : Analysis(AdvisorMode::Default) {
    // LLVM's options say which advisor it makes, and all threads share them.
    static std::mutex Choosing;
    std::lock_guard Lock(Choosing);
    Stock.reset(MakeStock());
    if (PolicyPath.empty() && LogAdvisor != "eviction")
      return;
    // LLVM only makes its learned advisor for a channel. The NUL cuts off `.in` and `.out`.
    setOption("regalloc-evict-interactive-channel-base", StringRef("/dev/null\0", 10));
    setOption("regalloc-enable-advisor", "release");
    Learned.reset(MakeStock());
    setOption("regalloc-enable-advisor", "default");
  }

  void getAnalysisUsage(AnalysisUsage &Usage) const override { Stock->getAnalysisUsage(Usage); }

  bool doInitialization(Module &M) override {
    auto ProviderOf = [&](Pass &Each) -> auto & {
      Each.doInitialization(M);
      return static_cast<Analysis &>(Each).getProvider();
    };
    auto &Default = ProviderOf(*Stock);
    Provider = std::make_unique<Source>(Default, Learned ? ProviderOf(*Learned) : Default, M);
    return false;
  }

private:
  std::unique_ptr<Pass> Stock, Learned;
};

} // namespace
