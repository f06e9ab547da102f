#include <shardsage/base/error.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/tables/id_table.h>
#include <sys/mman.h>

#include <array>
#include <bit>
#include <random>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace shardsage::ingest {

namespace {

// Grows `text` into a buffer backed by huge pages. Ids are accessed at random, so with small pages nearly
// every read would miss the TLB.
void grow_on_huge_pages(std::string& text, size_t extra_bytes) {
  constexpr size_t kHugePageBytes = 2 << 20;
  std::string grown;
  grown.reserve(2 * text.size() + extra_bytes);
  void* start = grown.data();
  size_t bytes = grown.capacity();
  if (std::align(kHugePageBytes, kHugePageBytes, start, bytes) != nullptr)
    madvise(start, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  grown += text;
  text.swap(grown);
}

}  // namespace

// The random seed prevents any fixed set of ids from colliding in every run. No result depends on it.
IdTable::IdTable() : slots_(16), seed_(std::random_device()()) {}

IdTable::IdTable(NodeNames names) : IdTable() {
  if (names.empty()) return;
  names_ = std::move(names);
  rehash(std::bit_ceil<size_t>(2 * size() + 2));
  for (InputIndex input_index = 0; input_index < size(); ++input_index) {
    const uint32_t id_hash = compute_hash(names_[input_index]);
    slots_[probe(names_[input_index], id_hash)] = make_slot(input_index, id_hash);
  }
}

uint32_t IdTable::compute_hash(std::string_view id) const {
  return XXH3_64bits_withSeed(id.data(), id.size(), seed_);
}

IdTable::Slot IdTable::make_slot(InputIndex input_index, uint32_t hash) const {
  return {hash, static_cast<uint32_t>(input_index) + 1, static_cast<uint64_t>(names_.indptr[input_index]),
          names_[input_index].size()};
}

size_t IdTable::probe(std::string_view id, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t slot_index = hash & mask;; slot_index = (slot_index + 1) & mask) {
    const Slot& slot = slots_[slot_index];
    if (slot.empty() || (slot.hash == hash && std::string_view(&names_.bytes[slot.offset], slot.size) == id))
      return slot_index;
  }
}

InputIndex IdTable::find(std::string_view id) const {
  return slots_[probe(id, compute_hash(id))].input_index();
}

InputIndex IdTable::add(std::string_view id) { return add(id, compute_hash(id)); }

InputIndex IdTable::add(std::string_view id, uint32_t hash) {
  Slot& slot = slots_[probe(id, hash)];
  if (!slot.empty()) return slot.input_index();
  require(size() < kMaxNodes, "there are more nodes than the limit of {}", kMaxNodes);
  require(id.size() <= kMaxLineBytes, "an id has {} bytes; the limit is {}", id.size(), kMaxLineBytes);
  const auto input_index = static_cast<InputIndex>(size());
  if (names_.bytes.size() + id.size() > names_.bytes.capacity()) grow_on_huge_pages(names_.bytes, id.size());
  names_.bytes += id;
  names_.indptr.push_back(std::ssize(names_.bytes));
  slot = make_slot(input_index, hash);
  if (2 * size() > std::ssize(slots_)) rehash(2 * slots_.size());
  return input_index;
}

void IdTable::rehash(size_t slot_count) {
  const BigArray<Slot> old_slots = std::exchange(slots_, BigArray<Slot>(slot_count));
  for (const Slot& slot : old_slots) {
    if (slot.empty()) continue;
    size_t slot_index = slot.hash & (slot_count - 1);
    while (!slots_[slot_index].empty()) slot_index = (slot_index + 1) & (slot_count - 1);
    slots_[slot_index] = slot;
  }
}

