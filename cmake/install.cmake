# The program, and the library for find_package(shardsage).
include(CMakePackageConfigHelpers)

set(libraries base io store ingest partition tensor graph nn comm sampler trainer)
list(TRANSFORM libraries PREPEND shardsage_)
set_target_properties(shardsage_trainer PROPERTIES EXPORT_NAME shardsage)

# The API that docs/library.md describes. Only these headers, and those that they include, are installed.
set(public_headers
    base/error.h base/stopwatch.h comm/job.h graph/block.h graph/buffer.h graph/graph.h ingest/ingest.h
    graph/block_fields.h nn/gat_conv.h nn/graph_conv.h nn/hetero_graph_conv.h nn/linear.h nn/message_passing.h
    nn/model.h nn/rel_graph_conv.h nn/sage_conv.h nn/stack.h nn/typed_sage_conv.h partition/partition.h
    sampler/batching/evaluation.h sampler/loader.h sampler/sampler.h sampler/share.h sampler/shared_store.h trainer/optimizer.h
    trainer/predict.h trainer/train.h trainer/whole_graph.h)
set(pending_headers ${public_headers})
set(installed_headers)
while(pending_headers)
  list(POP_FRONT pending_headers header)
  if(header IN_LIST installed_headers)
    continue()
  endif()
  list(APPEND installed_headers ${header})
  cmake_path(GET header PARENT_PATH directory)
  install(FILES ${header} DESTINATION include/shardsage/${directory})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(STRINGS ${header} includes REGEX "^#include <shardsage/")
  list(TRANSFORM includes REPLACE "^#include <shardsage/([^>]+)>.*" "\\1")
  list(APPEND pending_headers ${includes})
endwhile()

install(TARGETS shardsage DESTINATION bin)
install(TARGETS ${libraries} EXPORT shardsage-targets DESTINATION lib INCLUDES DESTINATION include)
install(FILES LICENSE launch/train.sbatch DESTINATION share/shardsage)

configure_package_config_file(cmake/shardsage-config.cmake.in shardsage-config.cmake
                              INSTALL_DESTINATION lib/cmake/shardsage)
write_basic_package_version_file(shardsage-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT shardsage-targets NAMESPACE shardsage:: DESTINATION lib/cmake/shardsage)
install(FILES cmake/dependencies.cmake ${PROJECT_BINARY_DIR}/shardsage-config.cmake
              ${PROJECT_BINARY_DIR}/shardsage-config-version.cmake DESTINATION lib/cmake/shardsage)
