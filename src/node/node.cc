#include "node/node.h"

#include "base/clock.h"
#include "node/census.h"
#include "node/checks.h"
#include "node/commands.h"
#include "node/console.h"
#include "node/file_changes.h"
#include "node/files.h"
#include "node/jobs.h"
#include "node/journal_export.h"
#include "node/network.h"
#include "node/packer.h"
#include "node/pausing.h"
#include "node/sandboxes.h"
#include "node/stats.h"
#include "node/verifier.h"

namespace dsec {
namespace node {
namespace {

class Node : public NodeService {
 public:
  Node(std::unique_ptr<Sandboxes> sandboxes, ImageService& images, StateStore& store)
      : sandboxes_(std::move(sandboxes)),
        packer_(*sandboxes_, images, store),
        verifier_(*sandboxes_, images),
        jobs_(*sandboxes_) {}

  Task<> Recover() {
    DSEC_CO_TRY(co_await sandboxes_->Recover());
    DSEC_CO_TRY(co_await jobs_.Recover());
    OfferFigures(sandboxes_->GetHost(), Name());
    co_return Ok();
  }

  void Obey(Allowance& allowance) override { sandboxes_->GetHost().allowance = &allowance; }
  Task<> Close() override { return sandboxes_->Close(); }

  const std::string& Name() const override { return sandboxes_->Name(); }
  Limits Capacity() const override { return sandboxes_->GetHost().backend.Capacity(); }
  NodeLoad Load() override {
    NodeLoad load{.strain = sandboxes_->GetHost().admission.Strain()};
    for (const auto& [project, holding] : Held()) load.sandboxes += holding.sandboxes;
    return load;
  }
  const Holdings& Held() const override { return sandboxes_->Held(); }
  std::string ProjectOf(const std::string& id) const override { return sandboxes_->ProjectOf(id); }
  std::vector<std::string> LiveIds() const override { return sandboxes_->LiveIds(); }
  Task<> Lose(std::string id, std::string reason) override {
    return sandboxes_->Lose(std::move(id), std::move(reason));
  }

  Task<SandboxInfo> Create(Caller caller, SandboxSpec spec) override {
    const double asked_at = SteadyTime();
    DSEC_CO_LET(SandboxInfo info, co_await sandboxes_->Create(caller, std::move(spec)));
    const std::vector<SandboxInfo> made(1, info);
    DSEC_CO_TRY(co_await CatchUp(caller, made, asked_at));
    co_return info;
  }
  Task<SandboxInfo> Get(SandboxRef box) override { return sandboxes_->Get(std::move(box)); }
  Task<std::vector<SandboxInfo>> List(Caller caller, SandboxFilter filter) override {
    return sandboxes_->List(std::move(caller), std::move(filter));
  }
  Task<SandboxInfo> Stop(SandboxRef box) override { return sandboxes_->Stop(std::move(box)); }

  Task<PauseReport> Pause(SandboxRef box) override {
    DSEC_CO_LET(auto sandbox, co_await sandboxes_->Look(std::move(box)));
    co_return co_await PauseAndReclaim(std::move(sandbox));
  }
  Task<SandboxInfo> Resume(SandboxRef box) override {
    DSEC_CO_LET(const Use use, co_await sandboxes_->Enter(std::move(box)));
    co_return use->record.info;
  }
  Task<SandboxInfo> SetDeadline(SandboxRef box, double seconds) override {
    return sandboxes_->SetDeadline(std::move(box), seconds);
  }
  Task<std::unique_ptr<JournalSource>> ReadJournal(SandboxRef box, int64_t first) override {
    DSEC_CO_LET(auto sandbox, co_await sandboxes_->Recall(std::move(box)));
    co_return co_await ExportJournal(std::move(sandbox), first);
  }
  Task<FileChanges> ListChanges(SandboxRef box, ChangeQuery query) override {
    DSEC_CO_LET(auto sandbox, co_await sandboxes_->Look(std::move(box)));
    co_return co_await node::ListChanges(std::move(sandbox), std::move(query));
  }

  Task<std::vector<JobInfo>> ListJobs(Caller caller, bool include_ended) override {
    return jobs_.List(std::move(caller), include_ended);
  }
  Task<JobRewards> GetRewards(JobRef job) override { return jobs_.Rewards(std::move(job)); }
  Task<JobInfo> GetJob(JobRef job) override { return jobs_.Get(std::move(job)); }
  Task<JobPause> PauseJob(JobRef job) override { return jobs_.Pause(std::move(job)); }
  Task<JobInfo> ResumeJob(JobRef job) override { return jobs_.Resume(std::move(job)); }
  Task<JobInfo> StopJob(JobRef job) override { return jobs_.Stop(std::move(job)); }
  Task<JobInfo> LeaseJob(JobRef job, double ttl) override {
    return jobs_.Lease(std::move(job), ttl);
  }
  Task<JobInfo> ReleaseJob(JobRef job) override { return jobs_.Release(std::move(job)); }
  std::optional<Caller> FindWorker(std::string_view key) override {
    return sandboxes_->FindWorker(key);
  }

