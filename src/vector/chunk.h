/*
 * Chunks: the stored, column-major form of up to VECTOR_ROWS rows.
 *
 * A chunk carries a format version and a checksum, and names each of its
 * columns by an id that the caller chooses, so that a reader can take just the
 * ones it needs from chunks whose columns differ.
 */
#ifndef STREAMING_CHUNK_H
#define STREAMING_CHUNK_H

#include "nodes/bitmapset.h"

#include "vector/vector.h"

typedef struct ChunkColumn
{
	int16 id;
	Oid type;
	int32 typmod;
	int position; /* of its value in the rows that are added or read */
} ChunkColumn;

/* Lives in the current context.  Cheap to create, and to reuse for one row. */
typedef struct ChunkWriter ChunkWriter;

extern ChunkWriter *chunk_writer_create(const ChunkColumn *columns, int ncolumns);

/*
 * Copies a row, detoasting it.  Returns true if the writer is now full, in
 * rows or in bytes, and must be emptied before the next.  After an error the
 * writer holds the rows it had before.
 */
extern bool chunk_writer_add(ChunkWriter *writer, const Datum *values, const bool *nulls);

/* The same for the rows from "*next" on, until it is full.  Moves "*next" past those that it took. */
extern bool chunk_writer_add_rows(ChunkWriter *writer, const Rows *rows, int *next);
extern int chunk_writer_count(const ChunkWriter *writer);

/* Rows [first, first + count) as a chunk, in the current context. */
extern bytea *chunk_writer_encode(ChunkWriter *writer, int first, int count);

/* Notes in an encoded chunk the id under which it is stored. */
extern void chunk_set_id(bytea *chunk, int64 id);

/* Forgets all but the first "count" rows. */
extern void chunk_writer_truncate(ChunkWriter *writer, int count);

typedef struct ChunkReader ChunkReader;

/* The rows it reads have "width" columns, of which only the listed are filled. */
extern ChunkReader *chunk_reader_create(const ChunkColumn *columns, int ncolumns, int width);

/* From now on, the columns with these ids are not read, and have no values.  The set must last. */
extern void chunk_reader_leave_out(ChunkReader *reader, const Bitmapset *ids);

/* From now on, values are given as in vector/canonical.h. */
extern void chunk_reader_make_canonical(ChunkReader *reader);

/* Raises ERRCODE_DATA_CORRUPTED unless the chunk is the one that its table's row describes. */
extern void chunk_check_identity(const char *data, Size size, int64 id, int row_count);

/*
 * Rows [first, first + count) of a chunk, given as its bytes without a varlena
 * header, at any alignment.  They are valid until the next call, and may point
 * into "data".  Damage, too few rows or a missing column raises
 * ERRCODE_DATA_CORRUPTED.
 */
extern const Rows *chunk_read(ChunkReader *reader, const char *data, Size size, int first, int count);

#endif
