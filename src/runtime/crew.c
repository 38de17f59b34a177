/*
 * Starting a crew's processes, joining one, and dismissing it.
 *
 * The leader starts its workers itself, and outlives them: so whoever waits for
 * a query's worker to exit has waited for its partition workers too.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shm_toc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "runtime/attempt.h"
#include "runtime/crew_state.h"
#include "runtime/memory_claim.h"
#include "runtime/settings.h"

#define SEGMENT_MAGIC 0x63726577

/* A worker can be so far ahead of the leader's writing. */
#define QUEUE_TO_LEADER_BYTES ((Size) 1024 * 1024)
#define QUEUE_TO_WORKER_BYTES ((Size) 128 * 1024)
#define QUEUE_PAIR_BYTES (QUEUE_TO_LEADER_BYTES + QUEUE_TO_WORKER_BYTES)
#define FIRST_AREA_BYTES ((Size) 256 * 1024)

/* Workers that have not connected by then are given up. */
#define START_TIMEOUT_MS 10000

/* Until the next try, where the server had no process free, and where the start failed. */
#define SHORTAGE_PAUSE_MS 1000
#define FAILURE_PAUSE_MS 10000

/* A crew that has started anew to be larger stays as it is for twice as long each time, up to this. */
#define LONGEST_GROWTH_PAUSE_MS 600000

/* An idle worker leaves by itself, which logs nothing.  A busy one is terminated after this. */
#define LEAVE_GRACE_MS 20

typedef enum SegmentPart
{
	PART_CREW,
	PART_QUEUES,
	PART_AREA,
	PART_LIBRARIES,
	PART_SETTINGS,
	SEGMENT_PARTS
} SegmentPart;

PGDLLEXPORT void streaming_probe_main(Datum arg);

Crew *crew;

/* The query's. */
static Slot *my_slot;

/* The rest is the leader's. */
static uint64 generations;
static TimestampTz next_try;
static TimestampTz next_growth;
static int growth_pause_ms = SHORTAGE_PAUSE_MS;

/* Dismissed, but still mapped: an abort has yet to release what points into its memory. */
static Crew *former;

int
crew_member(void)
{
	return crew != NULL ? crew->member : CREW_LEADER;
}

int
crew_size(void)
{
	return crew != NULL ? crew->shared->size : 1;
}

uint64
crew_generation(void)
{
	return crew != NULL ? crew->shared->generation : 0;
}

/* What streaming.max_workers leaves.  The caller has the slots' lock. */
static int
spare_processes(void)
{
	int spare = setting_worker_limit();

	for (int i = 0; i < slots->used; i++)
	{
		const Slot *slot = &slots->slot[i];

		if (OidIsValid(slot->database) && slot->query > SCOUT_QUERY && (slot->pid != 0 || slot->generation != 0))
			spare -= 1 + slot->partition_workers;
	}
	return slots->contended ? 0 : Max(spare, 0);
}

/* Notes in the slot how many of the wanted processes are to be had, and returns that. */
static int
reserve_processes(int wanted)
{
	slots_lock(LW_EXCLUSIVE);

	int spare = spare_processes();

	my_slot->partition_workers = Min(wanted, spare);
	my_slot->turn.recalled_at = 0;
	slots_unlock();
	return my_slot->partition_workers;
}

static void
keep_processes(int count)
{
	slots_lock(LW_EXCLUSIVE);
	my_slot->partition_workers = count;
	if (count == 0)
		my_slot->turn.recalled_at = 0;
	slots_unlock();
	slots_wake_launcher();
}

static bool
has_stopped(const Crew *view, int member)
{
	pid_t pid;

	return GetBackgroundWorkerPid(view->links[member].handle, &pid) == BGWH_STOPPED;
}

/*
 * The system takes milliseconds to unmap the buffers that a process has read.  A leader
 * that exits need not wait for that, since it will start no workers in their place.
 */
static bool
has_left(const Crew *view, int member)
{
	return has_stopped(view, member) || (proc_exit_inprogress && pg_atomic_read_u32(&my_slot->exited_workers) == (uint32) view->shared->size - 1);
}

