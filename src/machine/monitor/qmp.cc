#include "machine/monitor/qmp.h"

#include <sys/socket.h>

#include <array>
#include <boost/json/parse.hpp>
#include <cstring>

#include "base/json_text.h"
#include "guest/connection.h"

namespace dsec::machine {
namespace {

namespace json = boost::json;

std::string TextAt(const json::value& message, std::string_view pointer) {
  json::error_code absent;
  const json::value* found = message.find_pointer(pointer, absent);
  if (found != nullptr && found->is_bool()) return found->get_bool() ? "true" : "false";
  return found != nullptr && found->is_string() ? std::string(found->get_string()) : "";
}

bool SendWith(int socket, const std::string& text, int fd) {
  iovec data{const_cast<char*>(text.data()), text.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof fd)> control{};
  if (fd >= 0) {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    auto* rights = reinterpret_cast<cmsghdr*>(control.data());
    *rights = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  }
  return sendmsg(socket, &header, MSG_NOSIGNAL) == std::ssize(text);
}

}  // namespace

std::string Quoted(std::string_view text) {
  std::string quoted;
  AppendJsonString(quoted, text);
  return quoted;
}

Result<> Qmp::Receive() {
  constexpr size_t kLongestLine = 1 << 20;
  constexpr size_t kMostEvents = 1024;
  const std::span<char> buffer = guest::Scratch();
  const ssize_t count =
      gone_ ? 0 : TEMP_FAILURE_RETRY(read(socket_.Get(), buffer.data(), buffer.size()));
  gone_ = count <= 0 || unparsed_.size() > kLongestLine;
  if (gone_) return Fail(Code::kUnavailable, "QEMU has ended");
  unparsed_.append(buffer.data(), count);
  for (size_t end = 0; (end = unparsed_.find('\n')) != std::string::npos;
       unparsed_.erase(0, end + 1)) {
    json::error_code malformed;
    const json::value message = json::parse(std::string_view(unparsed_).substr(0, end), malformed);
    const json::object* members = message.if_object();
    if (members == nullptr) continue;
    if (members->contains("return")) {
      answer_ = Ok();
      status_ = TextAt(message, "/return/status");
    }
    if (members->contains("error"))
      answer_ = Fail(Code::kInvalidArgument, TextAt(message, "/error/desc"));
    Event event{TextAt(message, "/event"),
                TextAt(message, "/data/status") + TextAt(message, "/data/open")};
    if (event.name != "MIGRATION") {
      if (!event.name.empty() && events_.size() < kMostEvents) events_.push_back(std::move(event));
    } else if (event.status == "completed") {
      migration_ = Ok();
    } else if (event.status == "failed") {
      migration_ = Fail(Code::kNodeExhausted, "QEMU could not transfer the machine's state");
    }
  }
  return {};
}

Result<> Qmp::Call(std::string_view command, std::string_view arguments, int fd) {
  answer_.reset();
  const std::string text =
      R"({"execute":)" + Quoted(command) + R"(,"arguments":)" + std::string(arguments) + "}\n";
  gone_ = gone_ || !SendWith(socket_.Get(), text, fd);
  while (!answer_) DSEC_TRY(Receive());
  return *answer_;
}

Result<std::string> Qmp::Status() {
  DSEC_TRY(Call("query-status"));
  return status_;
}

Result<> Qmp::AwaitMigration() {
  while (!migration_) DSEC_TRY(Receive());
  return std::exchange(migration_, std::nullopt).value_or(Ok());
}

std::optional<Qmp::Event> Qmp::NextEvent() {
  if (events_.empty()) return std::nullopt;
  Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

void Qmp::Watch(guest::Poller& poller) {
  if (!events_.empty() || gone_) poller.WakeAt(0);
  poller.Watch(socket_, POLLIN, [this] { std::ignore = Receive(); });
}

}  // namespace dsec::machine
