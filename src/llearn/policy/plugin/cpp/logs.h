// Training logs, in LLVM's format.

#include "llvm/Analysis/MLModelRunner.h"
#include "llvm/Analysis/Utils/TrainingLogger.h"

namespace {

cl::opt<std::string> LogPath("llearn-log", cl::desc("Where to log decisions"));
cl::opt<std::string> LogAdvisor("llearn-log-advisor", cl::desc("priority, eviction or inlining"));

template <typename T> TensorSpec spec(StringRef Name, int64_t Size = 1) {
  return TensorSpec::createSpec<T>(Name.str(), {Size});
}

/// One decision's tensors. It is a model runner so that LLVM can write its features into it.
struct Tensors final : MLModelRunner {
  const std::vector<TensorSpec> Specs;
  std::function<int64_t()> Decide = [] { return 0; };
  int64_t Answer = 0;

  Tensors(LLVMContext &Ctx, std::vector<TensorSpec> Given)
      : MLModelRunner(Ctx, Kind::NoOp, Given.size()), Specs(std::move(Given)) {
    for (auto [Index, Spec] : enumerate(Specs))
      setUpBufferForTensor(Index, Spec, nullptr);
  }

  double number(size_t Index, size_t Element = 0) const {
    return Specs[Index].isElementType<float>() ? getTensor<float>(Index)[Element]
                                               : getTensor<int64_t>(Index)[Element];
  }

  void *evaluateUntyped() override { return &(Answer = Decide()); }
};

/// A log in which a context's last decision carries its reward, and the others 0.
///
/// Some targets allocate a function in several rounds, so a reward is only known to be final
/// when the next function starts. A function without decisions is left out, because LLVM's
/// reader cannot take two context lines in a row.
class DecisionLog {
public:
  DecisionLog(const Module &M, const Tensors &Current)
      : Log(open(M), Current.Specs, spec<float>("reward"), /*IncludeReward=*/true) {}

  ~DecisionLog() {
    if (Context)
      Log.logReward(Reward);
  }

  void record(const void *Subject, StringRef Name, const Tensors &Current) {
    if (Context)
      Log.logReward(Context == Subject ? 0.0f : Reward);
    if (Context != Subject)
      Log.switchContext(Name);
    Context = Subject;
    Log.startObservation();
    for (size_t Index = 0; Index < Current.Specs.size(); ++Index)
      Log.logTensorValue(Index, Current.getTensor<char>(Index));
    Log.endObservation();
  }

  void reward(const void *Subject, float Score) { Reward = Context == Subject ? Score : Reward; }

private:
  /// A link may compile many modules. Given a folder, each gets a file, which the report names.
  static std::unique_ptr<raw_ostream> open(const Module &M) {
    SmallString<128> Path(LogPath);
    if (sys::fs::is_directory(LogPath)) {
      sys::fs::createUniquePath(LogPath + "/%%%%%%%%%%%%.log", Path, /*MakeAbsolute=*/false);
      report("log", {{"path", json::fixUTF8(Path)}, {"source", json::fixUTF8(M.getSourceFileName())}});
    }
    std::error_code Error;
    auto Stream = std::make_unique<raw_fd_ostream>(Path, Error);
    if (Error)
      reportFatalUsageError(Twine(LogPath) + ": " + Error.message());
    return Stream;
  }

  Logger Log;
  const void *Context = nullptr;
  float Reward = 0;
};

/// Sets one of LLVM's own options.
void setOption(StringRef Name, StringRef Value) {
  cl::getRegisteredOptions().lookup(Name)->addOccurrence(0, Name, Value);
}

} // namespace
