/*
 * The layout of a chunk, which docs/design/formats.md describes.
 *
 * Nothing in a chunk is aligned, so headers and numbers are copied in and out.
 */
#ifndef STREAMING_CHUNK_FORMAT_H
#define STREAMING_CHUNK_FORMAT_H

#include "port/pg_crc32c.h"

#include "runtime/compat.h"
#include "vector/chunk.h"
#include "vector/stored.h"

#define CHUNK_VERSION 1
#define CHUNK_DICTIONARY_MAX DICTIONARY_MAX_ENTRIES
#define CHUNK_QUARTERS_SIZE (3 * sizeof(uint32))

typedef struct ChunkHeader
{
	uint32 id;			/* the low half of the one it is stored under */
	pg_crc32c checksum; /* of all that follows it */
	uint16 version;
	uint16 rows;
	uint32 ncolumns;
} ChunkHeader;

typedef enum ChunkEncoding
{
	CHUNK_NUMBERS_0 = 0, /* a base, and each row's distance from it in so many bytes */
	CHUNK_NUMBERS_1 = 1,
	CHUNK_NUMBERS_2 = 2,
	CHUNK_NUMBERS_4 = 4,
	CHUNK_NUMBERS_8 = 8,
	CHUNK_ITEMS = 16,	   /* an item for each row that is not NULL */
	CHUNK_DICTIONARY = 17, /* a count, a one-byte code for each row, and the distinct items */
	CHUNK_QUARTERS = 18,   /* where the last three quarters of the rows start, then the items */

	/* Flags for numbers.  Each puts a number before the base, in this order. */
	CHUNK_DELTAS = 32, /* the numbers are steps from the row before; where the first row steps from */
	CHUNK_STRIDE = 64  /* the unit of the distances */
} ChunkEncoding;

typedef struct ChunkColumnHeader
{
	int16 id;
	uint8 encoding;
	uint8 has_nulls; /* if so, the data starts with a bit for each row */
	uint32 tag;		 /* stored_type_tag() */
	uint32 size;	 /* of the data that follows */
} ChunkColumnHeader;

/* How a type's values are held. */
typedef enum ChunkForm
{
	CHUNK_FORM_NUMBER,	/* passed by value */
	CHUNK_FORM_FIXED,	/* items of one length */
	CHUNK_FORM_VARLENA, /* items with a varlena header */
	CHUNK_FORM_WRAPPED	/* the same, around what stored_value_write() gives */
} ChunkForm;

typedef struct ChunkType
{
	ChunkForm form;
	int16 typlen;
	uint8 alignment; /* in bytes */
	bool packable;	 /* may an item have a short header? */
	uint32 tag;
	StoredType *stored;
} ChunkType;

extern ChunkType chunk_type_describe(const ChunkColumn *column);
extern pg_crc32c chunk_checksum(const char *chunk, Size size);

static inline Size
chunk_bitmap_size(int rows)
{
	return (rows + 7) / 8;
}

#endif
