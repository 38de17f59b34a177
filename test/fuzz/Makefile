# The library that test/fuzz/run loads into a server: the decoders, the targets
# and libFuzzer.  That script gives "top", SANITIZER_FLAGS, COVERAGE_FLAGS and FUZZER_RUNTIME.

find = $(patsubst $(top)/%,%,$(wildcard $(addprefix $(top)/,$(1))))

sources := $(call find,test/fuzz/*.c test/fuzz/targets/*.c \
	src/vector/bounds.c src/vector/chunk*.c src/vector/record*.c src/vector/stored*.c src/vector/decimal.c src/vector/simd.c src/vector/vector.c \
	src/state/arena.c src/state/journal/changes.c src/state/expiry_queue.c src/state/map.c src/state/journal/number_column.c \
	src/state/journal/piece.c src/state/prefix_tree.c src/state/slot_table.c src/state/btree/block.c \
	src/state/map_purge.c src/vector/canonical.c src/vector/weights.c \
	src/operator/aggregate_set.c src/operator/aggregates/*.c \
	src/source/id_set.c src/source/position.c src/runtime/attempt.c src/runtime/checksum.c src/runtime/damage.c src/runtime/settings.c \
	src/runtime/stored_format.c)
objects := $(sources:.c=.o)

# The first three are the server's own, and its code depends on them.
flags := -fno-strict-aliasing -fwrapv -D_GNU_SOURCE -Wall -fPIC -fvisibility=hidden \
	-DPGDLLEXPORT='__attribute__((visibility("default")))' $(SANITIZER_FLAGS) \
	-I$(top)/src -I$(top)/include -idirafter $(top)/src/runtime/fallback \
	-isystem $(shell $(PG_CONFIG) --includedir-server) -isystem $(shell $(PG_CONFIG) --includedir)

vpath %.c $(top)

# The sanitizer's runtime has coverage hooks of its own, which must not win over libFuzzer's.
fuzz.so: $(objects)
	clang-14 -shared $(COVERAGE_FLAGS) -Wl,-Bsymbolic -o $@ $^ $(FUZZER_RUNTIME) -lstdc++ -lm

# Only the extension's code guides the search.
$(filter src/%,$(objects)): flags += -fsanitize=fuzzer-no-link $(COVERAGE_FLAGS)

$(objects): %.o: %.c $(top)/test/sanitizer/common.sh
	@mkdir -p $(@D)
	clang-14 $(flags) -MD -MP -c -o $@ $<

-include $(objects:.o=.d)
