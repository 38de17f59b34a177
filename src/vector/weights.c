/*
 * Weights of rows.
 */
#include "postgres.h"

#include "runtime/damage.h"
#include "vector/weights.h"

typedef struct Weigher
{
	RowConsumer input;
	RowConsumer *output;
} Weigher;

void
report_weight_overflow(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("a streaming query cannot count more than " INT64_FORMAT " copies of a row", PG_INT64_MAX),
			 errhint("Look for a join that lacks a condition.")));
}

void
report_negative_count(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("a row that the streaming query must take back is not in its state"),
			 errdetail("A function that is marked IMMUTABLE may have given another result for the same row."),
			 errhint_damage()));
}

bool
rows_have_removal(const Rows *rows)
{
	int64 signs = 0;

	for (int i = 0; rows->weights != NULL && i < rows->count; i++)
		signs |= rows->weights[i];
	return signs < 0;
}

static void
weigh(RowConsumer *self, const Rows *rows)
{
	Rows weighted = {rows->count, rows->ncolumns - 1, rows->columns, (const int64 *) rows->columns[rows->ncolumns - 1].values};

	rows_push(((Weigher *) self)->output, &weighted);
}

RowConsumer *
weights_from_last_column(RowConsumer *output)
{
	Weigher *weigher = palloc(sizeof(Weigher));

	*weigher = (Weigher){{weigh}, output};
	return &weigher->input;
}
