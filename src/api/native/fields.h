#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/command.h"

namespace dsec::native {

Failure WrongType(std::string_view name, std::string_view wanted, const boost::json::value& value);

// Each fails with a message that names the field. None quotes a value, which may be a secret.
Result<> Convert(const boost::json::value& value, std::string_view name, std::string& out);
Result<> Convert(const boost::json::value& value, std::string_view name, bool& out);
Result<> Convert(const boost::json::value& value, std::string_view name, int& out);
Result<> Convert(const boost::json::value& value, std::string_view name, int64_t& out);
Result<> Convert(const boost::json::value& value, std::string_view name, double& out);
Result<> Convert(const boost::json::value& value, std::string_view name, StringMap& out);
Result<> Convert(const boost::json::value& value, std::string_view name, CommandLine& out);
Result<> Convert(const boost::json::value& value, std::string_view name, TerminalSize& out);
Result<> Convert(const boost::json::value& value, std::string_view name,
                 std::vector<std::string>& out);

template <typename T>
Result<> Convert(const boost::json::value& value, std::string_view name, std::optional<T>& out) {
  return Convert(value, name, out.emplace());
}

// Reads the members of a JSON object strictly. Null counts as absent. Names are literals.
class Fields {
 public:
  // `prefix` goes before names in messages: "pty.".
  explicit Fields(const boost::json::object& object, std::string prefix = "")
      : object_(object), prefix_(std::move(prefix)) {}

  // Leaves `out` alone if the member is absent.
  template <typename T>
  Fields& Optional(std::string_view name, T& out) {
    if (const boost::json::value* value = Find(name)) {
      Note(Convert(*value, prefix_ + std::string(name), out));
    }
    return *this;
  }

  template <typename T>
  Fields& Required(std::string_view name, T& out) {
    if (!IsPresent(name)) NoteMissing(name);
    return Optional(name, out);
  }

  // Optional, and in the encoding that another member names.
  Fields& Bytes(std::string_view name, std::string_view encoding_name, std::string& out);
  // For a member that the caller reads itself. Null if it is absent.
  const boost::json::value* Find(std::string_view name);
  bool IsPresent(std::string_view name) const;
  void Note(Result<> result);
  void NoteMissing(std::string_view name);

  // Reports a member that nobody asked for, or else the first other mistake.
  Result<> Finish() const;

 private:
  const boost::json::object& object_;
  std::string prefix_;
  std::vector<std::string_view> known_;
  Result<> first_mistake_;
};

void ReadContext(Fields& fields, ProcessContext& context);
void ReadLayers(Fields& fields, std::string_view name, std::vector<std::string>& layers);
// The member "start" is a command, or else says whether to run the `usual` one.
void ReadStart(Fields& fields, std::optional<CommandLine>& command, bool& usual);

}  // namespace dsec::native
