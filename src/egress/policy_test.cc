#include "egress/policy.h"

#include <gmock/gmock.h>

namespace dsec::egress {
namespace {

using testing::HasSubstr;

constexpr int kApiPort = 7437;

std::shared_ptr<const Charter> CharterWith(std::vector<std::string> open = {}) {
  const std::map<std::string, NetworkService> services = {
      {"mirror", {{"*.mirror.example.org:443"}, "10.0.0.5:8443"}}};
  return std::make_shared<Charter>(Charter::From({std::move(open)}, services, kApiPort).value());
}

std::string_view ObjectionTo(const Charter& charter, const char* place, bool by_service = false) {
  const Target target = ParseTarget(place).value();
  const std::vector<Address> own = {ParseTarget("203.0.113.1:1")->address,
                                    ParseTarget("10.0.0.1:1")->address};
  return charter.Objection({target.address, target.port}, by_service, own);
}

TEST(Charter, ClosesPrivateAndLocalAddressesInEveryForm) {
  for (const char* place :
       {"169.254.169.254:80", "[::ffff:169.254.169.254]:80", "[64:ff9b::a9fe:a9fe]:80",
        "[2002:a9fe:a9fe::]:80", "[fd00:ec2::254]:80", "100.100.100.200:80", "168.63.129.16:80",
        "10.9.9.9:80", "172.31.255.255:80", "192.168.0.1:80", "198.18.0.1:80", "224.0.0.1:80",
        "255.255.255.255:80", "[fe80::1]:80", "127.9.9.9:80", "0.0.0.0:80", "[::]:80", "[::1]:80",
        "203.0.113.1:80"}) {
    EXPECT_NE(ObjectionTo(*CharterWith(), place), "") << place;
  }
  for (const char* place :
       {"203.0.113.2:7437", "172.32.0.0:80", "11.0.0.0:80", "[2001:db8::1]:80"}) {
    EXPECT_EQ(ObjectionTo(*CharterWith(), place), "") << place;
  }
}

TEST(Policy, OnlyTheBuiltInServiceLeadsToTheApiAndNoCallerMayAskForIt) {
  const std::map<std::string, NetworkService> services = {
      {"dsec", {{"dsec.internal:80"}, "127.0.0.1:7437"}},
      {"alike", {{"dsec.internal:80"}, "127.0.0.1:7437"}}};
  const auto charter = std::make_shared<Charter>(Charter::From({}, services, kApiPort).value());
  const Target api = ParseTarget("dsec.internal:80").value();
  EXPECT_TRUE(Policy({"service:dsec"}, charter).PermitFor(api).value_or(Policy::Permit()).to_api);
  for (const char* rule : {"service:alike", "dsec.internal", "*"}) {
    const auto permit = Policy({rule}, charter).PermitFor(api);
    EXPECT_TRUE(permit && !permit->to_api) << rule;
  }
  EXPECT_EQ(Policy::Check({"service:dsec"}, *charter).error().code, Code::kPermissionDenied);
}

TEST(Charter, OpensTheNodeOnlyByItsAddressAndTheApiNever) {
  const auto wide = CharterWith({"0.0.0.0/0:80"});
  EXPECT_EQ(ObjectionTo(*wide, "10.0.0.2:80"), "");
  EXPECT_NE(ObjectionTo(*wide, "10.0.0.2:81"), "");
  EXPECT_NE(ObjectionTo(*wide, "10.0.0.1:80"), "");
  const auto exact = CharterWith({"10.0.0.1"});
  EXPECT_EQ(ObjectionTo(*exact, "10.0.0.1:80"), "");
  for (const char* api : {"10.0.0.1:7437", "0.0.0.0:7437", "[::1]:7437"}) {
    EXPECT_THAT(ObjectionTo(*exact, api, true), HasSubstr("API"));
  }
}

TEST(Policy, MatchesWholeLabels) {
  const Policy policy({"*.Example.org.", "example.net:80-81", "203.0.113.64/26"}, CharterWith());
  for (const char* place : {"a.b.example.org:1", "example.net:81", "203.0.113.127:9"}) {
    EXPECT_TRUE(policy.PermitFor(ParseTarget(place).value())) << place;
  }
  for (const char* place : {"example.org:1", "notexample.org:1", "a.example.org.example.com:1",
                            "a.example.net:80", "example.net:82", "203.0.113.128:9"}) {
    EXPECT_FALSE(policy.PermitFor(ParseTarget(place).value())) << place;
  }
}

TEST(Policy, PrefersAServiceAndIgnoresOneThatIsGone) {
  const Target target = ParseTarget("a.mirror.example.org:443").value();
  const auto permit = Policy({"*", "service:mirror"}, CharterWith()).PermitFor(target);
  EXPECT_EQ(permit.value_or(Policy::Permit()).instead.value_or(Target()).Text(), "10.0.0.5:8443");
  EXPECT_FALSE(Policy({"service:80"}, CharterWith()).Knows("service"));
}

TEST(Policy, RefusesRulesByName) {
  for (const char* rule :
       {"", "*.", "a..b", "a.*.org", "*example.org", "10.1", "0x7f000001", ":80",
        "a.org:", "a.org:9-8", "a.org:65536", "a.org/path", "203.0.113.0/33",
        "b\u00fccher.example.org", "169.254.169.254", "10.1.0.0/16", "2001:db8::/32"}) {
    const Result<> checked = Policy::Check({"*", rule}, *CharterWith());
    ASSERT_FALSE(checked) << rule;
    EXPECT_THAT(checked.error().message, HasSubstr('"' + std::string(rule) + '"'));
  }
  EXPECT_TRUE(Policy::Check({"0.0.0.0/0", "10.1.0.0/16"}, *CharterWith({"10.1.2.3"})));
}

}  // namespace
}  // namespace dsec::egress
