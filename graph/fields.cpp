#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/graph/fields.h>

#include <ranges>

namespace shardsage {

void Fields::set(const std::string& name, at::Tensor value) {
  require(value.defined() && value.dim() > 0, "field '{}' needs a tensor with a row for each of {} {}", name,
          row_count_, entity_name_);
  require(value.size(0) == row_count_, "field '{}' has {} rows, but the graph has {} {}", name, value.size(0),
          row_count_, entity_name_);
  tensors_[name] = std::move(value);
}

const at::Tensor& Fields::get(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    fail("the {} have no field '{}'; the available fields are {}", entity_name_, name,
         std::views::keys(tensors_));
  }
  return found->second;
}

at::Tensor Fields::pop(const std::string& name) {
  at::Tensor value = get(name);
  tensors_.erase(name);
  return value;
}

void Fields::write(const std::string& name, const at::Tensor& rows, const at::Tensor& values) const {
  const at::Tensor& field = get(name);
  const at::Tensor index = validate_ids(rows, row_count_, "row").to(field.device(), at::kLong);
  std::vector<int64_t> shape = field.sizes().vec();
  shape[0] = index.numel();
  require(values.sizes() == shape, "{} rows of field '{}' have the shape {}, but the values have {}",
          index.numel(), name, shape, values.sizes());
  field.index_copy_(0, index, values);
}

at::Tensor validate_ids(const at::Tensor& ids, int64_t bound, std::string_view id_kind) {
  if (ids.numel() == 0) return ids.reshape({0}).to(at::kInt);
  require(ids.dim() <= 1 && at::isIntegralType(ids.scalar_type(), false),
          "{} ids must be a list of integers, not {} of shape {}", id_kind, ids.toString(), ids.sizes());
  const auto [min_id, max_id] = ids.aminmax();
  for (const auto id : {min_id.item<int64_t>(), max_id.item<int64_t>()}) {
    require(id >= 0 && id < bound, "{} {} is out of range [0, {})", id_kind, id, bound);
  }
  return ids.reshape({-1}).to(at::kInt, /*non_blocking=*/false, /*copy=*/true);
}

}  // namespace shardsage
