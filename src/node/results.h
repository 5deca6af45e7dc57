#pragma once

#include "model/sandbox_service.h"
#include "node/link.h"

// Turns what a guest says about a command into a result, or into a platform fault.
namespace dsec::node {

// Reads up to the answer's last message. Empty after `seconds` of silence, in which a pause
// counts only if they are the caller's.
Task<std::optional<Answer>> Collect(Link& link, double seconds, bool callers, int64_t max_output);

// Replaces what came over `link` by a kError if the platform may have changed the outcome.
Message Judge(Message last, Host& host, Link& link);
// In the journal. No op_id holds a line break.
inline std::string VerdictKey(const std::string& process) { return process + "\nverdict"; }
// For a background process, which may be asked about many times: the first verdict stands.
Task<Message> JudgeOnce(Sandbox& box, std::string process, Message last, Link& link);

Result<CommandResult> ToResult(Answer answer);
ProcessInfo ToProcess(const Message& process);
// The same kProcess, with no secret in its command.
Message MaskTitle(const Message& process, const StringMap& secrets);

// `link` has had the kOk of a kAttach.
std::unique_ptr<OutputSource> Follow(const Use& use, std::string process,
                                     std::unique_ptr<Link> link, CpuPicker::Lease cpus);

}  // namespace dsec::node
