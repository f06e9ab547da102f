#include <ATen/Dispatch.h>
#include <ATen/ops/empty.h>
#include <shardsage/base/error.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/gpu/gpu_link.h>
#include <shardsage/comm/group.h>
#include <shardsage/comm/mpi/channel.h>
#include <shardsage/comm/mpi/world.h>
#include <shardsage/comm/runtime/environment.h>

#include <algorithm>
#include <mutex>
#include <numeric>
#include <optional>

namespace shardsage {
namespace {

using Bytes = std::span<std::byte>;
// One contiguous byte range per rank.
using Slices = std::vector<Bytes>;

Bytes as_byte_span(const at::Tensor& tensor) {
  require(tensor.is_cpu() && tensor.is_contiguous(), "only contiguous CPU tensors can be sent between ranks");
  return {static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes()};
}

Slices split_bytes(Bytes bytes, const Counts& counts, int64_t item_bytes) {
  Slices slices;
  for (const int64_t count : counts) {
    slices.push_back(bytes.first(count * item_bytes));
    bytes = bytes.subspan(count * item_bytes);
  }
  return slices;
}

template <class Range>
at::Tensor copy_to_tensor(const Range& values) {
  using Value = typename Range::value_type;
  using Element = std::conditional_t<std::is_same_v<Value, char>, uint8_t, Value>;
  at::Tensor tensor = at::empty({std::ssize(values)}, c10::CppTypeToScalarType<Element>::value);
  std::ranges::copy(values, tensor.data_ptr<Element>());
  return tensor;
}

at::Tensor make_length_tensor(const std::string& text) { return copy_to_tensor(Counts{std::ssize(text)}); }

Counts to_counts(const at::Tensor& tensor) {
  return {tensor.data_ptr<int64_t>(), tensor.data_ptr<int64_t>() + tensor.numel()};
}

std::string to_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

int64_t sum_counts(const Counts& counts) { return std::reduce(counts.begin(), counts.end()); }

Counts scale_counts(Counts counts, int64_t factor) {
  for (int64_t& count : counts) count *= factor;
  return counts;
}

void apply_on_host(const at::Tensor& tensor, const std::function<void(const at::Tensor&)>& operation) {
  const at::Tensor copy = tensor.cpu();
  operation(copy);
  tensor.copy_(copy);
}

template <class T>
void reduce_into(T* result, const T* operand, int64_t count, ReduceOp operation) {
  if (operation == ReduceOp::sum) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) result[i] = static_cast<T>(result[i] + operand[i]);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const bool is_new_extremum = operation == ReduceOp::max ? operand[i] > result[i] : operand[i] < result[i];
    if (is_new_extremum || std::isnan(static_cast<double>(operand[i]))) result[i] = operand[i];
  }
}

// MPI's reductions do not guarantee an order of operands, so their floating-point results may vary.
void reduce_in_rank_order(Bytes result, const Slices& operands, at::ScalarType type, ReduceOp operation) {
  std::ranges::copy(operands.front(), result.begin());
  AT_DISPATCH_ALL_TYPES_AND3(at::kHalf, at::kBFloat16, at::kBool, type, "all_reduce", [&] {
    for (const Bytes operand : std::span(operands).subspan(1)) {
      reduce_into(reinterpret_cast<scalar_t*>(result.data()),
                  reinterpret_cast<const scalar_t*>(operand.data()), result.size() / sizeof(scalar_t),
                  operation);
    }
  });
}

// MPI may still access the buffers of a call that threw, so they must never be freed.
void leak_buffers(std::initializer_list<at::Tensor> buffers) {
  static std::mutex mutex;
  static auto& leaked_buffers = *new std::vector<at::Tensor>;
  const std::scoped_lock lock(mutex);
  leaked_buffers.insert(leaked_buffers.end(), buffers);
}

}  // namespace

struct Group::State {
  int rank = 0;
  int size = 1;
  std::vector<std::string> hosts;
  Accelerator accelerator;
  // Empty in a group of size one.
  std::optional<Channel> channel;
  std::atomic<int64_t> bytes_sent = 0;
  std::atomic<double> seconds = 0;

  template <class Call>
  void communicate(std::initializer_list<at::Tensor> buffers, const Call& call) {
    if (!channel) return;
    const Stopwatch stopwatch;
    try {
      call(*channel);
    } catch (...) {
      leak_buffers(buffers);
      throw;
    }
    seconds += stopwatch.seconds();
  }

