/*
 * Rows for seeds, and reading what a decoder hands out.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/spi.h"

#include "fuzz.h"
#include "runtime/compat.h"

Samples
samples_select(const char *columns)
{
	MemoryContext caller = CurrentMemoryContext;
	Samples samples;

	SPI_connect();
	REQUIRE(SPI_execute(psprintf("SELECT %s FROM samples", columns), true, 0) == SPI_OK_SELECT);
	MemoryContextSwitchTo(caller);
	samples.desc = CreateTupleDescCopy(SPI_tuptable->tupdesc);
	samples.rows = rows_create(samples.desc->natts);
	samples.rows->count = (int) SPI_processed;
	for (int row = 0; row < samples.rows->count; row++)
	{
		HeapTuple tuple = heap_copytuple(SPI_tuptable->vals[row]);

		for (int c = 0; c < samples.desc->natts; c++)
		{
			Vector *column = &samples.rows->columns[c];

			column->values[row] = heap_getattr(tuple, c + 1, samples.desc, &column->nulls[row]);
		}
	}
	SPI_finish();
	return samples;
}

void
touch_bytes(Bytes bytes)
{
	/* The sanitizer checks the whole range of a copy, at no cost in coverage. */
	char *volatile copy = malloc(bytes.length + 1);

	memcpy(copy, bytes.data, bytes.length);
	free(copy);
}

void
touch_vector(const Vector *vector, int count, int16 typlen, bool by_value)
{
	for (int row = 0; row < count; row++)
	{
		const char *value = DatumGetPointer(vector->values[row]);

		if (by_value || vector_is_null(vector, row))
			continue;
		if (typlen == -1)
		{
			REQUIRE(!VARATT_IS_EXTERNAL(value) && !VARATT_IS_COMPRESSED(value));
			REQUIRE(VARATT_IS_SHORT(value) || VARSIZE(value) >= VARHDRSZ);
			touch_bytes((Bytes){value, VARSIZE_ANY(value)});
		}
		else
			touch_bytes((Bytes){value, typlen > 0 ? (Size) typlen : strlen(value) + 1});
	}
}

void
touch_columns(const Vector *columns, int count, TupleDesc desc)
{
	for (int c = 0; c < desc->natts; c++)
		touch_vector(&columns[c], count, TupleDescAttr(desc, c)->attlen, TupleDescAttr(desc, c)->attbyval);
}
