#include <shardsage/base/json_fields.h>
#include <shardsage/trainer/run/checkpoint.h>
#include <shardsage/trainer/run/named_tensors.h>
#include <shardsage/trainer/run/tensor_file.h>

namespace shardsage {

SHARDSAGE_DEFINE_JSON(EpochTotals, {
  field("loss", record.loss);
  field("examples", record.example_count);
  field("seconds", record.seconds);
  field("sampling", record.sampling_seconds);
  field("waiting", record.waiting_seconds);
  field("compute", record.compute_seconds);
  field("all_reduce", record.all_reduce_seconds);
  field("bytes_sent", record.bytes_sent);
  field("remote_rows", record.remote_rows);
  field("cache_hits", record.cache_hits);
})

SHARDSAGE_DEFINE_JSON(Progress, {
  field("step", record.step);
  field("epoch", record.epoch);
  field("judged_step", record.last_validation_step);
  field("best_step", record.best_step);
  field("best_merit", record.best_score);
  field("best_scores", record.best_metrics);
  field("log_bytes", record.log_bytes);
})

namespace {

constexpr std::string_view kModelPrefix = "model/";
constexpr std::string_view kBestPrefix = "best/";
constexpr const char* kMomentsName = "adam/moments";

void insert_with_prefix(std::string_view prefix, const NamedTensors& tensors, NamedTensors& all) {
  for (const auto& [name, tensor] : tensors) all[std::string(prefix) + name] = tensor;
}

NamedTensors extract_with_prefix(std::string_view prefix, const NamedTensors& all) {
  NamedTensors tensors;
  for (const auto& [name, tensor] : all) {
    if (name.starts_with(prefix)) tensors[name.substr(prefix.size())] = tensor;
  }
  return tensors;
}

}  // namespace

void write_checkpoint(const Path& path, const Checkpoint& checkpoint) {
  TensorFile file{{{kMomentsName, checkpoint.moments}},
                  {{"card", checkpoint.metadata}, {"progress", checkpoint.progress}}};
  insert_with_prefix(kModelPrefix, checkpoint.model, file.tensors);
  insert_with_prefix(kBestPrefix, checkpoint.best, file.tensors);
  write_tensor_file(path, file);
}

Checkpoint read_checkpoint(const Group& group, const Path& path) {
  const auto [tensors, description, format_version] = read_tensor_file(group, path);
  return {parse_model_metadata(description.at("card"), format_version), description.at("progress"),
          extract_with_prefix(kModelPrefix, tensors), extract_with_prefix(kBestPrefix, tensors),
          tensors.at(kMomentsName)};
}

}  // namespace shardsage
