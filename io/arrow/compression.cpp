#include <arrow/io/compressed.h>
#include <arrow/util/compression.h>
#include <shardsage/io/arrow/source_file.h>
#include <shardsage/io/arrow/status.h>
#include <shardsage/io/compression.h>

namespace shardsage::ingest {

ByteSource open_decompressed(const ByteSource& source) {
  const std::string magic = read_prefix(source, 10);
  arrow::Compression::type type = arrow::Compression::UNCOMPRESSED;
  if (magic.starts_with("\x1f\x8b")) type = arrow::Compression::GZIP;
  if (magic.starts_with("BZh") && magic.ends_with("1AY&SY")) type = arrow::Compression::BZ2;
  // pzstd starts with a skippable frame, whose magic number has 16 variants.
  const bool is_skippable_frame =
      magic.size() >= 4 && (magic[0] & 0xf0) == 0x50 && magic.substr(1, 3) == "\x2a\x4d\x18";
  if (magic.starts_with("\x28\xb5\x2f\xfd") || is_skippable_frame) type = arrow::Compression::ZSTD;
  if (type == arrow::Compression::UNCOMPRESSED) return source;
  const auto open = [=] {
    const std::string action = "decompress " + source.name;
    const std::shared_ptr codec = value_or_fail(arrow::util::Codec::Create(type), action);
    const auto stream = value_or_fail(
        arrow::io::CompressedInputStream::Make(codec.get(), std::make_shared<ByteSourceFile>(source)),
        action);
    return [codec, stream, action](std::span<char> out) -> size_t {
      return value_or_fail(stream->Read(std::ssize(out), out.data()), action);
    };
  };
  return {.name = source.name, .open = open};
}

}  // namespace shardsage::ingest
