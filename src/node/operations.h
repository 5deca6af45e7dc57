#pragma once

#include <optional>
#include <string>

#include "model/file.h"
#include "model/verify.h"
#include "node/journal.h"
#include "node/record.h"

// Requests as a journal lists them: in the API's own words, with each secret's value concealed.
// docs/journal.md has the table.
namespace dsec::node {

Operation DescribeCreate(const Record& record);
Operation DescribeStop(const SandboxInfo& info);
Operation DescribePause(Pauser pauser);
Operation DescribeResume();

// `op` is "exec" or "spawn".
Operation DescribeCommand(std::string op, const Command& command, const StringMap& secrets);
Operation DescribeShellRun(const std::string& shell, const Command& command,
                           const StringMap& secrets);
Operation DescribeShell(std::string op_id, const ProcessContext& context, const StringMap& secrets);
struct FileDetails {
  std::optional<int> mode;  // Of a write.
  std::string target;       // Of a move.
};
Operation DescribeFile(std::string op, const FileRef& file, const FileDetails& details,
                       const StringMap& secrets);
Operation DescribeVerify(const VerifySpec& spec, const StringMap& secrets);

// Whether the guest goes on with it, and keeps its result, while the server is away.
bool OutlivesServer(std::string_view op);

}  // namespace dsec::node
