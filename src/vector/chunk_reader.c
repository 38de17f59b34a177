/*
 * Decoding chunks into vectors.
 *
 * No length, count or code in a chunk is trusted, even once its checksum has
 * passed.  Items are handed out in place, unless they need an alignment that
 * they lack or have to be unwrapped.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/memutils.h"

#include "runtime/damage.h"
#include "runtime/stored_format.h"
#include "vector/canonical.h"
#include "vector/chunk_format.h"
#include "vector/chunk_numbers.h"
#include "vector/simd.h"

typedef struct ReaderColumn
{
	ChunkType type;
	Oid type_oid;
	int16 id;
	int position;
	Vector room;
	struct DictionaryRoom *dictionary_room; /* made when first needed */
	bool found;								/* in the chunk that is being read */
} ReaderColumn;

typedef struct DictionaryRoom
{
	Dictionary dictionary;
	Datum entries[DICTIONARY_MAX_ENTRIES];
	bool nulls[DICTIONARY_MAX_ENTRIES];
	uint8 codes[VECTOR_ROWS];
} DictionaryRoom;

struct ChunkReader
{
	MemoryContext values; /* copies, until the next chunk */
	Rows rows;
	const Bitmapset *left_out;
	bool makes_canonical;
	int ncolumns;
	ReaderColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

/* Bytes that are yet to be read. */
typedef struct Cursor
{
	const char *next;
	const char *end;
} Cursor;

/* Which of a chunk's rows are wanted. */
typedef struct Slice
{
	int total;
	int first;
	int count;
} Slice;

pg_noreturn static void report_damage(const char *detail);

static void
report_damage(const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("chunk of stored rows is damaged"),
			 errdetail_internal("%s", detail),
			 errhint_damage()));
}

static inline const char *
take(Cursor *cursor, Size length)
{
	const char *start = cursor->next;

	if (unlikely(length > (Size) (cursor->end - start)))
		report_damage("It ends too soon.");
	cursor->next += length;
	return start;
}

ChunkReader *
chunk_reader_create(const ChunkColumn *columns, int ncolumns, int width)
{
	ChunkReader *reader = palloc0(offsetof(ChunkReader, columns) + ncolumns * sizeof(ReaderColumn));

	reader->values = AllocSetContextCreate(CurrentMemoryContext, "streaming chunk values", ALLOCSET_DEFAULT_SIZES);
	reader->rows.ncolumns = width;
	reader->rows.columns = palloc0(width * sizeof(Vector));
	reader->ncolumns = ncolumns;
	for (int i = 0; i < ncolumns; i++)
	{
		ReaderColumn *column = &reader->columns[i];

		Assert(columns[i].position >= 0 && columns[i].position < width);
		column->type = chunk_type_describe(&columns[i]);
		column->type_oid = columns[i].type;
		column->id = columns[i].id;
		column->position = columns[i].position;
		column->room = vector_create();
	}
	return reader;
}

static void
decode_numbers(Cursor *data, int encoding, Slice slice, Datum *values)
{
	Size size = chunk_numbers_size(encoding, slice.total);

	if (size == 0)
		report_damage("A column has an unknown encoding.");
	chunk_numbers_decode(take(data, size), encoding, slice.first, slice.count, values);
}

/* Steps over an item; returns its length. */
static inline Size
skip_item(const ChunkType *type, Cursor *data)
{
	const char *item = data->next;
	Size length;

	if (type->form == CHUNK_FORM_FIXED)
		length = type->typlen;
	else if (likely(item < data->end && VARATT_IS_SHORT(item)))
	{
		if (unlikely(VARATT_IS_EXTERNAL(item) || !type->packable))
			report_damage("A value has an invalid header.");
		length = VARSIZE_SHORT(item);
	}
	else
	{
		Cursor peek = *data;
		varattrib_4b header;

		memcpy(&header, take(&peek, VARHDRSZ), VARHDRSZ);
		length = VARSIZE(&header);
		if (!VARATT_IS_4B_U(&header) || length < VARHDRSZ)
			report_damage("A value has an invalid header.");
	}
	take(data, length);
	return length;
}

static Datum
unwrap(const ChunkType *type, const char *item, Size length)
{
	StringInfoData in = {.data = unconstify(char *, item), .len = (int) length};
	Datum value;

	in.cursor = VARATT_IS_SHORT(item) ? VARHDRSZ_SHORT : VARHDRSZ;
	value = stored_value_read(type->stored, &in);
	if (in.cursor != in.len)
		report_damage("A value is shorter than its header says.");
	return value;
}

/* Takes an item that has a short header, and lies before "end". */
static pg_attribute_always_inline bool
take_short(const char **item, const char *end, Datum *value)
{
	const char *start = *item;

	if (unlikely(start >= end || !VARATT_IS_SHORT(start) || VARATT_IS_EXTERNAL(start) || (ptrdiff_t) VARSIZE_SHORT(start) > end - start))
		return false;
	*value = PointerGetDatum(start);
	*item = start + VARSIZE_SHORT(start);
	return true;
}

