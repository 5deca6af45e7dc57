#include <algorithm>
#include <array>
#include <span>

#include "model/caller.h"
#include "model/command.h"
#include "model/file.h"
#include "model/sandbox.h"
#include "model/verify.h"

namespace dsec {
namespace {

using Name = std::string_view;
constexpr std::array kOutcomes = std::to_array<Name>({"exited", "signaled", "timeout", "oom"});
constexpr std::array kStates = std::to_array<Name>({"running", "paused", "stopped", "lost"});
constexpr std::array kPausers = std::to_array<Name>({"idle", "lease", "caller"});
constexpr std::array kRoles = std::to_array<Name>({"viewer", "user", "admin"});
constexpr std::array kFileTypes = std::to_array<Name>({"file", "directory", "symlink", "other"});
constexpr std::array kChanges = std::to_array<Name>({"added", "modified", "removed"});
constexpr std::array kGradings = std::to_array<Name>({"graded", "missing", "malformed", "timeout"});

template <typename Enum>
std::optional<Enum> Named(std::span<const Name> names, Name name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view NameOf(Outcome outcome) { return kOutcomes.at(static_cast<size_t>(outcome)); }
std::string_view NameOf(SandboxState state) { return kStates.at(static_cast<size_t>(state)); }
std::string_view NameOf(Pauser pauser) { return kPausers.at(static_cast<size_t>(pauser)); }
std::string_view NameOf(Role role) { return kRoles.at(static_cast<size_t>(role)); }
std::string_view NameOf(FileType type) { return kFileTypes.at(static_cast<size_t>(type)); }
std::string_view NameOf(Grading status) { return kGradings.at(static_cast<size_t>(status)); }
std::string_view NameOf(FileChange::Kind kind) { return kChanges.at(static_cast<size_t>(kind)); }

std::optional<Grading> GradingNamed(std::string_view name) {
  return Named<Grading>(kGradings, name);
}

std::optional<SandboxState> SandboxStateNamed(std::string_view name) {
  return Named<SandboxState>(kStates, name);
}

std::optional<Role> RoleNamed(std::string_view name) { return Named<Role>(kRoles, name); }

std::optional<Pauser> PauserNamed(std::string_view name) { return Named<Pauser>(kPausers, name); }

}  // namespace dsec
