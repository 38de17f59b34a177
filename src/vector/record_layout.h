/*
 * The layout of a record, shared by the files that implement record.h.
 *
 * First come the columns of fixed length, the most strictly aligned first.
 * Then come the others, in order; a varlena has a short header whenever its
 * type allows one and it fits.  Only a record that has a NULL ends in a bitmap
 * of its NULLs, at an 8-byte boundary; a NULL's own place holds zeroes or an
 * empty value.  All padding is zero, so equal datums give equal bytes.
 *
 * Records are stored in state: a change here needs a new STATE_FORMAT and PORTABLE_FORMAT.
 */
#ifndef STREAMING_RECORD_LAYOUT_H
#define STREAMING_RECORD_LAYOUT_H

#include "fmgr.h"

#include "vector/record.h"
#include "vector/record_dictionary.h"
#include "vector/stored.h"

typedef struct RecordColumn
{
	int16 length;
	bool by_value;
	bool packable; /* may have a short header */
	uint8 alignment;
	uint32 offset; /* if its length is fixed */
	StoredType *stored;

	/* For keys.  One that is not bytewise has "equal", and "hash" or "dictionary". */
	bool bytewise;
	FunctionCallInfo equal;
	FunctionCallInfo hash;
	RecordDictionary *dictionary;
} RecordColumn;

struct RecordType
{
	MemoryContext context;
	MemoryContext scratch; /* for what hash and equality functions leave behind */
	int ncolumns;
	RecordColumn *columns;
	uint32 fixed_size;
	uint32 bitmap_size;
	bool has_variable;
	bool is_key;
	bool bytewise;
	bool raw;

	/* What records_pack() returns. */
	Records packed;
	char *buffer;
	Size buffer_size;

	/* Room to take two single records apart. */
	Vector *row[2];
};

extern void record_key_prepare(RecordType *type, TupleDesc desc);
extern void record_key_hash_all(RecordType *type, const Vector *columns, Records *records);

#endif
