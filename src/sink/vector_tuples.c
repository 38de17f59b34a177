/*
 * The tuples lie in one buffer.  Each slot takes itself for the owner of its tuple, so
 * the heap finds nothing to copy; it must never be cleared.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "executor/executor.h"

#include "runtime/compat.h"
#include "sink/vector_tuples.h"
#include "vector/record.h"

#define HEADER_SIZE MAXALIGN(SizeofHeapTupleHeader)
#define MAX_BUFFER_SIZE ((Size) 1024 * 1024)

struct VectorTuples
{
	const SinkTarget *target;
	TupleDesc table_desc;
	int *sources; /* for each of the table's columns, that of the rows */
	bool has_varlena;
	HeapTupleHeader header; /* what each tuple starts with */

	char *buffer;
	Size buffer_size;
	int nslots; /* made so far */
	TupleTableSlot *slots[VECTOR_ROWS];
	HeapTuple tuples[VECTOR_ROWS];
	char *ends[VECTOR_ROWS]; /* of what each tuple holds so far */
	uint64 lengths[VECTOR_ROWS];
};

static bool
suits_table(const SinkTarget *target, Relation table)
{
	TupleDesc desc = RelationGetDescr(table);

	if (table->rd_tableam != GetHeapamTableAmRoutine() || desc->natts != target->desc->natts ||
		(desc->constr != NULL && desc->constr->num_check > 0))
		return false;
	for (int i = 0; i < desc->natts; i++)
	{
		if (TupleDescAttr(desc, i)->attlen < -1)
			return false;
	}
	return true;
}

VectorTuples *
vector_tuples_create(const SinkTarget *target, Relation table)
{
	if (!suits_table(target, table))
		return NULL;

	MemoryContext caller = MemoryContextSwitchTo(target->context);
	VectorTuples *tuples = palloc0(sizeof(VectorTuples));
	HeapTupleHeader header = palloc0(HEADER_SIZE);
	int ncolumns = target->desc->natts;

	tuples->target = target;
	tuples->table_desc = CreateTupleDescCopy(RelationGetDescr(table));
	tuples->sources = palloc(ncolumns * sizeof(int));
	for (int i = 0; i < ncolumns; i++)
	{
		tuples->sources[target->attnums[i] - 1] = i;
		tuples->has_varlena |= TupleDescAttr(tuples->table_desc, i)->attlen == -1;
	}
	ItemPointerSetInvalid(&header->t_ctid);
	HeapTupleHeaderSetNatts(header, ncolumns);
	header->t_infomask = tuples->has_varlena ? HEAP_HASVARWIDTH : 0;
	header->t_hoff = HEADER_SIZE;
	tuples->header = header;
	MemoryContextSwitchTo(caller);
	return tuples;
}

static void
add_slot(VectorTuples *tuples)
{
	MemoryContext caller = MemoryContextSwitchTo(tuples->target->context);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(tuples->table_desc, &TTSOpsHeapTuple);
	HeapTuple tuple = palloc0(sizeof(HeapTupleData));

	tuple->t_data = tuples->header;
	tuples->tuples[tuples->nslots] = tuple;
	tuples->slots[tuples->nslots++] = ExecStoreHeapTuple(tuple, slot, true);
	MemoryContextSwitchTo(caller);
}

static inline uintptr_t
aligned(uintptr_t place, uintptr_t alignment)
{
	return (place + alignment - 1) & -alignment;
}

static inline uintptr_t
alignment_of(Form_pg_attribute column)
{
	return att_align_nominal(1, column->attalign);
}

/* As the server decides it.  Such a value is not aligned. */
static inline bool
gets_short_header(const char *value, bool is_packable)
{
	return VARATT_IS_SHORT(value) || (is_packable && VARATT_CAN_MAKE_SHORT(value));
}

static void
measure_column(Form_pg_attribute column, const Datum *values, int count, uint64 *lengths)
{
	uintptr_t alignment = alignment_of(column);
	bool is_packable = column->attstorage != TYPSTORAGE_PLAIN;
	int length = column->attlen;

	for (int i = 0; length > 0 && i < count; i++)
		lengths[i] = aligned(lengths[i], alignment) + length;
	for (int i = 0; length < 0 && i < count; i++)
	{
		const char *value = DatumGetPointer(values[i]);

		Assert(!VARATT_IS_EXTERNAL(value));
		if (gets_short_header(value, is_packable))
			lengths[i] += VARHDRSZ_SHORT + VARSIZE_ANY_EXHDR(value);
		else
			lengths[i] = aligned(lengths[i], alignment) + VARSIZE(value);
	}
}

