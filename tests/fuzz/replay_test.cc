// The part of fuzzing that needs no second build, and is the same on every run.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "base/files.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

constexpr int kMutations = 1500;

class Mutator {
 public:
  explicit Mutator(const std::vector<std::string>& inputs) : inputs_(inputs) {}

  std::string Next() {
    std::string input = Any();
    for (size_t changes = 1 + Below(3); changes > 0; --changes) Change(input);
    return input;
  }

 private:
  // The standard's distributions differ between libraries.
  size_t Below(size_t bound) { return random_() % bound; }
  const std::string& Any() { return inputs_[Below(inputs_.size())]; }

  void Change(std::string& input) {
    const size_t at = Below(input.size() + 1);
    const size_t span = 1 + Below(8);
    const std::string& other = Any();
    const std::string borrowed = other.substr(Below(other.size() + 1), span * span);
    switch (Below(8)) {
      case 0:
        input.resize(at);
        break;
      case 1:
        input.erase(at, span);
        break;
      case 2:
        input.insert(at, borrowed);
        break;
      case 3:
        input.replace(at, borrowed.size(), borrowed);
        break;
      case 4:
        input.replace(at, span, span, Below(2) == 0 ? '\0' : '\xff');
        break;
      default:
        input.replace(at, 1, 1, static_cast<char>(Below(256)));
    }
  }

  const std::vector<std::string>& inputs_;
  std::mt19937 random_;
};

class FuzzTest : public testing::TestWithParam<size_t> {};

TEST_P(FuzzTest, HoldsForSeedsFindingsAndMutations) {
  const Target& target = AllTargets()[GetParam()];
  std::vector<std::string> inputs = target.seeds;
  const Fd findings = OpenDir(AT_FDCWD, DSEC_FINDINGS).value();
  const std::vector<std::string> names = ListDir(findings.Get(), ".").value();
  for (const std::string& name : std::set(names.begin(), names.end())) {
    if (!name.starts_with(target.name + "-")) continue;
    inputs.push_back(ReadFile(findings.Get(), name).value());
  }
  for (const std::string& input : inputs) {
    ASSERT_NO_THROW(target.check(input)) << testing::PrintToString(input);
  }
  Mutator mutator(inputs);
  for (int i = 0; i < kMutations; ++i) {
    const std::string input = mutator.Next();
    ASSERT_NO_THROW(target.check(input)) << testing::PrintToString(input);
  }
}

INSTANTIATE_TEST_SUITE_P(Parsers, FuzzTest, testing::Range<size_t>(0, AllTargets().size()),
                         [](const auto& each) { return AllTargets()[each.param].name; });

}  // namespace
}  // namespace dsec::fuzz
