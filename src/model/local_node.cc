#include "model/local_node.h"

#include "base/sha256.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr size_t kWorkerKeyBytes = 24;
constexpr size_t kNodeDigits = kNodeNameSize - 1;  // After its "n".

}  // namespace

std::string CreateKey(const Caller& caller, std::string_view op_id) {
  constexpr size_t kDigits = 24;
  // A worker's op_ids must not meet those of sandboxes that it cannot see.
  std::string text =
      caller.worker.empty() ? caller.project : caller.project + '\0' + caller.job + '\0';
  return Sha256Hex(text.append("\n").append(op_id)).substr(0, kDigits);
}

std::string NewWorkerKey(std::string_view node) {
  return "dsec_" + std::string(node.substr(1)) + RandomHex(kWorkerKeyBytes);
}

std::string NodeOfWorkerKey(std::string_view key) {
  const std::string_view digits = key.substr(key.find('_') + 1);
  if (digits.size() != kNodeDigits + (2 * kWorkerKeyBytes)) return "";
  return "n" + std::string(digits.substr(0, kNodeDigits));
}

}  // namespace dsec
