// The report: one JSON object a line, each with its `event`. plugin/report.py reads it.

#include <mutex>

namespace {

cl::opt<std::string> ReportPath("llearn-report", cl::desc("Where to say what happened"));

/// Adds a line. Forked trials share the file, so nothing stays buffered.
void report(StringRef Event, std::initializer_list<json::Object::KV> Fields) {
  if (ReportPath.empty())
    return;
  static std::mutex Writing;
  static std::error_code Error;
  // A trial's process may be the first to open the file, so each appends to it.
  static raw_fd_ostream Stream(ReportPath, Error, sys::fs::OF_Append);
  json::Object Line(Fields);
  Line["event"] = Event;
  std::lock_guard Lock(Writing);
  (Stream << json::Value(std::move(Line)) << '\n').flush();
}

/// A function's name without the hash of its module, which ThinLTO adds when it exports a local.
StringRef stableName(const Function &F) { return F.getName().split(".llvm.").first; }

std::string nameOf(const Function &F) { return json::fixUTF8(stableName(F)); }

} // namespace
