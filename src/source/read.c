/*
 * Reading the rows between two offsets, and measuring their event times.
 *
 * The order is fixed by the offsets alone: history, the rest of a chunk that
 * was split, whole chunks by id, and the start of a newly split one.  A batch
 * that removes rows goes through changes.c first.
 *
 * The event time is compiled and evaluated only here, in the worker, so that an
 * error in it fails nothing but the query.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/give_up.h"
#include "runtime/damage.h"
#include "runtime/status.h"
#include "source/changes.h"
#include "source/sieve.h"
#include "source/table_state.h"
#include "vector/bounds.h"
#include "vector/simd.h"

/* Times are summed without these low bits, which keeps a vector's sum within 64 bits. */
#define LOW_BITS 10
StaticAssertDecl(VECTOR_ROWS <= 1 << LOW_BITS, "the sum of a vector's times could overflow");

typedef struct Reading
{
	TableSource *source;
	ChunkReader *reader;
	RowConsumer *consumer; /* NULL to only measure */
	SourceStats stats;
	long double time_sum;
	Sieve *sieve;		  /* or NULL */
	Changes *changes;	  /* NULL unless the batch removes rows */
	bool is_alone;		  /* does this process read the whole batch, and so report its progress? */
	bool all_times_count; /* also those beyond max_future, and -infinity as the least */
} Reading;

static Reading
begin_reading(TableSource *source, ChunkReader *reader, RowConsumer *consumer)
{
	if (source->event_time == NULL && source->source.spec.event_time != NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(source->context);
		Expr *planned = expression_planner((Expr *) copyObjectImpl(source->source.spec.event_time));

		source->event_time = vector_expr_compile(planned, source->use_kernels);
		MemoryContextSwitchTo(outer);
	}
	return (Reading){source, reader, consumer, NO_SOURCE_STATS, 0};
}

/* The greatest event time that counts in a chunk; DT_NOEND if there is no bound. */
static Timestamp
latest_plausible_time(const SourceSpec *spec, TimestampTz written_at)
{
	const Interval *ahead = spec->max_future;
	Timestamp time = written_at;
	int64 span;

	if (ahead == NULL)
		return DT_NOEND;
	if (exprType((Node *) spec->event_time) == TIMESTAMPOID)
		time = DatumGetTimestamp(DirectFunctionCall1(timestamptz_timestamp, TimestampTzGetDatum(written_at)));
	if (pg_mul_s64_overflow((int64) ahead->month * DAYS_PER_MONTH + ahead->day, USECS_PER_DAY, &span) ||
		pg_add_s64_overflow(span, ahead->time, &span) || pg_add_s64_overflow(time, span, &time))
		return DT_NOEND;
	return time;
}

typedef struct TimeTotals
{
	int count;
	Timestamp least;
	Timestamp greatest;
	int64 high_sum;
	int64 low_sum;
} TimeTotals;

static inline void
add_time(TimeTotals *totals, Timestamp time)
{
	totals->count++;
	totals->least = Min(totals->least, time);
	totals->greatest = Max(totals->greatest, time);
	totals->high_sum += time >> LOW_BITS;
	totals->low_sum += time & ((1 << LOW_BITS) - 1);
}

SIMD_FUNCTION(uint64, sum_distances, (const Datum *times, int count, Timestamp from), (times, count, from))
{
	uint64 sum = 0;

	for (int i = 0; i < count; i++)
		sum += times[i];
	return sum - (uint64) from * count;
}

/* Most vectors have no time to leave out, and span less than the 142 years that this can sum. */
static bool
total_all_times(const Vector *times, int count, Timestamp bound, TimeTotals *totals)
{
	Bounds bounds;

	if (times->nulls != NULL || count == 0)
		return false;
	bounds = vector_bounds(times, count);
	if (bounds.least == DT_NOBEGIN || bounds.greatest == DT_NOEND || bounds.greatest > bound ||
		bounds_span(bounds) > PG_INT64_MAX >> (LOW_BITS + 1))
		return false;

	int64 high = bounds.least >> LOW_BITS;

	*totals = (TimeTotals){count, bounds.least, bounds.greatest, high * count,
						   (int64) sum_distances(times->values, count, bounds.least) + (bounds.least & ((1 << LOW_BITS) - 1)) * count};
	return true;
}

