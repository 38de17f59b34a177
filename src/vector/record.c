/*
 * Packs vectors into records and back, a column at a time.  The layout is in
 * record_layout.h.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "runtime/compat.h"
#include "runtime/damage.h"
#include "vector/record_layout.h"

/* A buffer larger than this is given back once it is no longer needed. */
#define KEPT_BUFFER_SIZE (1024 * 1024)

static uint8
alignment_of(char typalign)
{
	switch (typalign)
	{
		case TYPALIGN_CHAR:
			return 1;
		case TYPALIGN_SHORT:
			return 2;
		case TYPALIGN_INT:
			return 4;
		default:
			return 8;
	}
}

static void
place_fixed_columns(RecordType *type)
{
	for (int alignment = 8; alignment > 0; alignment /= 2)
	{
		for (int c = 0; c < type->ncolumns; c++)
		{
			RecordColumn *column = &type->columns[c];

			if (column->length > 0 && column->alignment == alignment)
			{
				column->offset = TYPEALIGN(alignment, type->fixed_size);
				type->fixed_size = column->offset + column->length;
			}
		}
	}
}

static Vector *
single_row_create(int ncolumns)
{
	Vector *row = palloc(ncolumns * sizeof(Vector));
	Datum *values = palloc(ncolumns * sizeof(Datum));
	bool *nulls = palloc(ncolumns * sizeof(bool));

	for (int c = 0; c < ncolumns; c++)
		row[c] = (Vector){&values[c], &nulls[c]};
	return row;
}

RecordType *
record_type_create(TupleDesc desc, bool is_key)
{
	RecordType *type = palloc0(sizeof(RecordType));

	type->context = CurrentMemoryContext;
	type->ncolumns = desc->natts;
	type->columns = palloc0(desc->natts * sizeof(RecordColumn));
	type->bitmap_size = TYPEALIGN(64, desc->natts) / 8;
	type->is_key = is_key;
	type->bytewise = true;
	type->raw = true;
	for (int c = 0; c < desc->natts; c++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, c);
		RecordColumn *column = &type->columns[c];

		column->length = attribute->attlen;
		column->by_value = attribute->attbyval;
		column->alignment = alignment_of(attribute->attalign);
		column->packable = get_typstorage(attribute->atttypid) != TYPSTORAGE_PLAIN;
		column->stored = stored_type_create(attribute->atttypid, attribute->atttypmod);
		type->has_variable |= column->length < 0;
		type->raw &= stored_type_is_raw(column->stored);
	}
	place_fixed_columns(type);

	type->packed.items = palloc(VECTOR_ROWS * sizeof(Bytes));
	type->row[0] = single_row_create(desc->natts);
	type->row[1] = single_row_create(desc->natts);
	if (is_key)
	{
		type->packed.hashes = palloc(VECTOR_ROWS * sizeof(uint32));
		record_key_prepare(type, desc);
	}
	return type;
}

RecordType *
record_type_create_exact(TupleDesc desc)
{
	RecordType *type = record_type_create(desc, false);

	type->is_key = true;
	type->packed.hashes = palloc(VECTOR_ROWS * sizeof(uint32));
	return type;
}

static inline bool
is_missing(Vector vector, int row)
{
	return vector.values == NULL || vector_is_null(&vector, row);
}

