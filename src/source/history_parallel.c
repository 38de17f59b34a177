/*
 * Parallel workers encode stretches of a table and send the chunks to their
 * leader, which alone can write.  It writes them in the table's order, and
 * encodes stretches itself whenever the next chunk has not arrived.
 *
 * Each process claims stretches in rising order, so the chunk that is due is
 * always the first that one of them holds, and full queues cannot deadlock.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "optimizer/paths.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/backend_status.h"
#include "utils/memutils.h"

#include "runtime/compat.h"
#include "runtime/slot.h"
#include "source/history_parallel.h"

/* How far each process may get ahead of the writing. */
#define QUEUE_BYTES ((Size) 4 * 1024 * 1024)

enum
{
	KEY_WORK = 1,
	KEY_QUEUES
};

typedef struct Queue
{
	shm_mq_handle *handle; /* NULL once its worker has left */
	bool has_first;
	HistoryChunk first;
} Queue;

typedef struct Leader
{
	HistoryChunkWriter write;
	void *arg;
	int64 due; /* the stretch that is being written */

	Queue *queues;
	int nqueues;

	HistoryScan *scan;
	bool scan_ended;
	List *held; /* of its own chunks, those that are not yet due */
	Size held_bytes;
} Leader;

extern PGDLLEXPORT void streaming_history_main(dsm_segment *segment, shm_toc *toc);

static shm_mq *
queue_at(char *queues, int worker)
{
	return (shm_mq *) (queues + worker * QUEUE_BYTES);
}

void
streaming_history_main(dsm_segment *segment, shm_toc *toc)
{
	HistoryScan *scan = history_scan_begin(shm_toc_lookup(toc, KEY_WORK, false));
	shm_mq *queue = queue_at(shm_toc_lookup(toc, KEY_QUEUES, false), ParallelWorkerNumber);
	shm_mq_result result = SHM_MQ_SUCCESS;
	shm_mq_handle *handle;
	HistoryChunk chunk;

	pgstat_report_activity(STATE_RUNNING, "copying history");
	shm_mq_set_sender(queue, MyProc);
	handle = shm_mq_attach(queue, segment, NULL);
	while (result == SHM_MQ_SUCCESS && history_scan_next(scan, &chunk))
	{
		shm_mq_iovec parts[] = {{(char *) &chunk, sizeof(chunk)}, {(char *) chunk.data, VARSIZE(chunk.data)}};

		result = shm_mq_sendv(handle, parts, lengthof(parts), false, chunk.ends_stretch);
		pfree(chunk.data);
	}
	shm_mq_detach(handle);
	history_scan_end(scan);
}

/* The planner's rule for a parallel scan: one worker from the least size on, and another each time that it triples. */
static int
workers_wanted(int64 pages)
{
	int workers = 0;

	/* Other queries wait for a process. */
	if (slots->contended)
		return 0;
	for (int64 size = Max(min_parallel_table_scan_size, 1); size <= pages; size *= 3)
		workers++;
	return Min(workers, max_parallel_maintenance_workers);
}

static bool
write_if_due(Leader *leader, const HistoryChunk *chunk)
{
	if (chunk->stretch != leader->due)
		return false;
	leader->write(leader->arg, chunk);
	leader->due += chunk->ends_stretch;
	return true;
}

/* A worker that leaves before its time raises an error here through the server's own queue. */
static bool
write_from_queue(Leader *leader, Queue *queue)
{
	if (!queue->has_first && queue->handle != NULL)
	{
		Size size;
		void *message;
		shm_mq_result result = shm_mq_receive(queue->handle, &size, &message, true);

		if (result == SHM_MQ_DETACHED)
			queue->handle = NULL;
		else if (result == SHM_MQ_SUCCESS)
		{
			queue->first = *(HistoryChunk *) message;
			queue->first.data = (bytea *) ((HistoryChunk *) message + 1);
			queue->has_first = true;
		}
	}
	if (!queue->has_first || !write_if_due(leader, &queue->first))
		return false;
	queue->has_first = false;
	return true;
}

