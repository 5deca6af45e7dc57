#include "cluster/sqlite_store.h"

#include <fmt/format.h>

#include <atomic>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/text.h"
#include "cluster/sqlite.h"

namespace dsec {
namespace {

constexpr int kSchemaVersion = 1;
constexpr std::string_view kSchema = R"(
  CREATE TABLE IF NOT EXISTS records (
    kind BLOB NOT NULL,
    project BLOB NOT NULL,
    name BLOB NOT NULL,
    value BLOB NOT NULL,
    expires_at REAL,
    PRIMARY KEY (kind, project, name));
  CREATE INDEX IF NOT EXISTS expiring ON records (expires_at) WHERE expires_at IS NOT NULL;
)";

// The write-ahead log is folded into the file when it has grown by about this much.
constexpr size_t kLogLimit = 16 << 20;
constexpr size_t kLogBytesPerWrite = 12 << 10;

// Does all the syncing that kProcessCrash needs. The first write to a fresh log syncs the log's
// header, so that write is made here too.
Result<> Tidy(Sqlite& database) {
  Result<> purged = database.Run("DELETE FROM records WHERE expires_at <= ?", {WallTime()});
  DSEC_TRY(database.RunScript(
      fmt::format("PRAGMA wal_checkpoint(RESTART); PRAGMA user_version = {}", kSchemaVersion)));
  return purged;
}

// An operation runs on the loop's thread, unless it must sync or the worker has the connection.
class SqliteStore : public StateStore {
 public:
  SqliteStore(Sqlite database, Durability durability)
      : database_(std::move(database)), writes_sync_(durability == Durability::kPowerCut) {}

  Task<std::optional<std::string>> Get(Key key) override {
    std::optional<std::string> value;
    const auto query = [&] { return Select(key, value); };
    DSEC_CO_TRY(co_await Run(query, false));
    co_return value;
  }

  Task<> Put(Key key, std::string value, std::optional<double> keep_for) override {
    const auto change = [&] { return Upsert(key, value, keep_for); };
    const Result<> written = co_await Run(change, writes_sync_);
    CountWrite(value.size());
    co_return written;
  }

  Task<bool> Delete(Key key) override {
    bool found = false;
    const auto change = [&] { return Erase(key, found); };
    DSEC_CO_TRY(co_await Run(change, writes_sync_));
    CountWrite(0);
    co_return found;
  }

  Task<std::vector<Record>> List(std::string project, std::string kind) override {
    std::vector<Record> records;
    const auto query = [&] {
      return database_.Run(
          "SELECT project, name, value FROM records WHERE kind = ?1 AND ?2 IN (project, x'')"
          " AND (expires_at IS NULL OR expires_at > ?3) ORDER BY project, name",
          {kind, project, WallTime()},
          [&](const Sqlite::Row& row) { records.push_back({{row(0), kind, row(1)}, row(2)}); });
    };
    DSEC_CO_TRY(co_await Run(query, false));
    co_return records;
  }

  Task<std::vector<Record>> ListAfter(Key key, int limit) override {
    std::vector<Record> records;
    const auto query = [&] {
      return database_.Run(
          "SELECT name, value FROM records WHERE kind = ? AND project = ? AND name > ?"
          " AND (expires_at IS NULL OR expires_at > ?) ORDER BY name LIMIT ?",
          {key.kind, key.project, key.name, WallTime(), static_cast<double>(limit)},
          [&](const Sqlite::Row& row) {
            records.push_back({{key.project, key.kind, row(0)}, row(1)});
          });
    };
    DSEC_CO_TRY(co_await Run(query, false));
    co_return records;
  }

  Task<bool> Apply(Change guard, std::vector<Change> changes) override {
    std::optional<std::string> found;
    const auto transact = [&]() -> Result<> {
      DSEC_TRY(Select(guard.key, found));
      if (found != guard.value) return {};
      DSEC_TRY(database_.Run("BEGIN"));
      Result<> made = Commit(changes);
      if (!made) std::ignore = database_.Run("ROLLBACK");  // SQLite may have done so itself.
      return made;
    };
    DSEC_CO_TRY(co_await Run(transact, writes_sync_));
    for (const Change& change : changes) CountWrite(change.value ? change.value->size() : 0);
    co_return found == guard.value;
  }

 private:
  Result<> Select(const Key& key, std::optional<std::string>& value) {
    return database_.Run(
        "SELECT value FROM records WHERE kind = ? AND project = ? AND name = ?"
        " AND (expires_at IS NULL OR expires_at > ?)",
        {key.kind, key.project, key.name, WallTime()},
        [&](const Sqlite::Row& row) { value = row(0); });
  }

  Result<> Upsert(const Key& key, const std::string& value, std::optional<double> keep_for) {
    Sqlite::Parameter expires_at;
    if (keep_for) expires_at = WallTime() + *keep_for;
    return database_.Run(
        "INSERT INTO records VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
        " SET value = excluded.value, expires_at = excluded.expires_at",
        {key.kind, key.project, key.name, value, expires_at});
  }

  Result<> Erase(const Key& key, bool& found) {
    return database_.Run(
        "DELETE FROM records WHERE kind = ? AND project = ? AND name = ?"
        " AND (expires_at IS NULL OR expires_at > ?) RETURNING 1",
        {key.kind, key.project, key.name, WallTime()}, [&](const Sqlite::Row&) { found = true; });
  }

  Result<> Commit(const std::vector<Change>& changes) {
    bool found = false;
    for (const auto& [key, value] : changes) {
      DSEC_TRY(value ? Upsert(key, *value, std::nullopt) : Erase(key, found));
    }
    return database_.Run("COMMIT");
  }

  template <typename Work>
  Task<> Run(const Work& work, bool syncs) {
    if (!syncs && worker_jobs_ == 0) co_return work();
    ++worker_jobs_;
    const auto job = [&] {
      Result<> result = work();
      --worker_jobs_;
      return result;
    };
    co_return co_await worker_.Run(job);
  }

  void CountWrite(size_t value_size) {
    log_bytes_ += kLogBytesPerWrite + value_size;
    if (log_bytes_ < kLogLimit) return;
    log_bytes_ = 0;
    ++worker_jobs_;
    worker_.Post([this] {
      log::IfFailed("tidy_store", Tidy(database_));
      --worker_jobs_;
    });
  }

  Sqlite database_;
  bool writes_sync_;
  size_t log_bytes_ = 0;
  std::atomic<int> worker_jobs_ = 0;
  Workers worker_{1};  // Last, so that its jobs end before the rest is destroyed.
};

}  // namespace

Result<std::unique_ptr<StateStore>> OpenSqliteStore(const std::string& path,
                                                    Durability durability) {
  DSEC_LET(Sqlite database, Sqlite::Open(path));
  int64_t version = 0;
  DSEC_TRY(database.Run("PRAGMA user_version", {},
                        [&](const Sqlite::Row& row) { version = ParseInt(row(0)).value_or(0); }));
  if (version > kSchemaVersion) {
    return Fail(Code::kUnsupported,
                fmt::format("{} has schema version {}, and this dsec knows only up to {}: "
                            "use the newer dsec that wrote it",
                            path, version, kSchemaVersion));
  }
  DSEC_TRY(database.RunScript(fmt::format(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = {}; PRAGMA wal_autocheckpoint = 0;"
      "BEGIN; {} PRAGMA user_version = {}; COMMIT",
      durability == Durability::kPowerCut ? "FULL" : "NORMAL", kSchema, kSchemaVersion)));
  DSEC_TRY(Tidy(database));
  return std::make_unique<SqliteStore>(std::move(database), durability);
}

}  // namespace dsec
