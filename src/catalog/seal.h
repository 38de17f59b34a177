/*
 * Seals: the versions of capture triggers that are known to be good.
 *
 * Several transactions may seal the same subject at once, so it can have
 * several seals.  None of these functions waits for another transaction.
 */
#ifndef STREAMING_CATALOG_SEAL_H
#define STREAMING_CATALOG_SEAL_H

#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/snapshot.h"

/* Any other subject is the OID of a partition's row trigger, or that of a TRUNCATE trigger plus the last of these. */
#define SUBJECT_OWN_TRIGGER 0
#define SUBJECT_GAP (-1)
#define SUBJECT_TRUNCATE_TRIGGERS (INT64CONST(1) << 32)

/* The trigger has gone with its partition, as it should. */
#define VERSION_RELEASED 0

typedef struct Seal
{
	int64 subject;
	int64 version;
	bool is_foreign; /* made in another cluster, before pg_upgrade */
	ItemPointerData tid;
} Seal;

/* A capture's Seal pointers, ordered by subject.  A NULL snapshot means the latest. */
extern List *seals_read(int32 capture, Snapshot snapshot);

extern void seal_insert(int32 capture, int64 subject, int64 version);

/* The snapshot that showed the seal must still be registered. */
extern void seal_delete(const Seal *seal);

extern void seals_delete(int32 capture);

#endif
