#!/usr/bin/env bash
# Builds kernelkit in each way that users install it, and runs the demo in clean environments outside the checkout.
# The git URL gives the last commit; the wheel and the sdist hold the working tree.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH "${!KERNELKIT_@}"

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }
fail() { echo "check_packages: $1" >&2; exit 1; }
quietly() { "$@" > "$work/log" 2>&1 || { cat "$work/log" >&2; fail "this failed: $*"; }; }

quietly "$python" -m venv tools
quietly tools/bin/pip install --upgrade pip build

# To install from source, pip builds a wheel and installs that. So one build of each serves all environments.
step "building the wheel"
quietly tools/bin/python -m build --wheel --config-setting "build-dir=$work/build" --outdir wheel "$checkout"
step "building the sdist, and from it"
quietly tools/bin/python -m build --sdist --outdir archive "$checkout"
quietly tools/bin/pip wheel --no-deps --wheel-dir sdist archive/*.tar.gz
step "building from the git URL"
quietly tools/bin/pip wheel --no-deps --wheel-dir git "kernelkit @ git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)"

step "comparing the wheels' files with the package's"
git -C "$checkout/src" ls-files --cached --others --exclude-standard kernelkit | sort > expected
for source in wheel sdist git; do
    "$python" -c 'import sys, zipfile; print(*zipfile.ZipFile(sys.argv[1]).namelist(), sep="\n")' "$source"/*.whl > listed
    for file in py.typed _native.pyi; do
        grep -qx "kernelkit/$file" listed || fail "the package from the $source lacks $file"
    done
    [ $source = git ] && continue
    grep '^kernelkit/.*[^/]$' listed | grep -v '^kernelkit/_native\..*\.so$' | sort | diff expected - ||
        fail "the package from the $source has other files than src/kernelkit"
done

for extra in "" cuda zig; do
    environment=$work/environment-$extra
    quietly "$python" -m venv --without-pip "$environment"
    pip=(tools/bin/pip --python "$environment/bin/python")
    # With nothing else on the path, no compiler of the system can be found.
    path=$environment/bin
    [ "$extra" = zig ] || path+=:$PATH
    for source in wheel sdist git; do
        step "from the $source, with ${extra:-no} extra"
        quietly "${pip[@]}" uninstall --yes kernelkit
        quietly "${pip[@]}" install "$(echo "$source"/*.whl)${extra:+[$extra]}"
        kernelkit=(env "PATH=$path" "KERNELKIT_CACHE_DIR=$work/cache-$extra-$source" "ZIG_GLOBAL_CACHE_DIR=$work/zig" kernelkit)
        "${kernelkit[@]}" demo
        # The demo needs NVRTC only where there is a GPU.
        if [ "$extra" = cuda ] && [ "$(uname)" = Linux ]; then
            quietly "${kernelkit[@]}" check "$environment"/lib/python*/site-packages/kernelkit/_cli/demo.{cu,metal}
        fi
    done
done
step "all packages work"
