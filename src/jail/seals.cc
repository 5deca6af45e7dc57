#include "jail/seals.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/files.h"

namespace dsec::jail {

Result<> SealFile(int file, std::string_view name) {
  // F_SEAL_WRITE fails if the kernel holds on to a page for 150 ms, as it may on a busy host.
  constexpr int kSeals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE;
  return Sys(fcntl(file, F_ADD_SEALS, kSeals), "seal", name);
}

Result<Fd> SealProgram(const char* name, std::string_view bytes) {
  constexpr unsigned kFlags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  constexpr unsigned kExecutable = 0x10;  // MFD_EXEC, which older kernels refuse and do not need.
  int number = memfd_create(name, kFlags | kExecutable);
  if (number < 0 && errno == EINVAL) number = memfd_create(name, kFlags);
  DSEC_LET(Fd file, SysFd(number, "make an executable memory file for", name));
  DSEC_TRY(WriteAll(file.Get(), bytes));
  DSEC_TRY(Sys(fchmod(file.Get(), 0111), "hide", name));
  DSEC_TRY(SealFile(file.Get(), name));
  return file;
}

}  // namespace dsec::jail
