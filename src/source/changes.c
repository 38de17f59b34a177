/*
 * Netting the batch of a source that retracts.
 *
 * A history is large, and the log removes few of its rows.  So the hashes of the
 * removed rows are marked in a bitmap, and a row of the history whose hash is not
 * among them goes on at once.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "runtime/damage.h"
#include "source/changes.h"
#include "vector/netting.h"
#include "vector/record.h"

#define MARK_BITS (1 << 23)

struct Changes
{
	RowConsumer output;
	ChangesSpec spec;
	MemoryContext memory;
	Netting *netting;
	int ncolumns;
	int *positions; /* of the netted columns among a row's */

	/* Only with a history. */
	RecordType *type;
	uint8 *marks;
	Vector *picked;
	Rows *room;
	Rows part;
};

static const int64 *
read_weights(TableSource *source, const struct varlena *chunk, int count)
{
	if (source->weight_reader == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(source->context);

		source->weight_reader = chunk_reader_create(&(ChunkColumn){WEIGHT_COLUMN_ID, INT8OID, -1, 0}, 1, 1);
		MemoryContextSwitchTo(outer);
	}

	const int64 *weights = (const int64 *) chunk_read(source->weight_reader, VARDATA_ANY(chunk), VARSIZE_ANY_EXHDR(chunk), 0, count)->columns[0].values;

	for (int i = 0; i < count; i++)
	{
		if (weights[i] != 1 && weights[i] != -1)
			ereport(ERROR,
					errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("chunk of stored rows is damaged"),
					errdetail("A row is neither added nor removed."),
					errhint_damage());
	}
	return weights;
}

bool
changes_have_removal(TableSource *source, IdSet chunks)
{
	bool found = false;

	if (chunks.count == 0)
		return false;

	ChunkScan scan = chunk_scan_log(source->table.change_log, chunks, GetActiveSnapshot(), AccessShareLock);

	while (!found && chunk_scan_next(&scan))
	{
		struct varlena *data = chunk_scan_data(&scan);
		const int64 *weights = read_weights(source, data, scan.row_count);

		for (int i = 0; i < scan.row_count; i++)
			found |= weights[i] < 0;
		if (data != scan.data)
			pfree(data);
	}
	chunk_scan_end(&scan);
	return found;
}

/* A netted row was written at no one time. */
static void
deliver(RowConsumer *self, const Rows *rows)
{
	const ChangesSpec *spec = &((Changes *) self)->spec;

	spec->deliver(spec->reading, rows, GetCurrentTransactionStartTimestamp());
}

static void
prepare_marks(Changes *changes, TupleDesc table)
{
	TupleDesc netted = CreateTemplateTupleDesc(changes->ncolumns);

	for (int i = 0; i < changes->ncolumns; i++)
		TupleDescCopyEntry(netted, (AttrNumber) (i + 1), table, (AttrNumber) (changes->positions[i] + 1));
	changes->type = record_type_create_exact(netted);
	changes->marks = palloc0(MARK_BITS / BITS_PER_BYTE);
	changes->picked = palloc(changes->ncolumns * sizeof(Vector));
	changes->room = rows_create(changes->ncolumns);
	changes->part = (Rows){.ncolumns = changes->spec.source->width, .columns = palloc0(changes->spec.source->width * sizeof(Vector))};
}

Changes *
changes_begin(const ChangesSpec *spec)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "streaming changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);
	const TableSource *source = spec->source;
	Relation table = table_open(source->table.relid, AccessShareLock);
	Changes *changes = palloc(sizeof(Changes));
	Bitmapset *netted = NULL;

	*changes = (Changes){.output.push = deliver, .spec = *spec, .memory = memory, .positions = palloc(source->entry.ncolumns * sizeof(int))};
	for (int i = 0; i < source->entry.ncolumns; i++)
	{
		if (bms_is_member(source->columns[i].id, spec->lacking))
			continue;
		changes->positions[changes->ncolumns++] = source->columns[i].position;
		netted = bms_add_member(netted, source->columns[i].position);
	}

	TupleDesc columns = leading_columns(RelationGetDescr(table), source->width);

	changes->netting = netting_create_for(columns, netted);
	if (spec->has_history)
		prepare_marks(changes, columns);
	table_close(table, NoLock);
	MemoryContextSwitchTo(outer);
	return changes;
}

static const Records *
hash_rows(Changes *changes, const Rows *rows)
{
	for (int i = 0; i < changes->ncolumns; i++)
		changes->picked[i] = rows->columns[changes->positions[i]];
	return records_pack(changes->type, changes->picked, rows->count);
}

static void
mark_removals(Changes *changes, const Rows *rows)
{
	const Records *hashed = hash_rows(changes, rows);

	for (int i = 0; i < rows->count; i++)
	{
		uint32 bit = hashed->hashes[i] % MARK_BITS;

		changes->marks[bit / BITS_PER_BYTE] |= (rows->weights[i] < 0) << (bit % BITS_PER_BYTE);
	}
}

void
changes_add_logged(Changes *changes, const Rows *rows, const struct varlena *chunk)
{
	Rows weighted = *rows;

	weighted.weights = read_weights(changes->spec.source, chunk, rows->count);
	if (changes->marks != NULL)
		mark_removals(changes, &weighted);
	netting_add(changes->netting, &weighted);
}

static const Rows *
pick_rows(Changes *changes, const uint16 *chosen, int count)
{
	for (int i = 0; i < changes->ncolumns; i++)
		changes->part.columns[changes->positions[i]] = vector_gather(&changes->picked[i], chosen, count, &changes->room->columns[i]);
	changes->part.count = count;
	return &changes->part;
}

void
changes_add_history(Changes *changes, const Rows *rows)
{
	const Records *hashed = hash_rows(changes, rows);
	uint16 marked[VECTOR_ROWS];
	uint16 others[VECTOR_ROWS];
	int nmarked = 0;
	int nothers = 0;

	for (int i = 0; i < rows->count; i++)
	{
		uint32 bit = hashed->hashes[i] % MARK_BITS;

		if (changes->marks[bit / BITS_PER_BYTE] & (1 << (bit % BITS_PER_BYTE)))
			marked[nmarked++] = i;
		else
			others[nothers++] = i;
	}
	if (nmarked > 0)
		netting_add(changes->netting, pick_rows(changes, marked, nmarked));
	rows_push(&changes->output, nmarked > 0 ? pick_rows(changes, others, nothers) : rows);
}

void
changes_end(Changes *changes)
{
	netting_drain(changes->netting, &changes->output);
	MemoryContextDelete(changes->memory);
}
