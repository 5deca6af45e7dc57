#include "workflow/verify/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "base/sha256.h"
#include "base/text.h"
#include "workflow/verify/hooks.h"

namespace dsec::verify {
namespace {

Failure Unsuitable(std::string message) { return Fail(Code::kInvalidArgument, std::move(message)); }

// Without "." and empty names, so the root is "".
std::string Tidied(std::string_view path) {
  std::string tidy;
  for (const std::string_view name : Split(path, '/')) {
    if (!name.empty() && name != ".") tidy.append("/").append(name);
  }
  return tidy;
}

Result<> TidyPaths(std::string_view what, std::vector<std::string>& paths) {
  constexpr size_t kMostPaths = 1000;
  if (paths.size() > kMostPaths) {
    return Fail(Code::kLimitExceeded, fmt::format("{} has more than {} paths", what, kMostPaths));
  }
  for (std::string& path : paths) {
    const bool plain = path.starts_with('/') && path.size() < PATH_MAX &&
                       path.find('\0') == std::string::npos &&
                       std::ranges::count(Split(path, '/'), "..") == 0;
    if (!plain || Tidied(path).empty()) {
      return Unsuitable(fmt::format(
          R"({} takes absolute paths below "/", of up to 4095 bytes and without "..", not "{:.100}")",
          what, path));
    }
    path = Tidied(path);
  }
  return {};
}

// Each changed file is tried against every hook, and a hook is kept once for each of its folders.
Result<> CheckHookSizes(const std::vector<std::string>& hooks) {
  constexpr size_t kLongestHook = 1024;
  constexpr size_t kMostHookBytes = 64 << 10;
  size_t size = 0;
  for (const std::string& hook : hooks) {
    size += hook.size();
    if (hook.size() <= kLongestHook && size <= kMostHookBytes) continue;
    return Fail(Code::kLimitExceeded, fmt::format("hooks have at most {} bytes each, and {} in all",
                                                  kLongestHook, kMostHookBytes));
  }
  return {};
}

Result<> CheckMode(const VerifySpec& spec) {
  if (spec.mode != "paths" && spec.mode != "files" && spec.mode != "black_box") {
    return Unsuitable(
        fmt::format(R"(mode must be "paths", "files" or "black_box", not "{:.64}")", spec.mode));
  }
  if (spec.mode == "paths" && spec.take.empty()) return Unsuitable(R"(mode "paths" needs take)");
  if (spec.mode == "files" && !spec.take.empty()) {
    return Unsuitable(R"(mode "files" carries all files, so it cannot have take)");
  }
  if (spec.mode != "black_box" && !spec.ports.empty()) {
    return Unsuitable(R"(ports is only for mode "black_box")");
  }
  return {};
}

}  // namespace

Result<VerifySpec> Complete(VerifySpec spec, const VerifySettings& settings) {
  if (spec.mode.empty()) spec.mode = spec.take.empty() ? "files" : "paths";
  DSEC_TRY(CheckMode(spec));
  DSEC_TRY(TidyPaths("take", spec.take));
  DSEC_TRY(TidyPaths("protect", spec.protect));
  for (const std::string& path : spec.take) {
    for (const std::string_view own : {kTestsDir, kVerdictDir, {"/dev"}, {"/proc"}, {"/sys"}}) {
      if (IsWithin(path, own)) return Unsuitable(fmt::format("nothing in {} can be taken", own));
    }
  }
  // Every test of none passes.
  if (spec.must_pass && spec.must_pass->empty()) return Unsuitable("must_pass names no test");
  if (spec.must_pass && std::ranges::count(*spec.must_pass, "") != 0) {
    return Unsuitable("must_pass has an empty name");
  }
  constexpr size_t kMostPorts = 64;
  std::ranges::sort(spec.ports);
  if (spec.ports.size() > kMostPorts ||
      std::ranges::adjacent_find(spec.ports) != spec.ports.end() ||
      (!spec.ports.empty() && (spec.ports.front() < 1 || spec.ports.back() > UINT16_MAX))) {
    return Unsuitable("ports takes up to 64 different numbers from 1 to 65535");
  }
  DSEC_TRY(CheckHookSizes(spec.hooks));
  DSEC_TRY(Hooks::Parse(spec.hooks, {}));
  if (!spec.timeout) spec.timeout = settings.timeout;
  return spec;
}

Result<std::shared_ptr<Carry>> CarryFor(const VerifySpec& spec, const ProcessContext& context,
                                        const VerifySettings& settings) {
  auto carry = std::make_shared<Carry>();
  carry->take = spec.take;
  carry->protect = spec.protect;
  carry->reserved = {std::string(kTestsDir), std::string(kVerdictDir)};
  if (spec.mode == "black_box") return carry;

  const std::string cwd = Tidied(context.cwd);
  std::vector<std::string> tops = {cwd};
  if (const auto imports = context.env.find("PYTHONPATH"); imports != context.env.end()) {
    for (const std::string_view folder : Split(imports->second, ':')) {
      tops.push_back((folder.starts_with('/') ? "" : cwd) + Tidied(folder));
    }
  }
  std::vector<std::string> patterns = settings.hooks;
  patterns.insert(patterns.end(), spec.hooks.begin(), spec.hooks.end());
  DSEC_LET(Hooks parsed, Hooks::Parse(patterns, std::move(tops)));
  const auto hooks = std::make_shared<const Hooks>(std::move(parsed));
  carry->restore_hooks = spec.mode == "paths";
  // Installing a package adds hooks by the dozen, and is what mode "files" is for.
  const std::string watched = carry->restore_hooks ? "" : cwd;
  carry->may_be_hook = [hooks, watched](std::string_view path) {
    return IsWithin(path, watched) && hooks->MayMatch(path);
  };
  carry->is_hook = [hooks](const Carry::Changed& change) { return hooks->Matches(change); };
  // Compiled files could stand in for a source that was put back.
  if (carry->restore_hooks) carry->unwanted = {"__pycache__", ".pytest_cache"};
  return carry;
}

std::string DigestOf(const VerifySpec& spec) {
  Sha256 hash;
  const auto add = [&hash](const std::vector<std::string>& words) {
    for (const std::string& word : words) hash.Update(fmt::format("{}:{}", word.size(), word));
    hash.Update("\n");
  };
  for (const auto& line : {std::optional(spec.command), spec.start, spec.ready}) {
    const auto* script = line ? std::get_if<std::string>(&*line) : nullptr;
    add({script != nullptr ? *script : ""});
    if (line && script == nullptr) add(std::get<std::vector<std::string>>(*line));
  }
  add({spec.mode, spec.context.cwd, spec.context.user,
       fmt::format("{} {} {}", spec.timeout.value_or(0), spec.ready_timeout.value_or(0),
                   spec.start_as_original)});
  for (const auto* words : {&spec.take, &spec.protect, &spec.layers, &spec.hooks, &spec.network}) {
    add(*words);
  }
  add(spec.must_pass.value_or(std::vector<std::string>()));
  for (const auto& [name, value] : spec.context.env) add({name, value});
  for (const int port : spec.ports) add({std::to_string(port)});
  return Hex(hash.Finish());
}

}  // namespace dsec::verify