/* It is called in aborts and at exit too, so it raises no error. */
static void
dismiss(void)
{
	if (crew == NULL)
		return;

	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), LEAVE_GRACE_MS);

	HOLD_INTERRUPTS();

	/* Should it fail all the same, it must not fail again in the abort, which would then never release the locks. */
	former = crew;
	crew = NULL;
	former->shared->dismissed = true;
	for (int member = 1; member < former->shared->size; member++)
	{
		if (former->shared->members[member].process != NULL)
			SetLatch(&former->shared->members[member].process->procLatch);
	}
	for (int member = 1; member < former->shared->size; member++)
	{
		while (!has_left(former, member) && GetCurrentTimestamp() < deadline)
		{
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_POSTMASTER_DEATH, LEAVE_GRACE_MS, WAIT_EVENT_BGWORKER_SHUTDOWN);
			ResetLatch(MyLatch);
		}
		if (!has_left(former, member))
			TerminateBackgroundWorker(former->links[member].handle);
	}
	for (int member = 1; member < former->shared->size; member++)
	{
		if (!has_left(former, member))
			(void) WaitForBackgroundWorkerShutdown(former->links[member].handle);
	}
	keep_processes(0);

	/* The waits may have used up a wakeup that was meant for the query. */
	SetLatch(MyLatch);
	RESUME_INTERRUPTS();
}

static void
release_former(void)
{
	if (former == NULL)
		return;
	dsa_detach(former->area);
	dsm_detach(former->segment);
	MemoryContextDelete(former->context);
	former = NULL;
}

static void
dismiss_at_abort(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		dismiss();
}

/* Deleting the crew's temporary files reports them to the statistics, which are gone by the time the server detaches segments. */
static void
dismiss_at_exit(int code, Datum arg)
{
	dismiss();
	release_former();
}

void
crew_tend(void)
{
	bool unfit = crew != NULL && my_slot->turn.recalled_at != 0;

	for (int member = 1; member < crew_size(); member++)
		unfit |= crew->shared->members[member].gone;
	if (unfit)
		dismiss();
	release_former();
}

static Crew *
create_view(int member, int size)
{
	Crew *view = palloc(sizeof(Crew));

	*view = (Crew){.context = CurrentMemoryContext, .member = member, .links = palloc0(size * sizeof(CrewLink))};
	for (int i = 0; i < size; i++)
		dlist_init(&view->links[i].inbox);
	return view;
}

static MemoryContext
create_context(void)
{
	return AllocSetContextCreate(TopMemoryContext, "streaming crew", ALLOCSET_DEFAULT_SIZES);
}

static void *
part_of(const Crew *view, SegmentPart part)
{
	return shm_toc_lookup(shm_toc_attach(SEGMENT_MAGIC, dsm_segment_address(view->segment)), part, false);
}

/* Opens this process's ends of a worker's two queues. */
static void
open_link(Crew *view, int worker)
{
	bool leads = view->member == CREW_LEADER;
	char *pair = (char *) part_of(view, PART_QUEUES) + (worker - 1) * QUEUE_PAIR_BYTES;
	shm_mq *to_leader = leads ? shm_mq_create(pair, QUEUE_TO_LEADER_BYTES) : (shm_mq *) pair;
	shm_mq *to_worker = leads ? shm_mq_create(pair + QUEUE_TO_LEADER_BYTES, QUEUE_TO_WORKER_BYTES) : (shm_mq *) (pair + QUEUE_TO_LEADER_BYTES);
	CrewLink *link = &view->links[leads ? worker : CREW_LEADER];

	shm_mq_set_receiver(leads ? to_leader : to_worker, MyProc);
	shm_mq_set_sender(leads ? to_worker : to_leader, MyProc);
	link->incoming = shm_mq_attach(leads ? to_leader : to_worker, view->segment, NULL);
	link->outgoing = shm_mq_attach(leads ? to_worker : to_leader, view->segment, NULL);
}

