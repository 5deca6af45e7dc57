#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/loop.h"
#include "model/byte_source.h"
#include "model/caller.h"
#include "model/command.h"
#include "model/console.h"
#include "model/event.h"
#include "model/file.h"
#include "model/image.h"
#include "model/job.h"
#include "model/journal.h"
#include "model/rewards.h"
#include "model/sandbox.h"
#include "model/usage.h"
#include "model/verify.h"

namespace dsec {

// Follows a process's output. While it exists, a process that writes faster than it is read waits.
class OutputSource {
 public:
  virtual ~OutputSource() = default;
  // Not to be called again after the result.
  virtual Task<OutputEvent> Next() = 0;
};

// Follows the changes in a directory.
class FileEventSource {
 public:
  virtual ~FileEventSource() = default;
  // Empty after `seconds` without any. Fails if events were lost, or the sandbox has ended.
  virtual Task<std::vector<FileEvent>> Next(double seconds) = 0;
};

// A TCP connection to a port inside a sandbox, which is in use while this is held.
struct PortStream {
  Socket socket;
  std::shared_ptr<void> use;
};

struct SandboxRef {
  Caller caller;
  std::string id;
};

// All that can be done with sandboxes. API dialects and workflows are written against this alone,
// and leave the checking of values to it.
class SandboxService {
 public:
  virtual ~SandboxService() = default;

  // Returns once the sandbox takes commands and `ready` has passed. A failure leaves nothing.
  virtual Task<SandboxInfo> Create(Caller caller, SandboxSpec spec) = 0;
  virtual Task<SandboxInfo> Get(SandboxRef box) = 0;
  // In order of creation.
  virtual Task<std::vector<SandboxInfo>> List(Caller caller, SandboxFilter filter) = 0;
  // Succeeds on a sandbox that has already ended.
  virtual Task<SandboxInfo> Stop(SandboxRef box) = 0;

  // Freezes it, and returns once its memory is reclaimed. Any request that uses it resumes it.
  virtual Task<PauseReport> Pause(SandboxRef box) = 0;
  virtual Task<SandboxInfo> Resume(SandboxRef box) = 0;
  // Moves its deadline to `seconds` from now. Neither resumes it nor counts as use.
  virtual Task<SandboxInfo> SetDeadline(SandboxRef box, double seconds) = 0;
  // The entries from `first` on, also of a sandbox that has ended.
  virtual Task<std::unique_ptr<JournalSource>> ReadJournal(SandboxRef box, int64_t first) = 0;
  // Neither resumes it nor counts as use. Only of a container.
  virtual Task<FileChanges> ListChanges(SandboxRef box, ChangeQuery query) = 0;

  // Those with live sandboxes or a lease, and perhaps those with only ended ones, by name.
  virtual Task<std::vector<JobInfo>> ListJobs(Caller caller, bool include_ended) = 0;
  virtual Task<JobInfo> GetJob(JobRef job) = 0;
  // Over its sandboxes that are live, or have ended and are still kept.
  virtual Task<JobRewards> GetRewards(JobRef job) = 0;
  // Returns once all are frozen. Their memory is reclaimed afterwards.
  virtual Task<JobPause> PauseJob(JobRef job) = 0;
  virtual Task<JobInfo> ResumeJob(JobRef job) = 0;
  // Also forgets its lease.
  virtual Task<JobInfo> StopJob(JobRef job) = 0;
  // Unless this is repeated within `ttl` seconds, the job is paused, but for its workers. Resumes
  // what such a lapse has paused.
  virtual Task<JobInfo> LeaseJob(JobRef job, double ttl) = 0;
  virtual Task<JobInfo> ReleaseJob(JobRef job) = 0;

  virtual Task<Stats> MeasureSandbox(SandboxRef box) = 0;
  // Unless `exact`, these two read a few sandboxes now, and take the others' last readings.
  virtual Task<Stats> MeasureJob(JobRef job, bool exact) = 0;
  virtual Task<Stats> MeasureNode(Caller caller, bool exact) = 0;
  // Measures nothing, and so is cheap. An empty job is every job.
  virtual Result<std::vector<LastReading>> LastReadings(const JobRef& job) = 0;

  // Names an image that is the sandbox's layers and settings with its changes as one more layer.
  // The changes are those of one instant. Repeating `op_id` returns the first image.
  virtual Task<ImageInfo> PackDiff(SandboxRef box, std::string op_id, std::string name) = 0;
  // Starts sandboxes like this one, each with its files as of one instant and, with `memory`, its
  // processes. A failure leaves none. Repeating `op_id` returns the first copies.
  virtual Task<std::vector<SandboxInfo>> Fork(SandboxRef box, std::string op_id, int count,
                                              bool memory) = 0;

