/*
 * Rows that failed past a gate, while their source rows are sought.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "reject/blame.h"
#include "reject/table.h"
#include "reject/result.h"
#include "runtime/compat.h"
#include "vector/row_stash.h"

/* Stands for all failed rows that are alike. */
typedef struct Blame
{
	uint64 hash;
	int64 sought;
	int64 position; /* in the stash */
	ErrorData *error;
} Blame;

struct Blames
{
	MemoryContext context;
	TupleDesc columns;
	HTAB *by_hash;
	RowStash *rows;
};

static uint64
hash_row(TupleDesc columns, const Rows *rows, int row)
{
	uint64 hash = 0;

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		hash++;
		if (rows->columns[i].values == NULL || vector_is_null(&rows->columns[i], row))
			continue;

		Datum value = rows->columns[i].values[row];
		const unsigned char *bytes = (const unsigned char *) DatumGetPointer(value);

		if (column->attbyval)
			hash = hash_bytes_extended((const unsigned char *) &value, sizeof(Datum), hash);
		else if (column->attlen == -1)
			hash = hash_bytes_extended((const unsigned char *) VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes), hash);
		else
			hash = hash_bytes_extended(bytes, (int) datumGetSize(value, false, column->attlen), hash);
	}
	return hash;
}

Blames *
blames_create(MemoryContext parent, TupleDesc columns)
{
	MemoryContext context = AllocSetContextCreate(parent, "streaming blamed rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Blame), .hcxt = context};
	Blames *blames = palloc(sizeof(Blames));

	*blames = (Blames){context, columns, hash_create("streaming blamed rows", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT), row_stash_create(columns)};
	MemoryContextSwitchTo(caller);
	return blames;
}

void
blames_add(Blames *blames, const Rows *rows, int row, ErrorData *error)
{
	uint64 hash = hash_row(blames->columns, rows, row);
	bool found;
	Blame *blame = hash_search(blames->by_hash, &hash, HASH_ENTER, &found);

	if (!found)
	{
		ErrorData *kept = MemoryContextAllocZero(blames->context, sizeof(ErrorData));

		kept->sqlerrcode = error->sqlerrcode;
		kept->message = MemoryContextStrdup(blames->context, error->message != NULL ? error->message : "");
		*blame = (Blame){hash, 0, row_stash_count(blames->rows), kept};
		row_stash_add(blames->rows, rows_in_span(rows, (RowSpan){row, 1}));
	}
	blame->sought++;
}

const ErrorData *
blames_find(Blames *blames, const Rows *rows, bool settle)
{
	const ErrorData *error = NULL;

	for (int row = 0; row < rows->count && (settle || error == NULL); row++)
	{
		uint64 hash = hash_row(blames->columns, rows, row);
		Blame *blame = hash_search(blames->by_hash, &hash, HASH_FIND, NULL);

		if (blame == NULL || blame->sought == 0)
			continue;
		error = blame->error;
		blame->sought -= settle;
	}
	return error;
}

void
blames_end(Blames *blames)
{
	MemoryContext caller = MemoryContextSwitchTo(blames->context);
	HASH_SEQ_STATUS scan;
	Blame *blame;

	hash_seq_init(&scan, blames->by_hash);
	while ((blame = hash_seq_search(&scan)) != NULL)
	{
		for (; blame->sought > 0; blame->sought--)
		{
			const Rows *row = row_stash_read(blames->rows, blame->position, blame->position + 1);

			if (blame->error->sqlerrcode == BLAME_LATE)
				rejects_add_late_row(blames->columns, row, 0);
			else
				result_set_aside(blames->columns, row, 0, blame->error);
		}
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(blames->context);
}
