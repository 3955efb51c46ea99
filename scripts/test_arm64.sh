#!/usr/bin/env bash
# Runs the CPU tests on arm64, emulated by qemu-user, on an x86-64 Debian 12 machine.
# Python and kernelkit are arm64 builds; kernels are compiled by a cross compiler at full speed.
# Needs qemu-user and g++-aarch64-linux-gnu, and the environment of `make test`. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/arm64 root=$PWD/build/arm64/root python=.venv/bin/python

if [ ! -e "$work/ready" ]; then
    mkdir -p "$work/lists/partial" "$work/packages" "$root"
    apt=(-qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 "-oDir::State::Lists=$work/lists"
        "-oDir::Cache=$work" -oDir::State::status=/dev/null "-oAPT::Sandbox::User=$(id -un)")
    apt-get "${apt[@]}" update
    (cd "$work/packages" && apt-get "${apt[@]}" download python3.11-minimal libpython3.11-{minimal,stdlib,dev} \
        libc6 libgcc-s1 libstdc++6 libexpat1 libffi8 libssl3 zlib1g libbz2-1.0 liblzma5 libuuid1)
    for package in "$work"/packages/*.deb; do dpkg -x "$package" "$root"; done
    $python -m pip install --quiet --only-binary=:all: --python-version 3.11 --platform manylinux_2_28_aarch64 \
        --platform manylinux2014_aarch64 --target "$work/site" \
        numpy ml_dtypes platformdirs pyelftools rich pytest pytest-xdist
    touch "$work/ready"
fi

nanobind=$($python -c 'import nanobind, os; print(os.path.dirname(nanobind.__file__))')
rm -rf "$work/site/kernelkit" && cp -r src/kernelkit "$work/site/"
# pytest finds our plugin by its entry point.
mkdir -p "$work/site/kernelkit.dist-info"
cp .venv/lib/*/site-packages/kernelkit-*.dist-info/{METADATA,entry_points.txt} "$work/site/kernelkit.dist-info/"
make --silent --jobs "$(nproc)" -f - "$work/site/kernelkit/_native.so" <<EOF
objects := \$(patsubst %,$work/objects/%.o,$(echo native/*.cpp native/*/*.cpp) $nanobind/src/nb_combined.cpp)
$work/site/kernelkit/_native.so: \$(objects)
	aarch64-linux-gnu-g++ -shared -pthread \$^ -o \$@
$work/objects/%.o: % $(echo native/*.h native/*/*.h src/kernelkit/include/cpu/{builtin,sanitizer}/*.h)
	mkdir -p \$(@D)
	aarch64-linux-gnu-g++ -std=c++17 -O2 -fPIC -fvisibility=hidden -fno-strict-aliasing -iquote native \
	    -iquote src/kernelkit/include -I$nanobind/include -I$nanobind/ext/robin_map/include \
	    -I$root/usr/include/python3.11 -idirafter $root/usr/include -c \$< -o \$@
EOF

# Tests start further interpreters, which must be emulated too.
cat > "$work/python" <<EOF
#!/bin/sh
exec $(command -v qemu-aarch64) -L "$root" -0 "$work/python" -E PYTHONHOME="$root/usr" "$root/usr/bin/python3.11" "\$@"
EOF
chmod +x "$work/python"
# qemu 7 itself aborts when a forked child starts a thread.
[ $# -gt 0 ] || set -- tests/conformance tests/backends/test_cpu.py -k 'not forked_child'
PYTHONPATH=$work/site KERNELKIT_CXX=aarch64-linux-gnu-g++ PYTHONDONTWRITEBYTECODE= \
    exec "$work/python" -m pytest -q -n auto -p no:cacheprovider --without-nvrtc "$@"
