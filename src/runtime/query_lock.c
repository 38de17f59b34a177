/*
 * The lock that a transaction holds on a query while it manages it.
 *
 * It is an advisory lock of a kind that the SQL functions cannot take.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "runtime/compat.h"
#include "runtime/query_lock.h"

#define ADVISORY_KIND 0x5354

typedef enum LockSubject
{
	SUBJECT_QUERY,
	SUBJECT_NAME,
	SUBJECT_DATABASE
} LockSubject;

static LOCKTAG
lock_tag(Oid database, LockSubject subject, uint32 key)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, database, subject, key, ADVISORY_KIND);
	return tag;
}

void
query_lock_acquire(int32 query)
{
	LOCKTAG tag = lock_tag(MyDatabaseId, SUBJECT_QUERY, query);

	LockAcquire(&tag, ExclusiveLock, false, false);
}

bool
query_lock_try(int32 query)
{
	LOCKTAG tag = lock_tag(MyDatabaseId, SUBJECT_QUERY, query);

	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
query_lock_name(const char *name)
{
	LOCKTAG tag = lock_tag(MyDatabaseId, SUBJECT_NAME, hash_bytes((const unsigned char *) name, (int) strlen(name)));

	LockAcquire(&tag, ExclusiveLock, false, false);
}

bool
query_lock_is_mine(int32 query)
{
	LOCKTAG tag = lock_tag(MyDatabaseId, SUBJECT_QUERY, query);

	return LockHeldByMe(&tag, ExclusiveLock, false);
}

static bool
is_free(LOCKTAG tag)
{
	if (LockAcquire(&tag, ShareLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	LockRelease(&tag, ShareLock, true);
	return true;
}

bool
query_lock_is_free(Oid database, int32 query)
{
	return is_free(lock_tag(database, SUBJECT_QUERY, query));
}

void
query_lock_wait_until_free(int32 query)
{
	LOCKTAG tag = lock_tag(MyDatabaseId, SUBJECT_QUERY, query);

	LockAcquire(&tag, ShareLock, false, false);
	LockRelease(&tag, ShareLock, false);
}

List *
query_locks_prepared(void)
{
	LockData *locks = GetLockStatusData();
	List *queries = NIL;

	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];
		int32 query = (int32) lock->locktag.locktag_field3;
		LOCKTAG tag = lock_tag(MyDatabaseId, SUBJECT_QUERY, query);

		if (lock->pid == 0 && memcmp(&tag, &lock->locktag, sizeof(LOCKTAG)) == 0)
			queries = lappend_int(queries, query);
	}
	return queries;
}

/* In a mode that many can hold at once, as many can copy one template. */
void
database_reserve(Oid database)
{
	LOCKTAG tag = lock_tag(database, SUBJECT_DATABASE, 0);

	LockAcquire(&tag, RowExclusiveLock, false, false);
}

bool
database_is_reserved(Oid database)
{
	return !is_free(lock_tag(database, SUBJECT_DATABASE, 0));
}
