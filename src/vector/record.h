/*
 * Records: single rows packed into bytes, for keys and for rows held in state.
 *
 * A record starts at an 8-byte boundary, its length is a multiple of 8, and it
 * holds no pointer.  Keys are equal when their types and collations say so
 * (1.0 and 1.00, 0 and -0), and NULL equals NULL.  Hashes are never stored.
 */
#ifndef STREAMING_RECORD_H
#define STREAMING_RECORD_H

#include "lib/stringinfo.h"

#include "vector/vector.h"

typedef struct Bytes
{
	const char *data;
	uint32 length;
} Bytes;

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

/*
 * Packs and, for keys, hashes "count" rows.  The result is valid until the next
 * call with this type.  Types made from equal descriptors give the same bytes
 * and hashes.
 */
extern const Records *records_pack(RecordType *type, const Vector *columns, int count);

/* Fills vectors that came from vector_create(); values point into the records. */
extern void records_unpack(RecordType *type, const Bytes *records, int count, Vector *columns);

/* The hash that records_pack() gave this key. */
extern uint32 record_hash(RecordType *type, Bytes key);

/* Are keys equal only if their bytes are? */
extern bool record_type_is_bytewise(const RecordType *type);
extern bool record_equal(RecordType *type, Bytes a, Bytes b);

/* Is a record's stored form the record itself?  If not, these convert it. */
extern bool record_type_is_raw(const RecordType *type);
extern void record_write_stored(RecordType *type, Bytes record, StringInfo out);
extern Bytes record_read_stored(RecordType *type, Bytes stored);

#endif
