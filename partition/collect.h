#pragma once

#include <shardsage/base/parallel.h>

#include <vector>

namespace shardsage {

// A parallel_for whose body(begin, end, output) appends to a vector. Returns the vectors concatenated in
// index order.
template <class T, class Body>
std::vector<T> parallel_collect(int64_t count, int64_t grain, const Body& body) {
  std::vector<std::vector<T>> chunks(ceil_div(count, grain));
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    std::vector<T> output;
    body(begin, end, output);
    chunks[begin / grain] = std::move(output);
  });
  std::vector<T> result;
  for (std::vector<T>& chunk : chunks) {
    result.insert(result.end(), chunk.begin(), chunk.end());
    chunk = std::vector<T>();
  }
  return result;
}

}  // namespace shardsage
