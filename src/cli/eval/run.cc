#include "cli/eval/run.h"

#include <fmt/format.h>
#include <poll.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

#include "base/clock.h"
#include "base/files.h"
#include "base/sha256.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/display/printable.h"
#include "cli/eval/results_file.h"
#include "cli/eval/summary.h"
#include "cli/eval/trial.h"
#include "cli/process/foreground.h"
#include "cli/process/signals.h"

namespace dsec::eval {
namespace {

using boost::json::object;
using cli::Member;
using cli::TextOf;

struct LoadedTask {
  LoadedTask(const TaskFolder& folder, const StringMap& passed)
      : name(folder.name), task(LoadTask(folder, passed)) {}

  std::string name;
  Result<HarborTask> task;
  std::mutex making;  // Its attempts wait for one build.
  std::optional<Result<Json>> image;
};

struct Slot {
  LoadedTask* loaded;
  Agent agent;
  int64_t attempt;
};

// Stands for all that can change a result, but for the tasks and the values of secrets.
Result<std::string> SetupOf(const EvalPlan& plan) {
  DSEC_LET(const std::string upload, DigestOfTree(plan.upload));
  Words hidden;
  for (const auto& secret : plan.secrets) hidden.emplace_back(secret.key());
  for (const auto& passed : plan.passed) hidden.push_back(passed.first);
  const boost::json::array parts = {plan.check,
                                    NameOf(plan.agent),
                                    cli::ListJson(plan.command),
                                    upload,
                                    plan.env,
                                    cli::ListJson(hidden),
                                    cli::ListJson(plan.layers),
                                    cli::ListJson(plan.network),
                                    cli::ListJson(plan.public_rules),
                                    plan.timeout_multiplier,
                                    plan.force_build};
  return Sha256Hex(cli::FormatJsonLine(parts)).substr(0, 12);
}

bool IsPlatformFault(const Error& error) { return Describe(error.code).fault == Fault::kPlatform; }

const char* StatusOf(const Error& error) {
  if (IsPlatformFault(error)) return "fault";
  const bool lacking = error.code == Code::kUnsupported || error.code == Code::kLimitExceeded;
  return lacking ? "refused" : "error";
}

class Evaluation {
 public:
  Evaluation(Client& client, const EvalPlan& plan, std::string setup, ResultsFile results)
      : client_(client), plan_(plan), setup_(std::move(setup)), results_(std::move(results)) {}

  // Fills the slots that an earlier run settled, and returns their number.
  size_t Load() {
    for (const TaskFolder& folder : plan_.tasks) {
      LoadedTask& loaded = tasks_.emplace_back(folder, plan_.passed);
      if (loaded.task) std::ranges::for_each(loaded.task->file.warnings, cli::Tell);
      for (int64_t attempt = 1; attempt <= plan_.attempts; ++attempt) {
        AddSlot({&loaded, plan_.check ? Agent::kSolution : plan_.agent, attempt});
        if (plan_.check) AddSlot({&loaded, Agent::kIdle, attempt});
      }
      if (plan_.check) AddSlot({&loaded, Agent::kLeaks, 1});
    }
    // Each task's first, so that images are built side by side.
    std::ranges::stable_sort(
        pending_, {}, [this](size_t i) { return std::pair(slots_[i].attempt, slots_[i].agent); });
    return done_ = slots_.size() - pending_.size();
  }

  // False if it was interrupted.
  Result<bool> Run() {
    DSEC_TRY(Sweep());
    std::vector<std::jthread> threads;
    const int64_t count = std::min<int64_t>(plan_.concurrency, std::ssize(pending_));
    while (std::ssize(threads) < count) threads.emplace_back([this] { Work(); });
    threads.clear();
    DSEC_TRY(Result<>(failure_));
    DSEC_TRY(Sweep());
    return done_ == slots_.size();
  }

  const std::vector<Json>& Lines() const { return lines_; }

 private:
  const Json& Earlier(const Slot& slot) const {
    return results_.Earlier({slot.loaded->name, NameOf(slot.agent), slot.attempt});
  }

  void AddSlot(Slot slot) {
    const Json& earlier = Earlier(slot);
    const Result<HarborTask>& task = slot.loaded->task;
    if (!task || !IsSettled(earlier) || TextOf(earlier, "task_digest") != task->digest) {
      pending_.push_back(slots_.size());
    }
    slots_.push_back(slot);
    lines_.push_back(earlier);
  }

  // Stops what a killed run left, and the copy of a leak check that was interrupted.
  Result<> Sweep() {
    const std::string label = cli::UrlEscape(std::string(kRunLabel) + "=" + results_.RunId());
    DSEC_LET(const Json found,
             client_.Sibling({.patience = 10}).Call("GET", "/v1/sandboxes?label=" + label));
    for (const Json& box : cli::ListOf(found, "sandboxes"))
      cli::Discard(client_, TextOf(box, "id"));
    return {};
  }

  bool Cancelled(int wait_ms = 0) {
    pollfd cancel{.fd = client_.Options().cancel_fd, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&cancel, 1, wait_ms)) > 0;
  }

  void Work() {
    Client client = client_.Sibling(client_.Options());
    std::string failed_request;
    client.Options().failed_request = &failed_request;
    for (size_t next = 0; !Cancelled() && (next = taken_++) < pending_.size();) {
      const Result<Json> line = Settle(client, slots_[pending_[next]]);
      const std::lock_guard lock(mutex_);
      const Result<> noted = line ? Note(pending_[next], *line) : Fail(line.error());
      if (noted || Cancelled()) continue;
      failure_ = noted;
      cli::Interrupt(0);
    }
  }

