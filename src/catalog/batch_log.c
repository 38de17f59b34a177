/*
 * The offset log, the commit log, and watermarks that were set by hand.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/batch_log.h"
#include "catalog/log_checksum.h"
#include "catalog/rollup.h"
#include "catalog/row.h"
#include "runtime/damage.h"
#include "runtime/stored_format.h"

#define OFFSETS "batch_offsets"
#define COMMITS "batch_commits"
#define REQUESTS "watermark_requests"

#define LOG_FORMAT 1
#define BATCH_ID_ATTNUM 2

/* How far below its last row a scan first looks for the start. */
#define LOG_SPAN 256
#define REQUEST_SPAN 2

enum
{
	OFFSET_QUERY,
	OFFSET_BATCH_ID,
	OFFSET_FORMAT,
	OFFSET_TIMESTAMP,
	OFFSET_WATERMARK,
	OFFSET_POSITIONS,
	OFFSET_ROWS,
	OFFSET_CHECKSUM,
	OFFSET_COLUMNS
};

enum
{
	COMMIT_QUERY,
	COMMIT_BATCH_ID,
	COMMIT_FORMAT,
	COMMIT_NEXT_WATERMARK,
	COMMIT_EVICTION_DUE,
	COMMIT_GREATEST_TIMES,
	COMMIT_TOTAL_INPUT_ROWS,
	COMMIT_TOTAL_LATE_ROWS,
	COMMIT_TOTAL_SKIPPED_ROWS,
	COMMIT_HAS_COMPANIONS,
	COMMIT_RUN_ID,
	COMMIT_STARTED_AT,
	COMMIT_INPUT_SECONDS,
	COMMIT_PHASE_MS,
	COMMIT_INPUT_ROWS,
	COMMIT_OUTPUT_ROWS,
	COMMIT_SKIPPED_ROWS,
	COMMIT_EVENT_TIMES,
	COMMIT_SOURCE_ROWS,
	COMMIT_LATEST_ROWS,
	COMMIT_FUTURE_ROWS,
	COMMIT_SOURCE_WATERMARKS,
	COMMIT_OPERATOR_NAMES,
	COMMIT_OPERATOR_COUNTS,
	COMMIT_OPERATOR_MS,
	COMMIT_METRIC_OPERATORS,
	COMMIT_METRIC_NAMES,
	COMMIT_METRIC_VALUES,
	COMMIT_STEPS_HASH,
	COMMIT_STEP_FIGURES,
	COMMIT_PROCESSES,
	COMMIT_CHECKSUM,
	COMMIT_COLUMNS
};

enum
{
	REQUEST_QUERY,
	REQUEST_NUMBER,
	REQUEST_WATERMARK,
	REQUEST_POSITIONS,
	REQUEST_ROWS,
	REQUEST_CHECKSUM,
	REQUEST_COLUMNS
};

Offsets
offsets_create(int count)
{
	return (Offsets){count, palloc0(sizeof(char *) * count), palloc0(sizeof(int64) * count)};
}

Offsets
offsets_copy(const Offsets *offsets)
{
	Offsets copy = offsets_create(offsets->count);

	for (int i = 0; i < offsets->count; i++)
	{
		copy.positions[i] = pstrdup(offsets->positions[i]);
		copy.rows[i] = offsets->rows[i];
	}
	return copy;
}

static Offsets
offsets_from_arrays(Datum positions, Datum rows, int count)
{
	return (Offsets){count, array_get_strings(positions, count), array_get_words(rows, count)};
}

static Datum
array_of_positions(const Offsets *offsets)
{
	return array_of_strings((const char *const *) offsets->positions, offsets->count);
}

void
offset_log_append(int32 query, const OffsetEntry *entry)
{
	Datum values[OFFSET_COLUMNS] = {
		[OFFSET_QUERY] = Int32GetDatum(query),
		[OFFSET_BATCH_ID] = Int64GetDatum(entry->batch_id),
		[OFFSET_FORMAT] = Int32GetDatum(LOG_FORMAT),
		[OFFSET_TIMESTAMP] = TimestampTzGetDatum(entry->timestamp),
		[OFFSET_WATERMARK] = TimestampGetDatum(entry->watermark),
		[OFFSET_POSITIONS] = array_of_positions(&entry->end),
		[OFFSET_ROWS] = array_of_words(entry->end.rows, entry->end.count, INT8OID),
		[OFFSET_CHECKSUM] = Int32GetDatum(offset_entry_checksum(entry))};

	row_insert(OFFSETS, values, NULL);
}

