/*
 * Leaving out the rows that raise a data error, as a query with on_error = skip does.
 *
 * The table of option "rejects" is no help: there may be none, and its rows may have been deleted.
 */
#include "postgres.h"

#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "reject/result.h"
#include "runtime/attempt.h"
#include "runtime/skipped.h"
#include "verify/verify.h"

/* A try is planned anew, so a block is much larger than a vector. */
#define BLOCK_ROWS 16384

typedef struct Sifting
{
	Verification *verification;
	const RowTrial *trial;
	WorkTable *kept;
	TupleTableSlot *slot;
	List *block; /* of MinimalTuple */
	RowSpan span;
} Sifting;

static void
add_span(const Sifting *sifting, RowSpan span, WorkTable *table)
{
	for (int i = span.first; i < span.first + span.count; i++)
		work_table_add(table, ExecStoreMinimalTuple(list_nth(sifting->block, i), sifting->slot, false));
	ExecClearTuple(sifting->slot);
}

/* In a workspace of its own, whose files go with the subtransaction. */
static void
try_span(void *argument)
{
	const Sifting *sifting = argument;
	Verification scratch = *sifting->verification;

	scratch.workspace = workspace_create();
	scratch.skips = false;

	WorkTable *part = work_table_create(scratch.workspace, sifting->kept->columns);

	add_span(sifting, sifting->span, part);
	sifting->trial->run(&scratch, part, sifting->trial->argument);
	workspace_close(scratch.workspace);
}

static ErrorData *
attempt_span(void *argument, RowSpan span)
{
	Sifting *sifting = argument;
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "streaming verification try", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);

	sifting->span = span;

	ErrorData *error = attempt_subtransaction(try_span, sifting, ATTEMPT_UNDO);

	if (error != NULL && !is_data_error(error))
		ReThrowError(error);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
	if (error != NULL)
		return palloc0(sizeof(ErrorData)); /* which error it was does not matter */
	add_span(sifting, span, sifting->kept);
	return NULL;
}

static void
count_row(void *argument, int row, ErrorData *error)
{
	((Sifting *) argument)->verification->failing_rows++;
	FreeErrorData(error);
}

static void
sift_block(Sifting *sifting)
{
	static const Halving halving = {attempt_span, count_row};

	if (sifting->block != NIL)
		halve_until_done(&halving, sifting, (RowSpan){0, list_length(sifting->block)});
	list_free_deep(sifting->block);
	sifting->block = NIL;
}

WorkTable *
without_failing_rows(Verification *verification, WorkTable *table, const RowTrial *trial)
{
	if (!verification->skips)
		return table;

	Sifting sifting = {verification, trial, work_table_create(verification->workspace, table->columns),
					   MakeSingleTupleTableSlot(table->columns, &TTSOpsMinimalTuple)};
	TupleTableSlot *slot = MakeSingleTupleTableSlot(table->columns, &TTSOpsMinimalTuple);
	Size bytes = 0;

	tuplestore_select_read_pointer(table->relation.reldata, 0);
	tuplestore_rescan(table->relation.reldata);
	while (tuplestore_gettupleslot(table->relation.reldata, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		if (sifting.kept->rows < trial->untried)
		{
			work_table_add(sifting.kept, slot);
			continue;
		}

		MinimalTuple row = ExecCopySlotMinimalTuple(slot);

		sifting.block = lappend(sifting.block, row);
		bytes += row->t_len;
		if (!trial->all_at_once && (list_length(sifting.block) == BLOCK_ROWS || bytes / 1024 >= (Size) work_mem))
		{
			sift_block(&sifting);
			bytes = 0;
		}
	}
	sift_block(&sifting);
	ExecDropSingleTupleTableSlot(slot);
	ExecDropSingleTupleTableSlot(sifting.slot);
	work_table_drop(table);
	return sifting.kept;
}
