// Stubs that replace io/arrow/ and zip.cpp in a build without Arrow and libzip. Stores and directories of
// .npy files need neither library.
#include <shardsage/base/error.h>
#include <shardsage/io/compression.h>
#include <shardsage/io/csv_parser.h>
#include <shardsage/io/parquet.h>
#include <shardsage/io/utf.h>
#include <shardsage/io/zip.h>

namespace shardsage::ingest {
namespace {

[[noreturn]] void fail_unsupported(std::string_view subject) {
  fail(
      "cannot handle {}: this shardsage was built with SHARDSAGE_FORMATS=OFF, and reads only stores and "
      "directories of .npy files; create a store with `shardsage partition` from a full build",
      subject);
}

}  // namespace

ByteSource open_decompressed(const ByteSource& source) { fail_unsupported(source.name); }
bool is_utf8(std::string_view /*text*/) { fail_unsupported("text"); }
std::optional<std::string> convert_utf16_to_utf8(std::u16string_view /*text*/) { fail_unsupported("text"); }
CsvBlock parse_csv(std::string_view /*text*/, const CsvParseOptions& /*options*/) {
  fail_unsupported("tables");
}
Table open_parquet(const ByteSource& source) { fail_unsupported(source.name); }
std::unique_ptr<TableSink> make_parquet_sink(const Path& /*path*/,
                                             const std::vector<ColumnSpec>& /*columns*/) {
  fail_unsupported("Parquet");
}
InputDirectory open_zip(const ByteSource& source) { fail_unsupported(source.name); }

}  // namespace shardsage::ingest
