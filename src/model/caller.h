#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dsec {

// Each may do all that the earlier ones may.
enum class Role : uint8_t { kViewer, kUser, kAdmin };
std::string_view NameOf(Role role);
std::optional<Role> RoleNamed(std::string_view name);

// Who is asking. Every record belongs to a project, and a caller sees only its own project's.
struct Caller {
  std::string project;
  std::string request_id;  // For logs.
  // Both are set if the key is a worker's. It then sees only that job's other sandboxes.
  std::string worker;
  std::string job;
  std::string key_name;  // Empty for a worker's.
  Role role = Role::kUser;
};

}  // namespace dsec