  // Sends outgoing[r] to rank r and receives incoming[r] from it. `buffers` own the memory of both.
  void exchange(const Slices& outgoing, const Slices& incoming, std::initializer_list<at::Tensor> buffers) {
    if (outgoing[rank].data() != incoming[rank].data())
      std::ranges::copy(outgoing[rank], incoming[rank].begin());
    std::vector<Transfer> transfers;
    // Each rank starts with a different peer, so that the first transfers do not contend for one link.
    for (int step = 1; step < size; ++step) {
      const int source = (rank + size - step) % size;
      const int destination = (rank + step) % size;
      transfers.push_back({Transfer::receive, source, incoming[source]});
      transfers.push_back({Transfer::send, destination, outgoing[destination]});
      bytes_sent += std::ssize(outgoing[destination]);
    }
    communicate(buffers, [&](const Channel& mpi) { mpi.exchange(transfers); });
  }

  template <class Call>
  void run_on_gpu_link(int64_t bytes, const Call& call) {
    const Stopwatch stopwatch;
    call(*accelerator.link);
    seconds += stopwatch.seconds();
    bytes_sent += bytes;
  }

  void check_rank(int peer) const {
    require(peer >= 0 && peer < size, "there is no rank {} in a group of {}", peer, size);
  }

  void run_transfer(Transfer::Direction direction, int peer, const at::Tensor& tensor) {
    check_rank(peer);
    require(peer != rank, "rank {} cannot send to itself", rank);
    Transfer request{direction, peer, as_byte_span(tensor)};
    communicate({tensor}, [&](const Channel& mpi) { mpi.exchange({&request, 1}); });
  }
};

Group get_world_group() {
  const auto state = std::make_shared<Group::State>();
  check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  check_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &state->rank));
  check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &state->size));
  state->channel.emplace(MPI_COMM_WORLD);
  const Group world(state);
  state->hosts = world.all_gather(get_host_name());
  return world;
}

Group::Group() : state_(std::make_shared<State>()) { state_->hosts = {get_host_name()}; }

Group::Group(std::shared_ptr<State> state) : state_(std::move(state)) {}

int Group::rank() const { return state_->rank; }

int Group::size() const { return state_->size; }

const std::vector<std::string>& Group::hosts() const { return state_->hosts; }

bool Group::spans_hosts() const { return std::ranges::count(hosts(), hosts()[0]) < size(); }

Traffic Group::traffic() const { return {state_->bytes_sent, state_->seconds}; }

const Accelerator& Group::accelerator() const { return state_->accelerator; }

Group Group::duplicate() const {
  return with_accelerator({device(), accelerator().name, accelerator().free_bytes});
}

Group Group::with_accelerator(Accelerator accelerator) const {
  auto copy = std::make_shared<State>(rank(), size(), hosts(), std::move(accelerator));
  state_->communicate({}, [&](const Channel& mpi) { copy->channel.emplace(mpi.duplicate()); });
  return Group(std::move(copy));
}

void Group::interrupt() const {
  if (state_->channel) state_->channel->interrupt();
}

void Group::barrier() const {
  state_->communicate({}, [](const Channel& mpi) { mpi.barrier(); });
}

// With two ranks or a small tensor, every rank receives and reduces all operands in one round of messages.
// Otherwise this is a reduce-scatter followed by an all-gather, which sends fewer bytes.
void Group::all_reduce(const at::Tensor& tensor, ReduceOp operation) const {
  constexpr size_t kMaxSingleRoundBytes = 64 << 10;
  if (!tensor.is_cpu()) {
    if (size() == 1 && !accelerator().link) return;
    if (accelerator().link && operation == ReduceOp::sum && tensor.scalar_type() == at::kFloat) {
      return state_->run_on_gpu_link(2 * tensor.nbytes() * (size() - 1) / size(),
                                     [&](GpuLink& link) { link.all_reduce(tensor); });
    }
    return apply_on_host(tensor, [&](const at::Tensor& copy) { all_reduce(copy, operation); });
  }
  const Bytes bytes = as_byte_span(tensor);
  if (size() == 1) return;
  const bool is_single_round = size() == 2 || bytes.size() * size() <= kMaxSingleRoundBytes;
  Counts chunk_sizes(size());
  for (int r = 0; r < size(); ++r) chunk_sizes[r] = (tensor.numel() + r) / size();
  const Slices outgoing =
      is_single_round ? Slices(size(), bytes) : split_bytes(bytes, chunk_sizes, tensor.element_size());
  const Bytes local_chunk = outgoing[rank()];

  const at::Tensor buffer = at::empty({size() * std::ssize(local_chunk)}, at::kByte);
  const Slices operands = split_bytes(as_byte_span(buffer), Counts(size(), 1), std::ssize(local_chunk));
  state_->exchange(outgoing, operands, {tensor, buffer});
  reduce_in_rank_order(local_chunk, operands, tensor.scalar_type(), operation);
  if (!is_single_round) state_->exchange(Slices(size(), local_chunk), outgoing, {tensor});
}