void
commit_log_append(int32 query, const CommitEntry *entry, const BatchProgress *progress)
{
	int nsources = progress->nsources;
	int noperators = progress->noperators;
	Datum values[COMMIT_COLUMNS] = {
		[COMMIT_QUERY] = Int32GetDatum(query),
		[COMMIT_BATCH_ID] = Int64GetDatum(entry->batch_id),
		[COMMIT_FORMAT] = Int32GetDatum(LOG_FORMAT),
		[COMMIT_NEXT_WATERMARK] = TimestampGetDatum(entry->next_watermark),
		[COMMIT_EVICTION_DUE] = BoolGetDatum(entry->eviction_due),
		[COMMIT_GREATEST_TIMES] = array_of_words(entry->greatest_times, nsources, TIMESTAMPOID),
		[COMMIT_TOTAL_INPUT_ROWS] = Int64GetDatum(entry->total_input_rows),
		[COMMIT_TOTAL_LATE_ROWS] = Int64GetDatum(entry->total_late_rows),
		[COMMIT_TOTAL_SKIPPED_ROWS] = Int64GetDatum(entry->total_skipped_rows),
		[COMMIT_HAS_COMPANIONS] = BoolGetDatum(entry->has_companions),
		[COMMIT_RUN_ID] = UUIDPGetDatum(&progress->run_id),
		[COMMIT_STARTED_AT] = TimestampTzGetDatum(progress->started_at),
		[COMMIT_INPUT_SECONDS] = Float8GetDatum(progress->input_seconds),
		[COMMIT_PHASE_MS] = array_of_words(progress->phase_ms, BATCH_PHASES, FLOAT8OID),
		[COMMIT_INPUT_ROWS] = Int64GetDatum(progress->input_rows),
		[COMMIT_OUTPUT_ROWS] = Int64GetDatum(progress->output_rows),
		[COMMIT_SKIPPED_ROWS] = Int64GetDatum(progress->skipped_rows),
		[COMMIT_EVENT_TIMES] = array_of_words(progress->event_times, lengthof(progress->event_times), TIMESTAMPOID),
		[COMMIT_SOURCE_ROWS] = array_of_words(progress->source_rows, nsources, INT8OID),
		[COMMIT_LATEST_ROWS] = array_of_words(progress->latest_rows, nsources, INT8OID),
		[COMMIT_FUTURE_ROWS] = array_of_words(progress->future_rows, nsources, INT8OID),
		[COMMIT_SOURCE_WATERMARKS] = array_of_words(progress->source_watermarks, nsources, TIMESTAMPOID),
		[COMMIT_OPERATOR_NAMES] = array_of_strings(progress->operator_names, noperators),
		[COMMIT_OPERATOR_COUNTS] = array_of_words(progress->operator_counts, noperators * OPERATOR_COUNTS, INT8OID),
		[COMMIT_OPERATOR_MS] = array_of_words(progress->operator_ms, noperators * OPERATOR_TIMES, FLOAT8OID),
		[COMMIT_METRIC_OPERATORS] = array_of_words(progress->metric_operators, progress->nmetrics, INT8OID),
		[COMMIT_METRIC_NAMES] = array_of_strings(progress->metric_names, progress->nmetrics),
		[COMMIT_METRIC_VALUES] = array_of_words(progress->metric_values, progress->nmetrics, INT8OID),
		[COMMIT_STEPS_HASH] = Int64GetDatum(progress->steps_hash),
		[COMMIT_STEP_FIGURES] = array_of_words(progress->step_figures, progress->nsteps * STEP_FIGURES, INT8OID),
		[COMMIT_PROCESSES] = Int32GetDatum(progress->processes),
		[COMMIT_CHECKSUM] = Int32GetDatum(commit_entry_checksum(entry, nsources))};

	row_insert(COMMITS, values, NULL);
}

static void
report_missing_entry(const char *log, int64 batch_id)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("%s log has no entry for batch %lld", log, (long long) batch_id),
			errhint_damage());
}

static void
check_format(Datum format)
{
	stored_format_check("a log entry", DatumGetInt32(format), LOG_FORMAT);
}