/* For as many workers as the slot has reserved. */
static void
create_segment(void *arg)
{
	Crew *view = arg;
	int workers = my_slot->partition_workers;
	const Size sizes[SEGMENT_PARTS] = {
		[PART_CREW] = offsetof(SharedCrew, members) + (workers + 1) * sizeof(SharedMember),
		[PART_QUEUES] = workers * QUEUE_PAIR_BYTES,
		[PART_AREA] = FIRST_AREA_BYTES,
		[PART_LIBRARIES] = EstimateLibraryStateSpace(),
		[PART_SETTINGS] = EstimateGUCStateSpace()};
	shm_toc_estimator estimator;

	MemoryContextSwitchTo(view->context);
	shm_toc_initialize_estimator(&estimator);
	shm_toc_estimate_keys(&estimator, SEGMENT_PARTS);
	for (int part = 0; part < SEGMENT_PARTS; part++)
		shm_toc_estimate_chunk(&estimator, sizes[part]);
	view->segment = dsm_create(shm_toc_estimate(&estimator), 0);

	shm_toc *contents = shm_toc_create(SEGMENT_MAGIC, dsm_segment_address(view->segment), shm_toc_estimate(&estimator));

	for (int part = 0; part < SEGMENT_PARTS; part++)
		shm_toc_insert(contents, part, shm_toc_allocate(contents, sizes[part]));
	SerializeLibraryState(sizes[PART_LIBRARIES], part_of(view, PART_LIBRARIES));
	SerializeGUCState(sizes[PART_SETTINGS], part_of(view, PART_SETTINGS));

	view->shared = memset(part_of(view, PART_CREW), 0, sizes[PART_CREW]);
	*view->shared = (SharedCrew){.database = MyDatabaseId, .query = my_slot->query, .slot = my_slot, .leader_pid = MyProcPid, .generation = ++generations, .size = 1};
	view->shared->members[CREW_LEADER].process = MyProc;
	pg_atomic_init_u32(&view->shared->wakes, 0);
	SharedFileSetInit(&view->shared->files, view->segment);
	for (int worker = 1; worker <= workers; worker++)
		open_link(view, worker);
	view->area = dsa_create_in_place(part_of(view, PART_AREA), FIRST_AREA_BYTES, slots->lock->tranche, view->segment);
	dsa_pin_mapping(view->area);
	dsm_pin_mapping(view->segment);
}

static BackgroundWorker
describe_worker(const char *function)
{
	BackgroundWorker process = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "streaming",
		.bgw_type = "streaming partition worker",
		.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(crew->segment)),
		.bgw_notify_pid = MyProcPid};

	strlcpy(process.bgw_function_name, function, BGW_MAXLEN);
	snprintf(process.bgw_name, BGW_MAXLEN, "streaming partition worker for %s", my_slot->name);
	return process;
}

static bool
launch(int member)
{
	BackgroundWorker process = describe_worker("streaming_partition_worker_main");
	MemoryContext outer = MemoryContextSwitchTo(crew->context);

	memcpy(process.bgw_extra, &member, sizeof(member));

	bool launched = RegisterDynamicBackgroundWorker(&process, &crew->links[member].handle);

	MemoryContextSwitchTo(outer);
	return launched;
}

/* Until a worker is ready, its failure costs no batch. */
static bool
await_workers(void)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), START_TIMEOUT_MS);

	for (int member = 1; member < crew_size(); member++)
	{
		while (crew->shared->members[member].process == NULL)
		{
			if (has_stopped(crew, member) || GetCurrentTimestamp() >= deadline)
				return false;
			crew_sleep(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline));
		}
	}
	return true;
}

static void
give_up_start(int pause_ms, const char *cause)
{
	if (cause != NULL)
		ereport(LOG, errmsg("could not start partition workers, so the query's worker runs its batches alone"), errdetail_internal("%s", cause));
	next_try = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), pause_ms);
	dismiss();
	release_former();
	keep_processes(0);
}

static void
start(int workers, void (*meanwhile)(void))
{
	MemoryContext outer = MemoryContextSwitchTo(create_context());
	Crew *view = create_view(CREW_LEADER, workers + 1);

	MemoryContextSwitchTo(outer);

	/* Shared memory may be short, as it is in a container. */
	ErrorData *error = attempt_step(create_segment, view, 0, ATTEMPT_KEEP);

	if (error != NULL)
	{
		MemoryContextDelete(view->context);
		give_up_start(FAILURE_PAUSE_MS, error->message);
		return;
	}
	crew = view;
	pg_atomic_init_u32(&my_slot->exited_workers, 0);
	while (crew_size() <= workers && launch(crew_size()))
		crew->shared->size++;
	if (crew_size() == 1)
	{
		give_up_start(SHORTAGE_PAUSE_MS, NULL);
		return;
	}
	meanwhile();
	if (!await_workers())
		give_up_start(FAILURE_PAUSE_MS, "A partition worker has ended, or has not connected in time.");
	else if (crew_size() <= workers)
		keep_processes(crew_size() - 1);
}

