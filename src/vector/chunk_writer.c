/*
 * Collecting rows and encoding them as a chunk.
 *
 * This runs inside a source's writers, often for a single row, so buffers start
 * small and are kept.  Each column has a 64-bit cell per row: the value itself,
 * or the place of its item in a heap that all columns share.  A row counts only
 * once all of it is there, so an error leaves nothing to undo.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "fmgr.h"
#include "utils/memutils.h"

#include "vector/chunk_format.h"
#include "vector/chunk_items.h"
#include "vector/chunk_numbers.h"

#define FULL_BYTES ((Size) 256 * 1024)
#define INITIAL_ROWS 4
#define INITIAL_HEAP 256

typedef struct WriterColumn
{
	ChunkType type;
	int16 id;
	int position;
	Datum *cells; /* 0 for NULL */
	bool *nulls;
} WriterColumn;

struct ChunkWriter
{
	MemoryContext context;
	MemoryContext scratch; /* for detoasting and converting; made when first needed */
	int count;
	int capacity;
	Size *heap_used; /* by the first so many rows; heads the block that holds the cells */
	char *heap;
	Size heap_size;
	Size number_bytes; /* that a row's numbers can take */
	int ncolumns;
	WriterColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

static void
report_too_wide(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("row is too wide for a streaming query"),
			 errdetail("The columns that streaming queries read must take less than 1 GB together, uncompressed.")));
}

static void
set_capacity(ChunkWriter *writer, int capacity)
{
	Size cells = (Size) capacity * writer->ncolumns;
	Size *heap_used = MemoryContextAlloc(writer->context,
										 (capacity + 1) * sizeof(Size) + cells * (sizeof(uint64) + sizeof(bool)));
	uint64 *all_cells = (uint64 *) (heap_used + capacity + 1);
	bool *all_nulls = (bool *) (all_cells + cells);

	for (int i = 0; i < writer->ncolumns; i++)
	{
		WriterColumn *column = &writer->columns[i];
		Size start = (Size) i * capacity;

		if (writer->count > 0)
		{
			memcpy(all_cells + start, column->cells, writer->count * sizeof(uint64));
			memcpy(all_nulls + start, column->nulls, writer->count * sizeof(bool));
		}
		column->cells = all_cells + start;
		column->nulls = all_nulls + start;
	}

	heap_used[0] = 0;
	if (writer->heap_used != NULL)
	{
		memcpy(heap_used, writer->heap_used, (writer->count + 1) * sizeof(Size));
		pfree(writer->heap_used);
	}
	writer->heap_used = heap_used;
	writer->capacity = capacity;
}

ChunkWriter *
chunk_writer_create(const ChunkColumn *columns, int ncolumns)
{
	ChunkWriter *writer = palloc0(offsetof(ChunkWriter, columns) + ncolumns * sizeof(WriterColumn));

	writer->context = CurrentMemoryContext;
	writer->ncolumns = ncolumns;
	for (int i = 0; i < ncolumns; i++)
	{
		WriterColumn *column = &writer->columns[i];

		column->type = chunk_type_describe(&columns[i]);
		column->id = columns[i].id;
		column->position = columns[i].position;
		if (column->type.form == CHUNK_FORM_NUMBER)
			writer->number_bytes += column->type.typlen;
	}
	writer->heap = palloc(INITIAL_HEAP);
	writer->heap_size = INITIAL_HEAP;
	set_capacity(writer, INITIAL_ROWS);
	return writer;
}

static pg_noinline void
grow_heap(ChunkWriter *writer, Size needed)
{
	Size size = Max(needed + HEAP_SLACK, Min(writer->heap_size * 2, MaxAllocSize));

	if (!AllocSizeIsValid(size))
		report_too_wide();
	writer->heap = repalloc(writer->heap, size);
	writer->heap_size = size;
}

static inline char *
reserve_item(ChunkWriter *writer, Size offset, Size length)
{
	if (unlikely(offset + length + HEAP_SLACK > writer->heap_size))
		grow_heap(writer, offset + length);
	return writer->heap + offset;
}

