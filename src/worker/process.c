/*
 * How a process that the launcher started takes its slot and gives it back.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "runtime/compat.h"
#include "runtime/memory_claim.h"
#include "runtime/status.h"
#include "state/allowance.h"
#include "worker/announce.h"
#include "worker/listener.h"
#include "worker/process.h"

#define FIRST_BACKOFF_MS 100
#define MAX_BACKOFF_MS 30000

/* Between scouts in a database that keeps asking for them. */
#define SCOUT_PAUSE_MS 200

/* What a role or a database may set for its sessions, but would not suit a worker. */
static const char *const fixed_settings[][2] = {
	{"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "off"},
	{"exit_on_error", "off"},
	{"lock_timeout", "0"},
#if PG_VERSION_NUM >= 170000
	{"transaction_timeout", "0"},
#endif
	{"role", "none"},
	{"row_security", "on"},
	{"search_path", "pg_catalog, pg_temp"},
	{"jit", "off"},
	{"max_parallel_workers_per_gather", "0"}};

typedef enum Departure
{
	DEPARTURE_LOST,
	DEPARTURE_YIELDED,
	DEPARTURE_RETIRED
} Departure;

static Slot *my_slot;
static Departure departure = DEPARTURE_LOST;
static LastError last_error;
static emit_log_hook_type previous_log_hook;

/* Doubles with each failure, with jitter so that queries that failed together part. */
static int64
backoff_ms(int failures)
{
	int64 limit = Min((int64) FIRST_BACKOFF_MS << Min(failures - 1, 16), MAX_BACKOFF_MS);

	return (int64) pg_prng_uint64_range(&pg_global_prng_state, limit * 3 / 4, limit);
}

void
worker_count_failure(Slot *slot, TimestampTz now)
{
	slot->failures++;
	slot->launch_at = TimestampTzPlusMilliseconds(now, backoff_ms(++slot->backoff_level));
	slot->status = STATUS_BACKING_OFF;
	slot->run_begun = false;
	if (slot->error.sqlstate != 0)
		announce_terminated(slot, slot->error.sqlstate, slot->error.message, true);
	else
		announce_terminated(slot, ERRCODE_OPERATOR_INTERVENTION, "the worker was lost", true);
}

/* Sees also the errors that nothing can catch.  The first is the cause of any others. */
static void
remember_error(ErrorData *error)
{
	if (error->elevel >= ERROR && last_error.sqlstate == 0 && error->message != NULL)
	{
		last_error.sqlstate = error->sqlerrcode;
		memcpy(last_error.message, error->message,
			   pg_mbcliplen(error->message, (int) strlen(error->message), SLOT_MESSAGE_BYTES - 1));
	}
	if (previous_log_hook != NULL)
		previous_log_hook(error);
}

/* Runs after the process has left pg_stat_activity and released its locks. */
static void
detach(int code, Datum arg)
{
	TimestampTz now = GetCurrentTimestamp();
	Slot *slot = my_slot;

	LWLockReleaseAll();
	slots_lock(LW_EXCLUSIVE);
	slot->pid = 0;
	slot->partition_workers = 0;
	slot->claimed_bytes = 0;
	slot->latch = NULL;
	slot->generation = 0;
	slot->status = STATUS_NO_WORKER;
	if (departure != DEPARTURE_YIELDED)
		slot->idle_at = 0;
	if (IS_LISTENER_QUERY(slot->query))
		listener_abandon_call(slot, &last_error);
	else if (departure == DEPARTURE_RETIRED || slot->halted)
		announce_terminated(slot, 0, NULL, false);

	if (departure == DEPARTURE_RETIRED && (slot->query != SCOUT_QUERY || slot->listening))
		slot_free(slot);
	else if (departure == DEPARTURE_RETIRED)
		slot->launch_at = TimestampTzPlusMilliseconds(now, SCOUT_PAUSE_MS);
	else if (slot->halted)
		slot->run_begun = slot->rest.resting = false;
	else if (departure == DEPARTURE_LOST && !slot->turn.evicted)
	{
		slot->error = last_error;
		worker_count_failure(slot, now);
	}
	else if (slot->rest.resting && !slot->rest.has_work)
		slot->status = STATUS_RESTING;
	slots_unlock();
	slots_announce_change();
}

void
worker_fix_settings(void)
{
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		SetConfigOption(fixed_settings[i][0], fixed_settings[i][1], PGC_SUSET, PGC_S_SESSION);
}

Slot *
worker_attach(Datum arg)
{
	Slot *slot = &slots->slot[DatumGetInt32(arg)];
	Launch launch;

	memcpy(&launch, MyBgworkerEntry->bgw_extra, sizeof(Launch));
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);

	slots_lock(LW_EXCLUSIVE);
	if (slot->generation != launch.generation)
	{
		slots_unlock();
		proc_exit(0);
	}
	my_slot = slot;
	memory_claim_attach(slot);
	slot->pid = MyProcPid;
	slot->latch = MyLatch;
	slot->status = STATUS_CONNECTING;
	slot->launch_at = 0;
	if (!slot->run_begun)
		slot->history.phase = HISTORY_UNKNOWN;
	on_shmem_exit(detach, 0);
	slots_unlock();

	previous_log_hook = emit_log_hook;
	emit_log_hook = remember_error;
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(slot->database, InvalidOid, 0);
	worker_fix_settings();
	if (slot->query > SCOUT_QUERY)
		status_attach(slot);
	return slot;
}

void
worker_retire(void)
{
	departure = DEPARTURE_RETIRED;
	proc_exit(0);
}

void
worker_yield(void)
{
	departure = DEPARTURE_YIELDED;
	proc_exit(0);
}

void
worker_check_signals(void)
{
	CHECK_FOR_INTERRUPTS();
	if (my_slot != NULL && my_slot->halted)
		proc_exit(0);
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
		state_allowance_refresh();
	}
	state_memory_check();
}

void
worker_sleep_until(TimestampTz time)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 Min(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), time), PG_INT32_MAX),
					 status_wait_event());
	ResetLatch(MyLatch);
}
