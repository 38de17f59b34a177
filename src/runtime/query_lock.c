/*
 * The lock that a transaction holds on a query while it manages it.
 *
 * It is an advisory lock of a kind that the SQL functions cannot take.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "runtime/query_lock.h"

#define ADVISORY_KIND 0x5354

typedef enum LockSubject
{
	SUBJECT_QUERY,
	SUBJECT_NAME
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

#if PG_VERSION_NUM >= 170000
	return LockHeldByMe(&tag, ExclusiveLock, false);
#else
	return LockHeldByMe(&tag, ExclusiveLock);
#endif
}

bool
query_lock_is_free(Oid database, int32 query)
{
	LOCKTAG tag = lock_tag(database, SUBJECT_QUERY, query);

	if (LockAcquire(&tag, ShareLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	LockRelease(&tag, ShareLock, true);
	return true;
}

void
query_lock_wait_until_free(int32 query)
{
	LOCKTAG tag = lock_tag(MyDatabaseId, SUBJECT_QUERY, query);

	LockAcquire(&tag, ShareLock, false, false);
	LockRelease(&tag, ShareLock, false);
}
