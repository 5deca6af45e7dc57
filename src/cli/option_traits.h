#pragma once

#include "cli/subcommand.h"

namespace dsec::cli {

inline bool IsPositional(const Option& option) { return !option.names.starts_with('-'); }
inline bool TakesValue(const Option& option) {
  return !std::holds_alternative<bool*>(option.target);
}
inline bool Repeats(const Option& option) { return std::holds_alternative<Words*>(option.target); }

}  // namespace dsec::cli
