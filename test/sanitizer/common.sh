# Shared by test/sanitize and test/fuzz/run, after test/common.sh.
# shellcheck shell=bash

# Errors are not recovered from, so that one report is enough to fail a test.
# shellcheck disable=SC2034,SC2154 # The scripts use it, and set root.
sanitizer_flags=(-O1 -g1 -fno-omit-frame-pointer '-fsanitize=address,undefined' -fno-sanitize-recover=all
	-U_FORTIFY_SOURCE -DUSE_ASSERT_CHECKING -include visible_memory.h)

# Usage: prepare_sanitizer RUNTIME
#
# Sets $work to a directory that the server's user can reach and that goes when
# the script ends, and $preload to the LD_PRELOAD that gives servers the runtime.
prepare_sanitizer() {
	work=$(mktemp -d /tmp/streaming-sanitizer.XXXXXX)
	trap 'rm -rf "$work"' EXIT
	preload=$work/preload.so
	gcc -Wall -O1 -shared -fPIC -Wl,-z,initfirst -DSANITIZER_RUNTIME="\"$(realpath "$1")\"" \
		-o "$preload" "$root/test/sanitizer/preload.c"
	chmod a+rx "$work" "$preload"

	# Unlike a flag, this survives a space in the checkout's path.
	export CPATH=$root/test/sanitizer

	# The server frees nothing at exit, and measures its stack by the addresses of variables.
	export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1:quarantine_size_mb=32:malloc_context_size=10
	export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1
}
