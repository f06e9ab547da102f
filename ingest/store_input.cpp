#include <shardsage/base/error.h>
#include <shardsage/ingest/store_input.h>

namespace shardsage {

std::optional<Store> open_input_store(const InputOptions& input) {
  if (input.data.empty() || !Store::exists(input.data)) return std::nullopt;
  Store store(input.data);
  // Without labels, `split_seed` can only refer to the random edge split, which is sampled at load time.
  const bool samples_edge_split =
      input.label_kind == LabelKind::none && !store.manifest().arrays.contains(arrays::kEdgeSplits);
  const InputOptions applicable{.data = input.data,
                                .directed = input.directed && store.manifest().directed,
                                .split_seed = samples_edge_split ? input.split_seed : 0};
  for (const std::string& option : input.list_changed_options(applicable)) {
    require(
        input.inherited_options.contains(option),
        "{} does not apply to the store {}: its value was fixed when `shardsage partition` created the store",
        OptionName{option}, input.data.string());
  }
  return store;
}

void print_notes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) fmt::print(stderr, "{}\n", note);
}

}  // namespace shardsage
