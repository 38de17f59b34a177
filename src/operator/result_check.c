/*
 * Trying what a stateful operator would output against the rest of the plan.
 */
#include "postgres.h"

#include "operator/carry.h"
#include "operator/result_check.h"
#include "reject/suspects.h"

/* Past this, fewer rows are tried at once.  Further results of a single row are left to the guard. */
#define MAX_RESULT_BYTES ((Size) 32 * 1024 * 1024)

/* The results of the rows on trial.  A join's sides share them. */
typedef struct Results
{
	RowConsumer input;
	ResultGuard *guard;
	RowStash *rows;
	bool are_groups;
	bool overflowed;
	Carry suspect;
} Results;

typedef struct ResultCheck
{
	InputCheck base;
	InputCheck *dry_run;
	Results *results;

	/* For groups. */
	bool has_keys; /* does an input row start with the key of its only group? */
	bool checks_all;
	int64 suspect_rows;
	Carry suspect;
} ResultCheck;

static const Rows *
suspects_among(Carry *carry, const Rows *rows)
{
	uint16 selected[VECTOR_ROWS];

	return carry_selected(carry, rows, selected, suspects_select(rows, selected));
}

static void
keep_results(RowConsumer *self, const Rows *all)
{
	Results *results = (Results *) self;
	const Rows *rows = results->are_groups ? suspects_among(&results->suspect, all) : all;

	if (row_stash_bytes(results->rows) > MAX_RESULT_BYTES)
		results->overflowed = true;
	else if (rows->count > 0)
		row_stash_add(results->rows, rows);
}

static ErrorData *
try_group_rows(InputCheck *self, const Rows *rows)
{
	ResultCheck *check = (ResultCheck *) self;

	check->dry_run->results = suspects_exist() ? &check->results->input : NULL;
	if (!suspects_exist())
		return check->checks_all ? check->dry_run->try_rows(check->dry_run, rows) : NULL;

	const Rows *suspect = check->has_keys ? suspects_among(&check->suspect, rows) : rows;

	check->suspect_rows += suspect->count;
	if (!check->checks_all)
		rows = suspect;
	return rows->count > 0 ? check->dry_run->try_rows(check->dry_run, rows) : NULL;
}

static ErrorData *
try_all_rows(InputCheck *self, const Rows *rows)
{
	InputCheck *dry_run = ((ResultCheck *) self)->dry_run;

	return dry_run->try_rows(dry_run, rows);
}

/* A group must be accepted after each of its rows, and the dry run shows it only after the last. */
static bool
needs_fewer_rows(const ResultCheck *check)
{
	const Results *results = check->results;
	int64 count = row_stash_count(results->rows);

	if (check->base.is_one_row)
		return false;
	if (results->overflowed)
		return true;
	return results->are_groups && count > 0 && (!check->has_keys || check->suspect_rows > count) && suspects_allow_split();
}

/* It is never reported, as the rows are tried again in parts. */
static ErrorData *
error_for_split(void)
{
	ErrorData *error = palloc0(sizeof(ErrorData));

	error->sqlerrcode = ERRCODE_DATA_EXCEPTION;
	return error;
}

static ErrorData *
end_rows(InputCheck *self, bool passed)
{
	ResultCheck *check = (ResultCheck *) self;
	Results *results = check->results;
	ErrorData *error = check->dry_run->end(check->dry_run, passed);

	if (passed && error == NULL && needs_fewer_rows(check))
		error = error_for_split();
	else if (passed && error == NULL && row_stash_count(results->rows) > 0)
		error = result_guard_try(results->guard, results->rows);
	row_stash_reset(results->rows);
	results->overflowed = false;
	check->suspect_rows = 0;
	return error;
}

static Results *
results_create(ResultGuard *guard, TupleDesc columns, bool are_groups)
{
	Results *results = palloc(sizeof(Results));

	*results = (Results){{keep_results}, guard, row_stash_create(columns), are_groups};
	carry_init_all(&results->suspect, columns->natts);
	return results;
}

InputCheck *
result_check_of_groups(InputCheck *dry_run, ResultGuard *guard, TupleDesc results, const AggregateSpec *spec, bool checks_all)
{
	ResultCheck *check = palloc(sizeof(ResultCheck));

	*check = (ResultCheck){{try_group_rows, end_rows}, dry_run, results_create(guard, results, true), spec->grouping_sets == NIL, checks_all};
	carry_init_all(&check->suspect, spec->input->natts);
	return &check->base;
}

static InputCheck *
check_all_results(InputCheck *dry_run, Results *results)
{
	ResultCheck *check = palloc(sizeof(ResultCheck));

	*check = (ResultCheck){{try_all_rows, end_rows}, dry_run, results};
	dry_run->results = &results->input;
	return &check->base;
}

InputCheck *
result_check_of_rows(InputCheck *dry_run, ResultGuard *guard, TupleDesc results)
{
	return check_all_results(dry_run, results_create(guard, results, false));
}

void
result_checks_of_pairs(InputCheck **dry_runs, ResultGuard *guard, TupleDesc results)
{
	Results *shared = results_create(guard, results, false);

	for (int side = 0; side < 2; side++)
		dry_runs[side] = check_all_results(dry_runs[side], shared);
}