/* The bytes of a varlena or a C string, without header or terminator. */
static inline Bytes
content_of(int16 typlen, Vector vector, int row)
{
	const char *value;

	if (is_missing(vector, row))
		return (Bytes){"", 0};
	value = DatumGetPointer(vector.values[row]);
	if (unlikely(typlen == -2))
		return (Bytes){value, strlen(value)};
	Assert(!VARATT_IS_EXTERNAL(value) && !VARATT_IS_COMPRESSED(value));
	return (Bytes){VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
}

static inline bool
has_short_header(const RecordColumn *column, uint32 length)
{
	return column->packable && length + VARHDRSZ_SHORT <= VARATT_SHORT_MAX;
}

static bool
any_null(const RecordType *type, const Vector *columns, int count)
{
	for (int c = 0; c < type->ncolumns; c++)
	{
		if (columns[c].values == NULL ||
			(columns[c].nulls != NULL && memchr(columns[c].nulls, true, count) != NULL))
			return true;
	}
	return false;
}

/* Sets each record's length, and returns their sum. */
static Size
measure(const RecordType *type, const Vector *columns, int count, bool with_nulls, Bytes *items)
{
	uint64 ends[VECTOR_ROWS];
	bool has_null[VECTOR_ROWS];
	Size total = 0;

	for (int i = 0; i < count; i++)
	{
		ends[i] = type->fixed_size;
		has_null[i] = false;
	}
	for (int c = 0; c < type->ncolumns; c++)
	{
		const RecordColumn *column = &type->columns[c];
		Vector vector = columns[c];

		for (int i = 0; with_nulls && i < count; i++)
			has_null[i] |= is_missing(vector, i);
		if (column->length > 0)
			continue;
		for (int i = 0; i < count; i++)
		{
			uint32 length = content_of(column->length, vector, i).length;

			if (column->length == -2 || has_short_header(column, length))
				ends[i] += length + 1;
			else
				ends[i] = TYPEALIGN64(column->alignment, ends[i]) + VARHDRSZ + length;
		}
	}

	for (int i = 0; i < count; i++)
	{
		uint64 length = TYPEALIGN64(8, ends[i]) + (has_null[i] ? type->bitmap_size : 0);

		if (unlikely(length > RECORD_MAX_LENGTH))
			ereport(ERROR,
					(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					 errmsg("key or row is too large for a streaming query"),
					 errdetail("It takes %llu bytes, and the limit is %d.", (unsigned long long) length, RECORD_MAX_LENGTH),
					 errhint("Leave the largest columns out, or use a hash of them.")));
		items[i].length = length;
		total += length;
	}
	return total;
}

static pg_attribute_always_inline void
write_by_value(const Bytes *items, int count, uint32 offset, const Datum *values, const bool *nulls, int length)
{
	for (int i = 0; i < count; i++)
		store_att_byval((char *) items[i].data + offset, nulls != NULL && nulls[i] ? 0 : values[i], length);
}

static void
write_fixed(const RecordColumn *column, Vector vector, const Bytes *items, int count)
{
	if (vector.values == NULL)
		return;
	if (!column->by_value)
	{
		for (int i = 0; i < count; i++)
		{
			if (!vector_is_null(&vector, i))
				bytes_copy((char *) items[i].data + column->offset,
						   (Bytes){DatumGetPointer(vector.values[i]), column->length});
		}
	}
	else if (column->length == 8)
		write_by_value(items, count, column->offset, vector.values, vector.nulls, 8);
	else if (column->length == 4)
		write_by_value(items, count, column->offset, vector.values, vector.nulls, 4);
	else
		write_by_value(items, count, column->offset, vector.values, vector.nulls, column->length);
}

static void
write_variable(RecordColumn column, Vector vector, const Bytes *items, int count, uint32 *ends)
{
	for (int i = 0; i < count; i++)
	{
		Bytes content = content_of(column.length, vector, i);
		char *record = (char *) items[i].data;
		uint32 at = ends[i];

		if (unlikely(column.length == -2))
			ends[i] = at + content.length + 1;
		else
		{
			if (has_short_header(&column, content.length))
			{
				SET_VARSIZE_SHORT(record + at, content.length + VARHDRSZ_SHORT);
				at += VARHDRSZ_SHORT;
			}
			else
			{
				at = TYPEALIGN(column.alignment, at);
				SET_VARSIZE(record + at, content.length + VARHDRSZ);
				at += VARHDRSZ;
			}
			ends[i] = at + content.length;
		}
		bytes_copy(record + at, content);
	}
}

/* Lays measured records out in "buffer", which is all zeroes. */
static void
fill(const RecordType *type, const Vector *columns, int count, bool with_nulls, Bytes *items, char *buffer)
{
	uint32 ends[VECTOR_ROWS];

	for (int i = 0; i < count; i++)
	{
		items[i].data = buffer;
		buffer += items[i].length;
		ends[i] = type->fixed_size;
	}
	for (int c = 0; c < type->ncolumns; c++)
	{
		if (type->columns[c].length > 0)
			write_fixed(&type->columns[c], columns[c], items, count);
		else
			write_variable(type->columns[c], columns[c], items, count, ends);

		for (int i = 0; with_nulls && i < count; i++)
		{
			if (is_missing(columns[c], i))
				((uint8 *) items[i].data)[items[i].length - type->bitmap_size + c / 8] |= 1 << (c % 8);
		}
	}
}

static void
prepare_buffer(RecordType *type, Size size)
{
	if (size >= type->buffer_size || (type->buffer_size > KEPT_BUFFER_SIZE && size < type->buffer_size / 4))
	{
		Size room = size + size / 4 + 64;
		char *buffer = MemoryContextAllocHuge(type->context, room);

		if (type->buffer != NULL)
			pfree(type->buffer);
		type->buffer = buffer;
		type->buffer_size = room;
	}
}

static bool
is_word(const RecordColumn *column)
{
	return column->by_value && column->length == 8;
}

/* Records of one length, with no NULL: the most common, which need no measuring. */
static void
pack_fixed(RecordType *type, const Vector *columns, int count, Bytes *items)
{
	Size length = TYPEALIGN(8, type->fixed_size);
	bool all_words = true;
	char *buffer;

	prepare_buffer(type, length * count);
	buffer = type->buffer;
	for (int c = 0; c < type->ncolumns; c++)
		all_words &= is_word(&type->columns[c]);
	if (!all_words)
		memset(buffer, 0, length * count);
	for (int i = 0; i < count; i++)
		items[i] = (Bytes){buffer + i * length, length};
	for (int c = 0; c < type->ncolumns; c++)
	{
		const Datum *values = columns[c].values;
		char *place = buffer + type->columns[c].offset;

		if (!is_word(&type->columns[c]))
		{
			write_fixed(&type->columns[c], (Vector){columns[c].values}, items, count);
			continue;
		}
		for (int i = 0; i < count; i++)
			memcpy(place + i * length, &values[i], 8);
	}
}

const Records *
records_pack(RecordType *type, const Vector *columns, int count)
{
	Records *records = &type->packed;
	bool with_nulls = any_null(type, columns, count);

	Assert(count <= VECTOR_ROWS);
	if (!type->has_variable && !with_nulls)
		pack_fixed(type, columns, count, records->items);
	else
	{
		Size size = measure(type, columns, count, with_nulls, records->items);

		prepare_buffer(type, size);
		memset(type->buffer, 0, size);
		fill(type, columns, count, with_nulls, records->items, type->buffer);
	}
	records->count = count;
	if (type->is_key)
		record_key_hash_all(type, columns, records);
	return records;
}

static void
read_fixed(RecordColumn column, const Bytes *records, int count, Datum *values)
{
	if (column.by_value && column.length == 8)
	{
		for (int i = 0; i < count; i++)
			values[i] = fetch_att(records[i].data + column.offset, true, 8);
	}
	else
	{
		for (int i = 0; i < count; i++)
			values[i] = fetch_att(records[i].data + column.offset, column.by_value, column.length);
	}
}

static void
read_variable(RecordColumn column, const Bytes *records, int count, Datum *values, uint32 *ends)
{
	for (int i = 0; i < count; i++)
	{
		const char *value = records[i].data + ends[i];

		if (unlikely(column.length == -2))
			ends[i] += strlen(value) + 1;
		else if (VARATT_IS_1B(value))
			ends[i] += VARSIZE_1B(value);
		else
		{
			/* Neither padding nor a long header looks like a short one. */
			ends[i] = TYPEALIGN(column.alignment, ends[i]);
			value = records[i].data + ends[i];
			ends[i] += VARSIZE_4B(value);
		}
		values[i] = PointerGetDatum(value);
	}
}

void
records_unpack(RecordType *type, const Bytes *records, int count, Vector *columns)
{
	uint32 ends[VECTOR_ROWS];

	Assert(count <= VECTOR_ROWS);
	for (int i = 0; i < count; i++)
		ends[i] = type->fixed_size;
	for (int c = 0; c < type->ncolumns; c++)
	{
		if (type->columns[c].length > 0)
			read_fixed(type->columns[c], records, count, columns[c].values);
		else
			read_variable(type->columns[c], records, count, columns[c].values, ends);
		memset(columns[c].nulls, false, count);
	}

	for (int i = 0; i < count; i++)
	{
		uint32 end = TYPEALIGN(8, ends[i]);
		const uint8 *bitmap = (const uint8 *) records[i].data + end;

		if (end == records[i].length)
			continue;
		for (int c = 0; c < type->ncolumns; c++)
		{
			if (bitmap[c / 8] & (1 << (c % 8)))
			{
				columns[c].values[i] = (Datum) 0;
				columns[c].nulls[i] = true;
			}
		}
	}
}

/* Where read_variable() would find the end of the value at "at", or 0 if it is not a valid one. */
static uint64
end_of_variable(const RecordColumn *column, Bytes record, uint64 at)
{
	const char *value = record.data + at;

	if (column->length == -2)
		return at + strnlen(value, record.length - at) + 1;
	if (VARATT_IS_1B(value))
		return column->packable && !VARATT_IS_1B_E(value) ? at + VARSIZE_1B(value) : 0;

	at = TYPEALIGN64(column->alignment, at);
	if (at + VARHDRSZ > record.length)
		return 0;
	value = record.data + at;
	return VARATT_IS_4B_U(value) && VARSIZE_4B(value) >= VARHDRSZ ? at + VARSIZE_4B(value) : 0;
}

bool
record_is_well_formed(const RecordType *type, Bytes record)
{
	uint64 end = type->fixed_size;

	for (int c = 0; type->has_variable && c < type->ncolumns; c++)
	{
		if (type->columns[c].length > 0)
			continue;
		if (end >= record.length)
			return false;
		end = end_of_variable(&type->columns[c], record, end);
		if (end == 0)
			return false;
	}
	end = TYPEALIGN64(8, end);
	return record.length == end || record.length == end + type->bitmap_size;
}

bool
record_type_is_raw(const RecordType *type)
{
	return type->raw;
}

/* Unless the type is raw, each column is a byte that tells whether it is NULL, and then its value. */
void
record_write_stored(RecordType *type, Bytes record, StringInfo out)
{
	Vector *row = type->row[0];

	if (type->raw)
	{
		appendBinaryStringInfo(out, record.data, record.length);
		return;
	}
	records_unpack(type, &record, 1, row);
	for (int c = 0; c < type->ncolumns; c++)
	{
		appendStringInfoChar(out, row[c].nulls[0]);
		if (!row[c].nulls[0])
			stored_value_write(type->columns[c].stored, row[c].values[0], out);
	}
}

static void
report_damaged_record(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("stored row does not match its columns"),
			 errhint_damage()));
}

Bytes
record_read_stored(RecordType *type, Bytes stored)
{
	StringInfoData in = {.data = (char *) stored.data, .len = stored.length};
	Vector *row = type->row[0];
	Bytes record;

	if (type->raw)
		return (Bytes){memcpy(palloc(stored.length), stored.data, stored.length), stored.length};

	for (int c = 0; c < type->ncolumns; c++)
	{
		RecordColumn *column = &type->columns[c];

		if (in.cursor >= in.len)
			report_damaged_record();
		row[c].nulls[0] = in.data[in.cursor++] != 0;
		row[c].values[0] = row[c].nulls[0] ? (Datum) 0 : vector_flatten(stored_value_read(column->stored, &in), column->length);
	}
	if (in.cursor != in.len)
		report_damaged_record();

	fill(type, row, 1, true, &record, palloc0(measure(type, row, 1, true, &record)));
	return record;
}
