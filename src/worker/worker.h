/*
 * A query's worker, shared by the files that make up its loop.
 */
#ifndef STREAMING_WORKER_H
#define STREAMING_WORKER_H

#include "portability/instr_time.h"

#include "catalog/run.h"
#include "plan/sharing.h"
#include "runtime/owner.h"
#include "runtime/slot.h"
#include "worker/batch_trigger.h"
#include "worker/checkpoint.h"
#include "worker/execution.h"
#include "worker/process.h"

/* What process_all_available, available_now and once run towards. */
typedef struct Goal
{
	bool wanted; /* the next look at the sources sets a new goal */
	bool active;
	uint64 ticket; /* is served when it is reached */
	Offsets offsets;
	int64 last_request; /* of the watermarks set by hand, the last that it includes */
	bool rows_done;
	Timestamp watermark; /* that a batch must have used; known once the rows are done */
	int64 batch_id;		 /* that must have committed, for state_ttl, idle_timeout or a timer; likewise */
	MemoryContext context;
} Goal;

typedef struct Idleness Idleness;

typedef struct Worker
{
	Slot *slot;
	int32 query;
	Run run;
	bool resumed;	/* an earlier process began this run */
	bool recovered; /* it knows where the query stands */
	BatchTrigger trigger;
	Execution *execution;
	Checkpoint checkpoint;
	Goal goal;
	OffsetEntry running; /* of the batch that runs; with no offsets between batches */
	Idleness *idleness;	 /* NULL unless a source has an idle_timeout */

	/* The earliest processing-time timer, or DT_NOEND, in the state version that was last looked at. */
	TimestampTz next_timer;
	int64 timer_version; /* 0, which is empty, before any */

	TimestampTz previous_trigger; /* 0 before the first */
	int64 batches_run;

	/* Since the last cleanup. */
	int64 oldest_batch;
	int64 batches_to_clean;
	int64 rows_to_release;
	TimestampTz unreleased_since;
	bool release_due;
	bool maintenance_due; /* it left a store with more to delete */

	MemoryContext checkpoint_context;
	MemoryContext batch_context; /* reset at each turn of the loop */
} Worker;

/* A batch whose offsets are in the log. */
typedef struct Batch
{
	OffsetEntry entry;
	int64 *latest_rows;
	bool watermark_requested; /* one that was set by hand was waiting */
	TimestampTz started_at;
	instr_time started;
	double phase_ms[BATCH_PHASES];
} Batch;

typedef enum Choice
{
	CHOICE_BATCH,
	CHOICE_NOTHING,
	CHOICE_GOAL_REACHED
} Choice;

/* query_worker.c: also names the process, loads the provider, and sets the limits of memory.  Needs a transaction. */
extern Execution *worker_create_execution(const Definition *definition);

/* Is it an error that should count as a full disk? */
extern bool is_file_limit(const ErrorData *error);

/* transaction.c */
typedef enum WorkerTask
{
	TASK_SOURCES, /* locks only the sources, and does not wait for its commit to be flushed */
	TASK_BATCH
} WorkerTask;

/* A transaction as the query's owner, with a snapshot, in the batch's context. */
extern OwnerScope worker_begin(Worker *worker, WorkerTask task);
extern void worker_commit(Worker *worker, WorkerTask task, const OwnerScope *scope);
extern void commit_without_flush(void);
extern void make_constraints_immediate(void);

/* Commits a TASK_SOURCES that has written or found the next batch's offset entry, if there is one. */
extern void worker_commit_offsets(Worker *worker, bool batch_follows, const OwnerScope *scope);

/* One that is not the owner's and takes no lock, with a snapshot, in "context" unless that is NULL. */
extern void begin_own_transaction(MemoryContext context);

/* Commits it, and switches to "context". */
extern void end_own_transaction(MemoryContext context);

/* offsets.c: looks at the sources, and logs the next batch if there is one. */
extern Choice batch_choose(Worker *worker, Batch *batch);

/* When a processing-time timer calls for a batch, as of that look; DT_NOEND for never. */
extern TimestampTz timer_batch_time(const Worker *worker);

/* batch.c */
extern Batch batch_start(void);
extern BatchInfo batch_describe(const Worker *worker, const OffsetEntry *entry);
extern BatchInput batch_input(const Execution *execution, const Offsets *start, const Offsets *end);
extern void set_transaction_timestamp(TimestampTz timestamp);
extern void batch_run(Worker *worker, Batch *batch);
extern void worker_set_checkpoint(Worker *worker, const Checkpoint *checkpoint);

/* The milliseconds since "mark", which is then set to now. */
extern double lap_ms(instr_time *mark);

/* progress.c */
extern void progress_add_sources(BatchProgress *progress, const SourceStats *stats, int nsources);

/* Commits the operators' stores, and returns how many rows they dropped as late. */
extern int64 progress_commit_operators(BatchProgress *progress, const Execution *execution, int64 version);

/* handover.c: for a recovered worker.  Saving returns false if the goal does not fit in the slot. */
extern bool handover_save(const Worker *worker);
extern void handover_restore(Worker *worker);

/* loop.c: returns when an available_now or once trigger has done its work. */
extern void worker_loop(Worker *worker);

#endif
