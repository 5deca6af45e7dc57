#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace dsec::fuzz {

// A parser, and what must hold of it whatever the input is.
struct Target {
  std::string name;
  void (*check)(std::string_view input);  // Throws if a property is broken.
  std::vector<std::string> seeds;
};

const std::vector<Target>& AllTargets();

std::vector<Target> ApiTargets();
std::vector<Target> BuildTargets();
std::vector<Target> GradingTargets();
std::vector<Target> GuestTargets();
std::vector<Target> ImageTargets();
std::vector<Target> NetworkTargets();
std::vector<Target> StoreTargets();
std::vector<Target> TreeTargets();

// Not within a Task, whose loop would catch the exception.
inline void Require(bool holds, std::string_view property) {
  if (!holds) throw std::logic_error("broken: " + std::string(property));
}

// Whether `result` is a success. Bad input is never the platform's fault.
template <typename T>
bool Accepted(const Result<T>& result) {
  if (result) return true;
  Require(Describe(result.error().code).fault != Fault::kPlatform,
          "bad input is not the platform's fault: " + result.error().message);
  Require(!result.error().message.empty(), "a refusal says why");
  return false;
}

using Pieces = std::vector<std::string_view>;

// `input` as a network might deliver it: in small pieces, none empty, whose size varies with its
// own.
Pieces InPieces(std::string_view input);
// The same in one piece.
Pieces AtOnce(std::string_view input);

// Takes the first line off `input`.
std::string_view TakeLine(std::string_view& input);
std::string BigEndian(size_t number, int size);
Fd FileWith(std::string_view bytes);

}  // namespace dsec::fuzz
