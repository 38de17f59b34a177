/*
 * Records: single rows packed into bytes, for keys and for rows held in state.
 *
 * A record starts at an 8-byte boundary, its length is a multiple of 8, and it
 * holds no pointer.  Keys are equal when their types and collations say so
 * (1.0 and 1.00, 0 and -0), and NULL equals NULL.  Hashes are never stored:
 * they hold only within one process.
 */
#ifndef STREAMING_RECORD_H
#define STREAMING_RECORD_H

#include "lib/stringinfo.h"

#include "vector/vector.h"

#define RECORD_MAX_LENGTH (1000 * 1024 * 1024)

typedef struct Bytes
{
	const char *data;
	uint32 length;
} Bytes;

/* Most values are so short that a call of memcpy() would cost more than the copy. */
static inline void
bytes_copy(char *to, Bytes from)
{
	uint32 length = from.length;

	if (length > 32)
		memcpy(to, from.data, length);
	else if (length > 16)
	{
		memcpy(to, from.data, 16);
		memcpy(to + length - 16, from.data + length - 16, 16);
	}
	else if (length >= 8)
	{
		memcpy(to, from.data, 8);
		memcpy(to + length - 8, from.data + length - 8, 8);
	}
	else if (length >= 4)
	{
		memcpy(to, from.data, 4);
		memcpy(to + length - 4, from.data + length - 4, 4);
	}
	else if (length > 0)
	{
		to[0] = from.data[0];
		to[length / 2] = from.data[length / 2];
		to[length - 1] = from.data[length - 1];
	}
}

/* Up to VECTOR_ROWS records. */
typedef struct Records
{
	int count;
	Bytes *items;
	uint32 *hashes; /* for keys only */
} Records;

/* Lives, with its own copy of "desc", in the current context. */
typedef struct RecordType RecordType;

/* With "is_key", a column whose type has no equality is an error.  No columns is fine. */
extern RecordType *record_type_create(TupleDesc desc, bool is_key);

/* For keys of any types, which are equal only if their bytes are. */
extern RecordType *record_type_create_exact(TupleDesc desc);

/*
 * Packs and, for keys, hashes "count" rows.  The result is valid until the next
 * call with this type.  Types made from equal descriptors give the same bytes
 * and hashes.  A column without values is packed as NULL.
 */
extern const Records *records_pack(RecordType *type, const Vector *columns, int count);

/* Fills vectors that came from vector_create(); values point into the records. */
extern void records_unpack(RecordType *type, const Bytes *records, int count, Vector *columns);

/* Can these bytes, at an 8-byte boundary, be unpacked without passing their end? */
extern bool record_is_well_formed(const RecordType *type, Bytes record);

/* The hash that records_pack() gave this key. */
extern uint32 record_hash(RecordType *type, Bytes key);

/* Are keys equal only if their bytes are? */
extern bool record_type_is_bytewise(const RecordType *type);
extern bool record_equal(RecordType *type, Bytes a, Bytes b);

static inline uint64
record_word(Bytes record, uint32 at)
{
	uint64 word;

	memcpy(&word, record.data + at, 8);
	return word;
}

/* Are two records the same, byte for byte? */
static inline bool
record_identical(Bytes a, Bytes b)
{
	if (a.length != b.length)
		return false;
	if (a.length == 0 || a.length > 24)
		return memcmp(a.data, b.data, a.length) == 0;

	/* These words may overlap, which spares a branch on the length. */
	uint32 middle = a.length / 16 * 8;
	uint32 last = a.length - 8;

	return ((record_word(a, 0) ^ record_word(b, 0)) |
			(record_word(a, middle) ^ record_word(b, middle)) |
			(record_word(a, last) ^ record_word(b, last))) == 0;
}

/*
 * Is a record's stored form the record itself?  If not, these convert it.
 * They allocate in the current context.
 */
extern bool record_type_is_raw(const RecordType *type);
extern void record_write_stored(RecordType *type, Bytes record, StringInfo out);
extern Bytes record_read_stored(RecordType *type, Bytes stored);

#endif
