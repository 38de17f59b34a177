/*
 * Allocating and gathering column vectors.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"

#include "vector/vector.h"

Vector
vector_create(void)
{
	return (Vector){palloc(VECTOR_ROWS * sizeof(Datum)), palloc0(VECTOR_ROWS * sizeof(bool))};
}

Vector
vector_of_nulls(void)
{
	Vector vector = vector_create();

	memset(vector.values, 0, VECTOR_ROWS * sizeof(Datum));
	memset(vector.nulls, true, VECTOR_ROWS * sizeof(bool));
	return vector;
}

TupleDesc
column_range(TupleDesc columns, int first, int count)
{
	TupleDesc range = CreateTemplateTupleDesc(count);

	for (int number = 1; number <= count; number++)
		TupleDescCopyEntry(range, (AttrNumber) number, columns, (AttrNumber) (first + number));
	return range;
}

TupleDesc
with_bigint_column(TupleDesc columns, const char *name)
{
	TupleDesc wider = CreateTemplateTupleDesc(columns->natts + 1);

	for (int number = 1; number <= columns->natts; number++)
		TupleDescCopyEntry(wider, (AttrNumber) number, columns, (AttrNumber) number);
	TupleDescInitEntry(wider, (AttrNumber) wider->natts, name, INT8OID, -1, 0);
	return wider;
}

Rows *
rows_create(int ncolumns)
{
	Rows *rows = palloc0(sizeof(Rows));

	rows->ncolumns = ncolumns;
	rows->columns = palloc(ncolumns * sizeof(Vector));
	for (int i = 0; i < ncolumns; i++)
		rows->columns[i] = vector_create();
	return rows;
}

Vector
vector_gather(const Vector *from, const uint16 *rows, int count, const Vector *room)
{
	const Datum *values = from->values;
	const bool *nulls = from->nulls;
	Vector result = *room;

#pragma GCC unroll 4
	for (int i = 0; i < count; i++)
		result.values[i] = values[rows[i]];
	if (nulls == NULL)
		result.nulls = NULL;
	else
	{
		for (int i = 0; i < count; i++)
			result.nulls[i] = nulls[rows[i]];
	}
	return result;
}

void
dictionary_spread(const Datum *restrict by_code, const uint8 *restrict codes, int count, Datum *restrict values)
{
#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
		values[row] = by_code[codes[row]];
}

Datum
vector_flatten(Datum value, int16 typlen)
{
	if (typlen != -1)
		return value;
	return PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
}
