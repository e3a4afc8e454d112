// The parts of the S3 client that need no server.
#include <cstdlib>

#include "store/digest.h"
#include "store/s3/answers.h"
#include "store/s3/settings.h"
#include "support/files.h"
#include "support/testing.h"

namespace kvmcore::store {
namespace {

// The example of a ranged GET in Amazon's "Signature Calculations for the Authorization Header".
TEST(S3Signature, IsThatOfAmazonsExample) {
  ASSERT_OK(LoadDigests());
  const Signable request = {
      .method = "GET",
      .path = "/test.txt",
      .query = "",
      .headers = {{"host", "examplebucket.s3.amazonaws.com"}, {"range", "bytes=0-9"}}};
  const S3Options signer = {.region = "us-east-1",
                            .access_key_id = "AKIAIOSFODNN7EXAMPLE",
                            .secret_access_key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
  const std::chrono::sys_days day = std::chrono::year(2013) / 5 / 24;
  EXPECT_THAT(
      Sign(request, signer, day).at("authorization"),
      testing::EndsWith("f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"));
}

TEST(S3Answers, OnlyPassingErrorsAreRetried) {
  const auto code_of = [](int status, const char* code) {
    const std::string body = fmt::format("<Error><Code>{}</Code></Error>", code);
    return S3Error::In({.status = status, .body = body, .bucket_region = ""}).AsStatus().code();
  };
  EXPECT_EQ(code_of(503, "SlowDown"), Code::kUnavailable);
  EXPECT_EQ(code_of(400, "RequestTimeout"), Code::kUnavailable);
  EXPECT_EQ(code_of(404, "NoSuchKey"), Code::kNotFound);
  EXPECT_EQ(code_of(404, ""), Code::kUnavailable);
  EXPECT_EQ(code_of(404, "NoSuchBucket"), Code::kFailedPrecondition);
  EXPECT_EQ(code_of(403, "SignatureDoesNotMatch"), Code::kPermissionDenied);
}

TEST(S3Answers, AListingThatIsNotWholeIsRefused) {
  const auto listing = [](const std::string& inside) {
    return ListingPage::Parse("<?xml version='1.0'?><ListBucketResult>" + inside +
                              "</ListBucketResult>");
  };
  const std::string one =
      "<Contents><Key>a+b%2B%C3%A9</Key><LastModified>2026-01-01T00:00:00.5Z</LastModified></"
      "Contents>";
  EXPECT_EQ(Must(listing(one + "<EncodingType>url</EncodingType>")).objects.at(0).key, "a b+é");
  EXPECT_EQ(Must(listing(one)).objects.at(0).key, "a+b%2B%C3%A9");

  std::string deep;
  while (deep.size() < 1_MiB) deep += "<a>";
  for (const std::string& bad : std::vector<std::string>{
           one + "<IsTruncated>true</IsTruncated>", "<Contents><Key>a</Key></Contents>", deep}) {
    EXPECT_THAT(listing(bad), HasCode(Code::kDataLoss));
  }
  EXPECT_THAT(ListingPage::Parse("<html>a proxy's page</html>"), HasCode(Code::kDataLoss));
}

struct S3Settings : testing::Test {
  S3Settings() {
    for (char** variable = environ; *variable != nullptr; ++variable) saved.emplace_back(*variable);
    clearenv();
    setenv("HOME", home.path().c_str(), 1);
    create_directory(home.path() / ".aws");
  }
  ~S3Settings() override {
    clearenv();
    for (const std::string& variable : saved) {
      const size_t equals = variable.find('=');
      setenv(variable.substr(0, equals).c_str(), &variable[equals + 1], 1);
    }
  }

  const ScratchDirectory home;
  std::vector<std::string> saved;
};

TEST_F(S3Settings, FilesAreReadAsEditorsSaveThem) {
  for (const char* file : {"[default]\naws_access_key_id=id\naws_secret_access_key=a=b#c",
                           "\xef\xbb\xbf[default]\r\nAWS_ACCESS_KEY_ID = id \r\n; old\r\n"
                           "aws_secret_access_key\t= a=b#c\r\n[other]\r\naws_access_key_id=no\r\n",
                           "# keys\n[ default ] # mine\n  aws_access_key_id = id\n"
                           "  aws_secret_access_key = a=b#c\n"}) {
    home.Write(".aws/credentials", file);
    const S3Options found = Must(CompleteS3Options({}));
    EXPECT_EQ(found.access_key_id + " " + found.secret_access_key, "id a=b#c") << file;
  }
  home.Write(".aws/credentials", std::string_view("\xff\xfe[\0d\0", 6));
  EXPECT_THAT(CompleteS3Options({}), FailsWith("UTF-8"));
}

TEST_F(S3Settings, AProfileIsFoundInEachWayThatAwsAllows) {
  setenv("AWS_CONFIG_FILE", "~/elsewhere", 1);
  setenv("AWS_DEFAULT_PROFILE", "my work", 1);
  for (const char* file : {"[profile 'my work']\nendpoint_url = http://host:1",
                           "[profile \"my work\"]\nendpoint_url: http://host:1"}) {
    home.Write("elsewhere", file);
    EXPECT_EQ(Must(CompleteS3Options({})).endpoint, "http://host:1") << file;
  }
  setenv("AWS_PROFILE", "first", 1);
  EXPECT_THAT(CompleteS3Options({}), FailsWith("'first'"));
}

TEST_F(S3Settings, VariablesComeBeforeTheProfile) {
  home.Write(".aws/config",
             "[profile work]\ns3 =\n  region = no\nendpoint_url = http://file\nregion = file-1\n");
  home.Write(".aws/credentials",
             "[work]\naws_access_key_id=id\naws_secret_access_key=key\naws_session_token=token\n");
  setenv("AWS_PROFILE", "work", 1);
  S3Options found = Must(CompleteS3Options({}));
  EXPECT_EQ(found.endpoint + found.region + found.session_token, "http://filefile-1token");

  setenv("AWS_ENDPOINT_URL", "http://variable", 1);
  setenv("AWS_ACCESS_KEY_ID", "other", 1);
  EXPECT_THAT(CompleteS3Options({}), FailsWith("AWS_SECRET_ACCESS_KEY"));
  setenv("AWS_SECRET_ACCESS_KEY", "secret", 1);
  found = Must(CompleteS3Options({}));
  EXPECT_EQ(found.endpoint + found.access_key_id + found.session_token, "http://variableother");
}

TEST_F(S3Settings, WhatCannotBeUsedIsRefusedByName) {
  setenv("AWS_PROFILE", "typo", 1);
  EXPECT_THAT(CompleteS3Options({}), FailsWith("'typo'"));
  home.Write(".aws/config", "[profile typo]\nrole_arn = a\n");
  EXPECT_THAT(CompleteS3Options({}), FailsWith("role_arn"));
  EXPECT_THAT(CompleteS3Options({.access_key_id = "a\r\nb: c", .secret_access_key = "d"}),
              HasCode(Code::kInvalidArgument));
  EXPECT_THAT(
      OpenObjectStore("s3://bucket",
                      {.endpoint = "127.0.0.1:1", .access_key_id = "a", .secret_access_key = "b"}),
      FailsWith("http://"));
}

}  // namespace
}  // namespace kvmcore::store
