// Reads ranges of NumPy .npy arrays of any numeric dtype, byte order and memory layout.
#pragma once

#include <shardsage/io/bytes.h>

namespace shardsage::ingest {

bool is_npy(const ByteSource& source);

class NpyArray {
 public:
  // A NumPy dtype. `kind` is b, i, u, f, S or U, and `bytes` is the size of one element.
  struct Type {
    char kind = 'f';
    int64_t bytes = 4;
    bool big_endian = false;
  };

  explicit NpyArray(const ByteSource& npy);
  // Wraps raw data in C order, without a .npy header.
  NpyArray(std::string name, Type type, std::vector<int64_t> shape, ReadAt read_at);

  template <class T>
  static NpyArray from_spool(std::string name, std::vector<int64_t> shape,
                             std::shared_ptr<const Spool> values) {
    const ReadAt read_at = make_spool_source(name, std::move(values)).read_at;
    return {std::move(name), {std::is_floating_point_v<T> ? 'f' : 'i', sizeof(T)}, std::move(shape), read_at};
  }

  // Whether the dtype is a number, boolean or string type, as opposed to pickled objects or a structured
  // dtype.
  static bool has_supported_dtype(const ByteSource& npy);

  const std::string& name() const { return name_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  std::string format_shape() const;
  int64_t size() const { return size_; }
  int64_t row_count() const { return shape_.empty() ? 1 : shape_[0]; }
  int64_t column_count() const { return shape_.size() < 2 ? 1 : shape_[1]; }
  bool is_fortran_order() const { return fortran_order_; }
  bool is_bool() const { return type_.kind == 'b'; }
  bool is_text() const { return type_.kind == 'S' || type_.kind == 'U'; }

  // In the read functions, T is int64_t, float or double. Reading a non-integer value as int64_t fails. All
  // are thread-safe.

  // Reads out.size() elements in storage order, starting at element `begin`.
  template <class T>
  void read(int64_t begin, std::span<T> out) const;
  // Reads complete rows in row-major order, starting at row `begin`.
  template <class T>
  void read_rows(int64_t begin, std::span<T> out) const;
  // Reads the whole array in row-major order.
  template <class T>
  std::vector<T> read_values() const {
    std::vector<T> result(size_);
    read_rows<T>(0, result);
    return result;
  }

  // Reads the whole array in row-major order as strings: text in UTF-8, and integers in decimal.
  std::vector<std::string> read_strings() const;

 private:
  std::string name_;
  Type type_;
  std::vector<int64_t> shape_;
  bool fortran_order_ = false;
  int64_t size_ = 1;
  int64_t data_offset_ = 0;
  ReadAt read_at_;
};

}  // namespace shardsage::ingest
