#!/usr/bin/env bash
# Installs the packages of environment.yml in PREFIX, unless it has them. It needs no root and no conda tool.
# usage: install_dependencies.sh PREFIX program|all|cuda
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
prefix=$1
deps=$(dirname "$prefix")
installed=$prefix/environment.yml

if [[ $2 == all ]]; then
  requested=$(cat "$scripts/../environment.yml")
elif [[ $2 == cuda ]]; then
  requested=$(cat "$scripts/../environment-cuda.yml")
  # The machine that builds need not have a GPU.
  export CONDA_OVERRIDE_CUDA=13.0
else
  requested=$(sed '/# Tests/,$d' "$scripts/../environment.yml")
fi
[[ -f $installed ]] && ! grep -qvxFf "$installed" <<<"$requested" && exit

if [[ $(uname -sm) != "Linux x86_64" ]]; then
  echo "dev: environment.yml is for Linux on x86-64; elsewhere, use CMake with your own libraries" >&2
  exit 1
fi

install_with_rattler() {
  if [[ ! -d $deps/rattler ]]; then
    local python=python3
    if ! python3 -m pip --version &>/dev/null; then
      python3 -m venv "$deps/venv" || {
        echo "dev: needs micromamba, mamba, conda, or Python 3 with pip or venv" >&2
        exit 1
      }
      python=$deps/venv/bin/python
    fi
    PIP_ROOT_USER_ACTION=ignore PIP_USER=0 \
      "$python" -m pip install --quiet --target "$deps/rattler" 'py-rattler>=0.15,<0.31' 'pyyaml>=6,<7'
  fi
  PYTHONPATH=$deps/rattler python3 "$scripts/create_environment.py" "$1" "$prefix"
}

install_packages() {
  local exists=
  [[ -d $prefix/conda-meta ]] && exists=yes
  if command -v micromamba >/dev/null; then
    micromamba "$([[ $exists ]] && echo install || echo create)" --yes --quiet --prefix "$prefix" --file "$1"
  elif conda=$(command -v mamba || command -v conda); then
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
      "$conda" env "$([[ $exists ]] && echo update || echo create)" --quiet --prefix "$prefix" --file "$1"
  else
    install_with_rattler "$1"
  fi
}

# Open MPI loads UCX, which takes 0.3 s of every start to hook the allocator. Only InfiniBand needs the hooks.
disable_ucx_memory_hooks() {
  local file=$prefix/etc/ucx/ucx.conf
  [[ -f $file && ! -d /sys/class/infiniband ]] || return 0
  # sed writes a new file; the old one may be a hard link into the package cache.
  grep -q UCX_MEM_EVENTS "$file" || sed -i '1i UCX_MEM_EVENTS=no\n' "$file"
}

echo "Installing the toolchain and libraries in $prefix" >&2
mkdir -p "$deps"
echo "$requested" >"$deps/requested.yml"
install_packages "$deps/requested.yml"
disable_ucx_memory_hooks
mv "$deps/requested.yml" "$installed"