void Group::broadcast(const at::Tensor& tensor, int root) const {
  state_->check_rank(root);
  if (!tensor.is_cpu()) return apply_on_host(tensor, [&](const at::Tensor& copy) { broadcast(copy, root); });
  const Bytes bytes = as_byte_span(tensor);
  state_->communicate({tensor}, [&](const Channel& mpi) { mpi.broadcast(bytes, root); });
  if (rank() == root) state_->bytes_sent += std::ssize(bytes) * (size() - 1);
}

std::string Group::broadcast(std::string text, int root) const {
  const at::Tensor length = make_length_tensor(text);
  broadcast(length, root);
  text.resize(to_counts(length).front());
  const at::Tensor characters = copy_to_tensor(text);
  broadcast(characters, root);
  return to_text(as_byte_span(characters));
}

at::Tensor Group::all_gather(const at::Tensor& tensor) const {
  const Bytes bytes = as_byte_span(tensor);
  std::vector<int64_t> shape = tensor.sizes().vec();
  shape.insert(shape.begin(), size());
  at::Tensor gathered = at::empty(shape, tensor.options());
  state_->exchange(Slices(size(), bytes),
                   split_bytes(as_byte_span(gathered), Counts(size(), 1), std::ssize(bytes)),
                   {tensor, gathered});
  return gathered;
}

std::vector<std::string> Group::all_gather(const std::string& text) const {
  const Counts lengths = to_counts(all_gather(make_length_tensor(text)));
  const at::Tensor local_text = copy_to_tensor(text);
  const at::Tensor gathered = at::empty({sum_counts(lengths)}, at::kByte);
  const Slices slices = split_bytes(as_byte_span(gathered), lengths, 1);
  state_->exchange(Slices(size(), as_byte_span(local_text)), slices, {local_text, gathered});
  std::vector<std::string> texts(size());
  std::ranges::transform(slices, texts.begin(), to_text);
  return texts;
}

Counts Group::all_to_all(const Counts& counts) const {
  const Counts ones(size(), 1);
  return to_counts(all_to_all(copy_to_tensor(counts), ones, ones));
}

at::Tensor Group::all_to_all(const at::Tensor& rows, const Counts& send_counts,
                             const Counts& receive_counts) const {
  for (const Counts* counts : {&send_counts, &receive_counts}) {
    require(std::ssize(*counts) == size(), "all_to_all got {} counts for {} ranks", counts->size(), size());
    require(std::ranges::min(*counts) >= 0, "all_to_all got a negative count, {}", std::ranges::min(*counts));
  }
  require(sum_counts(send_counts) == rows.size(0), "all_to_all got {} rows, but send_counts sum to {}",
          rows.size(0), sum_counts(send_counts));
  require(send_counts[rank()] == receive_counts[rank()],
          "all_to_all on rank {} sends {} rows to itself but expects to receive {}", rank(),
          send_counts[rank()], receive_counts[rank()]);
  if (size() == 1) return rows;
  if (!rows.is_cpu() && !accelerator().link)
    return all_to_all(rows.cpu(), send_counts, receive_counts).to(rows.device());

  std::vector<int64_t> shape = rows.sizes().vec();
  shape.front() = sum_counts(receive_counts);
  at::Tensor received = at::empty(shape, rows.options());
  const int64_t row_bytes = c10::multiply_integers(rows.sizes().slice(1)) * rows.element_size();
  if (!rows.is_cpu()) {
    state_->run_on_gpu_link((sum_counts(send_counts) - send_counts[rank()]) * row_bytes, [&](GpuLink& link) {
      link.all_to_all(rows.contiguous(), scale_counts(send_counts, row_bytes), received,
                      scale_counts(receive_counts, row_bytes));
    });
    return received;
  }
  state_->exchange(split_bytes(as_byte_span(rows), send_counts, row_bytes),
                   split_bytes(as_byte_span(received), receive_counts, row_bytes), {rows, received});
  return received;
}

void Group::send(const at::Tensor& tensor, int destination) const {
  state_->run_transfer(Transfer::send, destination, tensor);
  state_->bytes_sent += static_cast<int64_t>(tensor.nbytes());
}

void Group::receive(const at::Tensor& tensor, int source) const {
  state_->run_transfer(Transfer::receive, source, tensor);
}

}  // namespace shardsage
