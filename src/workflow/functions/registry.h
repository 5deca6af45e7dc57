#pragma once

#include <string>
#include <vector>

#include "model/state_store.h"
#include "workflow/functions/executables.h"
#include "workflow/functions/function.h"
#include "workflow/functions/result_cache.h"

namespace dsec::functions {

inline constexpr std::string_view kRecordKind = "function";

// A project's functions, each named NAME:VERSION.
class Registry {
 public:
  Registry(Loop& loop, CallService& calls, ImageService& images, StateStore& store,
           Settings settings);

  // A version never changes: the same spec returns the first function, and another is kConflict.
  // A program that does not compile is refused.
  Task<Function> Register(Caller caller, std::string name, FunctionSpec spec);
  Task<Function> Get(Caller caller, std::string name);
  Task<std::vector<Function>> List(Caller caller);
  Task<> Remove(Caller caller, std::string name);
  // `arguments` is JSON.
  Task<Returned> Call(Caller caller, std::string name, std::string arguments, Wanted wanted);

 private:
  // Empty if the name is free.
  Task<std::optional<Function>> FindSame(const Caller& caller, const Function& function);

  StateStore& store_;
  Settings settings_;
  Executables executables_;
  ResultCache cache_;
};

}  // namespace dsec::functions
