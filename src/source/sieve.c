/*
 * Finding the source rows that raise a data error, or that come too late.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "reject/blame.h"
#include "runtime/attempt.h"
#include "runtime/skipped.h"
#include "source/sieve.h"
#include "vector/row_stash.h"

/* An error costs more than a clean try, so a block is cut into more parts than two. */
#define PARTS 4

/* Smaller vectors are gathered, to share a subtransaction. */
#define LEAST_ROWS_ALONE 128

/* Where a try is dear, a block grows to this part of the clean rows before it. */
#define BLOCK_SHARE 16
#define MAX_BLOCK_ROWS ((int64) 256 * VECTOR_ROWS)
#define MAX_BLOCK_BYTES ((Size) 8 * 1024 * 1024)

/* Rows of a block, up to "end", that were written at one time. */
typedef struct Stretch
{
	int64 end;
	TimestampTz written_at;
} Stretch;

struct Sieve
{
	SieveSpec spec;
	RowGuard *guard;
	Trial *trial; /* or NULL */
	MemoryContext memory;
	MemoryContext try_memory;
	void *saved_reading;
	int64 clean_rows; /* since the last that was set aside */
	int64 most_rows;  /* whose output can be held */

	/* The block: one vector that is not copied, or else what is gathered. */
	const Rows *borrowed;
	RowStash *gathered;
	Stretch *stretches;
	int nstretches;
	int stretch_room;
	Rows slice;
	Bitmapset *blamed; /* the rows of the last release that are already set aside */
	Bitmapset *failed; /* those of them that were not just late */
};

typedef enum Purpose
{
	TRY_TO_KEEP,
	TRY_FOR_LATENESS,
	TRY_AS_PROBE
} Purpose;

typedef struct Try
{
	Sieve *sieve;
	int64 first;
	int64 end;
	Purpose purpose;
	bool gave_up;
} Try;

static const Rows *
block_rows(Sieve *sieve, int64 first, int64 end)
{
	if (sieve->borrowed != NULL)
		return rows_slice(sieve->borrowed, (int) first, (int) (end - first), &sieve->slice);
	return row_stash_read(sieve->gathered, first, end);
}

static const Stretch *
stretch_of(const Sieve *sieve, int64 row)
{
	int low = 0;
	int high = sieve->nstretches - 1;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (sieve->stretches[middle].end <= row)
			low = middle + 1;
		else
			high = middle;
	}
	return &sieve->stretches[low];
}

static void
deliver_range(void *arg)
{
	Try *try = arg;
	Sieve *sieve = try->sieve;
	const Stretch *stretch = stretch_of(sieve, try->first);

	for (int64 row = try->first; row < try->end;)
	{
		const Rows *rows = block_rows(sieve, row, Min(try->end, stretch->end));

		row += rows->count;
		sieve->spec.deliver(sieve->spec.reading, rows, stretch->written_at);
		stretch += row == stretch->end;
	}
	try->gave_up = sieve->trial != NULL && !sieve->trial->complete(sieve->trial, try->purpose == TRY_TO_KEEP);
}

/* Returns the error, which lasts until the next try. */
static ErrorData *
run_try(Try *try)
{
	Sieve *sieve = try->sieve;
	bool keeps = try->purpose == TRY_TO_KEEP;
	ErrorData *error = NULL;

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(sieve->try_memory);
	memcpy(sieve->saved_reading, sieve->spec.reading, sieve->spec.size);
	if (sieve->trial != NULL)
		sieve->trial->begin(sieve->trial, sieve->borrowed != NULL, try->end - try->first > 1);

	MemoryContext caller = MemoryContextSwitchTo(sieve->try_memory);

	if (keeps && !sieve->guard->skips)
		deliver_range(try);
	else
		error = attempt_subtransaction(deliver_range, try, keeps ? ATTEMPT_KEEP : ATTEMPT_UNDO);
	if (keeps && error == NULL && !try->gave_up && sieve->trial != NULL)
		error = sieve->trial->check(sieve->trial);
	MemoryContextSwitchTo(caller);

	/* PostgreSQL may be unable to plan a probe's SELECT, which then tells nothing. */
	if (error != NULL && try->purpose == TRY_AS_PROBE && (error->sqlerrcode == ERRCODE_INTERNAL_ERROR || error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED))
		return NULL;
	if (error != NULL && !is_data_error(error))
		ReThrowError(error);
	return error;
}

