#include "jail/seccomp.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "base/files.h"
#include "base/text.h"

namespace dsec::jail {
namespace {

// clone3 can be allowed although its flags cannot be inspected: a sandbox's limit on user
// namespaces is 0, and every other namespace needs a capability that it lacks.
constexpr std::string_view kAllowed =
    // Files
    "access chdir chmod chown chroot close close_range copy_file_range creat dup dup2 dup3 "
    "faccessat faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchown fchownat fcntl "
    "fdatasync fgetxattr flistxattr flock fremovexattr fsetxattr fstat fstatfs fsync ftruncate "
    "futimesat getcwd getdents getdents64 getxattr ioctl lchown lgetxattr link linkat listxattr "
    "llistxattr lremovexattr lseek lsetxattr lstat memfd_create mkdir mkdirat mknod mknodat "
    "newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 "
    "read readahead readlink readlinkat readv removexattr rename renameat renameat2 rmdir sendfile "
    "setxattr splice stat statfs statx symlink symlinkat sync_file_range syncfs tee truncate umask "
    "unlink unlinkat utime utimensat utimes vmsplice write writev "
    // Waiting
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel "
    "io_destroy io_getevents io_pgetevents io_setup io_submit pause poll ppoll pselect6 select "
    // Memory
    "brk get_mempolicy madvise membarrier mincore mlock mlock2 mlockall mmap mprotect mremap msync "
    "munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    // Processes
    "arch_prctl clone3 execve execveat exit exit_group fork get_robust_list getcpu getpgid getpgrp "
    "getpid getppid getpriority getrandom getrlimit getrusage getsid gettid ioprio_get ioprio_set "
    "landlock_add_rule landlock_create_ruleset landlock_restrict_self pidfd_open prctl prlimit64 "
    "process_vm_readv process_vm_writev ptrace restart_syscall rseq sched_get_priority_max "
    "sched_get_priority_min sched_getaffinity sched_getattr sched_getparam sched_getscheduler "
    "sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam sched_setscheduler "
    "sched_yield seccomp set_robust_list set_tid_address setpgid setpriority setrlimit setsid "
    "sysinfo times uname vfork wait4 waitid "
    // Users
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid "
    "setgid setgroups setregid setresgid setresuid setreuid setuid "
    // Signals and time
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep "
    "pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn "
    "rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack signalfd signalfd4 "
    "tgkill time timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime tkill "
    // Sockets and IPC
    "accept accept4 bind connect getpeername getsockname getsockopt listen mq_getsetattr mq_notify "
    "mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd recvfrom recvmmsg "
    "recvmsg semctl semget semop semtimedop sendmmsg sendmsg sendto setsockopt shmat shmctl shmdt "
    "shmget shutdown";

// Everything unlisted answers ENOSYS, on which libraries fall back to an older call. These have no
// older call, and programs explain EPERM better.
constexpr std::string_view kForbidden =
    "acct add_key adjtimex bpf clock_adjtime clock_settime delete_module finit_module fsmount "
    "fsopen init_module ioperm iopl kexec_load keyctl mount move_mount open_by_handle_at open_tree "
    "perf_event_open pivot_root quotactl reboot request_key setdomainname sethostname "
    "settimeofday swapoff swapon syslog umount2 unshare userfaultfd vhangup";

// With a few of those, what the spawner and its children need to build a sandbox.
constexpr std::string_view kForBuilding = "fsconfig mount_setattr";

using Filter = std::unique_ptr<void, void (*)(void*)>;

Result<> Check(int status) {
  errno = -status;
  return Sys(status, "build the seccomp filter");
}

Result<> AddAll(const Filter& filter, uint32_t action, std::string_view names) {
  for (const std::string_view name : Split(names, ' ')) {
    // Negative for a call that this architecture does not have.
    const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (number >= 0) DSEC_TRY(Check(seccomp_rule_add(filter.get(), action, number, 0)));
  }
  return {};
}

Result<> AllowIf(const Filter& filter, int call, scmp_compare how, uint64_t a, uint64_t b = 0) {
  const scmp_arg_cmp first_argument{.arg = 0, .op = how, .datum_a = a, .datum_b = b};
  return Check(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, 1, &first_argument));
}

Result<> AddAllowlist(const Filter& filter) {
  DSEC_TRY(AddAll(filter, SCMP_ACT_ALLOW, kAllowed));
  // sync() would flush every file system of the host. A sandbox does not outlive a power cut
  // anyway.
  DSEC_TRY(AddAll(filter, SCMP_ACT_ERRNO(0), "sync"));
  constexpr uint64_t kNamespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                   CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
  DSEC_TRY(AllowIf(filter, SCMP_SYS(clone), SCMP_CMP_MASKED_EQ, kNamespaces, 0));
  // Other families, vsock above all, are not confined by a network namespace.
  for (const int family : {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK}) {
    DSEC_TRY(AllowIf(filter, SCMP_SYS(socket), SCMP_CMP_EQ, family));
  }
  DSEC_TRY(AllowIf(filter, SCMP_SYS(socketpair), SCMP_CMP_EQ, AF_UNIX));
  // The default, no address randomisation (for debuggers), and the query.
  for (const uint64_t persona : {0x0U, 0x40000U, 0xffffffffU}) {
    DSEC_TRY(AllowIf(filter, SCMP_SYS(personality), SCMP_CMP_MASKED_EQ, 0xffffffff, persona));
  }
  return {};
}

Result<> AddRulesOfCalls(const Filter& filter) {
  DSEC_TRY(AddAllowlist(filter));
  DSEC_TRY(AddAll(filter, SCMP_ACT_ALLOW, "setns"));
  return AddAll(filter, SCMP_ACT_ERRNO(EPERM), kForbidden);
}

// What this allows beyond the allowlist, the next one takes back.
Result<> AddRulesOfSpawner(const Filter& filter) {
  DSEC_TRY(AddAllowlist(filter));
  DSEC_TRY(AddAll(filter, SCMP_ACT_ALLOW, "setns"));
  DSEC_TRY(AddAll(filter, SCMP_ACT_ALLOW, kForbidden));
  return AddAll(filter, SCMP_ACT_ALLOW, kForBuilding);
}

// The guest answers a notice with EPERM, and counts the call.
Result<> AddRulesOfSandbox(const Filter& filter) {
  DSEC_TRY(AddAll(filter, SCMP_ACT_NOTIFY, "setns"));
  DSEC_TRY(AddAll(filter, SCMP_ACT_NOTIFY, kForbidden));
  return AddAll(filter, SCMP_ACT_ERRNO(ENOSYS), kForBuilding);
}

Result<std::string> Compile(uint32_t otherwise, Result<> (*add_rules)(const Filter&)) {
  const Filter filter(seccomp_init(otherwise), seccomp_release);
  if (!filter) return Fail(Code::kHostUnsupported, "the kernel has no seccomp filters");
  // A binary tree: the kernel runs the filter for every call number when it is installed.
  DSEC_TRY(Check(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2)));
  DSEC_TRY(Check(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS)));
  DSEC_TRY(add_rules(filter));
  DSEC_LET(const Fd file, SysFd(memfd_create("seccomp", MFD_CLOEXEC), "make a memory file"));
  DSEC_TRY(Check(seccomp_export_bpf(filter.get(), file.Get())));
  return ReadAt(file.Get(), 0, 64 << 10);
}

}  // namespace

Result<std::string> CompileCallFilter() { return Compile(SCMP_ACT_ERRNO(ENOSYS), AddRulesOfCalls); }

Result<ContainerFilters> CompileContainerFilters() {
  ContainerFilters filters;
  DSEC_LET(filters.spawner, Compile(SCMP_ACT_ERRNO(ENOSYS), AddRulesOfSpawner));
  DSEC_LET(filters.sandbox, Compile(SCMP_ACT_ALLOW, AddRulesOfSandbox));
  return filters;
}

std::string NameOfSystemCall(int number) {
  const std::unique_ptr<char, void (*)(void*)> name(
      seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number), free);
  return name ? name.get() : std::to_string(number);
}

}  // namespace dsec::jail
