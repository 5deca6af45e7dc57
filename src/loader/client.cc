#include "loader/client.h"

#include "loader/protocol.h"

namespace dsec::loader {
namespace {

// For an answer that needs nothing of the store. Generous, because a busy node is slow.
constexpr double kAnswerPatience = 120;

Failure Gone(std::string_view detail) {
  return Fail(Code::kUnavailable, "the data process did not answer: " + std::string(detail));
}

Result<jail::Parcel> ReceiveAnswer(const Fd& socket) {
  Result<jail::Parcel> parcel = jail::ReceiveParcel(socket.Get());
  if (!parcel) return Gone(parcel.error().message);
  if (parcel->message.Is(Kind::kError)) return Fail(ErrorInReply(parcel->message));
  return parcel;
}

}  // namespace

Result<std::shared_ptr<Client>> Client::Greet(const std::string& data_dir,
                                              const StoreSettings& settings, const Adopt& adopt) {
  DSEC_LET(const std::optional<Fd> socket, kDataProcess.Connect(data_dir, kAnswerPatience));
  if (!socket) return nullptr;
  Message hello(Kind::kHello);
  hello.AddInt(Tag::kVersion, kVersion)
      .Add(Tag::kLocation, settings.location)
      .Add(Tag::kEndpoint, settings.s3_endpoint)
      .Add(Tag::kRegion, settings.s3_region)
      .AddInt(Tag::kCacheMb, settings.cache_mb)
      .AddInt(Tag::kRate, settings.read_mb_per_second)
      .AddSeconds(Tag::kDeadline, settings.read_deadline);
  for (char** entry = environ; *entry != nullptr; ++entry) hello.Add(Tag::kEnv, *entry);
  const Result<> sent = jail::SendParcel(socket->Get(), hello, {});
  if (!sent) return Gone("it hung up");
  DSEC_LET(const jail::Parcel welcome, ReceiveAnswer(*socket));
  if (welcome.fds.empty()) return Gone("it sent no board");

  std::shared_ptr<Client> client(new Client(data_dir, settings.read_deadline));
  DSEC_LET(client->board_, Board::Map(welcome.fds.front().Get()));
  while (true) {
    DSEC_LET(jail::Parcel parcel, ReceiveAnswer(*socket));
    if (!parcel.message.Is(Kind::kLayer)) return client;
    DSEC_LET(Layer layer, client->ToLayer(std::move(parcel)));
    DSEC_TRY(adopt(client, std::move(layer)));
  }
}

bool Client::Alive() {
  const std::scoped_lock lock(mutex_);
  return board_->Alive();
}

Result<Fd> Client::Send(const Message& request, double patience) {
  DSEC_LET(std::optional<Fd> socket, kDataProcess.Connect(data_dir_, patience + kAnswerPatience));
  // After connecting, so that the request never reaches the process that took this one's place.
  if (!socket || !Alive() || !jail::SendParcel(socket->Get(), request, {})) {
    return Gone("it has ended");
  }
  return std::move(*socket);
}

Result<Client::Layer> Client::ToLayer(jail::Parcel parcel) const {
  const Message& message = parcel.message;
  const auto cell = static_cast<size_t>(message.Int(Tag::kCell));
  if (parcel.fds.empty() || cell >= board_->cells.size()) return Gone("it sent no mount");
  return Layer{message.Text(Tag::kDigest), message.Int(Tag::kId), &board_->cells.at(cell),
               std::move(parcel.fds.front())};
}

Result<Client::Layer> Client::Mount(const std::string& digest, double patience, bool only_cached) {
  Message request(Kind::kMount);
  request.Add(Tag::kDigest, digest)
      .AddSeconds(Tag::kDeadline, patience)
      .AddFlag(Tag::kOnlyCached, only_cached);
  // The index and the metadata may each take that long.
  DSEC_LET(const Fd socket, Send(request, 2 * patience));
  DSEC_LET(jail::Parcel parcel, ReceiveAnswer(socket));
  return ToLayer(std::move(parcel));
}

Result<FlatLayer> Client::OpenFlat(int64_t id) {
  DSEC_LET(const Fd socket, Send(Message(Kind::kOpenFlat).AddInt(Tag::kId, id), 0));
  DSEC_LET(jail::Parcel parcel, ReceiveAnswer(socket));
  if (parcel.fds.empty()) return Gone("it sent no file");
  return FlatLayer{std::move(parcel.fds.front()), parcel.message.Int(Tag::kDataStart),
                   parcel.message.Int(Tag::kTotal)};
}

Result<> Client::Unmount(int64_t id) {
  DSEC_LET(const Fd socket, Send(Message(Kind::kUnmount).AddInt(Tag::kId, id), 0));
  DSEC_TRY(ReceiveAnswer(socket));
  return {};
}

Result<> Client::Prefetch(const std::vector<std::string>& digests,
                          const LayerMounts::PrefetchProgress& progress) {
  Message request(Kind::kPrefetch);
  for (const std::string& digest : digests) request.Add(Tag::kDigest, digest);
  DSEC_LET(const Fd socket, Send(request, deadline_));
  while (true) {
    DSEC_LET(const jail::Parcel parcel, ReceiveAnswer(socket));
    if (!parcel.message.Is(Kind::kProgress)) return {};
    if (progress && !progress(parcel.message.Int(Tag::kDone), parcel.message.Int(Tag::kTotal))) {
      return Fail(Code::kUnavailable, "the prefetch was cancelled");
    }
  }
}

}  // namespace dsec::loader
