/*
 * The rocksdb provider: a working copy of each store in a RocksDB database of
 * its own.  docs/design/rocksdb.md gives the design.
 */
#ifndef STREAMING_ROCKSDB_STORE_H
#define STREAMING_ROCKSDB_STORE_H

#include <rocksdb/c.h>

#include "lib/ilist.h"
#include "portability/instr_time.h"

#include "format.h"
#include "process.h"

/* A write, or a visit of a scan, ends once it has this much. */
#define CHUNK_BYTES (256 * 1024)

typedef enum FamilyId
{
	ENTRIES,
	EXPIRIES,
	FAMILY_COUNT
} FamilyId;

/* A column family. */
typedef struct Family
{
	rocksdb_column_family_handle_t *handle;
	bool unflushed;		/* its active memtable has entries */
	int64 active_bytes; /* of that memtable, when last measured */
	int64 frozen_bytes; /* of those that are being flushed */
	int64 crawled;		/* dead entries that iterators have passed since the last cure */
} Family;

/* Since the last report of metrics. */
typedef struct Work
{
	int64 gets;
	int64 puts;
	int64 bytes_read;
	int64 bytes_iterated;
	int64 bytes_written;
	instr_time get_time;
	instr_time put_time;
	instr_time stall_time;
	instr_time flush_time;
	instr_time checkpoint_time;
} Work;

/* Counted for the whole process. */
typedef struct SharedWork
{
	int64 cache_hits;
	int64 cache_misses;
	int64 compaction_ms;
	int64 compaction_bytes_read;
	int64 compaction_bytes_written;
	int64 flush_bytes_written;
} SharedWork;

struct ProviderStore
{
	dlist_node node; /* in open_stores */
	MemoryContextCallback on_delete;
	bool closed;
	bool ordered;
	MemoryContext results; /* what the last call handed out */

	char *directory;
	char working_directory[MAXPGPATH];
	char last_saved[MAXPGPATH]; /* empty if there is none */

	/* NULL until something is written. */
	rocksdb_t *db;
	Family families[FAMILY_COUNT];
	int files; /* how many it may hold open */
	rocksdb_writebatch_t *batch;
	rocksdb_readoptions_t *lookup_options;

	/* Exists only during a call, or after its error. */
	rocksdb_iterator_t *iterator;
	rocksdb_readoptions_t *iterator_options;
	FamilyId iterated;
	uint64 dead_before; /* the process's count of dead entries passed */
	StoredKey upper_bound;

	StoredKey scan_from;

	/* No key of the expiry index is below the floor, so nothing passes the tombstones there. */
	int64 expiring;
	StoredKey floor;
	bool floor_exists; /* it is known to be in the index */

	Work work;
	SharedWork reported;
	instr_time load_time;
	uint64 file_generation; /* changes with each flush and compaction */
	int64 file_bytes;
};

extern dlist_head open_stores;

static inline instr_time
time_now(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return now;
}

static inline void
add_time_since(instr_time *total, instr_time start)
{
	instr_time now = time_now();

	INSTR_TIME_ACCUM_DIFF(*total, now, start);
}

/* options.c: what the stores of a process share, and each one's part of it. */
extern rocksdb_cache_t *block_cache;
extern rocksdb_options_t *shared_options;
extern int64 memtable_budget;
extern void options_prepare(int64 memory_bytes);
extern int options_file_share(void);
extern rocksdb_options_t *options_create(const ProviderStore *store, FamilyId family, char **error);

/* database.c */
extern char *database_open(ProviderStore *store, bool create);
extern void database_create(ProviderStore *store);
extern void database_close(ProviderStore *store);
extern bool is_lack_of_resources(const char *message);
extern void database_fail(ProviderStore *store, const char *message) __attribute__((noreturn));
extern void database_check(ProviderStore *store, char *error);
extern int64 database_property(const ProviderStore *store, FamilyId family, const char *name);

/* writes.c */
extern void write_batch(ProviderStore *store);
extern void write_batch_if_full(ProviderStore *store);
extern void flush_store(ProviderStore *store);
extern void measure_memtables(ProviderStore *store);

/* iterator.c */
typedef enum IteratorKind
{
	ITERATE_ALL,   /* passes once, so it leaves the block cache alone */
	ITERATE_FRONT, /* returns to the same blocks */
	ITERATE_PREFIX /* stays within the key it seeks, and below store->upper_bound */
} IteratorKind;

extern void iterator_begin(ProviderStore *store, FamilyId family, IteratorKind kind);
extern void iterator_seek(ProviderStore *store, const StoredKey *key);
extern void iterator_next(ProviderStore *store);
extern bool iterator_read(ProviderStore *store, ProviderBytes *key, ProviderBytes *value);
extern void iterator_note_range(ProviderStore *store, const StoredKey *from, const StoredKey *to);
extern void iterator_end(ProviderStore *store);

/* entries.c */
extern const char *keep_bytes(ProviderStore *store, const char *data, size_t length);
extern ProviderEntries make_entries(ProviderStore *store, int capacity);
extern void decode_entry_key(ProviderEntries *entries, int i, const char *stored_key);
extern void fetch_values(ProviderStore *store, const char **stored_keys, const size_t *lengths, ProviderEntries *entries);
extern void store_get(ProviderStore *store, ProviderEntries *entries);
extern void store_put(ProviderStore *store, const ProviderEntries *entries, const int64 *old_expiries);
extern void store_remove(ProviderStore *store, const ProviderEntries *entries);
extern void store_prefix_scan(ProviderStore *store, int count, const ProviderBytes *keys, const int64 *low, const int64 *high,
							  ProviderRangeVisitor visitor, void *arg);
extern bool store_scan(ProviderStore *store, bool restart, int limit, ProviderVisitor visitor, void *arg);

/* expiry.c */
extern void expiry_start(ProviderStore *store, int64 expiring, int64 floor);
extern void expiry_change(ProviderStore *store, const StoredKey *key, int64 old_expiry, int64 new_expiry);
extern void store_expire(ProviderStore *store, int64 time, bool with_values, ProviderVisitor visitor, void *arg);
extern int64 store_least_expiry(ProviderStore *store);

/* saved.c */
extern void saved_resume(ProviderStore *store, const ProviderRequest *request, StateMark *mark, int64 *entries);
extern void saved_discard_all(ProviderStore *store);
extern void store_commit(ProviderStore *store, StateMark mark, int64 entries);
extern void remove_tree(const char *path);

/* metrics.c */
#define METRIC_COUNT 24
extern const StateMetric store_metrics[METRIC_COUNT];
extern uint64 thread_counter(int counter);
extern void metrics_start(ProviderStore *store);
extern void store_get_metrics(ProviderStore *store, ProviderMetrics *metrics);

#endif
