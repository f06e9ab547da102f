// Chooses the encoder of a column from its profile.
#pragma once

#include <shardsage/ingest/encoders/encoding.h>
#include <shardsage/ingest/encoders/profile.h>

namespace shardsage::ingest {

struct EncoderChoice {
  EncoderKind kind;
  // For EncoderKind::ignore, why the column is no feature.
  std::string_view reason;
};

// With `is_requested`, the user has named the column as a feature, so it is ignored only if it has no value.
EncoderChoice choose_encoder(const Table& table, int column, const ColumnProfile& profile, bool is_requested);

// Fits all but the categories, which FeatureEncoder collects. Fails if the column holds numbers or dates in
// an ambiguous notation, such as 1,5 or 01/02/2024.
ColumnEncoding fit_encoding(const Table& table, int column, const ColumnProfile& profile, EncoderKind kind,
                            bool indicates_missing);

}  // namespace shardsage::ingest
