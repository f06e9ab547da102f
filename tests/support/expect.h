#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <shardsage/base/error.h>

namespace shardsage::test {

// Matches a callable that throws an Error whose message contains all of `substrings`.
template <class... Substrings>
auto fails_with(const Substrings&... substrings) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr(substrings)...));
}

}  // namespace shardsage::test