static void
undo_try(Sieve *sieve)
{
	memcpy(sieve->spec.reading, sieve->saved_reading, sieve->spec.size);
	if (sieve->trial != NULL)
		sieve->trial->discard(sieve->trial);
}

static void
set_aside(Sieve *sieve, int64 row, const ErrorData *error)
{
	if (sieve->spec.pushes || sieve->guard->only_looks)
		sieve->guard->set_aside(sieve->guard, sieve->spec.source, block_rows(sieve, row, row + 1), error);
}

static int64
part_size(int64 first, int64 end)
{
	return (end - first + PARTS - 1) / PARTS;
}

/* Some of these rows are late. */
static void
find_late_rows(Sieve *sieve, int64 first, int64 end)
{
	int64 size = part_size(first, end);

	if (end - first == 1)
	{
		if (!bms_is_member((int) first, sieve->blamed))
			set_aside(sieve, first, NULL);
		return;
	}
	for (; first < end; first += size)
	{
		Try try = {sieve, first, Min(first + size, end), TRY_FOR_LATENESS};
		bool late = run_try(&try) == NULL && sieve->trial->holds_late_rows(sieve->trial);

		undo_try(sieve);
		if (late)
			find_late_rows(sieve, try.first, try.end);
	}
}

/* Does the row meet the same error again, in an expression that reads only static tables? */
static bool
comes_from_table(Sieve *sieve, int64 row, const ErrorData *error)
{
	if (sieve->trial == NULL || !sieve->trial->begin_probe(sieve->trial))
		return false;

	Try try = {sieve, row, row + 1, TRY_AS_PROBE};
	MemoryContext error_memory = sieve->try_memory;

	sieve->try_memory = AllocSetContextCreate(error_memory, "streaming probe", ALLOCSET_SMALL_SIZES);

	const ErrorData *other = run_try(&try);

	undo_try(sieve);
	sieve->try_memory = error_memory;
	return sieve->trial->end_probe(sieve->trial) && other != NULL && strcmp(other->message, error->message) == 0;
}

static void
blame_row(Sieve *sieve, int64 row, ErrorData *error)
{
	if (comes_from_table(sieve, row, error))
		ReThrowError(error);
	sieve->clean_rows = 0;
	set_aside(sieve, row, error);
}

/* The output of some of these rows failed after its release. */
static void
find_blamed_rows(Sieve *sieve, int64 first, int64 end)
{
	int64 size = part_size(first, end);

	for (; first < end; first += size)
	{
		Try try = {sieve, first, Min(first + size, end), TRY_FOR_LATENESS};
		bool is_single = try.end - try.first == 1;
		const ErrorData *error = run_try(&try) == NULL ? sieve->trial->find_blame(sieve->trial, is_single) : NULL;

		undo_try(sieve);
		if (error != NULL && is_single)
		{
			sieve->blamed = bms_add_member(sieve->blamed, (int) first);
			if (error->sqlerrcode != BLAME_LATE)
				sieve->failed = bms_add_member(sieve->failed, (int) first);
			set_aside(sieve, first, error->sqlerrcode == BLAME_LATE ? NULL : error);
		}
		else if (error != NULL)
			find_blamed_rows(sieve, try.first, try.end);
	}
}

/* Adds the times of the try's other rows to the reading. */
static void
measure_around_failed_rows(Sieve *sieve, const Try *try)
{
	for (int64 first = try->first; first < try->end;)
	{
		int failed = bms_next_member(sieve->failed, (int) first - 1);
		Try part = {sieve, first, failed >= 0 ? failed : try->end, TRY_FOR_LATENESS};

		if (part.end > first)
		{
			(void) run_try(&part);
			sieve->trial->discard(sieve->trial);
		}
		first = part.end + 1;
	}
}

/* A row that has failed must not move the watermark. */
static void
settle_blames(Sieve *sieve, const Try *try)
{
	void *reading_before = memcpy(palloc(sieve->spec.size), sieve->saved_reading, sieve->spec.size);

	find_blamed_rows(sieve, try->first, try->end);
	sieve->trial->end_blames(sieve->trial);
	if (sieve->failed != NULL)
	{
		memcpy(sieve->spec.reading, reading_before, sieve->spec.size);
		measure_around_failed_rows(sieve, try);
	}
	bms_free(sieve->failed);
	sieve->failed = NULL;
	pfree(reading_before);
}

