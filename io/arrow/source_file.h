#pragma once

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <shardsage/base/error.h>
#include <shardsage/io/bytes.h>

namespace shardsage::ingest {

// Adapts a ByteSource to Arrow's file interface. Seeking requires ByteSource::read_at; without it, reads are
// sequential.
class ByteSourceFile : public arrow::io::RandomAccessFile {
 public:
  explicit ByteSourceFile(ByteSource source) : source_(std::move(source)), reader_(source_.open()) {}

  arrow::Status Close() override { return {}; }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return source_.size; }
  arrow::Result<int64_t> Tell() const override { return offset_; }

  arrow::Status Seek(int64_t offset) override {
    if (!source_.read_at || offset < 0 || offset > source_.size)
      return arrow::Status::IOError("the file is corrupt: cannot seek to offset ", offset);
    offset_ = offset;
    return {};
  }

  arrow::Result<int64_t> Read(int64_t count, void* out) override {
    try {
      if (source_.read_at) {
        count = std::min(count, source_.size - offset_);
        source_.read_at(offset_, std::span(static_cast<std::byte*>(out), count));
      } else {
        count = reader_(std::span(static_cast<char*>(out), count));
      }
    } catch (const Error& error) {
      return arrow::Status::IOError(error.what());
    }
    offset_ += count;
    return count;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateResizableBuffer(count));
    ARROW_ASSIGN_OR_RAISE(const int64_t bytes_read, Read(count, buffer->mutable_data()));
    ARROW_RETURN_NOT_OK(buffer->Resize(bytes_read));
    return buffer;
  }

 private:
  ByteSource source_;
  ByteReader reader_;
  int64_t offset_ = 0;
};

}  // namespace shardsage::ingest
