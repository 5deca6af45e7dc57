#pragma once

#include "backend/fncall/job.h"
#include "model/settings.h"

// Turns what a caller sent into jobs, for any backend, and refuses by name what is wrong with it.
namespace dsec::fncall {

// Checks the language, the files, the environment and the compiler's limits. The job has no `argv`
// if the language is not compiled.
Result<Job> JobToCompile(const Program& program, const Settings& settings);

Result<Job> JobToRun(RunSpec spec, const Language& language, const Settings& settings);

}  // namespace dsec::fncall
