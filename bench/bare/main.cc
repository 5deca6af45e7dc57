// The kernel's share of a sandbox's life, in a loop: the jail's system calls, with /bin/true as the
// first program, and no server, guest, journal or client. Prints how many lives it completed.
//
//     dsec-bare-loop SECONDS THREADS ROOT FOLDER

#include <fmt/format.h>

#include <atomic>
#include <thread>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "jail/cgroups.h"
#include "jail/disk_pool.h"
#include "jail/jail.h"
#include "jail/mounts.h"
#include "jail/seccomp.h"

namespace dsec {
std::string_view SpawnerProgram();

namespace {

constexpr jail::Resources kLimits{
    .cpus = 1, .memory = 1LL << 30, .disk = 10LL << 30, .tasks = 1024};
constexpr uid_t kFirstUid = 1U << 29;

struct Works {
  jail::Spawner& spawner;
  const jail::Cgroups& cgroups;
  const jail::DiskPool& pool;
  const jail::View& view;
  std::string_view filter;
  std::string root;
  int program;
};

Result<> Live(const Works& works, int slot, const std::string& name) {
  jail::Jail::Parts parts{.identity = jail::Identity::InSlot(kFirstUid, slot),
                          .filter = works.filter,
                          .hidden = works.view.Hidden(),
                          .files = works.view.FilesFor(kLimits),
                          .program = works.program,
                          .notices = "unused"};
  DSEC_LET(const Fd cell, works.cgroups.Make(name));
  DSEC_LET(parts.namespaces, jail::OpenNamespaces(works.spawner, parts.identity, cell.Get()));
  DSEC_LET(const Fd first, works.cgroups.Divide(name, parts.identity.root));
  parts.cgroup = first.Get();
  DSEC_LET(parts.disk, works.pool.Make(name));
  DSEC_LET(jail::Jail made, jail::Jail::Prepare(works.spawner, std::move(parts)));
  DSEC_TRY(works.cgroups.Limit(name, kLimits));
  DSEC_TRY(works.pool.Limit(name, kLimits.disk));
  // Its standard error closes only as it exits.
  DSEC_TRY(
      std::move(made).Launch({works.root}, works.view.FilesFor(kLimits), kLimits.memory, true));
  DSEC_TRY(works.cgroups.Remove(name));
  return works.pool.Remove(name);
}

Result<int64_t> Repeat(const Works& works, double seconds, size_t threads) {
  const double end = SteadyTime() + seconds;
  std::atomic<int64_t> lives = 0;
  std::vector<Result<>> outcomes(threads);
  {
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (size_t slot = 0; slot < threads; ++slot) {
      running.emplace_back([&, slot] {
        while (outcomes[slot] && SteadyTime() < end) {
          outcomes[slot] = Live(works, static_cast<int>(slot), std::to_string(lives++));
        }
      });
    }
  }
  for (const Result<>& outcome : outcomes) DSEC_TRY(outcome);
  return lives.load();
}

Result<int64_t> Measure(jail::Spawner& spawner, const jail::CgroupPaths& top,
                        std::string_view filter, const std::vector<std::string>& words) {
  DSEC_LET(const jail::Cgroups cgroups, jail::Cgroups::Open(top, spawner.Pid(), kLimits.tasks));
  DSEC_LET(const jail::DiskPool pool,
           jail::DiskPool::Open(words[4] + "/pool.btrfs", words[4] + "/pool", kLimits.disk, false));
  DSEC_LET(const jail::View view, jail::View::OfHost());
  DSEC_LET(const Fd program, OpenAt(AT_FDCWD, words[3] + "/bin/true", O_RDONLY));
  return Repeat({spawner, cgroups, pool, view, filter, words[3], program.Get()},
                static_cast<double>(ParseInt(words[1]).value_or(0)),
                ParseInt(words[2]).value_or(0));
}

Result<> Main(const std::vector<std::string>& words) {
  if (words.size() != 5 || ParseInt(words[1]) < 1 || ParseInt(words[2]) < 1) {
    return Fail(Code::kInvalidArgument, "give SECONDS THREADS ROOT FOLDER");
  }
  DSEC_TRY(jail::EnterPrivateMounts());
  DSEC_LET(const jail::ContainerFilters filters, jail::CompileContainerFilters());
  DSEC_LET(auto spawner, jail::Spawner::Start(SpawnerProgram(), filters.spawner));
  DSEC_LET(const jail::CgroupPaths own, jail::ClaimCgroups("dsec-bare", spawner->Pid()));
  const jail::CgroupPaths top = own.Child("dsec-bare-" + RandomHex(4));
  const Result<int64_t> lives = Measure(*spawner, top, filters.sandbox, words);
  spawner.reset();
  DSEC_TRY(jail::Cgroups::Destroy(top));
  if (!lives) return Fail(lives.error());
  fmt::print("{}\n", *lives);
  return {};
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  const dsec::Result<> outcome = dsec::Main({argv, argv + argc});
  dsec::log::IfFailed("run the loop", outcome);
  return outcome ? 0 : 1;
}