static void
measure_times(Reading *reading, const Rows *rows, TimestampTz written_at)
{
	Vector times = vector_expr_eval(reading->source->event_time, rows);
	Timestamp bound = reading->all_times_count ? DT_NOEND : latest_plausible_time(&reading->source->source.spec, written_at);
	SourceStats *stats = &reading->stats;
	TimeTotals totals = {.least = DT_NOEND, .greatest = DT_NOBEGIN};

	if (!total_all_times(&times, rows->count, bound, &totals))
	{
		for (int i = 0; i < rows->count; i++)
		{
			Timestamp time;

			if (vector_is_null(&times, i))
				continue;
			time = DatumGetTimestamp(times.values[i]);
			if (time > bound)
				stats->future_rows++;
			else if (!TIMESTAMP_NOT_FINITE(time))
				add_time(&totals, time);
			else if (reading->all_times_count)
				totals.least = Min(totals.least, time);
		}
	}

	stats->timed_rows += totals.count;
	stats->least_time = Min(stats->least_time, totals.least);
	stats->greatest_time = Max(stats->greatest_time, totals.greatest);
	reading->time_sum += (long double) totals.high_sum * (1 << LOW_BITS) + totals.low_sum;
}

static void
deliver_rows(void *arg, const Rows *rows, TimestampTz written_at)
{
	Reading *reading = arg;

	if (reading->source->event_time != NULL)
		measure_times(reading, rows, written_at);
	if (reading->consumer != NULL)
		rows_push(reading->consumer, rows);
}

static void
begin_sifting(Reading *reading)
{
	const Source *source = &reading->source->source;

	if (source->guard != NULL && (source->guard->skips || reading->consumer != NULL))
		reading->sieve = sieve_begin(&(SieveSpec){source, deliver_rows, reading, sizeof(Reading), reading->consumer != NULL});
}

static void
end_sifting(Reading *reading)
{
	if (reading->sieve != NULL)
		sieve_end(reading->sieve);
}

static void
pass_on(void *arg, const Rows *rows, TimestampTz written_at)
{
	Reading *reading = arg;

	if (reading->sieve != NULL)
		sieve_add(reading->sieve, rows, written_at);
	else
		deliver_rows(reading, rows, written_at);
}

/* Reads rows [first, end) of the scan's current chunk. */
static void
read_rows(Reading *reading, const ChunkScan *chunk, int first, int end)
{
	struct varlena *data;
	const Rows *rows;

	if (first >= end)
		return;
	data = chunk_scan_data(chunk);
	chunk_reader_leave_out(reading->reader, chunk->history_of != NULL || chunk->id < reading->source->entry.recent_from ? reading->source->entry.recent_ids : NULL);
	rows = chunk_read(reading->reader, VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data), first, end - first);
	reading->stats.rows += rows->count;
	if (reading->changes == NULL)
		pass_on(reading, rows, chunk->written_at);
	else if (chunk->history_of != NULL)
		changes_add_history(reading->changes, rows);
	else
		changes_add_logged(reading->changes, rows, data);
	if (data != chunk->data)
		pfree(data);
}

/* Scans from the chunk that holds a row of the history, counted from 0. */
ChunkScan
table_scan_history_from(const TableSource *source, int64 row)
{
	return chunk_scan_history(&source->entry, id_set_range(row + 1, ID_END), GetActiveSnapshot(), AccessShareLock);
}

/*
 * Of the history's rows in "batch", reads the chunks whose last such row is in "part".
 * The caller reports the rows that are missing.
 */
