#include "cluster/claims.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "base/fan_out.h"
#include "base/files.h"
#include "base/text.h"
#include "cluster/protocol.h"

namespace dsec::cluster {
namespace {

// Kinds of record.
constexpr const char* kOwned = "claim";
constexpr const char* kHosted = "hosted";

// The slot is in the kind, by which a store finds records without reading the others.
std::string KindOf(const char* kind, size_t slot) { return fmt::format("{} {}", kind, slot); }

StateStore::Key HeldKey() { return {kRootProject, "slots", "held"}; }

const std::string& BootId() {
  static const std::string kId =
      ReadFile(AT_FDCWD, "/proc/sys/kernel/random/boot_id").value_or(RandomHex(8));
  return kId;
}

}  // namespace

Claims::Claims(Fleet& fleet, StateStore& store, std::string name, double keep_for)
    : fleet_(fleet), store_(store), name_(std::move(name)), keep_for_(keep_for) {}

// The kind is the format's version.
std::string Claims::Encode(const Entry& entry) {
  Message message(Kind::kAnswer);
  message.Add(Tag::kKey, entry.key).Add(Tag::kNode, entry.claim.node);
  message.AddInt(Tag::kRound, entry.claim.round).AddSeconds(Tag::kExpiresAt, entry.expires_at);
  message.AddFlag(Tag::kShownAgain, entry.shown_again).AddFlag(Tag::kRefused, entry.refused);
  return message.Bytes();
}

Result<Claims::Entry> Claims::Decode(std::string bytes) {
  DSEC_LET(const Message message, Message::Parse(std::move(bytes)));
  if (!message.Is(Kind::kAnswer)) return Fail(Code::kInternal, "a claim is from a newer dsec");
  return Entry{message.Text(Tag::kKey),
               {message.Text(Tag::kNode), message.Int(Tag::kRound)},
               message.Seconds(Tag::kExpiresAt),
               message.Has(Tag::kShownAgain),
               message.Has(Tag::kRefused)};
}

Task<std::optional<Claims::Entry>> Claims::Read(const char* kind, const std::string& key) {
  const StateStore::Key place{kRootProject, KindOf(kind, SlotOf(key)), key};
  DSEC_CO_LET(std::optional<std::string> stored, co_await store_.Get(place));
  if (!stored) co_return std::nullopt;
  DSEC_CO_LET(Entry entry, Decode(std::move(*stored)));
  co_return entry;
}

Task<> Claims::Write(const char* kind, const Entry& entry) {
  return store_.Put({kRootProject, KindOf(kind, SlotOf(entry.key)), entry.key}, Encode(entry),
                    entry.expires_at - WallTime());
}

Result<> Claims::CheckOwner(const std::string& key, const std::string& owner) {
  const View& view = *fleet_.GetDirectory().Current();
  const Member* self = view.FindMember(name_);
  if (self == nullptr || !self->IsPresent() || view.OwnerOf(key) != owner) return StaleView();
  if (std::exchange(since_, self->since) != self->since) held_ = being_gathered_ = {};
  return {};
}

Task<std::optional<Claim>> Claims::Decide(Request request) {
  const std::string& key = request.key;
  DSEC_CO_TRY(CheckOwner(key, name_));
  if (!held_[SlotOf(key)]) DSEC_CO_TRY(co_await Gather());
  const Turns::Turn turn = co_await deciding_.Take(key);
  DSEC_CO_LET(const std::optional<Entry> earlier, co_await Read(kOwned, key));
  if (!held_[SlotOf(key)]) co_return StaleView();
  const bool moves = earlier && earlier->claim.round == request.wanted.round &&
                     !(request.unsent && earlier->shown_again);
  Entry entry = earlier.value_or(Entry{key});
  if (!request.wanted.node.empty() && (!earlier || moves)) {
    // A later owner's rounds come after those of an earlier one that it knows nothing of.
    constexpr int kBitsForRounds = 16;
    const int64_t least = fleet_.GetDirectory().Current()->epoch << kBitsForRounds;
    const int64_t round = std::max({entry.claim.round + 1, request.wanted.round + 1, least});
    entry = {key, {request.wanted.node, round}, WallTime() + keep_for_};
  } else if (!earlier) {
    co_return std::nullopt;
  } else if (std::exchange(entry.shown_again, true)) {
    co_return entry.claim;
  }
  DSEC_CO_TRY(co_await Write(kOwned, entry));
  co_return entry.claim;
}

Task<bool> Claims::Host(std::string key, int64_t round, std::string owner, const Attempt& attempt) {
  DSEC_CO_TRY(CheckOwner(key, owner));
  const Turns::Turn turn = co_await hosting_.Take(key);
  DSEC_CO_LET(const std::optional<Entry> earlier, co_await Read(kHosted, key));
  if (earlier && earlier->claim.round + (earlier->refused ? 1 : 0) > round) co_return true;
  Entry entry{key, {name_, round}, WallTime() + keep_for_};
  DSEC_CO_TRY(co_await Write(kHosted, entry));
  // Again, so that whoever owns it next is sure to gather that record.
  DSEC_CO_TRY(CheckOwner(key, owner));
  DSEC_CO_LET(entry.refused, co_await attempt());
  if (entry.refused) DSEC_CO_TRY(co_await Write(kHosted, entry));
  co_return entry.refused;
}

Task<Message> Claims::Collect(std::vector<int64_t> slots) {
  Message answer(Kind::kAnswer);
  for (const int64_t slot : slots) {
    for (const char* kind : {kOwned, kHosted}) {
      DSEC_CO_LET(const auto records, co_await store_.List("", KindOf(kind, slot)));
      for (const StateStore::Record& record : records) answer.Add(Tag::kClaim, record.value);
      if (!records.empty()) co_await Sleep(0);
    }
  }
  co_return answer;
}

Task<> Claims::RecallHeld() {
  if (recalled_) co_return Ok();
  const StateStore::Key key = HeldKey();
  DSEC_CO_LET(const std::optional<std::string> stored, co_await store_.Get(key));
  if (std::exchange(recalled_, true) || !stored) co_return Ok();
  const Result<Message> record = Message::Parse(*stored);
  if (!record || !record->Is(Kind::kAnswer) || record->View(Tag::kRun) != BootId()) co_return Ok();
  since_ = record->Int(Tag::kEpoch);
  for (const int64_t slot : record->Ints(Tag::kSlot)) held_.set(static_cast<size_t>(slot) % kSlots);
  co_return Ok();
}

Task<> Claims::StoreHeld() {
  Message record(Kind::kAnswer);
  record.Add(Tag::kRun, BootId()).AddInt(Tag::kEpoch, since_);
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (held_[slot]) record.AddInt(Tag::kSlot, static_cast<int64_t>(slot));
  }
  return store_.Put(HeldKey(), record.Bytes(), std::nullopt);
}

