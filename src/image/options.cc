#include "image/options.h"

#include <linux/limits.h>

#include "base/json_text.h"
#include "image/refusal.h"
#include "model/composition.h"

namespace dsec::image {
namespace {

constexpr size_t kMaxAddedSize = 256 << 10;

Result<Names> CheckPlace(const std::string& at) {
  const auto refuse = [&](const std::string& reason) {
    return Fail(Code::kInvalidArgument, "cannot place a layer at " + Quoted(at) + ": " + reason);
  };
  if (at.empty()) return Names();
  if (!at.starts_with('/')) return refuse("the path must start with \"/\"");
  if (at.size() >= PATH_MAX || at.find('\0') != std::string::npos) {
    return refuse("the path is longer than 4095 bytes or holds a NUL byte");
  }
  auto names = SplitPath(at);
  if (!names) return refuse(names.error().message);
  for (const std::string_view mounted : {"dev", "proc", "sys"}) {
    if (!names->empty() && names->front() == mounted) {
      return refuse("a sandbox has its own /" + std::string(mounted));
    }
  }
  return names;
}

Result<> CheckVariable(const std::string& name, const std::string& value) {
  if (name.empty() || name.size() > NAME_MAX || name.find('=') != std::string::npos) {
    return Fail(Code::kInvalidArgument, "its name is empty, longer than 255 bytes or holds \"=\"");
  }
  const std::string both = name + "=" + value;
  if (both.find('\0') != std::string::npos || Utf8Prefix(both) != both.size()) {
    return Fail(Code::kInvalidArgument, "it holds a NUL byte or is not UTF-8");
  }
  DSEC_TRY(Expand(value, {}));
  return {};
}

}  // namespace

Result<Names> CheckOptions(const ImportOptions& options) {
  size_t size = 0;
  for (const auto& [name, value] : options.env) {
    const auto checked = CheckVariable(name, value);
    if (!checked) return Fail("the variable " + Quoted(name), checked.error());
    size += name.size() + value.size();
  }
  if (size > kMaxAddedSize) return Fail(Code::kLimitExceeded, "env is larger than 256 KiB");
  return CheckPlace(options.at);
}

}  // namespace dsec::image