  Task<Stats> MeasureSandbox(SandboxRef box) override {
    std::vector<std::shared_ptr<Sandbox>> one(1);
    DSEC_CO_LET(one.front(), co_await sandboxes_->Look(std::move(box)));
    DSEC_CO_LET(Stats stats, co_await Measure(sandboxes_->GetHost(), one));
    if (!Alive(*one.front())) co_return Ended(one.front()->record.info);
    co_return stats;
  }
  Task<Stats> MeasureJob(JobRef job, bool exact) override {
    DSEC_CO_TRY(CheckJob(job.name, job.caller));
    co_return co_await Survey(*sandboxes_, std::move(job), exact);
  }
  Task<Stats> MeasureNode(Caller caller, bool exact) override {
    return SurveyWithNode(*sandboxes_, std::move(caller), exact);
  }
  Result<std::vector<LastReading>> LastReadings(const JobRef& job) override {
    if (job.name.empty()) return LastReadingsOf(sandboxes_->Visible(job.caller));
    DSEC_LET(const auto members, jobs_.Members(job));
    return LastReadingsOf(members);
  }

  Task<ImageInfo> PackDiff(SandboxRef box, std::string op_id, std::string name) override {
    return packer_.PackDiff(std::move(box), std::move(op_id), std::move(name));
  }
  Task<std::vector<SandboxInfo>> Fork(SandboxRef box, std::string op_id, int count,
                                      bool memory) override {
    const double asked_at = SteadyTime();
    DSEC_CO_LET(auto copies, co_await sandboxes_->Fork(box, std::move(op_id), count, memory));
    DSEC_CO_TRY(co_await CatchUp(box.caller, copies, asked_at));
    co_return copies;
  }
  Task<Verdict> Verify(SandboxRef box, VerifySpec spec, ByteSource& tests) override {
    return verifier_.Verify(std::move(box), std::move(spec), tests);
  }

  Task<SandboxInfo> SetNetwork(SandboxRef box, std::vector<std::string> rules) override {
    return sandboxes_->SetNetwork(std::move(box), std::move(rules));
  }
  Task<PortStream> OpenPort(SandboxRef box, int port) override {
    DSEC_CO_LET(const Use use, co_await sandboxes_->Enter(std::move(box)));
    DSEC_CO_LET(Socket socket, co_await ConnectToPort(*use, port));
    co_return PortStream{std::move(socket), std::make_shared<Use>(use)};
  }
  Task<SecurityEvents> Events(SandboxRef box) override {
    return sandboxes_->Events(std::move(box));
  }

  Task<std::string> Screenshot(SandboxRef box) override {
    return On(std::move(box), node::Screenshot);
  }
  Task<> SendEvents(SandboxRef box, std::string op_id, std::vector<InputEvent> events) override {
    return On(std::move(box), node::SendEvents, std::move(op_id), std::move(events));
  }
  Task<ConsoleOutput> ReadConsole(SandboxRef box, int64_t offset) override {
    return On(std::move(box), node::ReadConsole, offset);
  }
  Task<> WriteConsole(SandboxRef box, std::string op_id, std::string bytes) override {
    return On(std::move(box), node::WriteConsole, std::move(op_id), std::move(bytes));
  }