/* Puts bytes in the heap under a varlena header; returns the item's length. */
static inline Size
put_varlena(ChunkWriter *writer, Size offset, const char *bytes, Size length, bool packable)
{
	char *item = reserve_item(writer, offset, VARHDRSZ + length);
	varattrib_4b header;

	if (packable && VARHDRSZ_SHORT + length <= VARATT_SHORT_MAX)
	{
		SET_VARSIZE_SHORT(item, VARHDRSZ_SHORT + length);
		copy_item(item + VARHDRSZ_SHORT, bytes, length);
		return VARHDRSZ_SHORT + length;
	}
	SET_VARSIZE(&header, VARHDRSZ + length);
	memcpy(item, &header, VARHDRSZ);
	memcpy(item + VARHDRSZ, bytes, length);
	return VARHDRSZ + length;
}

/* The same for a value that has to be detoasted or wrapped first. */
static pg_noinline Size
put_converted(ChunkWriter *writer, Size offset, const ChunkType *type, Datum value)
{
	MemoryContext caller;
	Size length;

	if (writer->scratch == NULL)
		writer->scratch = AllocSetContextCreate(writer->context, "streaming chunk value", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(writer->scratch);
	if (type->form == CHUNK_FORM_WRAPPED)
	{
		StringInfoData stored;

		initStringInfo(&stored);
		stored_value_write(type->stored, value, &stored);
		length = put_varlena(writer, offset, stored.data, stored.len, type->packable);
	}
	else
	{
		struct varlena *flat = PG_DETOAST_DATUM_PACKED(value);

		length = put_varlena(writer, offset, VARDATA_ANY(flat), VARSIZE_ANY_EXHDR(flat), type->packable);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
	return length;
}

static inline Size
put_item(ChunkWriter *writer, Size offset, const ChunkType *type, Datum value)
{
	const char *bytes = DatumGetPointer(value);

	if (type->form == CHUNK_FORM_FIXED)
	{
		copy_item(reserve_item(writer, offset, type->typlen), bytes, type->typlen);
		return type->typlen;
	}
	if (type->form == CHUNK_FORM_WRAPPED || VARATT_IS_EXTERNAL(bytes) || VARATT_IS_COMPRESSED(bytes))
		return put_converted(writer, offset, type, value);
	return put_varlena(writer, offset, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), type->packable);
}

bool
chunk_writer_add(ChunkWriter *writer, const Datum *values, const bool *nulls)
{
	int row = writer->count;
	WriterColumn *end = writer->columns + writer->ncolumns;
	Size used = writer->heap_used[row];

	if (unlikely(row == writer->capacity))
	{
		if (row == VECTOR_ROWS)
			elog(ERROR, "chunk writer is full");
		set_capacity(writer, Min(row * 4, VECTOR_ROWS));
	}

	for (WriterColumn *column = writer->columns; column < end; column++)
	{
		bool isnull = nulls[column->position];
		uint64 cell = 0;

		if (!isnull && column->type.form == CHUNK_FORM_NUMBER)
			cell = values[column->position];
		else if (!isnull)
		{
			cell = make_cell(used, put_item(writer, used, &column->type, values[column->position]));
			used += cell_length(cell);
		}
		column->cells[row] = cell;
		column->nulls[row] = isnull;
	}

	writer->count = ++row;
	writer->heap_used[row] = used;
	return row == VECTOR_ROWS || used + row * writer->number_bytes >= FULL_BYTES;
}

/* Returns how many of the rows fit, going by their bytes. */
static int
add_items(ChunkWriter *writer, const Rows *rows, int first, int count)
{
	WriterColumn *with_items[MaxTupleAttributeNumber];
	int ncolumns = 0;
	int start = writer->count;
	Size used = writer->heap_used[start];

	for (int i = 0; i < writer->ncolumns; i++)
	{
		if (writer->columns[i].type.form != CHUNK_FORM_NUMBER)
			with_items[ncolumns++] = &writer->columns[i];
	}
	for (int row = 0; row < count; row++)
	{
		for (int i = 0; i < ncolumns; i++)
		{
			WriterColumn *column = with_items[i];
			const Vector *vector = &rows->columns[column->position];
			uint64 cell = 0;

			if (!vector_is_null(vector, first + row))
				cell = make_cell(used, put_item(writer, used, &column->type, vector->values[first + row]));
			column->cells[start + row] = cell;
			used += cell_length(cell);
		}
		writer->heap_used[start + row + 1] = used;
		if (used + (start + row + 1) * writer->number_bytes >= FULL_BYTES)
			return row + 1;
	}
	return count;
}

bool
chunk_writer_add_rows(ChunkWriter *writer, const Rows *rows, int *next)
{
	int start = writer->count;
	int count;

	if (writer->capacity < VECTOR_ROWS)
		set_capacity(writer, VECTOR_ROWS);
	count = add_items(writer, rows, *next, Min(rows->count - *next, VECTOR_ROWS - start));
	for (int i = 0; i < writer->ncolumns; i++)
	{
		WriterColumn *column = &writer->columns[i];
		const Vector *vector = &rows->columns[column->position];

		if (column->type.form == CHUNK_FORM_NUMBER)
			memcpy(column->cells + start, vector->values + *next, count * sizeof(uint64));
		if (vector->nulls != NULL)
			memcpy(column->nulls + start, vector->nulls + *next, count * sizeof(bool));
		else
			memset(column->nulls + start, false, count * sizeof(bool));
	}
	*next += count;
	writer->count += count;
	return writer->count == VECTOR_ROWS || writer->heap_used[writer->count] + writer->count * writer->number_bytes >= FULL_BYTES;
}

int
chunk_writer_count(const ChunkWriter *writer)
{
	return writer->count;
}

void
chunk_writer_truncate(ChunkWriter *writer, int count)
{
	Size kept;

	Assert(count >= 0 && count <= writer->count);
	writer->count = count;

	/* Give back what a huge value took. */
	kept = Max(writer->heap_used[count] + HEAP_SLACK, 2 * FULL_BYTES);
	if (writer->heap_size > 2 * kept)
	{
		writer->heap = repalloc(writer->heap, kept);
		writer->heap_size = kept;
	}
}

static char *
encode_nulls(const bool *nulls, int count, char *out)
{
	memset(out, 0, chunk_bitmap_size(count));
	for (int i = 0; i < count; i++)
		out[i / 8] = (char) (out[i / 8] | (nulls[i] << (i % 8)));
	return out + chunk_bitmap_size(count);
}

static char *
encode_column(const ChunkWriter *writer, const WriterColumn *column, int first, int count, char *out)
{
	const uint64 *cells = column->cells + first;
	const bool *nulls = column->nulls + first;
	ChunkColumnHeader header = {.id = column->id, .tag = column->type.tag};
	char *start = out + sizeof(header);
	char *data = start;
	char *end;

	header.has_nulls = memchr(nulls, true, count) != NULL;
	if (header.has_nulls)
		data = encode_nulls(nulls, count, data);

	if (column->type.form == CHUNK_FORM_NUMBER)
		end = chunk_numbers_encode(&(Vector){column->cells + first, header.has_nulls ? column->nulls + first : NULL}, count, data, &header.encoding);
	else
		end = chunk_items_encode(writer->heap, cells, count, column->type.form == CHUNK_FORM_VARLENA && !header.has_nulls, data, &header.encoding);

	header.size = end - start;
	memcpy(out, &header, sizeof(header));
	return end;
}

/* What any encoding of these rows fits in. */
static Size
size_bound(const ChunkWriter *writer, int first, int count)
{
	Size size = sizeof(ChunkHeader) + writer->heap_used[first + count] - writer->heap_used[first];

	for (int i = 0; i < writer->ncolumns; i++)
	{
		size += sizeof(ChunkColumnHeader) + chunk_bitmap_size(count);
		if (writer->columns[i].type.form == CHUNK_FORM_NUMBER)
			size += chunk_numbers_bound(count);
		else
			size += Max(sizeof(uint16) + count, CHUNK_QUARTERS_SIZE);
	}
	return size;
}

bytea *
chunk_writer_encode(ChunkWriter *writer, int first, int count)
{
	ChunkHeader header = {.version = CHUNK_VERSION, .rows = count, .ncolumns = writer->ncolumns};
	Size bound;
	bytea *chunk;
	char *start;
	char *end;

	Assert(first >= 0 && count >= 0 && first + count <= writer->count);
	bound = VARHDRSZ + size_bound(writer, first, count);
	if (!AllocSizeIsValid(bound))
		report_too_wide();
	chunk = palloc(bound);
	start = (char *) chunk + VARHDRSZ;

	end = start + sizeof(header);
	for (int i = 0; i < writer->ncolumns; i++)
		end = encode_column(writer, &writer->columns[i], first, count, end);

	memcpy(start, &header, sizeof(header));
	header.checksum = chunk_checksum(start, end - start);
	memcpy(start, &header, sizeof(header));
	SET_VARSIZE(chunk, end - (char *) chunk);
	return chunk;
}

void
chunk_set_id(bytea *chunk, int64 id)
{
	uint32 low = (uint32) id;

	memcpy(VARDATA(chunk) + offsetof(ChunkHeader, id), &low, sizeof(low));
}
