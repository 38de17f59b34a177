/*
 * A bare loop over a query's backlog: each chunk is fetched, checked and
 * decoded, and each value is touched once.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "runtime/compat.h"
#include "source/table_source.h"
#include "source/table_state.h"

PG_MODULE_MAGIC;

/* Keeps the compiler from dropping the loop. */
static volatile Datum total;

static void
touch_values(const TableSource *source, const Rows *rows)
{
	Datum sum = 0;

	for (int i = 0; i < source->entry.ncolumns; i++)
	{
		const Datum *values = rows->columns[source->columns[i].position].values;

		for (int row = 0; row < rows->count; row++)
			sum += values[row];
	}
	total += sum;
}

static int64
loop_over_log(const TableSource *source)
{
	ChunkReader *reader = chunk_reader_create(source->columns, source->entry.ncolumns, source->width);
	ChunkScan scan = chunk_scan_log(source->table.change_log, id_set_range(0, ID_END), GetActiveSnapshot(), AccessShareLock);
	int64 rows = 0;

	while (chunk_scan_next(&scan))
	{
		struct varlena *data = chunk_scan_data(&scan);

		touch_values(source, chunk_read(reader, VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data), 0, scan.row_count));
		rows += scan.row_count;
		if (data != scan.data)
			pfree(data);
	}
	chunk_scan_end(&scan);
	return rows;
}

SQL_FUNCTION(chunk_loop);

/* Takes a query's number, and returns how many rows it read. */
Datum
chunk_loop(PG_FUNCTION_ARGS)
{
	int64 rows = 0;
	ListCell *cell;

	foreach(cell, table_sources_open(PG_GETARG_INT32(0), true))
		rows += loop_over_log(lfirst(cell));
	PG_RETURN_INT64(rows);
}