  Result<object> TryOnce(Client& client, const Slot& slot) {
    LoadedTask& loaded = *slot.loaded;
    // Nothing but the task is at fault if its files cannot be read.
    const auto unreadable = [](const Error& error) {
      return Fail(IsPlatformFault(error) ? Code::kInvalidArgument : error.code, error.message);
    };
    if (!loaded.task) return unreadable(loaded.task.error());
    if (slot.agent == Agent::kSolution && !loaded.task->solution) {
      return unreadable(loaded.task->solution.error());
    }
    std::unique_lock lock(loaded.making);
    if (!loaded.image || (!*loaded.image && IsPlatformFault(loaded.image->error()))) {
      loaded.image = plan_.make_image(client, *loaded.task);
    }
    const Result<Json> image = *loaded.image;
    lock.unlock();
    if (!image) return Fail("make the image", image.error());
    return RunTrial(client, {plan_, results_.RunId(), *loaded.task, slot.agent, slot.attempt},
                    *image);
  }

  // Fails only if the whole run must end.
  Result<Json> Settle(Client& client, const Slot& slot) {
    std::string& request_id = *client.Options().failed_request;
    request_id.clear();
    const double started = WallTime();
    boost::json::array retried;
    Result<object> tried = TryOnce(client, slot);
    for (; !tried; tried = TryOnce(client, slot)) {
      const Error& error = tried.error();
      // The client has waited for the server already.
      const bool hopeless =
          error.code == Code::kUnauthenticated || error.system_error == ECONNREFUSED;
      if (hopeless || Cancelled()) return Fail(error);
      if (!IsPlatformFault(error) || std::ssize(retried) >= plan_.retries) break;
      cli::Tell(fmt::format("{}: trying again: {}", slot.loaded->name, error.message));
      retried.emplace_back(error.message);
      if (Cancelled(250 << std::min<size_t>(retried.size(), 6))) return Fail(error);
    }
    const Result<HarborTask>& task = slot.loaded->task;
    object line = {{"format", kResultsFormat},
                   {"task", slot.loaded->name},
                   {"agent", NameOf(slot.agent)},
                   {"attempt", slot.attempt},
                   {"status", tried ? "" : StatusOf(tried.error())},
                   {"reward", nullptr},
                   {"detail", tried ? "" : tried.error().message},
                   {"retried", retried},
                   {"started_at", started},
                   {"ended_at", WallTime()},
                   {"task_digest", task ? task->digest : ""},
                   {"setup", setup_}};
    if (!tried && !request_id.empty()) line["request_id"] = request_id;
    for (const auto& member : tried.value_or(object())) line[member.key()] = member.value();
    return line;
  }

  Result<> Note(size_t index, const Json& line) {
    const Slot& slot = slots_[index];
    const auto same = [&](const char* name) {
      return TextOf(Earlier(slot), name) == TextOf(line, name);
    };
    if (IsSettled(line) || !same("status") || !same("detail")) DSEC_TRY(results_.Append(line));
    lines_[index] = WithoutOutput(line);
    std::string who = slot.loaded->name;
    if (plan_.check) who += fmt::format(", {}", NameOf(slot.agent));
    if (plan_.attempts > 1) who += fmt::format(", attempt {}", slot.attempt);
    const std::string news =
        fmt::format("[{}/{}] {}: {}", ++done_, slots_.size(), who, DescribeLine(line));
    std::ignore = WriteAll(STDERR_FILENO, cli::Printable(news) + "\n");
    return {};
  }

  Client& client_;
  const EvalPlan& plan_;
  const std::string setup_;
  std::deque<LoadedTask> tasks_;
  std::vector<Slot> slots_;
  std::vector<size_t> pending_;
  std::atomic<size_t> taken_ = 0;

  std::mutex mutex_;  // Guards what follows, but for what `results_` had at the start.
  ResultsFile results_;
  std::vector<Json> lines_;
  size_t done_ = 0;
  Result<> failure_;
};

}  // namespace

Result<int> Evaluate(Client& client, const EvalPlan& plan) {
  DSEC_LET(const std::string setup, SetupOf(plan));
  const std::string path =
      !plan.output.empty()
          ? plan.output
          : fmt::format("eval-{}-{}.jsonl", plan.check ? "check" : NameOf(plan.agent), setup);
  // A wrong address or key should leave no file.
  DSEC_TRY(
      client.Call("GET", "/v1/sandboxes?label=" + cli::UrlEscape(std::string(kRunLabel) + "=")));
  DSEC_LET(ResultsFile results, ResultsFile::Open(path, setup));
  Evaluation evaluation(client, plan, setup, std::move(results));
  const size_t earlier = evaluation.Load();
  cli::Tell(earlier == 0 ? "the results go to " + path
                         : fmt::format("resuming: {} has {} of the {} results", path, earlier,
                                       evaluation.Lines().size()));
  DSEC_LET(client.Options().cancel_fd, cli::CatchInterrupts());
  const Result<bool> finished = evaluation.Run();
  if (!finished || !*finished) cli::Tell("the run is unfinished; the same command resumes it");
  if (!finished) return Fail(finished.error());
  if (!*finished) return cli::StatusOfSignal(cli::Interruption());

  Json summary = Summarise(evaluation.Lines(), plan.check);
  summary.as_object()["results"] = path;
  DSEC_TRY(cli::Print(plan.json ? cli::FormatJson(summary) : FormatSummary(summary, plan.check)));
  return Member(summary, "flagged") == 0 ? 0 : 3;
}

}  // namespace dsec::eval
