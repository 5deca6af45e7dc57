#include "cluster/keys.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "cluster/scratch_test.h"
#include "cluster/sqlite_store.h"

namespace dsec::cluster {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

class KeysTest : public ScratchTest {
 protected:
  // As a server does. Returns the admin key.
  Result<std::string> Start() {
    store_ = OpenSqliteStore(Path("db"), Durability::kPowerCut).value();
    directory_ = std::make_unique<Directory>(*store_);
    keys_ = std::make_unique<Keys>(*directory_);
    DSEC_TRY(Await(keys_->EnsureAdminKey(Path("admin.key"), true)));
    DSEC_LET(const std::string text, ReadFile(AT_FDCWD, Path("admin.key")));
    return std::string(Trim(text));
  }

  // The project, or the name of the error.
  std::string Owner(const std::string& key) {
    const Result<Caller> caller = Await(keys_->Authenticate(key));
    return caller ? caller->project : std::string(Describe(caller.error().code).name);
  }

 private:
  std::unique_ptr<StateStore> store_;
  std::unique_ptr<Directory> directory_;
  std::unique_ptr<Keys> keys_;
};

TEST_F(KeysTest, IssuesOnePrivateKeyAndKeepsIt) {
  const std::string key = Start().value();
  EXPECT_THAT(key, testing::MatchesRegex("dsec_[0-9a-f]{48}"));
  EXPECT_EQ(fs::status(Path("admin.key")).permissions(), fs::perms{0600});
  for (const char* name : {"db", "db-wal"}) {
    EXPECT_THAT(ReadFile(AT_FDCWD, Path(name)).value(), Not(HasSubstr(key.substr(5))));
  }
  EXPECT_EQ(Start().value(), key);
  EXPECT_EQ(Owner(key), "default");
}

TEST_F(KeysTest, TakesTheE2bPrefixAndNothingElse) {
  const std::string hex = Start().value().substr(5);
  EXPECT_EQ(Owner("e2b_" + hex), "default");
  for (const std::string& wrong : std::vector<std::string>{
           "", "dsec_", hex, "x_" + hex, "dsec_" + hex + "0", "dsec_" + hex.substr(1)}) {
    EXPECT_EQ(Owner(wrong), "unauthenticated") << wrong;
  }
}

TEST_F(KeysTest, DeletingTheFileReplacesTheKey) {
  const std::string old_key = Start().value();
  fs::remove(Path("admin.key"));
  const std::string new_key = Start().value();
  EXPECT_EQ(Owner(new_key), "default");
  EXPECT_EQ(Owner(old_key), "unauthenticated");
}

TEST_F(KeysTest, AdoptsAKeyThatACrashLeftOnlyInTheFile) {
  const std::string key = "dsec_" + RandomHex(24);
  ASSERT_TRUE(WriteFile(AT_FDCWD, Path("admin.key"), key + "\n", 0600));
  EXPECT_EQ(Start().value(), key);
  EXPECT_EQ(Owner(key), "default");
}

TEST_F(KeysTest, RefusesAFileWithAWeakKey) {
  ASSERT_TRUE(WriteFile(AT_FDCWD, Path("admin.key"), "dsec_1234\n"));
  const Result<std::string> key = Start();
  ASSERT_FALSE(key);
  EXPECT_THAT(key.error().message, HasSubstr("admin.key does not hold a key"));
}

}  // namespace
}  // namespace dsec::cluster