// A lookup has two cache misses, on the slot and on the id's bytes, so both are prefetched in a software
// pipeline.
void IdTable::add(std::span<const std::string_view> ids, std::span<InputIndex> input_indices) {
  constexpr size_t kPrefetchDistance = 32;
  std::array<uint32_t, 4 * kPrefetchDistance> hashes;
  const auto get_cached_hash = [&](size_t i) -> uint32_t& { return hashes[i % hashes.size()]; };
  for (size_t i = 0; i < ids.size() + 2 * kPrefetchDistance; ++i) {
    const size_t mask = slots_.size() - 1;
    if (i < ids.size()) {
      get_cached_hash(i) = compute_hash(ids[i]);
      __builtin_prefetch(&slots_[get_cached_hash(i) & mask]);
      __builtin_prefetch(&slots_[(get_cached_hash(i) + 1) & mask]);
    }
    if (i >= kPrefetchDistance && i - kPrefetchDistance < ids.size()) {
      const uint32_t id_hash = get_cached_hash(i - kPrefetchDistance);
      size_t slot_index = id_hash & mask;
      while (slots_[slot_index].hash != id_hash && !slots_[slot_index].empty())
        slot_index = (slot_index + 1) & mask;
      const char* text = names_.bytes.data() + slots_[slot_index].offset;
      // memcmp loads whole SIMD vectors, which may extend into the next cache line.
      __builtin_prefetch(text);
      __builtin_prefetch(text + std::max<size_t>(slots_[slot_index].size, 31));
    }
    if (i >= 2 * kPrefetchDistance)
      input_indices[i - 2 * kPrefetchDistance] =
          add(ids[i - 2 * kPrefetchDistance], get_cached_hash(i - 2 * kPrefetchDistance));
  }
}

void IdTable::add(std::span<const int64_t> ids, std::span<InputIndex> input_indices) {
  constexpr size_t kPrefetchDistance = 32;
  if (ids.empty()) return;
  const auto [min_id, max_id] = std::ranges::minmax(ids);
  if (min_id < 0 || max_id >= (1 << 24) + 8 * size())
    return add(Column{.type = ValueType::integer, .integers = {ids.begin(), ids.end()}}.text(),
               input_indices);
  if (max_id >= std::ssize(integer_cache_)) integer_cache_.resize(max_id + 1, -1);
  // A new id gets its index in the batched add() below. Until then, the cache holds -2 minus its position.
  Column new_ids{.type = ValueType::integer};
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i + kPrefetchDistance < ids.size()) __builtin_prefetch(&integer_cache_[ids[i + kPrefetchDistance]]);
    InputIndex& cached = integer_cache_[ids[i]];
    if (cached == -1) {
      cached = -2 - std::ssize(new_ids.integers);
      new_ids.integers.push_back(ids[i]);
    }
    input_indices[i] = cached;
  }
  if (new_ids.integers.empty()) return;
  std::vector<InputIndex> new_indices(new_ids.size());
  add(new_ids.text(), new_indices);
  for (size_t i = 0; i < new_indices.size(); ++i) integer_cache_[new_ids.integers[i]] = new_indices[i];
  for (InputIndex& input_index : input_indices) {
    if (input_index < 0) input_index = new_indices[-2 - input_index];
  }
}

std::vector<InputIndex> IdTable::add(const Column& column) {
  std::vector<InputIndex> input_indices(column.size());
  if (column.type == ValueType::integer && column.nulls.empty()) {
    add(column.integers, input_indices);
  } else {
    add(column.text(), input_indices);
  }
  return input_indices;
}

std::vector<InputIndex> IdTable::add(const NodeNames& names) {
  constexpr int64_t kBatchSize = 1 << 12;
  const int64_t count = std::max<int64_t>(0, std::ssize(names.indptr) - 1);
  std::vector<InputIndex> input_indices(count);
  for (int64_t begin = 0; begin < count; begin += kBatchSize) {
    Cells batch;
    for (int64_t i = begin; i < std::min(count, begin + kBatchSize); ++i) batch.push_back(names[i]);
    add(batch, std::span(input_indices).subspan(begin, batch.size()));
  }
  return input_indices;
}

NodeNames make_sequential_ids(int64_t first, int64_t count) {
  NodeNames names{.indptr = {0}};
  for (int64_t i = 0; i < count; ++i) {
    names.bytes += std::to_string(first + i);
    names.indptr.push_back(std::ssize(names.bytes));
  }
  return names;
}

}  // namespace shardsage::ingest
