// What libFuzzer calls. DSEC_FUZZ_TARGET names the target. Without it the program writes each
// target's seeds to a folder of that name in the working directory, and prints the names.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "base/files.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

const Target* chosen = nullptr;

void WriteSeeds(const Target& target) {
  Require(MakeDir(AT_FDCWD, target.name, 0755).has_value(), "the seeds' folder can be made");
  for (size_t i = 0; i < target.seeds.size(); ++i) {
    const std::string path = target.name + "/seed-" + std::to_string(i);
    Require(WriteFile(AT_FDCWD, path, target.seeds[i]).has_value(), "a seed can be written");
  }
  std::puts(target.name.c_str());
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("DSEC_FUZZ_TARGET");
  for (const Target& target : AllTargets()) {
    if (name == nullptr) {
      WriteSeeds(target);
    } else if (target.name == name) {
      chosen = &target;
      return 0;
    }
  }
  if (name != nullptr) std::fprintf(stderr, "there is no target \"%s\"\n", name);
  std::exit(name == nullptr ? 0 : 2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  chosen->check({reinterpret_cast<const char*>(bytes), size});
  return 0;
}

}  // namespace dsec::fuzz
