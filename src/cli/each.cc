#include "cli/each.h"

#include "cli/display/messages.h"
#include "cli/display/printable.h"

namespace dsec::cli {

int TryEachName(const Words& names, const std::function<Result<>(const std::string&)>& work) {
  int status = 0;
  for (const std::string& name : names) {
    const Result<> result = work(name);
    if (result) continue;
    Tell(result.error().message);
    status = 1;
    const Code code = result.error().code;
    if (code == Code::kUnauthenticated || code == Code::kUnavailable) break;
  }
  return status;
}

Result<int> ForEachName(const Words& names,
                        const std::function<Result<>(const std::string&)>& work) {
  std::string done;
  const int status = TryEachName(names, [&](const std::string& name) -> Result<> {
    DSEC_TRY(work(name));
    done += Printable(name) + "\n";
    return {};
  });
  // Printed last, so that a reader that has gone cannot end the work halfway.
  DSEC_TRY(Print(done));
  return status;
}

}  // namespace dsec::cli