static void
read_history(Reading *reading, IdRange batch, IdRange part)
{
	ChunkScan scan;
	int64 row = part.first;

	if (row >= part.end)
		return;
	scan = table_scan_history_from(reading->source, row);
	while (row < part.end && chunk_scan_next(&scan))
	{
		int64 chunk_start = scan.id - scan.row_count;
		int64 first = Max(chunk_start, batch.first);
		int64 end = Min(scan.id, batch.end);

		if (chunk_start > row || end > part.end)
			break;
		read_rows(reading, &scan, (int) (first - chunk_start), (int) (end - chunk_start));
		if (reading->is_alone)
			status_history_read(end - first);
		row = end;
	}
	chunk_scan_end(&scan);
}

/* Reads the chunks with these ids, less what lies before "from" or after "to" in a split one. */
static void
read_log(Reading *reading, IdSet ids, const Position *from, const Position *to)
{
	ChunkScan scan;

	if (ids.count == 0)
		return;
	scan = chunk_scan_log(reading->source->table.change_log, ids, GetActiveSnapshot(), AccessShareLock);
	while (chunk_scan_next(&scan))
		read_rows(reading, &scan, scan.id == from->split_chunk ? from->split_rows : 0,
				  scan.id == to->split_chunk && to->split_rows > 0 ? to->split_rows : scan.row_count);
	chunk_scan_end(&scan);
}

static IdSet
split_ids(const Position *position)
{
	return id_set_range(position->split_chunk, position->split_chunk + (position->split_rows > 0));
}

/* What lies between two offsets. */
typedef struct Extent
{
	Position from;
	Position to;
	IdRange history; /* rows */
	IdSet resumed;
	IdSet whole;
	int64 rows;
} Extent;

static Extent
extent_between(SourceOffset start, SourceOffset end)
{
	Extent extent = {position_parse(start.position), position_parse(end.position), .rows = end.rows - start.rows};

	extent.history = (IdRange){extent.from.history_rows, extent.to.history_rows};
	extent.resumed = split_ids(&extent.from);
	extent.whole = id_set_subtract(extent.to.chunks, id_set_union(extent.from.chunks, extent.resumed));
	return extent;
}

/* The log of a source that retracts is never split. */
static void
read_changes(Reading *reading, const Extent *extent)
{
	const SourceEntry *entry = &reading->source->entry;
	bool has_history = extent->history.first < extent->history.end;
	bool lacks_recent = has_history || !id_set_is_subset(id_set_range(0, entry->recent_from), extent->from.chunks);

	reading->changes = changes_begin(&(ChangesSpec){reading->source, lacks_recent ? entry->recent_ids : NULL, has_history, pass_on, reading});
	read_log(reading, extent->whole, &extent->from, &extent->to);
	read_history(reading, extent->history, extent->history);
	changes_end(reading->changes);
}

/* The log is cut as if its chunks were of one size. */
static void
read_inserts(Reading *reading, const Extent *extent, SourcePart part)
{
	IdRange history = extent->history;
	int64 history_rows = history.end - history.first;
	double log_rows = (double) (extent->rows - history_rows);
	int64 first = extent->rows * part.first / part.count;
	int64 end = extent->rows * part.end / part.count;

	read_history(reading, history, (IdRange){history.first + first, history.first + Min(end, history_rows)});
	if (end <= Max(first, history_rows))
		return;
	if (first <= history_rows)
		read_log(reading, extent->resumed, &extent->from, &extent->to);
	read_log(reading, id_set_slice(extent->whole, (double) Max(first - history_rows, 0) / log_rows, (double) (end - history_rows) / log_rows),
			 &extent->from, &extent->to);
	if (end == extent->rows)
		read_log(reading, id_set_subtract(split_ids(&extent->to), extent->resumed), &extent->from, &extent->to);
}

