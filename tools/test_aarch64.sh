#!/bin/sh
# Run tests for AArch64 on a Debian or Ubuntu machine of another kind. Usage: test_aarch64.sh FOLDER PYTEST_ARGS...
# The first call unpacks the distribution's arm64 Python into FOLDER, with our dependencies. It needs no root.
set -eu
mkdir -p "$1"
root=$(realpath "$1")
shift
command -v qemu-aarch64 >/dev/null || { echo "This needs qemu-aarch64: apt-get install qemu-user"; exit 1; }

python() {
    qemu-aarch64 -L "$root" "$root/usr/bin/python3" "$@"
}

if [ "$root/ready" -ot pyproject.toml ] || [ ! -e "$root/ready" ]; then
    mkdir -p "$root/apt/lists/partial" "$root/apt/archives/partial"
    touch "$root/apt/status"
    apt="apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
        -o APT::Sandbox::User=$(id -un) -o Dir::State=$root/apt -o Dir::State::status=$root/apt/status
        -o Dir::Cache=$root/apt"
    $apt update
    $apt install --download-only --no-install-recommends python3 libstdc++6
    for package in "$root"/apt/archives/*.deb; do
        dpkg-deb --extract "$package" "$root"
    done
    [ -e "$root/lib" ] || ln -s usr/lib "$root/lib"
    .venv/bin/pip install --quiet --disable-pip-version-check --upgrade --target "$root/site" --only-binary :all: \
        --python-version "$(python -c 'import platform; print(platform.python_version())')" \
        --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 pytest .
    touch "$root/ready"
fi
PYTHONPATH="src:$root/site" EDDYFLOW_CACHE="" python -m pytest -q -p no:cacheprovider "$@"
