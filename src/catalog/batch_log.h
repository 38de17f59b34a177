/*
 * The offset log, the commit log, and watermarks that were set by hand.
 *
 * Offset entry N commits before batch N runs, and fixes its rows, watermark and
 * timestamp.  Commit entry N is written in the batch's own transaction, and also
 * holds its progress.  Watermarks and event times are in the sources' own type.
 */
#ifndef STREAMING_BATCH_LOG_H
#define STREAMING_BATCH_LOG_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"
#include "utils/uuid.h"

/* An offset in each source. */
typedef struct Offsets
{
	int count;
	char **positions;
	int64 *rows;
} Offsets;

typedef struct OffsetEntry
{
	int64 batch_id;
	TimestampTz timestamp;
	Timestamp watermark;
	Offsets end;
} OffsetEntry;

/* What a batch hands on to the next. */
typedef struct CommitEntry
{
	int64 batch_id;
	Timestamp next_watermark;
	bool eviction_due;		   /* the next watermark calls for a batch, even with no data */
	Timestamp *greatest_times; /* so far, by source */
	int64 total_input_rows;
	int64 total_late_rows;
	int64 total_skipped_rows;
	bool has_companions; /* its version of the state has the stores that state_ttl needs */
} CommitEntry;

/* The views read these three lists by position. */
typedef enum BatchPhase
{
	PHASE_TRIGGER,
	PHASE_LATEST_OFFSET,
	PHASE_WRITE_OFFSETS,
	PHASE_GET_BATCH,
	PHASE_PLANNING,
	PHASE_ADD_BATCH,
	PHASE_COMMIT,
	BATCH_PHASES
} BatchPhase;

typedef enum OperatorCount
{
	COUNT_TOTAL,
	COUNT_UPDATED,
	COUNT_REMOVED,
	COUNT_DROPPED,
	COUNT_MEMORY_BYTES,
	COUNT_STORES,
	COUNT_PARTITIONS,
	OPERATOR_COUNTS
} OperatorCount;

typedef enum OperatorTime
{
	TIME_UPDATES,
	TIME_REMOVALS,
	TIME_COMMIT,
	OPERATOR_TIMES
} OperatorTime;

typedef enum StepFigure
{
	FIGURE_ROWS_IN,
	FIGURE_ROWS_OUT,
	FIGURE_NANOSECONDS,
	STEP_FIGURES
} StepFigure;

typedef struct BatchProgress
{
	pg_uuid_t run_id;
	TimestampTz started_at;
	double input_seconds; /* since the trigger before; 0 for the first of a run */
	double phase_ms[BATCH_PHASES];
	int64 input_rows;
	int64 output_rows;
	int64 skipped_rows;
	int processes;			  /* that shared the batch, with the query's worker */
	Timestamp event_times[3]; /* least, greatest and mean; DT_NOBEGIN with none */

	int nsources;
	int64 *source_rows;
	int64 *latest_rows;
	int64 *future_rows;
	Timestamp *source_watermarks;

	int noperators;
	const char **operator_names;
	int64 *operator_counts; /* OPERATOR_COUNTS for each */
	double *operator_ms;	/* OPERATOR_TIMES for each */

	int nmetrics;
	int64 *metric_operators;
	const char **metric_names;
	int64 *metric_values;

	int64 steps_hash; /* tells which plan's steps they are */
	int nsteps;
	int64 *step_figures; /* STEP_FIGURES for each */
} BatchProgress;

/* The batch ids in a log.  With none, first is 0 and last is -1. */
typedef struct LogRange
{
	int64 first;
	int64 last;
} LogRange;

typedef struct WatermarkRequest
{
	int64 number;
	Timestamp watermark;
	Offsets after; /* of count 0 for all that the worker first finds */
} WatermarkRequest;

extern Offsets offsets_create(int count);
extern Offsets offsets_copy(const Offsets *offsets);

extern void offset_log_append(int32 query, const OffsetEntry *entry);
extern void offset_log_delete(int32 query, int64 batch_id);
extern void commit_log_append(int32 query, const CommitEntry *entry, const BatchProgress *progress);

/* These read under the active snapshot.  A gap or a missing entry raises ERRCODE_DATA_CORRUPTED. */
extern LogRange offset_log_range(int32 query);
extern LogRange commit_log_range(int32 query);
extern OffsetEntry offset_log_read(int32 query, int64 batch_id, int nsources);

/* Under the active snapshot; returns false if no batch has committed. */
extern bool commit_log_read_last(int32 query, int nsources, CommitEntry *entry);

/*
 * Reads the rows, phases, operators' figures and steps of the last batch, or of
 * the last that had input, under the active snapshot.  Returns its id, or -1.
 */
extern int64 commit_log_read_progress(int32 query, bool with_input, BatchProgress *progress);

/* Deletes the entries of the batches in [from, to). */
extern void batch_logs_trim(int32 query, int64 from, int64 to);

/* Deletes all of the query's entries, requests and rollups. */
extern void batch_logs_delete(int32 query);

/* WatermarkRequest pointers in order, under the active snapshot.  Some may have been met already. */
extern List *watermark_requests_read(int32 query, int nsources);
extern void watermark_request_add(int32 query, const WatermarkRequest *request);
extern void watermark_request_delete(int32 query, int64 number);

#endif
