#include <array>

#include "api/native/routes.h"

namespace dsec::native {
namespace {

Task<> ListJobs(Call& call, const Services& services) {
  DSEC_CO_LET(const bool all, call.Parameters().Flag("all"));
  DSEC_CO_LET(const auto jobs, co_await services.sandboxes.ListJobs(call.Who(), all));
  co_return co_await call.Reply(EncodeList("jobs", jobs));
}

// For a route that takes nothing but the job's name.
template <auto Operation>
Task<> OnJob(Call& call, const Services& services) {
  DSEC_CO_LET(const auto answer, co_await (services.sandboxes.*Operation)(call.Job()));
  co_return co_await call.Reply(Encode(answer));
}

Task<> PauseJob(Call& call, const Services& services) {
  DSEC_CO_TRY(co_await ReadNoFields(call.Body()));
  DSEC_CO_LET(const JobPause pause, co_await services.sandboxes.PauseJob(call.Job()));
  Json reply =
      JsonObject().Add("job", Encode(pause.job)).Add("not_reclaimed", pause.not_reclaimed).Finish();
  co_return co_await call.Reply(std::move(reply));
}

Task<> ResumeJob(Call& call, const Services& services) {
  DSEC_CO_TRY(co_await ReadNoFields(call.Body()));
  co_return co_await OnJob<&SandboxService::ResumeJob>(call, services);
}

Task<> LeaseJob(Call& call, const Services& services) {
  DSEC_CO_LET(const double ttl, co_await ReadLeaseTime(call.Body()));
  DSEC_CO_LET(const JobInfo job, co_await services.sandboxes.LeaseJob(call.Job(), ttl));
  co_return co_await call.Reply(Encode(job));
}

Task<> MeasureJob(Call& call, const Services& services) {
  DSEC_CO_LET(const bool exact, call.Parameters().Flag("exact"));
  DSEC_CO_LET(const Stats stats, co_await services.sandboxes.MeasureJob(call.Job(), exact));
  co_return co_await call.Reply(Encode(stats));
}

constexpr auto kJobRoutes = std::to_array<Route>({
    {"GET", "/v1/jobs", ListJobs, "all"},
    {"GET", "/v1/jobs/{job}", OnJob<&SandboxService::GetJob>},
    {"DELETE", "/v1/jobs/{job}", OnJob<&SandboxService::StopJob>},
    {"POST", "/v1/jobs/{job}/pause", PauseJob},
    {"POST", "/v1/jobs/{job}/resume", ResumeJob},
    {"PUT", "/v1/jobs/{job}/lease", LeaseJob},
    {"DELETE", "/v1/jobs/{job}/lease", OnJob<&SandboxService::ReleaseJob>},
    {"GET", "/v1/jobs/{job}/stats", MeasureJob, "exact"},
    {"GET", "/v1/jobs/{job}/rewards", OnJob<&SandboxService::GetRewards>},
});

}  // namespace

std::span<const Route> JobRoutes() { return kJobRoutes; }

}  // namespace dsec::native