static LogRange
log_range(const char *table, const char *log, int32 query)
{
	Relation relation = catalog_open(table, AccessShareLock);
	CatalogScan scan = rows_scan_numbered(relation, query, LOG_SPAN, GetActiveSnapshot());
	LogRange range = {0, -1};
	HeapTuple tuple;

	while ((tuple = catalog_scan_next(&scan, ForwardScanDirection)) != NULL)
	{
		bool isnull;
		int64 batch_id = DatumGetInt64(heap_getattr(tuple, BATCH_ID_ATTNUM, RelationGetDescr(relation), &isnull));

		CHECK_FOR_INTERRUPTS();
		if (range.last < 0)
			range.first = batch_id;
		else if (batch_id != range.last + 1)
			report_missing_entry(log, range.last + 1);
		range.last = batch_id;
	}
	catalog_scan_end(&scan);
	table_close(relation, NoLock);
	return range;
}

LogRange
offset_log_range(int32 query)
{
	return log_range(OFFSETS, "offset", query);
}

LogRange
commit_log_range(int32 query)
{
	return log_range(COMMITS, "commit", query);
}

OffsetEntry
offset_log_read(int32 query, int64 batch_id, int nsources)
{
	Relation relation = catalog_open(OFFSETS, AccessShareLock);
	CatalogKeys keys = row_keys(relation, query);
	OffsetEntry entry = {.batch_id = batch_id};
	Datum values[OFFSET_COLUMNS];
	bool nulls[OFFSET_COLUMNS];
	CatalogScan scan;
	HeapTuple tuple;

	catalog_key(&keys, relation, BATCH_ID_ATTNUM, BTEqualStrategyNumber, Int64GetDatum(batch_id));
	scan = catalog_scan_begin(relation, &keys, GetActiveSnapshot());
	tuple = catalog_scan_next(&scan, ForwardScanDirection);
	if (tuple == NULL)
		report_missing_entry("offset", batch_id);

	heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
	damage_check_nulls(OFFSETS, nulls, OFFSET_COLUMNS, 0);
	check_format(values[OFFSET_FORMAT]);
	entry.timestamp = DatumGetTimestampTz(values[OFFSET_TIMESTAMP]);
	entry.watermark = DatumGetTimestamp(values[OFFSET_WATERMARK]);
	entry.end = offsets_from_arrays(values[OFFSET_POSITIONS], values[OFFSET_ROWS], nsources);
	log_checksum_verify(values[OFFSET_CHECKSUM], offset_entry_checksum(&entry), "offset", batch_id);
	catalog_scan_end(&scan);
	table_close(relation, NoLock);
	return entry;
}

bool
commit_log_read_last(int32 query, int nsources, CommitEntry *entry)
{
	Datum values[COMMIT_COLUMNS];
	bool nulls[COMMIT_COLUMNS];

	if (!row_fetch(COMMITS, query, BackwardScanDirection, GetActiveSnapshot(), values, nulls))
		return false;
	damage_check_nulls(COMMITS, nulls, COMMIT_COLUMNS, 0);
	check_format(values[COMMIT_FORMAT]);
	entry->batch_id = DatumGetInt64(values[COMMIT_BATCH_ID]);
	entry->next_watermark = DatumGetTimestamp(values[COMMIT_NEXT_WATERMARK]);
	entry->eviction_due = DatumGetBool(values[COMMIT_EVICTION_DUE]);
	entry->greatest_times = array_get_words(values[COMMIT_GREATEST_TIMES], nsources);
	entry->total_input_rows = DatumGetInt64(values[COMMIT_TOTAL_INPUT_ROWS]);
	entry->total_late_rows = DatumGetInt64(values[COMMIT_TOTAL_LATE_ROWS]);
	entry->total_skipped_rows = DatumGetInt64(values[COMMIT_TOTAL_SKIPPED_ROWS]);
	entry->has_companions = DatumGetBool(values[COMMIT_HAS_COMPANIONS]);
	log_checksum_verify(values[COMMIT_CHECKSUM], commit_entry_checksum(entry, nsources), "commit", entry->batch_id);
	return true;
}

static int
array_count(Datum datum)
{
	ArrayType *array = DatumGetArrayTypeP(datum);

	return ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
}

static BatchProgress
progress_from_row(const Datum *values)
{
	BatchProgress progress = {
		.input_rows = DatumGetInt64(values[COMMIT_INPUT_ROWS]),
		.output_rows = DatumGetInt64(values[COMMIT_OUTPUT_ROWS]),
		.processes = DatumGetInt32(values[COMMIT_PROCESSES]),
		.noperators = array_count(values[COMMIT_OPERATOR_NAMES]),
		.steps_hash = DatumGetInt64(values[COMMIT_STEPS_HASH]),
		.nsteps = array_count(values[COMMIT_STEP_FIGURES]) / STEP_FIGURES};

	memcpy(progress.phase_ms, array_get_words(values[COMMIT_PHASE_MS], BATCH_PHASES), sizeof(progress.phase_ms));
	progress.operator_counts = array_get_words(values[COMMIT_OPERATOR_COUNTS], progress.noperators * OPERATOR_COUNTS);
	progress.operator_ms = (double *) array_get_words(values[COMMIT_OPERATOR_MS], progress.noperators * OPERATOR_TIMES);
	progress.step_figures = array_get_words(values[COMMIT_STEP_FIGURES], progress.nsteps * STEP_FIGURES);
	return progress;
}

