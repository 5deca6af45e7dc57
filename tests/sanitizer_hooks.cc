// Linked into every program of a sanitized build. The options are compiled in, because dsec's
// processes may start without an environment, and have nobody to read their standard error.

// NOLINTBEGIN(readability-identifier-naming): the runtimes and the linker choose these names.
extern "C" {

#define DSEC_SHARED_OPTIONS "log_path=" DSEC_REPORTS "/report handle_abort=1 handle_sigill=1 "

const char* __asan_default_options() {
  return DSEC_SHARED_OPTIONS "detect_stack_use_after_return=1 quarantine_size_mb=64";
}
const char* __ubsan_default_options() { return DSEC_SHARED_OPTIONS "print_stacktrace=1"; }
const char* __tsan_default_options() {
  return DSEC_SHARED_OPTIONS "second_deadlock_stack=1 exitcode=0";
}

// FUSE's threads have a table of descriptors of their own, and TSan goes by the number alone.
// The cache's entries are the only files that they open.
const char* __tsan_default_suppressions() {
  return "called_from_lib:libfuse3.so\nrace:dsec::loader::Cache::Get\n";
}

[[gnu::weak]] int __lsan_do_recoverable_leak_check();
[[noreturn]] void __real__Exit(int status);

// Servers end by _Exit, which would skip the search for leaks.
[[noreturn]] void __wrap__Exit(int status) {
  if (status == 0 && __lsan_do_recoverable_leak_check != nullptr)
    __lsan_do_recoverable_leak_check();
  __real__Exit(status);
}
}
// NOLINTEND(readability-identifier-naming)
