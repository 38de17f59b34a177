/*
 * How a process that the launcher started takes its slot and gives it back.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "runtime/compat.h"
#include "worker/process.h"

#define FIRST_BACKOFF_MS 100
#define MAX_BACKOFF_MS 30000

/* Between scouts in a database that keeps asking for them. */
#define SCOUT_PAUSE_MS 200

/* What a role or a database may set for its sessions, but would not suit a worker. */
static const char *const fixed_settings[][2] = {
	{"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "off"},
	{"lock_timeout", "0"},
	{"row_security", "on"},
	{"search_path", "pg_catalog, pg_temp"},
	{"jit", "off"},
	{"max_parallel_workers_per_gather", "0"}};

static Slot *my_slot;
static bool retired;

/* Doubles with each failure, with jitter so that queries that failed together part. */
static int64
backoff_ms(int failures)
{
	int64 limit = Min((int64) FIRST_BACKOFF_MS << Min(failures - 1, 16), MAX_BACKOFF_MS);

	return (int64) pg_prng_uint64_range(&pg_global_prng_state, limit * 3 / 4, limit);
}

/* Runs after the process has left pg_stat_activity and released its locks. */
static void
detach(int code, Datum arg)
{
	TimestampTz now = GetCurrentTimestamp();

	LWLockReleaseAll();
	slots_lock(LW_EXCLUSIVE);
	my_slot->pid = 0;
	my_slot->latch = NULL;
	my_slot->generation = 0;
	my_slot->status = STATUS_NO_WORKER;
	my_slot->idle_at = 0;
	if (retired && my_slot->query == SCOUT_QUERY && !my_slot->listening)
		my_slot->launch_at = TimestampTzPlusMilliseconds(now, SCOUT_PAUSE_MS);
	else if (retired)
		slot_free(my_slot);
	else if (!my_slot->halted)
		my_slot->launch_at = TimestampTzPlusMilliseconds(now, backoff_ms(++my_slot->failures));
	my_slot->listening = false;
	slots_unlock();
	slots_announce_change();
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
	slot->pid = MyProcPid;
	slot->latch = MyLatch;
	slot->status = STATUS_CONNECTING;
	on_shmem_exit(detach, 0);
	slots_unlock();

	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(slot->database, InvalidOid, 0);
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		SetConfigOption(fixed_settings[i][0], fixed_settings[i][1], PGC_SUSET, PGC_S_SESSION);
	return slot;
}

void
worker_retire(void)
{
	retired = true;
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
	}
}

void
worker_sleep_until(TimestampTz time)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 Min(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), time), PG_INT32_MAX),
					 WaitEventExtensionNew("StreamingIdle"));
	ResetLatch(MyLatch);
}
