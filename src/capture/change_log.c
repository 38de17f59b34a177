/*
 * Chunk ids, and the insertion of chunks.
 *
 * Ids are drawn in increasing order, by transactions that already have a
 * transaction id.  Readers rely on both to tell when a missing id is dead.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/toast_compression.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/rel.h"

#include "capture/change_log.h"

/* A smaller chunk fits in a page.  A larger one is a single huge row, of which a second copy might fail its writer. */
#define MIN_COMPRESSED_BYTES (BLCKSZ - 256)
#define MAX_COMPRESSED_BYTES (16 * 1024 * 1024)

/* What lets a writer with no rights use a sequence, also after SET TRANSACTION READ ONLY. */
typedef struct SequenceAccess
{
	Oid user;
	int security;
	bool read_only;
} SequenceAccess;

/* An error needs no sequence_access_end(): the abort restores all three. */
static SequenceAccess
sequence_access_begin(Oid sequence)
{
	Relation relation = relation_open(sequence, RowExclusiveLock);
	SequenceAccess saved;

	GetUserIdAndSecContext(&saved.user, &saved.security);
	SetUserIdAndSecContext(relation->rd_rel->relowner, saved.security | SECURITY_LOCAL_USERID_CHANGE);
	saved.read_only = XactReadOnly;
	XactReadOnly = false;
	relation_close(relation, NoLock);
	return saved;
}

static void
sequence_access_end(SequenceAccess saved)
{
	XactReadOnly = saved.read_only;
	SetUserIdAndSecContext(saved.user, saved.security);
}

static int64
read_sequence(Oid sequence)
{
	LOCAL_FCINFO(call, 1);
	Datum value;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0].value = ObjectIdGetDatum(sequence);
	call->args[0].isnull = false;
	value = pg_sequence_last_value(call);
	return call->isnull ? 0 : DatumGetInt64(value);
}

int64
change_log_last_id(Oid sequence)
{
	SequenceAccess access = sequence_access_begin(sequence);
	int64 id = read_sequence(sequence);

	sequence_access_end(access);
	return id;
}

int64
change_log_next_id(Oid sequence)
{
	SequenceAccess access = sequence_access_begin(sequence);
	LOCKTAG tag;
	int64 id;

	(void) GetTopTransactionId();

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, sequence, 0);
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	id = read_sequence(sequence) + 1;
	DirectFunctionCall2(setval_oid, ObjectIdGetDatum(sequence), Int64GetDatum(id));
	LockRelease(&tag, ExclusiveLock, false);

	sequence_access_end(access);
	return id;
}

/* Keys are unique by construction, so nothing is checked. */
static void
insert_index_entry(Relation log, Oid index_oid, const Datum *values, ItemPointer tid)
{
	Relation index = index_open(index_oid, RowExclusiveLock);

	if (index->rd_index->indisready)
	{
		IndexInfo *info = BuildIndexInfo(index);
		Datum keys[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS] = {0};

		if (info->ii_Expressions != NIL || info->ii_Predicate != NIL)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot maintain index \"%s\" of \"%s\"",
							RelationGetRelationName(index), RelationGetRelationName(log)),
					 errhint("Drop the index.")));
		for (int i = 0; i < info->ii_NumIndexAttrs; i++)
			keys[i] = values[info->ii_IndexAttrNumbers[i] - 1];
		index_insert(index, keys, nulls, tid, log, UNIQUE_CHECK_NO, false, info);
	}
	index_close(index, NoLock);
}

/*
 * lz4 takes less time than it saves in writing, reading and deleting TOAST rows,
 * if it saves a quarter of them; pglz does not.  Returns NULL if it is no use.
 */
static struct varlena *
compress_chunk(Datum chunk)
{
#ifdef USE_LZ4
	Size size = VARSIZE(DatumGetPointer(chunk));
	struct varlena *compressed;

	if (size < MIN_COMPRESSED_BYTES || size > MAX_COMPRESSED_BYTES)
		return NULL;
	compressed = (struct varlena *) DatumGetPointer(toast_compress_datum(chunk, TOAST_LZ4_COMPRESSION));
	if (compressed == NULL || VARSIZE(compressed) <= size - size / 4)
		return compressed;
	pfree(compressed);
#endif
	return NULL;
}

Size
change_log_insert(Relation log, Datum *values, BulkInsertState bulk)
{
	bool nulls[HISTORY_COLUMNS] = {0};
	struct varlena *compressed = compress_chunk(values[LOG_DATA]);
	HeapTuple tuple;
	ListCell *cell;
	Size size;

	if (compressed != NULL)
		values[LOG_DATA] = PointerGetDatum(compressed);
	size = VARSIZE(DatumGetPointer(values[LOG_DATA]));
	tuple = heap_form_tuple(RelationGetDescr(log), values, nulls);
	if (compressed != NULL)
		pfree(compressed);
	heap_insert(log, tuple, GetCurrentCommandId(true), 0, bulk);

	/* There is a second index during REINDEX CONCURRENTLY. */
	foreach(cell, RelationGetIndexList(log))
		insert_index_entry(log, lfirst_oid(cell), values, &tuple->t_self);
	heap_freetuple(tuple);
	return size;
}