bool
crew_gather(Slot *slot, int wanted, void (*meanwhile)(void))
{
	if (my_slot == NULL)
	{
		my_slot = slot;
		BecomeLockGroupLeader();
		RegisterXactCallback(dismiss_at_abort, NULL);
		before_shmem_exit(dismiss_at_exit, 0);
	}
	release_former();
	if (crew == NULL && GetCurrentTimestamp() >= next_try && reserve_processes(wanted) > 0)
		start(slot->partition_workers, meanwhile);
	return crew != NULL;
}

void
streaming_probe_main(Datum arg)
{
}

/* The server tells only by starting one. */
static bool
server_has_process_free(void)
{
	BackgroundWorker process = describe_worker("streaming_probe_main");
	BackgroundWorkerHandle *handle;

	return RegisterDynamicBackgroundWorker(&process, &handle) && WaitForBackgroundWorkerShutdown(handle) == BGWH_STOPPED;
}

void
crew_make_way_for_larger(int wanted)
{
	if (crew == NULL || crew_size() > wanted || GetCurrentTimestamp() < next_growth)
		return;
	slots_lock(LW_SHARED);

	int spare = spare_processes();

	slots_unlock();
	if (spare == 0 || !server_has_process_free())
		return;
	dismiss();
	next_growth = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), growth_pause_ms);
	growth_pause_ms = Min(growth_pause_ms * 2, LONGEST_GROWTH_PAUSE_MS);
}

static void
note_gone(dsm_segment *segment, Datum member)
{
	((SharedMember *) DatumGetPointer(member))->gone = true;
}

/* By now the process has let go of all that it had in the server, and has closed its stores. */
static void
note_exited(int code, Datum leader)
{
	pg_atomic_fetch_add_u32(&my_slot->exited_workers, 1);
	SetLatch(&((PGPROC *) DatumGetPointer(leader))->procLatch);
}

/* The leader may have connected before an ALTER DATABASE ... SET, and a function can read any setting. */
static void
adopt_settings(void)
{
	StartTransactionCommand();
	InitializingParallelWorker = true;
	RestoreLibraryState(part_of(crew, PART_LIBRARIES));
	RestoreGUCState(part_of(crew, PART_SETTINGS));
	InitializingParallelWorker = false;
	CommitTransactionCommand();
}

int32
crew_join(Datum arg)
{
	int member;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	memcpy(&member, MyBgworkerEntry->bgw_extra, sizeof(member));

	MemoryContext outer = MemoryContextSwitchTo(create_context());
	Crew *view = create_view(member, 1);

	view->segment = dsm_attach(DatumGetUInt32(arg));
	if (view->segment == NULL)
		proc_exit(0);
	view->shared = part_of(view, PART_CREW);
	SharedFileSetAttach(&view->shared->files, view->segment);
	open_link(view, member);

	/* It runs before the queues' own callbacks, which wake the leader. */
	on_dsm_detach(view->segment, note_gone, PointerGetDatum(&view->shared->members[member]));
	view->area = dsa_attach_in_place(part_of(view, PART_AREA), view->segment);
	dsa_pin_mapping(view->area);
	MemoryContextSwitchTo(outer);
	crew = view;

	/* Before any lock, or a wait for one that the leader holds would be a deadlock that nobody sees. */
	if (!BecomeLockGroupMember(crew->shared->members[CREW_LEADER].process, crew->shared->leader_pid))
		proc_exit(0);
	my_slot = crew->shared->slot;
	on_proc_exit(note_exited, PointerGetDatum(crew->shared->members[CREW_LEADER].process));
	BackgroundWorkerInitializeConnectionByOid(crew->shared->database, InvalidOid, 0);
	adopt_settings();
	memory_claim_attach(crew->shared->slot);
	return crew->shared->query;
}

void
crew_report_ready(void)
{
	crew->shared->members[crew->member].process = MyProc;
	SetLatch(&crew->shared->members[CREW_LEADER].process->procLatch);
}
