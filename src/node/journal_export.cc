#include "node/journal_export.h"

#include "base/files.h"
#include "node/journal_file.h"
#include "node/operations.h"
#include "node/results.h"
#include "node/verdicts.h"

namespace dsec::node {
namespace {

using journal_file::Field;
using journal_file::Part;

// Where an operation's parts are in the file.
struct Whereabouts {
  int64_t beginning = 0;
  int64_t ending = 0;  // The last one; 0 for none.
  std::vector<int64_t> content;
};

JournalEntry Synthesised(int64_t seq, Operation operation, double time, Json result) {
  return {.seq = seq,
          .op = std::move(operation.op),
          .started_at = time,
          .ended_at = time,
          .request = std::move(operation.request),
          .ending = std::move(result)};
}

Result<JournalEntry::Ending> EndingOf(Answer answer) {
  const Message& last = answer.last;
  if (last.Is(Kind::kError)) return wire::DecodeError(last);
  if (last.Is(Kind::kOk)) return Json{last.Text(Tag::kText)};
  if (last.Is(Kind::kProcess)) return ToProcess(last);
  if (!last.Is(Kind::kResult)) return ToVerdict(std::move(answer));
  DSEC_LET(CommandResult result, ToResult(std::move(answer)));
  return result;
}

class Export : public JournalSource {
 public:
  Export(const Sandbox& box, int64_t first)
      : workers_(box.host.workers),
        record_(box.record),
        first_own_seq_(box.journal.FirstOwnSeq()),
        next_(first) {}

  // Blocks.
  Result<> Open(const std::string& path) {
    Result<Fd> file = OpenAt(AT_FDCWD, path, O_RDONLY);
    if (!file && file.error().system_error != ENOENT) return Fail(file.error());
    if (!file && !record_.had_journal) return {};
    if (!file) {
      return Fail(Code::kResultExpired,
                  "the sandbox's journal is no longer kept: see node.ended_journals_mb");
    }
    file_ = std::move(*file);
    DSEC_TRY(journal_file::Scan(file_.Get(), [this](const Message& entry, int64_t offset) {
      const int64_t seq = entry.Int(Field::kSeq);
      if (entry.Is(Part::kBeginning)) operations_.push_back({offset});
      if (seq < 1 || seq > std::ssize(operations_)) return;
      if (entry.Is(Part::kEnding)) operations_[seq - 1].ending = offset;
      if (entry.Is(Part::kContent)) operations_[seq - 1].content.push_back(offset);
    }));
    return {};
  }

  // With the create and the stop.
  int64_t Size() const override {
    return std::ssize(operations_) + (record_.info.ended_at ? 2 : 1);
  }
  void SkipTo(int64_t seq) override { next_ = std::max(next_, seq); }

  Task<std::optional<JournalEntry>> Next() override {
    const SandboxInfo& info = record_.info;
    const int64_t last = std::ssize(operations_);
    if (next_ >= Size()) co_return std::nullopt;
    const int64_t seq = next_++;
    if (seq == 0) {
      co_return Synthesised(seq, DescribeCreate(record_), info.created_at,
                            JsonObject().Add("id", info.id).Finish());
    }
    if (seq > last)
      co_return Synthesised(seq, DescribeStop(info), info.ended_at.value_or(0), {"null"});
    const auto load = [&] { return Load(seq); };
    DSEC_CO_LET(JournalEntry entry, co_await workers_.Run(load));
    co_return entry;
  }

 private:
  Result<JournalEntry> Load(int64_t seq) const {
    const Whereabouts& place = operations_[seq - 1];
    DSEC_LET(const Message beginning, journal_file::EntryAt(file_.Get(), place.beginning));
    JournalEntry entry{.seq = seq,
                       .op = beginning.Text(Field::kOp),
                       .op_id = beginning.Text(Field::kOpId),
                       .started_at = beginning.Seconds(Field::kTime),
                       .request = {beginning.Text(Field::kRequest)}};
    DSEC_LET(entry.content, LoadContent(place.content));
    if (place.ending == 0) {
      const bool abandoned = seq < first_own_seq_ && !OutlivesServer(entry.op);
      if (abandoned || record_.info.ended_at) entry.ending = JournalEntry::Unknown();
      return entry;
    }
    DSEC_LET(const Message ending, journal_file::EntryAt(file_.Get(), place.ending));
    DSEC_LET(Message last, Message::Parse(ending.Text(Field::kAnswer)));
    DSEC_LET(auto outputs, journal_file::OutputsOf(file_.Get(), place.ending, ending));
    outputs.resize(2);
    entry.ended_at = ending.Seconds(Field::kTime);
    DSEC_LET(entry.ending,
             EndingOf({std::move(last), {std::move(outputs[0].text), std::move(outputs[1].text)}}));
    return entry;
  }

  Result<std::optional<JournalContent>> LoadContent(const std::vector<int64_t>& offsets) const {
    if (offsets.empty()) return std::nullopt;
    JournalContent content;
    std::string data;
    bool whole = false;
    bool dropped = false;
    for (const int64_t offset : offsets) {
      DSEC_LET(const Message part, journal_file::EntryAt(file_.Get(), offset));
      DSEC_LET(const auto outputs, journal_file::OutputsOf(file_.Get(), offset, part));
      const std::vector<int64_t> lengths = part.Ints(Field::kSecretLength);
      const std::vector<std::string>& names = record_.info.secret_names;
      for (const auto& [text, masks] : outputs) {
        for (const auto& [secret, at] : masks) {
          if (static_cast<size_t>(secret) >= std::min(names.size(), lengths.size())) continue;
          content.secrets.push_back({names[secret], std::ssize(data) + at, lengths[secret]});
        }
        data += text;
      }
      dropped |= part.Has(Field::kDropped);
      whole = part.Has(Field::kWholeSize);
      content.size = whole ? part.Int(Field::kWholeSize) : std::ssize(data);
    }
    if (whole && !dropped) {
      content.data = std::move(data);
    } else {
      content.secrets.clear();
    }
    return content;
  }

  Workers& workers_;
  const Record record_;
  const int64_t first_own_seq_;
  int64_t next_;
  Fd file_;
  std::vector<Whereabouts> operations_;  // From seq 1 on.
};

}  // namespace

Task<std::unique_ptr<JournalSource>> ExportJournal(std::shared_ptr<Sandbox> box, int64_t first) {
  if (Alive(*box)) DSEC_CO_TRY(co_await box->journal.Load());
  auto source = std::make_unique<Export>(*box, first);
  const auto open = [&] { return source->Open(box->journal.Path()); };
  DSEC_CO_TRY(co_await box->host.workers.Run(open));
  co_return source;
}

}  // namespace dsec::node
