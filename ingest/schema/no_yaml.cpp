// Stubs that replace yaml.cpp and dgl_meta.cpp in a build without yaml-cpp.
#include <shardsage/base/error.h>
#include <shardsage/ingest/schema/yaml.h>

namespace shardsage::ingest {

Schema parse_schema(const ByteSource& source, const InputOptions& /*options*/) {
  fail("cannot read {}: this shardsage was built with SHARDSAGE_FORMATS=OFF", source.name);
}

Schema parse_dgl_meta(const ByteSource& source, const InputOptions& options) {
  return parse_schema(source, options);
}

std::string format_schema(const Schema& /*schema*/) {
  fail("cannot write a schema: this shardsage was built with SHARDSAGE_FORMATS=OFF");
}

}  // namespace shardsage::ingest
