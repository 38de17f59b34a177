# The usual PGXS targets (all, install, installcheck, clean) build in place.
# Those in SCRATCH_GOALS build in $(BUILD_DIR), install the Debian packages
# they lack, and need no installed extension and no running server.  "dist"
# needs only git.
#
# The rocksdb provider is built if RocksDB's headers are there.  WITH_ROCKSDB=no
# leaves it out, and WITH_ROCKSDB=yes makes their absence an error.

SCRATCH_GOALS = build test lint demo shell bench soak sanitize fuzz

# PGXS may not be there until one of the scripts has installed it.
ifneq ($(filter-out $(SCRATCH_GOALS) dist,$(or $(MAKECMDGOALS),all)),)

top := $(dir $(firstword $(MAKEFILE_LIST)))
find = $(sort $(patsubst $(top)%,%,$(wildcard $(addprefix $(top),$(1)))))
names = $(basename $(notdir $(call find,$(1))))

EXTENSION = streaming
MODULE_big = streaming
OBJS := $(patsubst %.c,%.o,$(call find,src/*.c src/*/*.c src/*/*/*.c))
DATA_built = streaming--1.0.sql
DATA := $(call find,sql/updates/*.sql)
HEADERS = include/streaming/state_provider.h

# A library of its own, which sees no header of ours but the public one.
rocksdb_library = streaming_rocksdb$(DLSUFFIX)
rocksdb_objects := $(patsubst %.c,%.o,$(call find,providers/rocksdb/*.c))

PG_CPPFLAGS = -I$(top)src -I$(top)include -idirafter $(top)src/runtime/fallback
PG_CFLAGS = -Wno-declaration-after-statement -ftree-vectorize

# The server loads all libraries into one namespace; export only entry points.
PG_CFLAGS += -fvisibility=hidden
PG_CPPFLAGS += -DPGDLLEXPORT='__attribute__((visibility("default")))'
ifeq ($(FAULT_POINTS),1)
PG_CPPFLAGS += -DSTREAMING_FAULT_POINTS
endif
ifeq ($(WERROR),1)
PG_CFLAGS += -Werror
endif

REGRESS := $(call names,sql/*.sql)
REGRESS_OPTS = --load-extension=streaming
ISOLATION := $(call names,test/specs/*.spec)
ISOLATION_OPTS = --inputdir=$(top)test --load-extension=streaming

dependency_files = $(OBJS:.o=.d) $(rocksdb_objects:.o=.d)
EXTRA_CLEAN = $(dependency_files) $(rocksdb_objects) $(rocksdb_library) compile.stamp link.stamp build

# The JIT has nothing of ours to inline, and bitcode doubles the build time.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PGXS not found: install postgresql-server-dev-NN, or set PG_CONFIG)
endif

# The TAP programs need more than an installed server, so "make test" runs those.
ifneq ($(filter installcheck,$(MAKECMDGOALS)),)
REGRESS := $(shell bash $(top)test/runnable '$(PG_CONFIG)' $(REGRESS))
REGRESS_PREP = check-server
endif

include $(PGXS)

# PGXS names the compiler and flags that built the server, which may have been
# on another machine, as with conda-forge's builds.
ifeq ($(shell command -v $(firstword $(CC))),)
CC := $(if $(shell command -v gcc),gcc,cc)
endif
ifneq ($(shell $(CC) -Werror -Wmissing-variable-declarations -E -x c /dev/null >/dev/null 2>&1 && echo known),known)
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
endif

# Search for sources only: VPATH would also find objects built in place.
VPATH =
vpath %.c $(top)
vpath %.control $(top)

$(OBJS) $(rocksdb_objects): %.o: %.c compile.stamp
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

$(shlib): link.stamp

$(rocksdb_objects): private override CPPFLAGS := $(filter-out -I$(top)src,$(CPPFLAGS))

$(rocksdb_library): $(rocksdb_objects) link.stamp
	$(CC) $(CFLAGS) -shared -o $@ $(rocksdb_objects) $(LDFLAGS) $(LDFLAGS_SL) -pthread -lrocksdb

# The newest function that the provider calls tells a release that is too old.
ifeq ($(WITH_ROCKSDB),)
WITH_ROCKSDB := $(shell echo 'int size = sizeof(&rocksdb_suggest_compact_range_cf);' | \
	$(CC) $(CPPFLAGS) -include rocksdb/c.h -fsyntax-only -x c - 2>/dev/null && echo yes || echo no)
endif
ifeq ($(WITH_ROCKSDB),yes)
all: $(rocksdb_library)
install: install-rocksdb
else ifneq ($(WITH_ROCKSDB),no)
$(error WITH_ROCKSDB must be yes or no)
endif
uninstall: uninstall-rocksdb

install-rocksdb: $(rocksdb_library) installdirs-lib
	$(INSTALL_SHLIB) $< '$(DESTDIR)$(pkglibdir)/'

uninstall-rocksdb:
	rm -f '$(DESTDIR)$(pkglibdir)/$(rocksdb_library)'

prometheus_dir = $(DESTDIR)$(datadir)/streaming/prometheus
install: install-prometheus
uninstall: uninstall-prometheus

install-prometheus:
	$(MKDIR_P) '$(prometheus_dir)'
	$(INSTALL_DATA) $(wildcard $(top)monitoring/prometheus/*.yml) '$(prometheus_dir)/'

uninstall-prometheus:
	rm -f $(foreach name,$(call names,monitoring/prometheus/*.yml),'$(prometheus_dir)/$(name).yml')

# Or else nearly every script fails, and none says why.
check-server:
	@'$(bindir)/psql' --no-psqlrc --quiet --dbname=postgres --set=ON_ERROR_STOP=1 --file=$(top)test/check_server.sql

$(DATA_built): $(addprefix $(top),$(call find,sql/install/*.sql))
	cat $^ >$@

# A stamp changes with its text, so that new flags or a removed file rebuild.
compile.stamp: text := $(CC) $(CFLAGS) $(CPPFLAGS)
link.stamp: text := $(OBJS) $(rocksdb_objects)
compile.stamp link.stamp: FORCE
	@echo '$(subst ',,$(text))' | cmp -s - $@ || echo '$(subst ',,$(text))' >$@

.PHONY: FORCE check-server install-rocksdb uninstall-rocksdb install-prometheus uninstall-prometheus

-include $(dependency_files)

endif

.PHONY: $(SCRATCH_GOALS) dist

# The archive for PGXN.  Its name and its files come from the last commit.
dist: release = streaming-$(shell git show HEAD:META.json | sed -n 's/^  "version": "\(.*\)",$$/\1/p')
dist: need-clone
	@git diff --quiet HEAD || echo 'warning: the archive leaves out changes that are not committed' >&2
	git archive --format=zip --prefix=$(release)/ --output=$(release).zip HEAD

.PHONY: need-clone
need-clone:
	@test -e .git || { echo '"make dist" needs a git clone, not an unpacked archive' >&2; exit 1; }

build:
	@test/build

test:
	@test/run

lint:
	@test/lint

demo:
	@test/server test/demo

shell:
	@test/server sh -c 'psql -Xqc "CREATE EXTENSION streaming" && exec psql'

bench:
	@test/bench/run $(BENCH_ARGS)

soak:
	@test/soak/run

sanitize:
	@test/sanitize

fuzz:
	@test/fuzz/run
