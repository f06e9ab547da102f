# Also read by find_package(shardsage), since the static libraries need all of these to link.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
if(PROJECT_NAME STREQUAL "shardsage" AND PROJECT_IS_TOP_LEVEL)
  # The run path that mpicxx asks for would come before those that CMake is given.
  string(REGEX REPLACE "-Wl,-rpath( -Wl)?,[^ ]+" "" mpi_flags "${MPI_CXX_LINK_FLAGS}")
  set_property(TARGET MPI::MPI_CXX PROPERTY INTERFACE_LINK_OPTIONS "SHELL:${mpi_flags}")
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(hwy REQUIRED)
find_package(CLI11 REQUIRED)
find_package(indicators REQUIRED)

# An imported target shardsage_NAME for a library that has no usable CMake package.
function(shardsage_import name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  add_library(shardsage_${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(shardsage_${name} INTERFACE ${${name}_INCLUDE_DIR})
  foreach(library IN LISTS ARGN)
    find_library(${library}_LIBRARY ${library} REQUIRED)
    target_link_libraries(shardsage_${name} INTERFACE ${${library}_LIBRARY})
  endforeach()
endfunction()

shardsage_import(metis metis.h metis)
shardsage_import(xxhash xxhash.h xxhash)
shardsage_import(crc32c crc32c/crc32c.h crc32c)
shardsage_import(utf8proc utf8proc.h utf8proc)

if(SHARDSAGE_FORMATS)
  find_package(Arrow REQUIRED)
  find_package(Parquet REQUIRED)
  find_package(yaml-cpp REQUIRED)
  shardsage_import(zip zip.h zip)
  set(SHARDSAGE_FORMAT_LIBRARIES Arrow::arrow_shared Parquet::parquet_shared shardsage_zip)
  set(SHARDSAGE_YAML_LIBRARY yaml-cpp::yaml-cpp)
else()
  set(Arrow_VERSION "not built in")
endif()

if(SHARDSAGE_CUDA)
  # All of LibTorch must come from the build that has CUDA, even if another is found first.
  find_library(torch_cuda_LIBRARY torch_cuda REQUIRED)
  cmake_path(GET torch_cuda_LIBRARY PARENT_PATH torch_directory)
  foreach(library IN ITEMS torch_cpu c10 c10_cuda)
    find_library(${library}_LIBRARY ${library} PATHS ${torch_directory} NO_DEFAULT_PATH REQUIRED)
  endforeach()
  # Wheels have only the names with a version.
  find_library(nccl_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR REQUIRED)
  find_library(cudart_LIBRARY NAMES cudart libcudart.so.13 NAMES_PER_DIR REQUIRED)
endif()

# TorchConfig.cmake would also ask for the packages that LibTorch was built with.
shardsage_import(torch ATen/ATen.h torch_cpu c10)
target_include_directories(shardsage_torch INTERFACE ${torch_INCLUDE_DIR}/torch/csrc/api/include)
if(SHARDSAGE_CUDA)
  # No symbol of torch_cuda is used: it registers its operators as it is loaded.
  target_link_libraries(shardsage_torch INTERFACE
                        -Wl,--push-state,--no-as-needed ${torch_cuda_LIBRARY} -Wl,--pop-state
                        ${c10_cuda_LIBRARY} ${nccl_LIBRARY} ${cudart_LIBRARY})
endif()
