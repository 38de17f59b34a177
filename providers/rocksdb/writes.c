/*
 * Writing, within the memory that the memtables of all stores may take.
 *
 * The C API has no manager of write buffers, and a stall inside RocksDB cannot
 * be interrupted.  So we start the flushes, and wait where a cancel is heard.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/wait_event.h"

#include "store.h"

/*
 * Reads try each file of level 0 whose range has their key, so writes wait when compaction is this far
 * behind.  The cache writes entries in order, and fills a dozen or more files that do not overlap.
 */
static const int max_level0_files[FAMILY_COUNT] = {[ENTRIES] = 72, [EXPIRIES] = 24};

static void
apply_batch(ProviderStore *store)
{
	rocksdb_writeoptions_t *options;
	char *error = NULL;
	size_t size;

	enter_rocksdb();
	options = rocksdb_writeoptions_create();
	rocksdb_writeoptions_disable_WAL(options, true);
	rocksdb_write(store->db, options, store->batch, &error);
	rocksdb_writeoptions_destroy(options);

	/* A batch never gives memory back. */
	rocksdb_writebatch_data(store->batch, &size);
	if (size > CHUNK_BYTES / 4)
	{
		rocksdb_writebatch_destroy(store->batch);
		store->batch = rocksdb_writebatch_create();
	}
	else
		rocksdb_writebatch_clear(store->batch);
	leave_rocksdb();

	database_check(store, error);
	store->work.bytes_written += size;
}

/* Waits a moment for the store's background work, unless that has failed. */
static void
wait_for_background(ProviderStore *store)
{
	int64 errors;

	enter_rocksdb();
	errors = database_property(store, ENTRIES, "rocksdb.background-errors");
	leave_rocksdb();
	if (errors > 0)
	{
		/* A write reports the cause, but for a compaction that found the disk full. */
		apply_batch(store);
		database_fail(store, psprintf("A flush or a compaction failed: %s", strerror(ENOSPC)));
	}

	/* The latch is left for its owner to see. */
	(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 1, PG_WAIT_EXTENSION);
	CHECK_FOR_INTERRUPTS();
}

void
measure_memtables(ProviderStore *store)
{
	enter_rocksdb();
	for (FamilyId id = 0; id < FAMILY_COUNT; id++)
	{
		Family *family = &store->families[id];

		family->active_bytes = database_property(store, id, "rocksdb.cur-size-active-mem-table");
		family->frozen_bytes = database_property(store, id, "rocksdb.cur-size-all-mem-tables") - family->active_bytes;
		family->unflushed = database_property(store, id, "rocksdb.num-entries-active-mem-table") > 0;
	}
	leave_rocksdb();
}

static bool
is_flushing(const ProviderStore *store)
{
	return store->families[ENTRIES].frozen_bytes > 0 || store->families[EXPIRIES].frozen_bytes > 0;
}

static int64
count_level0_files(ProviderStore *store, FamilyId family)
{
	int64 files;

	enter_rocksdb();
	files = database_property(store, family, "rocksdb.num-files-at-level0");
	leave_rocksdb();
	return files;
}

static void
start_flush(ProviderStore *store, FamilyId family)
{
	instr_time start = time_now();
	rocksdb_flushoptions_t *options;
	char *error = NULL;

	if (!store->families[family].unflushed)
		return;
	while (count_level0_files(store, family) >= max_level0_files[family])
		wait_for_background(store);
	add_time_since(&store->work.stall_time, start);

	enter_rocksdb();
	options = rocksdb_flushoptions_create();
	rocksdb_flushoptions_set_wait(options, false);
	rocksdb_flush_cf(store->db, options, store->families[family].handle, &error);
	rocksdb_flushoptions_destroy(options);
	leave_rocksdb();

	database_check(store, error);
	measure_memtables(store);
}

void
flush_store(ProviderStore *store)
{
	for (FamilyId family = 0; family < FAMILY_COUNT; family++)
		start_flush(store, family);
	while (is_flushing(store))
	{
		wait_for_background(store);
		measure_memtables(store);
	}
}

/* The memtables of all stores. */
typedef struct Memtables
{
	int64 active_bytes; /* of those that a flush would shrink */
	int64 total_bytes;
	ProviderStore *fullest;
	FamilyId fullest_family;
	ProviderStore *flushing; /* any that is */
} Memtables;

static Memtables
survey_memtables(void)
{
	Memtables all = {0};
	int64 most = 0;
	dlist_iter iter;

	dlist_foreach(iter, &open_stores)
	{
		ProviderStore *store = dlist_container(ProviderStore, node, iter.cur);

		if (is_flushing(store))
			measure_memtables(store);
		if (is_flushing(store))
			all.flushing = store;
		for (FamilyId id = 0; id < FAMILY_COUNT; id++)
		{
			const Family *family = &store->families[id];

			all.total_bytes += family->active_bytes + family->frozen_bytes;
			if (!family->unflushed)
				continue;
			all.active_bytes += family->active_bytes;
			if (family->active_bytes > most)
			{
				most = family->active_bytes;
				all.fullest = store;
				all.fullest_family = id;
			}
		}
	}
	return all;
}

/* Half of the budget fills while the other half is flushed. */
static void
keep_within_budget(ProviderStore *writer)
{
	for (;;)
	{
		Memtables all = survey_memtables();

		if (all.fullest != NULL && all.active_bytes > memtable_budget / 2)
			start_flush(all.fullest, all.fullest_family);
		else if (all.flushing != NULL && all.total_bytes > memtable_budget)
		{
			instr_time start = time_now();

			wait_for_background(all.flushing);
			add_time_since(&writer->work.stall_time, start);
		}
		else
			return;
	}
}

void
write_batch(ProviderStore *store)
{
	if (rocksdb_writebatch_count(store->batch) == 0)
		return;
	apply_batch(store);
	measure_memtables(store);
	keep_within_budget(store);
	CHECK_FOR_INTERRUPTS();
}

void
write_batch_if_full(ProviderStore *store)
{
	size_t size;

	rocksdb_writebatch_data(store->batch, &size);
	if (size >= CHUNK_BYTES)
		write_batch(store);
}
