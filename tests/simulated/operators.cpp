// The simulated device's operators. It implements allocation, views and copies itself, and enqueues the CPU
// implementation of every other operator.
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/view_native.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include "simulated/device.h"

namespace shardsage::test::simulated {
namespace {

using std::optional;
using torch::jit::Stack;

constexpr c10::DispatchKeySet kDispatchKeys(c10::DispatchKey::PrivateUse1);

at::Tensor allocate_strided(at::IntArrayRef shape, at::IntArrayRef strides, optional<at::ScalarType> type,
                            optional<at::Layout> /*layout*/, optional<at::Device> /*device*/,
                            optional<bool> /*pin*/) {
  return at::detail::empty_strided_generic(shape, strides, get_device_allocator(), kDispatchKeys,
                                           type.value_or(at::kFloat));
}

at::Tensor allocate_tensor(at::IntArrayRef shape, optional<at::ScalarType> type,
                           optional<at::Layout> /*layout*/, optional<at::Device> /*device*/,
                           optional<bool> /*pin*/, optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(shape, get_device_allocator(), kDispatchKeys, type.value_or(at::kFloat),
                                   format);
}

// As with CUDA, a copy that involves the host is asynchronous only on request and with pinned memory.
at::Tensor copy_tensor(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  const at::Tensor host = from.is_cpu() ? from : to.is_cpu() ? to : at::Tensor();
  Stream& stream = get_current_stream();
  stream.launch([source = view_on_host(from), target = view_on_host(to), host] { target.copy_(source); });
  if (!host.defined()) return to;
  const bool is_asynchronous =
      non_blocking && (host.numel() == 0 || is_pinned_pointer(host.const_data_ptr()));
  if (!is_asynchronous) stream.synchronize();
  return to;
}

// Only new outputs are ever resized, so their contents need not be kept.
const at::Tensor& resize_tensor(const at::Tensor& tensor, at::IntArrayRef shape,
                                optional<at::MemoryFormat> /*format*/) {
  if (tensor.sizes() != shape) {
    c10::TensorImpl* tensor_impl = tensor.unsafeGetTensorImpl();
    tensor_impl->set_storage_keep_dtype(
        allocate_tensor(shape, tensor.scalar_type(), {}, {}, {}, {}).storage());
    tensor_impl->set_sizes_contiguous(shape);
  }
  return tensor;  // NOLINT(bugprone-return-const-ref-from-parameter): LibTorch's signature
}

// The CPU has no matmul whose result type is wider than its operands'.
at::Tensor multiply_with_dtype(const at::Tensor& left, const at::Tensor& right, at::ScalarType type) {
  return left.to(type).mm(right.to(type));
}

using TensorMap = std::function<at::Tensor(const at::Tensor&)>;

// Converts an argument for the CPU operator, applying `replace` to each device tensor in it.
c10::IValue convert_argument(const c10::IValue& value, const TensorMap& replace) {
  if (value.isDevice()) return at::Device(at::kCPU);
  if (value.isList()) {
    c10::impl::GenericList list(value.toList().elementType());
    for (const c10::IValue& element : value.toListRef()) list.push_back(convert_argument(element, replace));
    return list;
  }
  if (!value.isTensor() || !value.toTensor().defined()) return value;
  const at::Tensor& tensor = value.toTensor();
  TORCH_CHECK(!tensor.is_cpu() || tensor.dim() == 0, "an operator got tensors of two devices");
  return tensor.is_cpu() ? tensor : replace(tensor);
}

Stack convert_arguments(const Stack& arguments, const TensorMap& replace) {
  Stack converted;
  for (const c10::IValue& argument : arguments) converted.push_back(convert_argument(argument, replace));
  return converted;
}

// A boxed call needs its caller to keep the output arguments alive.
Stack call_on_cpu(const c10::OperatorHandle& op, const Stack& arguments) {
  Stack stack = arguments;
  op.callBoxed(&stack);
  return stack;
}

// The argument that a result aliases, if any.
const c10::IValue* find_aliased_argument(const c10::FunctionSchema& schema, size_t result_index,
                                         const Stack& arguments) {
  const c10::AliasInfo* alias = schema.returns()[result_index].alias_info();
  if (alias == nullptr) return nullptr;
  TORCH_CHECK(alias->isWrite(), schema.name(),
              " is a view operator that the simulated device does not implement");
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::AliasInfo* other = schema.arguments()[i].alias_info();
    if (other != nullptr && *other == *alias) return &arguments[i];
  }
  return nullptr;
}

// Runs `op` on zeros to infer the shapes of its results. If they depend on the data, synchronizes and uses
// the real data, as a GPU would block the host too.
Stack infer_results(const c10::OperatorHandle& op, const Stack& arguments) {
  const bool reads_data =
      op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output);
  if (reads_data) get_current_stream().synchronize();
  return call_on_cpu(op, convert_arguments(arguments, [&](const at::Tensor& tensor) {
                       return reads_data ? view_on_host(tensor).clone()
                                         : at::zeros(tensor.sizes(), tensor.scalar_type());
                     }));
}

void enqueue_cpu_operator(const c10::OperatorHandle& op, Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  optional<Stack> inferred;
  // For each result that is a new tensor, the host view that receives the CPU operator's result.
  std::vector<at::Tensor> targets(schema.returns().size());
  for (size_t i = 0; i < targets.size(); ++i) {
    const c10::IValue* aliased = find_aliased_argument(schema, i, arguments);
    if (aliased != nullptr && aliased->toTensor().numel() > 0) {
      stack->push_back(*aliased);
      continue;
    }
    if (!inferred) inferred = infer_results(op, arguments);
    c10::IValue result = (*inferred)[i];
    TORCH_CHECK(!result.isTensorList(), schema.name(),
                " returns a tensor list, which the simulated device does not support");
    if (aliased != nullptr) {
      result = resize_tensor(aliased->toTensor(), result.toTensor().sizes(), {});
    } else if (result.isTensor() && result.toTensor().defined()) {
      result = allocate_tensor(result.toTensor().sizes(), result.toTensor().scalar_type(), {}, {}, {}, {});
      targets[i] = view_on_host(result.toTensor());
    }
    stack->push_back(result);
  }
  get_current_stream().launch([op, host_arguments = convert_arguments(arguments, view_on_host), targets] {
    const Stack results = call_on_cpu(op, host_arguments);
    for (size_t i = 0; i < targets.size(); ++i) {
      if (targets[i].defined()) targets[i].copy_(results[i].toTensor());
    }
  });
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", allocate_tensor);
  library.impl("empty_strided", allocate_strided);
  library.impl("_copy_from", copy_tensor);
  library.impl("resize_", resize_tensor);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("mm.dtype", multiply_with_dtype);
  library.impl("record_stream", [](at::Tensor& tensor, c10::Stream stream) {
    record_stream(tensor.storage().data_ptr(), get_stream(stream));
  });
  library.impl("_has_compatible_shallow_copy_type",
               [](const at::Tensor&, const at::Tensor&) { return true; });
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&enqueue_cpu_operator>());
}

}  // namespace
}  // namespace shardsage::test::simulated
