/*
 * The budgets, in shared memory.
 *
 * They are a cache: nothing removes one, and a full bucket forgets its oldest.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#include "capture/budget.h"
#include "catalog/backlog_limit.h"
#include "runtime/wake.h"

#define BUCKETS 512
#define BUCKET_SIZE 8

/* A budget is at most this part of the limit, which bounds what COMMIT PREPARED can add unseen. */
#define PARTS_OF_LIMIT 4

#define OVERDRAWN (-1)

typedef struct Budget
{
	Oid database;
	BacklogLimit limit;
	int64 left;
	int64 low; /* half of what was left after the last measurement */
} Budget;

typedef struct Bucket
{
	slock_t mutex;
	int oldest;
	Budget budgets[BUCKET_SIZE];
} Bucket;

static Bucket *buckets;

static shmem_request_hook_type previous_request_hook;
static shmem_startup_hook_type previous_startup_hook;

static void
request_shared_memory(void)
{
	if (previous_request_hook != NULL)
		previous_request_hook();
	RequestAddinShmemSpace(sizeof(Bucket) * BUCKETS);
}

static void
attach_shared_memory(void)
{
	bool found;

	if (previous_startup_hook != NULL)
		previous_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	buckets = ShmemInitStruct("streaming backlog budgets", sizeof(Bucket) * BUCKETS, &found);
	for (int i = 0; i < BUCKETS && !found; i++)
	{
		memset(&buckets[i], 0, sizeof(Bucket));
		SpinLockInit(&buckets[i].mutex);
	}
	LWLockRelease(AddinShmemInitLock);
}

void
budgets_install_hooks(void)
{
	previous_request_hook = shmem_request_hook;
	shmem_request_hook = request_shared_memory;
	previous_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_shared_memory;
}

/* Locks a bucket and returns the query's budget in it, which is overdrawn if it is new. */
static Budget *
lock_budget(BacklogLimit limit, Bucket **locked)
{
	Bucket *bucket = &buckets[hash_combine(murmurhash32(MyDatabaseId), murmurhash32(limit.query)) % BUCKETS];
	Budget fresh = {.database = MyDatabaseId, .limit = limit, .left = OVERDRAWN};
	Budget *budget;

	*locked = bucket;
	SpinLockAcquire(&bucket->mutex);
	for (int i = 0; i < BUCKET_SIZE; i++)
	{
		budget = &bucket->budgets[i];
		if (budget->database != MyDatabaseId || budget->limit.query != limit.query)
			continue;
		if (budget->limit.bytes != limit.bytes)
			*budget = fresh;
		return budget;
	}
	budget = &bucket->budgets[bucket->oldest];
	bucket->oldest = (bucket->oldest + 1) % BUCKET_SIZE;
	*budget = fresh;
	return budget;
}

/* Returns the budget as that leaves it. */
static Budget
subtract(BacklogLimit limit, int64 bytes)
{
	Budget seen = {0};
	Bucket *bucket;
	Budget *budget;

	if (buckets == NULL)
		return seen;
	budget = lock_budget(limit, &bucket);
	budget->left = Max(budget->left - bytes, OVERDRAWN);
	seen = *budget;
	SpinLockRelease(&bucket->mutex);
	return seen;
}

static void
set_left(BacklogLimit limit, int64 bytes)
{
	Bucket *bucket;

	if (buckets == NULL)
		return;
	lock_budget(limit, &bucket)->left = bytes;
	SpinLockRelease(&bucket->mutex);
}

void
budget_spend(BacklogLimit limit, int64 bytes)
{
	if (subtract(limit, bytes).left == OVERDRAWN)
		slots_request_scout();
}

bool
budget_is_overdrawn(BacklogLimit limit)
{
	return subtract(limit, 0).left == OVERDRAWN;
}

bool
budget_is_low(BacklogLimit limit)
{
	Budget seen = subtract(limit, 0);

	return seen.left < seen.low;
}

void
budget_renew(BacklogLimit limit)
{
	set_left(limit, limit.bytes / PARTS_OF_LIMIT);
}

void
budget_fit(BacklogLimit limit, int64 backlog_bytes)
{
	int64 granted = limit.bytes / PARTS_OF_LIMIT;
	int64 fitting = Min(granted, limit.bytes - backlog_bytes);
	Bucket *bucket;

	if (buckets == NULL)
		return;
	lock_budget(limit, &bucket)->low = fitting / 2;
	SpinLockRelease(&bucket->mutex);
	budget_spend(limit, granted - fitting);
}

void
budget_revoke(BacklogLimit limit)
{
	set_left(limit, OVERDRAWN);
}