/* Sets the tuples' lengths, and returns the room that they take. */
static uint64
measure(VectorTuples *tuples, const Rows *rows)
{
	int count = rows->count;
	int nmeasured = tuples->has_varlena ? count : 1;
	uint64 *lengths = tuples->lengths;
	uint64 total = 0;

	for (int i = 0; i < nmeasured; i++)
		lengths[i] = HEADER_SIZE;
	for (int c = 0; c < tuples->table_desc->natts; c++)
		measure_column(TupleDescAttr(tuples->table_desc, c), rows->columns[tuples->sources[c]].values, nmeasured, lengths);
	for (int i = nmeasured; i < count; i++)
		lengths[i] = lengths[0];
	for (int i = 0; i < count; i++)
		total += MAXALIGN64(lengths[i]);
	return total;
}

/* Padding must be zeroes, which is how a reader tells it from a short header. */
static void
lay_out(VectorTuples *tuples, int count, Size size)
{
	if (size > tuples->buffer_size)
	{
		char *buffer = MemoryContextAlloc(tuples->target->context, 2 * size);

		if (tuples->buffer != NULL)
			pfree(tuples->buffer);
		tuples->buffer = buffer;
		tuples->buffer_size = 2 * size;
	}
	while (tuples->nslots < count)
		add_slot(tuples);

	char *next = memset(tuples->buffer, 0, size);

	for (int i = 0; i < count; i++)
	{
		tuples->tuples[i]->t_len = (uint32) tuples->lengths[i];
		tuples->tuples[i]->t_data = memcpy(next, tuples->header, SizeofHeapTupleHeader);
		tuples->ends[i] = next + HEADER_SIZE;
		next += MAXALIGN(tuples->lengths[i]);

		/* An index has read the values that were there before. */
		tuples->slots[i]->tts_nvalid = 0;
	}
}

static inline char *
padded(char *end, uintptr_t alignment)
{
	return end + (-(uintptr_t) end & (alignment - 1));
}

static pg_attribute_always_inline void
fill_fixed(char **ends, const Datum *values, int count, uintptr_t alignment, int length, bool by_value)
{
	for (int i = 0; i < count; i++)
	{
		char *place = padded(ends[i], alignment);

		if (by_value)
			store_att_byval(place, values[i], length);
		else
			memcpy(place, DatumGetPointer(values[i]), length);
		ends[i] = place + length;
	}
}

static void
fill_varlenas(char **ends, const Datum *values, int count, uintptr_t alignment, bool is_packable)
{
	for (int i = 0; i < count; i++)
	{
		const char *value = DatumGetPointer(values[i]);
		char *place = ends[i];
		Bytes copied;

		if (gets_short_header(value, is_packable))
		{
			copied = (Bytes){VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
			SET_VARSIZE_SHORT(place, VARHDRSZ_SHORT + copied.length);
			place += VARHDRSZ_SHORT;
		}
		else
		{
			copied = (Bytes){value, VARSIZE(value)};
			place = padded(place, alignment);
		}
		bytes_copy(place, copied);
		ends[i] = place + copied.length;
	}
}

static void
fill_column(Form_pg_attribute column, const Datum *values, int count, char **ends)
{
	if (column->attlen == -1)
		fill_varlenas(ends, values, count, alignment_of(column), column->attstorage != TYPSTORAGE_PLAIN);
	else if (column->attbyval && column->attlen == sizeof(Datum))
		fill_fixed(ends, values, count, alignment_of(column), sizeof(Datum), true);
	else
		fill_fixed(ends, values, count, alignment_of(column), column->attlen, column->attbyval);
}

TupleTableSlot **
vector_tuples_fill(VectorTuples *tuples, const Rows *rows)
{
	int ncolumns = tuples->table_desc->natts;

	for (int i = 0; i < ncolumns; i++)
	{
		if (rows->columns[i].nulls != NULL && memchr(rows->columns[i].nulls, true, rows->count) != NULL)
			return NULL;
	}

	uint64 size = measure(tuples, rows);

	if (size > MAX_BUFFER_SIZE)
		return NULL;
	lay_out(tuples, rows->count, size);
	for (int c = 0; c < ncolumns; c++)
		fill_column(TupleDescAttr(tuples->table_desc, c), rows->columns[tuples->sources[c]].values, rows->count, tuples->ends);
	return tuples->slots;
}