static void
keep_try(Sieve *sieve, const Try *try)
{
	bool any_late = false;

	sieve->clean_rows += try->end - try->first;
	if (sieve->guard->only_looks)
		undo_try(sieve);
	else if (sieve->trial != NULL)
		any_late = sieve->trial->release(sieve->trial);
	if (sieve->trial != NULL && sieve->trial->has_blames)
		settle_blames(sieve, try);
	if (any_late)
		find_late_rows(sieve, try->first, try->end);
	bms_free(sieve->blamed);
	sieve->blamed = NULL;
}

static void
sift(Sieve *sieve, int64 first, int64 end)
{
	int64 size = part_size(first, end);

	if (sieve->guard->satisfied)
		return;
	if (end - first <= sieve->most_rows)
	{
		Try try = {sieve, first, end, TRY_TO_KEEP};
		ErrorData *error = run_try(&try);

		if (error == NULL && !try.gave_up)
		{
			keep_try(sieve, &try);
			return;
		}
		undo_try(sieve);
		if (error == NULL)
			sieve->most_rows = size;
		else if (end - first == 1)
		{
			blame_row(sieve, first, error);
			return;
		}
	}
	for (; first < end; first += size)
		sift(sieve, first, Min(first + size, end));
}

static void
add_stretch(Sieve *sieve, int64 end, TimestampTz written_at)
{
	if (sieve->nstretches > 0 && sieve->stretches[sieve->nstretches - 1].written_at == written_at)
		sieve->nstretches--;
	if (sieve->nstretches == sieve->stretch_room)
	{
		sieve->stretch_room *= 2;
		sieve->stretches = repalloc(sieve->stretches, sieve->stretch_room * sizeof(Stretch));
	}
	sieve->stretches[sieve->nstretches++] = (Stretch){end, written_at};
}

static void
sift_block(Sieve *sieve)
{
	if (sieve->nstretches == 0)
		return;
	sift(sieve, 0, sieve->stretches[sieve->nstretches - 1].end);
	row_stash_reset(sieve->gathered);
	sieve->borrowed = NULL;
	sieve->nstretches = 0;
}

void
sieve_add(Sieve *sieve, const Rows *rows, TimestampTz written_at)
{
	bool gathers = sieve->trial != NULL && sieve->trial->starts_slowly;
	int64 block_size = gathers ? Min(sieve->clean_rows / BLOCK_SHARE, MAX_BLOCK_ROWS) : 0;

	/* A stash holds no weights. */
	if (rows->weights != NULL || (rows->count >= LEAST_ROWS_ALONE && block_size <= rows->count))
	{
		sift_block(sieve);
		sieve->borrowed = rows;
		add_stretch(sieve, rows->count, written_at);
		sift_block(sieve);
		return;
	}
	if (!row_stash_fits(sieve->gathered, rows))
		sift_block(sieve);
	row_stash_add(sieve->gathered, rows);
	add_stretch(sieve, row_stash_count(sieve->gathered), written_at);
	if (row_stash_count(sieve->gathered) >= Max(block_size, VECTOR_ROWS) || row_stash_bytes(sieve->gathered) >= MAX_BLOCK_BYTES)
		sift_block(sieve);
}

Sieve *
sieve_begin(const SieveSpec *spec)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "streaming sieve", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Relation table = table_open(spec->source->spec.relid, AccessShareLock);
	TupleDesc columns = CreateTupleDescCopy(RelationGetDescr(table));
	Sieve *sieve = palloc(sizeof(Sieve));

	table_close(table, NoLock);
	*sieve = (Sieve){
		.spec = *spec,
		.guard = spec->source->guard,
		.trial = spec->pushes ? spec->source->guard->trial : NULL,
		.memory = memory,
		.saved_reading = palloc(spec->size),
		.clean_rows = MAX_BLOCK_ROWS * BLOCK_SHARE,
		.most_rows = PG_INT64_MAX,
		.gathered = row_stash_create(columns),
		.stretches = palloc(sizeof(Stretch)),
		.stretch_room = 1,
		.slice.columns = palloc(columns->natts * sizeof(Vector)),
	};
	sieve->try_memory = AllocSetContextCreate(memory, "streaming try", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(caller);
	return sieve;
}

void
sieve_end(Sieve *sieve)
{
	sift_block(sieve);
	MemoryContextDelete(sieve->memory);
}
