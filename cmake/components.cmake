add_library(shardsage_warnings INTERFACE)
target_compile_options(shardsage_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;$<$<BOOL:${SHARDSAGE_WERROR}>:-Werror>>")

file(GLOB_RECURSE SHARDSAGE_GPU_KERNELS CONFIGURE_DEPENDS tensor/*.cu nn/*.cu sampler/*.cu trainer/*.cu)

# A build without an optional library swaps source files, so that the code needs no #ifdef.
set(SHARDSAGE_EXCLUDED_SOURCES "main\\.cpp")
if(SHARDSAGE_CUDA)
  string(APPEND SHARDSAGE_EXCLUDED_SOURCES "|no_cuda\\.cpp")
else()
  string(APPEND SHARDSAGE_EXCLUDED_SOURCES "|comm/cuda/[^/]*")
  set_source_files_properties(${SHARDSAGE_GPU_KERNELS} PROPERTIES LANGUAGE CXX)
endif()
if(SHARDSAGE_FORMATS)
  string(APPEND SHARDSAGE_EXCLUDED_SOURCES "|no_(formats|yaml)\\.cpp")
else()
  string(APPEND SHARDSAGE_EXCLUDED_SOURCES "|io/arrow/[^/]*|(zip|yaml|dgl_meta)\\.cpp")
endif()

# LibTorch's headers dominate the compile time, so a component is a unity build, and names in its unnamed
# namespaces must differ. Files that depend on the back end, or define macros for a header, compile alone.
set(SHARDSAGE_NON_UNITY_SOURCES "/(cuda/[^/]*|kernels/cpu/[^/]*|(no_cuda|sample_labor|id_table)\\.cpp)$")

# The library shardsage_NAME, from all sources in the directory NAME. The other arguments are what it links.
function(shardsage_component name)
  # Each component has its own include root with one link, shardsage/NAME, so that an include of a component
  # that is not linked fails to compile.
  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root}/shardsage)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${include_root}/shardsage/${name} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp ${name}/*.cu)
  list(FILTER sources EXCLUDE REGEX "/(${SHARDSAGE_EXCLUDED_SOURCES})$")
  add_library(shardsage_${name} STATIC ${sources})
  list(FILTER sources INCLUDE REGEX "${SHARDSAGE_NON_UNITY_SOURCES}")
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_target_properties(shardsage_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  target_include_directories(shardsage_${name} PUBLIC $<BUILD_INTERFACE:${include_root}>)
  target_compile_features(shardsage_${name} PUBLIC cxx_std_20)
  target_link_libraries(shardsage_${name} ${ARGN} PRIVATE $<BUILD_INTERFACE:shardsage_warnings>)
endfunction()

# One program for each source file in DIRECTORY, as bin/DIRECTORY/NAME.
function(shardsage_programs directory)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_executable(${directory}_${name} ${source})
    target_link_libraries(${directory}_${name} PRIVATE shardsage::shardsage shardsage_warnings)
    set_target_properties(${directory}_${name} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/${directory})
  endforeach()
endfunction()