int64
commit_log_read_progress(int32 query, bool with_input, BatchProgress *progress)
{
	Relation relation = catalog_open(COMMITS, AccessShareLock);
	CatalogKeys keys = row_keys(relation, query);
	CatalogScan scan = catalog_scan_begin(relation, &keys, GetActiveSnapshot());
	int64 batch_id = -1;
	HeapTuple tuple;

	while (batch_id < 0 && (tuple = catalog_scan_next(&scan, BackwardScanDirection)) != NULL)
	{
		Datum values[COMMIT_COLUMNS];
		bool nulls[COMMIT_COLUMNS];

		CHECK_FOR_INTERRUPTS();
		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
		damage_check_nulls(COMMITS, nulls, COMMIT_COLUMNS, 0);
		check_format(values[COMMIT_FORMAT]);
		if (with_input && DatumGetInt64(values[COMMIT_INPUT_ROWS]) == 0)
			continue;
		batch_id = DatumGetInt64(values[COMMIT_BATCH_ID]);
		*progress = progress_from_row(values);
	}
	catalog_scan_end(&scan);
	table_close(relation, NoLock);
	return batch_id;
}

void
batch_logs_trim(int32 query, int64 from, int64 to)
{
	rows_delete_range(OFFSETS, query, from, to);
	rows_delete_range(COMMITS, query, from, to);
}

void
offset_log_delete(int32 query, int64 batch_id)
{
	rows_delete_range(OFFSETS, query, batch_id, batch_id + 1);
}

void
batch_logs_delete(int32 query)
{
	rows_delete(OFFSETS, query);
	rows_delete(COMMITS, query);
	rows_delete(REQUESTS, query);
	rollups_delete(query);
}

List *
watermark_requests_read(int32 query, int nsources)
{
	Relation relation = catalog_open(REQUESTS, AccessShareLock);
	CatalogScan scan = rows_scan_numbered(relation, query, REQUEST_SPAN, GetActiveSnapshot());
	List *requests = NIL;
	HeapTuple tuple;

	while ((tuple = catalog_scan_next(&scan, ForwardScanDirection)) != NULL)
	{
		WatermarkRequest *request = palloc0(sizeof(WatermarkRequest));
		Datum values[REQUEST_COLUMNS];
		bool nulls[REQUEST_COLUMNS];

		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
		request->number = DatumGetInt64(values[REQUEST_NUMBER]);
		request->watermark = DatumGetTimestamp(values[REQUEST_WATERMARK]);
		if (!nulls[REQUEST_POSITIONS] && !nulls[REQUEST_ROWS])
			request->after = offsets_from_arrays(values[REQUEST_POSITIONS], values[REQUEST_ROWS], nsources);
		log_checksum_verify(values[REQUEST_CHECKSUM], watermark_request_checksum(request), "watermark", request->number);
		requests = lappend(requests, request);
	}
	catalog_scan_end(&scan);
	table_close(relation, NoLock);
	return requests;
}

void
watermark_request_add(int32 query, const WatermarkRequest *request)
{
	bool unbounded = request->after.count == 0;
	Datum values[REQUEST_COLUMNS] = {
		[REQUEST_QUERY] = Int32GetDatum(query),
		[REQUEST_NUMBER] = Int64GetDatum(request->number),
		[REQUEST_WATERMARK] = TimestampGetDatum(request->watermark),
		[REQUEST_POSITIONS] = array_of_positions(&request->after),
		[REQUEST_ROWS] = array_of_words(request->after.rows, request->after.count, INT8OID),
		[REQUEST_CHECKSUM] = Int32GetDatum(watermark_request_checksum(request))};
	bool nulls[REQUEST_COLUMNS] = {[REQUEST_POSITIONS] = unbounded, [REQUEST_ROWS] = unbounded};

	row_insert(REQUESTS, values, nulls);
}

void
watermark_request_delete(int32 query, int64 number)
{
	rows_delete_range(REQUESTS, query, number, number + 1);
}