static bool
write_held(Leader *leader)
{
	HistoryChunk *chunk = leader->held != NIL ? linitial(leader->held) : NULL;

	if (chunk == NULL || !write_if_due(leader, chunk))
		return false;
	leader->held = list_delete_first(leader->held);
	leader->held_bytes -= GetMemoryChunkSpace(chunk->data);
	pfree(chunk->data);
	pfree(chunk);
	return true;
}

static bool
write_next(Leader *leader)
{
	bool written = write_held(leader);

	for (int i = 0; i < leader->nqueues && !written; i++)
		written = write_from_queue(leader, &leader->queues[i]);
	return written;
}

static bool
encode_ahead(Leader *leader)
{
	HistoryChunk chunk;

	if (leader->scan_ended || leader->held_bytes >= QUEUE_BYTES)
		return false;
	leader->scan_ended = !history_scan_next(leader->scan, &chunk);
	if (!leader->scan_ended)
	{
		leader->held = lappend(leader->held, memcpy(palloc(sizeof(chunk)), &chunk, sizeof(chunk)));
		leader->held_bytes += GetMemoryChunkSpace(chunk.data);
	}
	return true;
}

/* Returns the shared copy of the work.  The server may start fewer workers than it was asked for, or none. */
static HistoryWork *
launch_workers(Leader *leader, ParallelContext *context, const HistoryWork *work)
{
	Size size = history_work_size(work);
	HistoryWork *shared;
	char *queues;

	shm_toc_estimate_chunk(&context->estimator, size);
	shm_toc_estimate_chunk(&context->estimator, context->nworkers * QUEUE_BYTES);
	shm_toc_estimate_keys(&context->estimator, 2);
	InitializeParallelDSM(context);

	shared = memcpy(shm_toc_allocate(context->toc, size), work, size);
	queues = shm_toc_allocate(context->toc, context->nworkers * QUEUE_BYTES);
	shm_toc_insert(context->toc, KEY_WORK, shared);
	shm_toc_insert(context->toc, KEY_QUEUES, queues);
	for (int i = 0; i < context->nworkers; i++)
		shm_mq_set_receiver(shm_mq_create(queue_at(queues, i), QUEUE_BYTES), MyProc);

	LaunchParallelWorkers(context);
	leader->nqueues = context->nworkers_launched;
	leader->queues = palloc0(leader->nqueues * sizeof(Queue));
	for (int i = 0; i < leader->nqueues; i++)
		leader->queues[i].handle = shm_mq_attach(queue_at(queues, i), context->seg, NULL);
	return shared;
}

static void
lead(HistoryWork *work, int workers, HistoryChunkWriter write, void *arg)
{
	ParallelContext *context = CreateParallelContext("streaming", "streaming_history_main", workers);
	Leader leader = {.write = write, .arg = arg};

	leader.scan = history_scan_begin(launch_workers(&leader, context, work));
	while (leader.due < history_work_stretches(work))
	{
		CHECK_FOR_INTERRUPTS();
		if (write_next(&leader) || encode_ahead(&leader))
			continue;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, WAIT_EVENT_EXECUTE_GATHER);
		ResetLatch(MyLatch);
	}
	history_scan_end(leader.scan);
	WaitForParallelWorkersToFinish(context);
	DestroyParallelContext(context);
}

bool
history_read_in_parallel(HistoryWork *work, HistoryChunkWriter write, void *arg)
{
	int workers = workers_wanted(history_work_pages(work));

	if (workers == 0 || !history_work_divide(work))
		return false;

	/* Neither can be had in parallel mode. */
	(void) GetCurrentTransactionId();
	(void) GetCurrentCommandId(true);

	EnterParallelMode();
	PG_TRY();
	{
		lead(work, workers, write, arg);
	}
	PG_CATCH();
	{
		/* That is the server's code for a worker that was lost or could not be forked, which a retry may cure. */
		if (geterrcode() == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
			errcode(ERRCODE_INSUFFICIENT_RESOURCES);
		PG_RE_THROW();
	}
	PG_END_TRY();
	ExitParallelMode();
	return true;
}