  // Grades its files as of one instant in sandboxes of their own, and leaves it as it was. `tests`
  // is a plain tar, or empty to leave /tests as the clean layers have it.
  virtual Task<Verdict> Verify(SandboxRef box, VerifySpec spec, ByteSource& tests) = 0;

  // When it returns, connections that the rules do not allow have ended.
  virtual Task<SandboxInfo> SetNetwork(SandboxRef box, std::vector<std::string> rules) = 0;
  // Fails as kNotReady if nothing listens there.
  virtual Task<PortStream> OpenPort(SandboxRef box, int port) = 0;
  // Also of a sandbox that has ended.
  virtual Task<SecurityEvents> Events(SandboxRef box) = 0;

  // A PNG. Like the next, only of the backend "vm".
  virtual Task<std::string> Screenshot(SandboxRef box) = 0;
  // In order, at a pace that a keyboard's driver can follow, and once for each `op_id`.
  virtual Task<> SendEvents(SandboxRef box, std::string op_id, std::vector<InputEvent> events) = 0;
  // What a virtual machine has written to its serial port so far. Does not wait for more.
  virtual Task<ConsoleOutput> ReadConsole(SandboxRef box, int64_t offset) = 0;
  virtual Task<> WriteConsole(SandboxRef box, std::string op_id, std::string bytes) = 0;

  // Returns when the command's first process ends; what it left in the background lives on.
  virtual Task<CommandResult> Exec(SandboxRef box, Command command) = 0;

  virtual Task<ProcessInfo> Spawn(SandboxRef box, Command command) = 0;
  virtual Task<std::vector<ProcessInfo>> ListProcesses(SandboxRef box) = 0;
  virtual Task<std::unique_ptr<OutputSource>> Attach(SandboxRef box, std::string process,
                                                     int64_t stdout_offset,
                                                     int64_t stderr_offset) = 0;
  // Fails as kStillRunning after `timeout`, and leaves the process alone.
  virtual Task<CommandResult> Wait(SandboxRef box, std::string process,
                                   std::optional<double> timeout) = 0;
  // Repeating `op_id` skips the bytes that the first try delivered.
  virtual Task<> SendInput(SandboxRef box, std::string process, std::string op_id,
                           ByteSource& input, bool close) = 0;
  // Reaches the process and all its descendants, once for each `op_id`.
  virtual Task<> Signal(SandboxRef box, std::string process, std::string op_id, int signal) = 0;
  virtual Task<> Resize(SandboxRef box, std::string process, TerminalSize size) = 0;

  // Returns the shell's id, which is `op_id` unless that is empty.
  virtual Task<std::string> OpenShell(SandboxRef box, std::string op_id,
                                      ProcessContext context) = 0;
  // Takes a script, with op_id, timeout, max_output and merge_stderr. Runs take turns.
  virtual Task<CommandResult> RunInShell(SandboxRef box, std::string shell, Command command) = 0;
  // Ends the shell and its jobs. Succeeds on one that is already closed.
  virtual Task<> CloseShell(SandboxRef box, std::string shell) = 0;

  virtual Task<std::unique_ptr<ByteSource>> ReadFile(SandboxRef box, FileRef file) = 0;
  // Makes missing parents. Without `mode`, a file keeps its own and a new one gets 0644.
  virtual Task<> WriteFile(SandboxRef box, FileRef file, std::optional<int> mode,
                           ByteSource& content) = 0;
  // A tar of what is in a directory, with names relative to it.
  virtual Task<std::unique_ptr<ByteSource>> ReadArchive(SandboxRef box, FileRef directory) = 0;
  // Unpacks a plain tar into a directory, which is made if it is missing.
  virtual Task<> WriteArchive(SandboxRef box, FileRef directory, ByteSource& tar) = 0;
  virtual Task<FileInfo> Stat(SandboxRef box, FileRef file) = 0;
  virtual Task<std::vector<FileInfo>> ListDirectory(SandboxRef box, FileRef directory) = 0;
  // With its parents; succeeds if it is there.
  virtual Task<> MakeDirectory(SandboxRef box, FileRef directory) = 0;
  // A whole tree; succeeds if nothing is there.
  virtual Task<> Remove(SandboxRef box, FileRef file) = 0;
  // Makes the target's missing parents, and replaces what rename(2) would.
  virtual Task<> Move(SandboxRef box, FileRef file, std::string target) = 0;
  // Every change after it has returned is reported. It does not keep the sandbox from being idle.
  virtual Task<std::unique_ptr<FileEventSource>> Watch(SandboxRef box, FileRef directory,
                                                       bool recursive) = 0;
  // An empty `user` is the sandbox's own.
  virtual Task<UserInfo> FindUser(SandboxRef box, std::string user) = 0;
};

}  // namespace dsec