/* Reads all of a column's items, a quarter beside each other one.  Returns false unless all are short. */
static bool
decode_quarters(const char *offsets, Cursor data, int count, Datum *restrict values)
{
	const char *items[4] = {data.next};
	Size quarter = count / 4;

	for (int i = 1; i < 4; i++)
	{
		uint32 offset;

		memcpy(&offset, offsets + (i - 1) * sizeof(offset), sizeof(offset));
		if (offset > data.end - data.next)
			report_damage("It ends too soon.");
		items[i] = data.next + offset;
	}
	for (Size row = 0; row < quarter; row++)
	{
		if (!take_short(&items[0], data.end, &values[row]) || !take_short(&items[1], data.end, &values[row + quarter]) ||
			!take_short(&items[2], data.end, &values[row + 2 * quarter]) || !take_short(&items[3], data.end, &values[row + 3 * quarter]))
			return false;
	}
	for (Size row = 4 * quarter; row < count; row++)
	{
		if (!take_short(&items[3], data.end, &values[row]))
			return false;
	}
	return true;
}

/* Reads an item for each of "count" values that is not NULL. */
static void
decode_items(const ChunkType *type, Cursor data, const bool *nulls, int count, Datum *values)
{
	char *copies = NULL;

	for (int i = 0; i < count; i++)
	{
		const char *item = data.next;
		Size length;

		if (nulls != NULL && nulls[i])
			continue;
		length = skip_item(type, &data);

		if (type->form == CHUNK_FORM_WRAPPED)
			values[i] = unwrap(type, item, length);
		else if ((type->form == CHUNK_FORM_VARLENA && VARATT_IS_SHORT(item)) ||
				 ((uintptr_t) item & (type->alignment - 1)) == 0)
			values[i] = PointerGetDatum(item);
		else
		{
			if (copies == NULL)
				copies = palloc_extended((data.end - item) + (Size) count * MAXIMUM_ALIGNOF, MCXT_ALLOC_HUGE);
			values[i] = PointerGetDatum(memcpy(copies, item, length));
			copies += MAXALIGN(length);
		}
	}
}

static uint8
greatest_code(const uint8 *codes, int count)
{
	uint8 greatest = 0;

	for (int i = 0; i < count; i++)
		greatest = Max(greatest, codes[i]);
	return greatest;
}

/* Gives NULL an entry of its own, if there is a code to spare. */
static const Dictionary *
with_null_entry(DictionaryRoom *room, const bool *nulls, int count)
{
	Dictionary *dictionary = &room->dictionary;
	const uint8 *codes = dictionary->codes;
	int null_code = dictionary->count;

	if (null_code == DICTIONARY_MAX_ENTRIES)
		return NULL;
	for (int i = 0; i < count; i++)
		room->codes[i] = nulls[i] ? null_code : codes[i];
	memset(room->nulls, false, null_code);
	room->nulls[null_code] = true;
	room->entries[null_code] = (Datum) 0;
	dictionary->entries.nulls = room->nulls;
	dictionary->codes = room->codes;
	dictionary->count++;
	return dictionary;
}

static void
decode_dictionary(ReaderColumn *column, Cursor *data, Slice slice, Vector *vector)
{
	DictionaryRoom *room = column->dictionary_room;
	const uint8 *codes;
	uint16 nentries;

	if (room == NULL)
		room = column->dictionary_room = MemoryContextAlloc(GetMemoryChunkContext(column->room.values), sizeof(DictionaryRoom));
	memcpy(&nentries, take(data, sizeof(nentries)), sizeof(nentries));
	if (nentries > CHUNK_DICTIONARY_MAX)
		report_damage("A dictionary is too large.");
	codes = (const uint8 *) take(data, slice.total) + slice.first;
	decode_items(&column->type, *data, NULL, nentries, room->entries);
	if (greatest_code(codes, slice.count) >= nentries)
		report_damage("A code is not in its dictionary.");

	dictionary_spread(room->entries, codes, slice.count, vector->values);
	room->dictionary = (Dictionary){{room->entries}, nentries, slice.count == slice.total ? slice.total : 0, codes};
	vector->dictionary = vector->nulls == NULL ? &room->dictionary : with_null_entry(room, vector->nulls, slice.count);
}

static inline bool
bit_is_set(const char *bitmap, uint32 bit)
{
	return ((uint8) bitmap[bit / 8] >> (bit % 8)) & 1;
}

static void
decode_slice(const ChunkType *type, Cursor data, const char *bitmap, Slice slice, const Vector *vector)
{
	for (int i = 0; i < slice.first; i++)
		if (bitmap == NULL || !bit_is_set(bitmap, i))
			skip_item(type, &data);
	decode_items(type, data, vector->nulls, slice.count, vector->values);
}

