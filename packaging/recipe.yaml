# For rattler-build, which `./dev package` runs. A test keeps the versions equal to those of environment.yml.
package:
  name: shardsage
  version: 0.1.0

source:
  path: ..

build:
  script:
    - cmake -B "$SRC_DIR/build" -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX="$PREFIX" -DSHARDSAGE_TESTS=OFF
      -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG"
    - cmake --build "$SRC_DIR/build" --parallel "$CPU_COUNT" --target install

requirements:
  build:
    - gxx_linux-64 14.4.*
    - sysroot_linux-64 2.28.*
    - cmake 4.4.*
    - ninja 1.13.*
  host:
    - libtorch 2.10.0.* cpu_mkl*
    - openmpi 5.0.*
    - metis 5.2.1.*
    - libhwy 1.4.*
    - libarrow 24.0.*
    - libparquet 24.0.*
    - libzip 1.12.*
    - libutf8proc 2.11.*
    - cli11 2.7.*
    - nlohmann_json 3.12.*
    - fmt 12.1.*
    - xxhash 0.8.*
    - libcrc32c 1.1.*
    - indicators 2.3.*
    - yaml-cpp 0.8.*
  # Beside those that the shared libraries ask for themselves. find_package(shardsage) needs the headers.
  run:
    - llvm-openmp
    - libtorch 2.10.0.* cpu_mkl*
    - cli11 2.7.*
    - nlohmann_json 3.12.*
    - indicators 2.3.*

tests:
  - script:
      - shardsage demo

about:
  summary: Trains graph neural networks on graphs that outgrow one machine
  license: MIT
  license_file: LICENSE