  Task<CommandResult> Exec(SandboxRef box, Command command) override {
    return Once(std::move(box), node::Exec, std::move(command));
  }
  Task<ProcessInfo> Spawn(SandboxRef box, Command command) override {
    return Once(std::move(box), node::Spawn, std::move(command));
  }
  Task<std::vector<ProcessInfo>> ListProcesses(SandboxRef box) override {
    return On(std::move(box), node::ListProcesses);
  }
  Task<std::unique_ptr<OutputSource>> Attach(SandboxRef box, std::string process,
                                             int64_t stdout_offset,
                                             int64_t stderr_offset) override {
    return On(std::move(box), node::Attach, std::move(process), stdout_offset, stderr_offset);
  }
  Task<CommandResult> Wait(SandboxRef box, std::string process,
                           std::optional<double> timeout) override {
    return Once(std::move(box), node::Wait, std::move(process), timeout);
  }
  Task<> SendInput(SandboxRef box, std::string process, std::string op_id, ByteSource& input,
                   bool close) override {
    return On(std::move(box), node::SendInput, std::move(process), std::move(op_id),
              std::ref(input), close);
  }
  Task<> Signal(SandboxRef box, std::string process, std::string op_id, int signal) override {
    return On(std::move(box), node::Signal, std::move(process), std::move(op_id), signal);
  }
  Task<> Resize(SandboxRef box, std::string process, TerminalSize size) override {
    return On(std::move(box), node::Resize, std::move(process), size);
  }
  Task<std::string> OpenShell(SandboxRef box, std::string op_id, ProcessContext context) override {
    return On(std::move(box), node::OpenShell, std::move(op_id), std::move(context));
  }
  Task<CommandResult> RunInShell(SandboxRef box, std::string shell, Command command) override {
    return Once(std::move(box), node::RunInShell, std::move(shell), std::move(command));
  }
  Task<> CloseShell(SandboxRef box, std::string shell) override {
    return On(std::move(box), node::CloseShell, std::move(shell));
  }
  Task<std::unique_ptr<ByteSource>> ReadFile(SandboxRef box, FileRef file) override {
    return On(std::move(box), Download, Kind::kReadFile, std::move(file));
  }
  Task<> WriteFile(SandboxRef box, FileRef file, std::optional<int> mode,
                   ByteSource& content) override {
    return Once(std::move(box), Upload, Kind::kWriteFile, std::move(file), mode, std::ref(content));
  }
  Task<std::unique_ptr<ByteSource>> ReadArchive(SandboxRef box, FileRef directory) override {
    return On(std::move(box), Download, Kind::kReadArchive, std::move(directory));
  }
  Task<> WriteArchive(SandboxRef box, FileRef directory, ByteSource& tar) override {
    return Once(std::move(box), Upload, Kind::kWriteArchive, std::move(directory), std::nullopt,
                std::ref(tar));
  }
  Task<FileInfo> Stat(SandboxRef box, FileRef file) override {
    return On(std::move(box), node::Stat, std::move(file));
  }
  Task<std::vector<FileInfo>> ListDirectory(SandboxRef box, FileRef directory) override {
    return On(std::move(box), node::ListDirectory, std::move(directory));
  }
  Task<> MakeDirectory(SandboxRef box, FileRef directory) override {
    return Once(std::move(box), Change, Kind::kMakeDirectory, std::move(directory));
  }
  Task<> Remove(SandboxRef box, FileRef file) override {
    return Once(std::move(box), Change, Kind::kRemove, std::move(file));
  }
  Task<> Move(SandboxRef box, FileRef file, std::string target) override {
    return Once(std::move(box), node::Move, std::move(file), std::move(target));
  }
  Task<std::unique_ptr<FileEventSource>> Watch(SandboxRef box, FileRef directory,
                                               bool recursive) override {
    return On(std::move(box), node::Watch, std::move(directory), recursive);
  }
  Task<UserInfo> FindUser(SandboxRef box, std::string user) override {
    return On(std::move(box), node::FindUser, std::move(user));
  }

 private:
  // Does to new sandboxes what was done to their job while they started.
  Task<> CatchUp(const Caller& caller, const std::vector<SandboxInfo>& made, double asked_at) {
    const bool dismissed = jobs_.WasDismissed(caller, asked_at);
    for (const SandboxInfo& info : made) {
      const SandboxRef box{caller, info.id};
      if (dismissed) DSEC_CO_TRY(co_await sandboxes_->Stop(box));
      jobs_.CatchUp(box, asked_at);
    }
    if (dismissed) co_return Fail(Code::kUnauthenticated, "the worker whose key this is has ended");
    co_return Ok();
  }

  template <typename T, typename... Parameters, typename... Arguments>
  Task<T> On(SandboxRef box, Task<T> (*operation)(Use, Parameters...), Arguments... arguments) {
    DSEC_CO_LET(const Use use, co_await sandboxes_->Enter(std::move(box)));
    co_return co_await operation(use, std::move(arguments)...);
  }

  // For an operation that the journal may answer, even once the sandbox has ended.
  template <typename T, typename... Parameters, typename... Arguments>
  Task<T> Once(SandboxRef box, Task<T> (*operation)(Use, Parameters...), Arguments... arguments) {
    DSEC_CO_LET(const Use use, co_await sandboxes_->EnterOrRecall(std::move(box)));
    co_return co_await operation(use, std::move(arguments)...);
  }

  std::unique_ptr<Sandboxes> sandboxes_;
  Packer packer_;
  Verifier verifier_;
  Jobs jobs_;
};

}  // namespace
}  // namespace node

Task<std::unique_ptr<NodeService>> OpenNode(Loop& loop, Backend& backend, Egress& egress,
                                            ImageService& images, StateStore& store,
                                            Settings settings) {
  auto sandboxes =
      std::make_unique<node::Sandboxes>(loop, backend, egress, images, store, std::move(settings));
  auto service = std::make_unique<node::Node>(std::move(sandboxes), images, store);
  DSEC_CO_TRY(co_await service->Recover());
  co_return service;
}

}  // namespace dsec
