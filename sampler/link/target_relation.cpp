#include <shardsage/sampler/link/target_relation.h>

#include <algorithm>

namespace shardsage {

TargetRelation::TargetRelation(const Manifest& manifest, int32_t edge_type) {
  const auto relation = std::ranges::find(manifest.relations, edge_type, &Relation::edge_type);
  TORCH_INTERNAL_ASSERT(relation != manifest.relations.end());
  forward = relation - manifest.relations.begin();
  reverse = relation->reverse_relation < 0 ? forward : relation->reverse_relation;
  is_symmetric = relation->reverse_relation == forward;
  is_event = manifest.edge_types[edge_type].is_event;
  source_type = relation->source_type;
  destination_type = relation->destination_type;
}

}  // namespace shardsage
