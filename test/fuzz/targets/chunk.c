/*
 * Chunks, with their checksum mended, and through them all stored values.
 */
#include "postgres.h"

#include "../fuzz.h"
#include "vector/chunk_format.h"

static const char *const variants[] = {
	"flag, small, medium, large, moment, 7",
	"token, duration, page, note, points, search",
	"mood, moods, page::cstring",
	"spans",
	"pair, ARRAY[pair]",
	"relation, function, operator",
	"ROW(small, page, mood)",

	/* Rows enough for steps, a stride and quarters. */
	("row_number() OVER () * 4000 + generate_series(0, 3000, 1000), generate_series(0, 3000, 1000), "
	 "row_number() OVER () || '-' || generate_series(0, 3000, 1000)"),
};

static TupleDesc descs[lengthof(variants)];
static ChunkReader *readers[lengthof(variants)];

static void
prepare(int variant)
{
	Samples samples = samples_select(variants[variant]);
	int width = samples.desc->natts;
	ChunkColumn *columns = palloc(width * sizeof(ChunkColumn));
	Datum *values = palloc(width * sizeof(Datum));
	bool *nulls = palloc(width * sizeof(bool));
	ChunkWriter *writer;

	for (int c = 0; c < width; c++)
		columns[c] = (ChunkColumn){c + 1, TupleDescAttr(samples.desc, c)->atttypid, TupleDescAttr(samples.desc, c)->atttypmod, c};
	descs[variant] = samples.desc;
	readers[variant] = chunk_reader_create(columns, width, width);

	writer = chunk_writer_create(columns, width);
	for (int row = 0; row < samples.rows->count; row++)
	{
		for (int c = 0; c < width; c++)
		{
			values[c] = samples.rows->columns[c].values[row];
			nulls[c] = samples.rows->columns[c].nulls[row];
		}
		chunk_writer_add(writer, values, nulls);
	}
	for (int count = 1; count <= samples.rows->count; count *= 4)
	{
		bytea *chunk = chunk_writer_encode(writer, 0, count);

		add_seed(variant, VARDATA(chunk), VARSIZE(chunk) - VARHDRSZ);
	}
}

static void
read_rows(int variant, const char *input, Size size, int first, int count)
{
	const Rows *rows = chunk_read(readers[variant], input, size, first, count);

	REQUIRE(rows->count == count);
	touch_columns(rows->columns, count, descs[variant]);
}

static void
decode(int variant, char *input, Size size)
{
	ChunkHeader header = {0};

	if (size >= sizeof(header))
	{
		memcpy(&header, input, sizeof(header));
		header.checksum = chunk_checksum(input, size);
		memcpy(input, &header, sizeof(header));
	}
	chunk_check_identity(input, size, header.id, header.rows);
	read_rows(variant, input, size, header.rows / 2, (header.rows + 2) / 3);
	read_rows(variant, input, size, 0, header.rows);
}

FUZZ_TARGET(chunk) = {lengthof(variants), prepare, decode};