Task<Message> Claims::HandOver(const Message& question) {
  DSEC_CO_TRY(co_await RecallHeld());
  const std::vector<int64_t> slots = question.Ints(Tag::kSlot);
  for (const int64_t slot : slots) {
    held_.reset(static_cast<size_t>(slot) % kSlots);
    being_gathered_.reset(static_cast<size_t>(slot) % kSlots);
  }
  DSEC_CO_TRY(co_await StoreHeld());
  co_return co_await Collect(slots);
}

Task<bool> Claims::GatherFrom(std::shared_ptr<Peer> peer, const Message& question) {
  constexpr size_t kInATurn = 256;
  Task<Message> asking =
      peer->Name() == name_ ? Collect(question.Ints(Tag::kSlot)) : peer->Ask(kPromptPath, question);
  DSEC_CO_LET(const Message answer, co_await std::move(asking));
  size_t count = 0;
  for (const std::string_view bytes : answer.All(Tag::kClaim)) {
    if (++count % kInATurn == 0) co_await Sleep(0);
    DSEC_CO_LET(Entry entry, Decode(std::string(bytes)));
    const Turns::Turn turn = co_await deciding_.Take(entry.key);
    DSEC_CO_LET(const std::optional<Entry> known, co_await Read(kOwned, entry.key));
    entry.shown_again = true;
    const bool is_news = !known || known->claim.round < entry.claim.round ||
                         (known->claim.round == entry.claim.round && !known->shown_again);
    if (is_news) DSEC_CO_TRY(co_await Write(kOwned, entry));
  }
  co_return true;
}

Task<> Claims::GatherAll() {
  constexpr size_t kSlotsAtOnce = 16;
  constexpr int kNodesAtOnce = 16;
  DSEC_CO_TRY(co_await RecallHeld());
  while (true) {
    const std::shared_ptr<const View> view = fleet_.GetDirectory().Current();
    const Member* self = view->FindMember(name_);
    if (self == nullptr || !self->IsPresent()) co_return StaleView();
    if (std::exchange(since_, self->since) != self->since) held_.reset();
    Message question(Kind::kHandOver);
    question.AddInt(Tag::kEpoch, view->epoch);
    being_gathered_.reset();
    for (size_t slot = 0; slot < kSlots && being_gathered_.count() < kSlotsAtOnce; ++slot) {
      if (view->owners[slot] != name_) held_.reset(slot);
      if (view->owners[slot] != name_ || held_[slot]) continue;
      being_gathered_.set(slot);
      question.AddInt(Tag::kSlot, static_cast<int64_t>(slot));
    }
    if (being_gathered_.none()) co_return Ok();
    const Peers peers = fleet_.Present();
    const IndexedWork work = [&](size_t index) { return GatherFrom(peers[index], question); };
    const Result<> gathered = co_await FanOut(fleet_.GetLoop(), peers.size(), kNodesAtOnce, work);
    if (!gathered) co_return Fail("find out where earlier creates went", gathered.error());
    held_ |= being_gathered_;
    DSEC_CO_TRY(co_await StoreHeld());
  }
}

}  // namespace dsec::cluster