static Vector
decode_column(ReaderColumn *column, const ChunkColumnHeader *header, Cursor data, Slice slice)
{
	const ChunkType *type = &column->type;
	Vector vector = {.values = column->room.values};
	const char *bitmap = NULL;

	if (header->tag != type->tag)
		report_damage("A column is of another type than expected.");
	if (header->has_nulls)
	{
		bitmap = take(&data, chunk_bitmap_size(slice.total));
		vector.nulls = column->room.nulls;
		for (int i = 0; i < slice.count; i++)
			vector.nulls[i] = bit_is_set(bitmap, slice.first + i);
	}

	if (type->form == CHUNK_FORM_NUMBER)
		decode_numbers(&data, header->encoding, slice, vector.values);
	else if (header->encoding == CHUNK_DICTIONARY)
		decode_dictionary(column, &data, slice, &vector);
	else if (header->encoding == CHUNK_ITEMS)
		decode_slice(type, data, bitmap, slice, &vector);
	else if (header->encoding == CHUNK_QUARTERS && type->form == CHUNK_FORM_VARLENA && bitmap == NULL)
	{
		const char *offsets = take(&data, CHUNK_QUARTERS_SIZE);

		if (!type->packable || slice.count < slice.total || !decode_quarters(offsets, data, slice.count, vector.values))
			decode_slice(type, data, NULL, slice, &vector);
	}
	else
		report_damage("A column has an unknown encoding.");

	if (vector.nulls != NULL)
		simd_zero_nulls(vector.values, vector.nulls, slice.count);
	return vector;
}

static void
make_canonical(Vector vector, int count, Oid type)
{
	const Dictionary *dictionary = vector.dictionary;

	if (dictionary == NULL)
	{
		vector_make_canonical(vector, count, type);
		return;
	}
	vector_make_canonical(dictionary->entries, dictionary->count, type);
	dictionary_spread(dictionary->entries.values, dictionary->codes, count, vector.values);
}

static ChunkHeader
read_header(Cursor *chunk)
{
	const char *start = chunk->next;
	ChunkHeader header;

	memcpy(&header, take(chunk, sizeof(header)), sizeof(header));
	if (!EQ_CRC32C(header.checksum, chunk_checksum(start, chunk->end - start)))
		report_damage("Its checksum is wrong.");
	stored_format_check("a chunk of rows", header.version, CHUNK_VERSION);
	if (header.rows > VECTOR_ROWS)
		report_damage("It has too many rows.");
	return header;
}

void
chunk_check_identity(const char *data, Size size, int64 id, int row_count)
{
	Cursor chunk = {data, data + size};
	ChunkHeader header;

	memcpy(&header, take(&chunk, sizeof(header)), sizeof(header));
	if (header.id != (uint32) id)
		report_damage("It was stored under another id.");
	if (header.rows != row_count)
		report_damage("It was stored with another number of rows.");
}

void
chunk_reader_leave_out(ChunkReader *reader, const Bitmapset *ids)
{
	reader->left_out = ids;
}

void
chunk_reader_make_canonical(ChunkReader *reader)
{
	reader->makes_canonical = true;
}

const Rows *
chunk_read(ChunkReader *reader, const char *data, Size size, int first, int count)
{
	Cursor chunk = {data, data + size};
	ChunkHeader header = read_header(&chunk);
	Slice slice = {header.rows, first, count};
	int missing = reader->ncolumns;
	MemoryContext caller;

	if (first < 0 || count < 0 || count > header.rows - first)
		report_damage("It has fewer rows than expected.");
	for (int i = 0; i < reader->ncolumns; i++)
	{
		ReaderColumn *column = &reader->columns[i];

		column->found = reader->left_out != NULL && bms_is_member((uint16) column->id, reader->left_out);
		if (column->found)
		{
			reader->rows.columns[column->position] = (Vector){NULL, NULL};
			missing--;
		}
	}

	MemoryContextReset(reader->values);
	caller = MemoryContextSwitchTo(reader->values);
	for (uint32 n = 0; n < header.ncolumns && missing > 0; n++)
	{
		ChunkColumnHeader column_header;
		Cursor column_data;

		memcpy(&column_header, take(&chunk, sizeof(column_header)), sizeof(column_header));
		column_data.next = take(&chunk, column_header.size);
		column_data.end = chunk.next;

		for (int i = 0; i < reader->ncolumns; i++)
		{
			ReaderColumn *column = &reader->columns[i];

			if (column->id != column_header.id || column->found)
				continue;
			reader->rows.columns[column->position] = decode_column(column, &column_header, column_data, slice);
			if (reader->makes_canonical)
				make_canonical(reader->rows.columns[column->position], count, column->type_oid);
			column->found = true;
			missing--;
		}
	}
	MemoryContextSwitchTo(caller);

	if (missing > 0)
		report_damage("It lacks a column.");
	reader->rows.count = count;
	return &reader->rows;
}