static SourceStats
read_extent(TableSource *source, Extent extent, SourcePart part, RowConsumer *consumer, bool is_alone)
{
	bool retracts = source->source.spec.retracts;
	Reading reading;

	if (source->reader == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(source->context);

		source->reader = chunk_reader_create(source->columns, source->entry.ncolumns, source->width);
		if (retracts)
			chunk_reader_make_canonical(source->reader);
		MemoryContextSwitchTo(outer);
	}
	reading = begin_reading(source, source->reader, consumer);
	reading.is_alone = is_alone;
	begin_sifting(&reading);
	if (retracts && part.count == 1 && changes_have_removal(source, extent.whole))
		read_changes(&reading, &extent);
	else
		read_inserts(&reading, &extent, part);
	end_sifting(&reading);

	if (reading.stats.timed_rows > 0)
	{
		long double mean = reading.time_sum / reading.stats.timed_rows;

		reading.stats.mean_time = (Timestamp) (mean + (mean < 0 ? -0.5L : 0.5L));
	}
	return reading.stats;
}

static void
check_row_count(const Source *source, SourceOffset start, SourceOffset end, int64 rows)
{
	if (rows != end.rows - start.rows)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("captured rows of table \"%s\" do not match the offset log", get_rel_name(source->spec.relid)),
				 errdetail("Found " INT64_FORMAT " rows between \"%s\" and \"%s\", but expected " INT64_FORMAT ".",
						   rows, start.position, end.position, end.rows - start.rows),
				 errhint_damage()));
}

void
table_read(Source *self, SourceOffset start, SourceOffset end, RowConsumer *consumer, SourceStats *stats)
{
	TableSource *source = (TableSource *) self;

	give_up_check(source->entry.query);
	*stats = read_extent(source, extent_between(start, end), (SourcePart){0, 1, 1}, consumer, true);
	check_row_count(self, start, end, stats->rows);
}

/* A removal must meet the row that it removes. */
bool
table_can_split(Source *self, SourceOffset start, SourceOffset end)
{
	return !self->spec.retracts || !changes_have_removal((TableSource *) self, extent_between(start, end).whole);
}

void
table_read_part(Source *self, SourceOffset start, SourceOffset end, SourcePart part, RowConsumer *consumer, SourceStats *stats)
{
	*stats = read_extent((TableSource *) self, extent_between(start, end), part, consumer, false);
}

void
table_end_parts(Source *self, SourceOffset start, SourceOffset end, int64 rows)
{
	IdRange history = extent_between(start, end).history;

	give_up_check(((TableSource *) self)->entry.query);
	check_row_count(self, start, end, rows);
	status_history_read(history.end - history.first);
}

static ChunkReader *
create_time_reader(TableSource *source)
{
	MemoryContext outer = MemoryContextSwitchTo(source->context);
	ChunkColumn *columns = palloc(source->entry.ncolumns * sizeof(ChunkColumn));
	Bitmapset *needed = NULL;
	ChunkReader *reader;
	int count = 0;

	pull_varattnos((Node *) source->source.spec.event_time, 1, &needed);
	for (int i = 0; i < source->entry.ncolumns; i++)
		if (bms_is_member(source->columns[i].position + 1 - FirstLowInvalidHeapAttributeNumber, needed))
			columns[count++] = source->columns[i];
	reader = chunk_reader_create(columns, count, source->width);
	MemoryContextSwitchTo(outer);
	return reader;
}

Timestamp
table_least_time(TableSource *source, const ChunkScan *chunk, int first_row)
{
	if (source->time_reader == NULL)
		source->time_reader = create_time_reader(source);

	Reading reading = begin_reading(source, source->time_reader, NULL);

	/* Another source could take the watermark past times beyond max_future, and any watermark is past -infinity. */
	reading.all_times_count = true;
	begin_sifting(&reading);
	read_rows(&reading, chunk, first_row, chunk->row_count);
	end_sifting(&reading);
	return reading.stats.least_time;
}
