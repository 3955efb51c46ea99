#!/usr/bin/env bash
# Usage: test_sanitized.sh thread|address [PYTEST ARGUMENTS]
# Runs the tests of the native module, built with one of g++'s sanitizers. Any report fails, a child process's too.
set -euo pipefail
cd "$(dirname "$0")/.."

sanitizer=${1:?name a sanitizer: thread or address}
shift
tests=(tests/conformance/order tests/backends/test_{cpu,cpu_streams,cuda_with_fake_driver}.py)
case $sanitizer in
    # It holds a signal back until instrumented code runs, which a kernel is not. And it blocks all signals until
    # the handler returns, which that of a stopped kernel never does.
    thread) runtime=libtsan.so markers='not interrupts' ;;
    # g++ 12's allocator for it is not safe across a fork: about one child in a hundred hangs there.
    address) runtime=libasan.so markers= tests+=(tests/conformance/sanitizer/test_{large_launches,loops,memory}.py) ;;
    *) echo "there is no sanitizer '$sanitizer'; there are thread and address" >&2; exit 2 ;;
esac
work=$PWD/.venv/sanitized/$sanitizer
rm -rf "$work/site" "$work/reports"
mkdir -p "$work/reports"
CXX=g++ .venv/bin/pip install --quiet --no-deps --no-build-isolation --target "$work/site" -Cbuild-dir="$work/build" \
    -Ccmake.build-type=RelWithDebInfo -Cinstall.strip=false -Ccmake.define.KERNELKIT_SANITIZER="$sanitizer" .

# The loader's own option, unlike LD_PRELOAD, keeps the sanitizer out of the compilers that tests start.
# -S keeps the editable install from coming first.
python=$(realpath .venv/bin/python)
loader=$(ldd "$python" | awk '/ld-linux/ { print $1 }')
packages=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
cat > "$work/python" <<END
#!/bin/sh
export PYTHONHOME="$(.venv/bin/python -c 'import sys; print(sys.base_prefix)')"
export PYTHONPATH="$work/site:$packages\${PYTHONPATH:+:\$PYTHONPATH}"
exec $loader --preload "$(g++ -print-file-name=$runtime) $(g++ -print-file-name=libstdc++.so)" \\
    --argv0 "$work/python" "$python" -S "\$@"
END
chmod +x "$work/python"

# The engine handles a kernel's faults itself, and Python frees little at exit.
common="log_path=$work/reports/report allocator_may_return_null=1 handle_segv=0 handle_sigbus=0 handle_sigfpe=0"
common+=" hard_rss_limit_mb=6000"
export ASAN_OPTIONS="$common detect_leaks=0 use_sigaltstack=0" PYTHONMALLOC=malloc
export TSAN_OPTIONS="$common report_signal_unsafe=0 die_after_fork=0 ignore_noninstrumented_modules=1"
[ $# -gt 0 ] || set -- "${tests[@]}"
status=0
"$work/python" -m pytest -q -p no:cacheprovider -m "$markers" "$@" || status=$?
if grep -rlE '(ERROR|WARNING): \w+Sanitizer|^ThreadSanitizer' "$work/reports" | xargs -r cat | grep ''; then status=1; fi
exit $status
