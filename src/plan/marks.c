/*
 * Option watermark_column: rows in the output that tell its reader how far it is complete.
 *
 * A mark is the watermark in the terms of one column: the greatest value that is final,
 * or for a date the first that is not.  So a reader whose event time is that column,
 * with no delay, closes a group in step with the writer.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/marks.h"
#include "plan/planner.h"

/* A time that lies on no grid gets a mark from the clock this often, and a calendar's at most. */
#define MARK_INTERVAL USECS_PER_SEC

pg_noreturn static void
refuse_column(const PlanRequest *request, int sqlstate, const char *detail, const char *hint)
{
	ereport(ERROR,
			errcode(sqlstate),
			errmsg("cannot use option \"watermark_column\" for streaming query \"%s\"", request->name),
			errdetail("%s", detail),
			errhint("%s", hint));
}

/* By its exact name, or failing that in any letter case; -1 if there is none. */
static int
column_named(TupleDesc columns, const char *name)
{
	int found = -1;

	for (int i = 0; i < columns->natts; i++)
	{
		const char *own = NameStr(TupleDescAttr(columns, i)->attname);

		if (strcmp(own, name) == 0 || (found < 0 && pg_strcasecmp(own, name) == 0))
			found = i;
	}
	return found;
}

/* A sink writes a mark's NULLs unchecked, and a dump of them could not be restored. */
static void
check_takes_nulls(const PlanRequest *request, TupleDesc columns, int time)
{
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (i != time && DomainHasConstraints(column->atttypid))
			refuse_column(request, ERRCODE_FEATURE_NOT_SUPPORTED,
						  psprintf("A mark is NULL in column \"%s\", whose domain has constraints.", NameStr(column->attname)),
						  "Cast that column to the domain's base type.");
	}
}

/* An INSERT or a subscriber would round a mark that is finer than its column, perhaps up. */
static int64
column_resolution(Form_pg_attribute column)
{
	int32 digits = column->atttypmod;
	int64 resolution = 1;

	(void) getBaseTypeAndTypmod(column->atttypid, &digits);
	for (; digits >= 0 && digits < MAX_TIMESTAMP_PRECISION; digits++)
		resolution *= 10;
	return resolution;
}

void
marks_plan(QueryPlan *plan)
{
	const PlanRequest *request = plan->planner->request;

	plan->mark_column = -1;
	if (request->watermark_column == NULL)
		return;

	int column = column_named(plan->sink.columns, request->watermark_column);

	if (column < 0)
		refuse_column(request, ERRCODE_UNDEFINED_COLUMN, psprintf("It has no column \"%s\".", request->watermark_column),
					  "Give the name of an output column, without quotes.");
	if (plan->mode != OUTPUT_APPEND)
		refuse_column(request, ERRCODE_FEATURE_NOT_SUPPORTED, "Outside append mode no row is final.", "Use append mode.");
	if (!plan->root->times[column].known && !plan->root->times[column].of_date)
		refuse_column(request, ERRCODE_FEATURE_NOT_SUPPORTED, psprintf("Column \"%s\" does not follow the watermark.", request->watermark_column),
					  "Name the event time, or a bound of a window over it.");
	if (plan->sink.columns->natts == 1)
		refuse_column(request, ERRCODE_FEATURE_NOT_SUPPORTED, "It has no other column by which a mark could be told from a row.",
					  "Select a column that is never NULL, such as true AS is_row.");
	check_takes_nulls(request, plan->sink.columns, column);
	plan->mark_column = column;
	plan->mark_resolution = column_resolution(TupleDescAttr(plan->sink.columns, column));
	plan->evicts = true;
}

static Timestamp
rounded_down(Timestamp time, int64 step, int64 phase)
{
	return time - floor_remainder(time - phase, step);
}

/* For a date, its midnight.  NO_WATERMARK if nothing is final yet. */
static Timestamp
mark_at(const QueryPlan *plan, Timestamp watermark)
{
	const TimeBound *bound = &plan->root->times[plan->mark_column];
	Timestamp time = time_plus(watermark, (bound->calendar != NULL ? calendar_longest(bound->calendar) : 0) - bound->lag);

	if (time >= END_OF_TIME)
		return END_OF_TIME;
	if (time < MIN_TIMESTAMP)
		return NO_WATERMARK;
	if (bound->calendar != NULL)
		time = calendar_last_ended(bound->calendar, time);
	else if (bound->of_date)
		time = rounded_down(time, USECS_PER_DAY, 0) + USECS_PER_DAY;
	else if (bound->step != 0)
		time = bound->step == UNEVEN_STEP ? rounded_down(time, MARK_INTERVAL, 0) : rounded_down(time, bound->step, bound->phase);
	return time < MIN_TIMESTAMP ? NO_WATERMARK : rounded_down(time, plan->mark_resolution, 0);
}

void
marks_write(const QueryPlan *plan, const BatchInfo *batch, Sink *sink)
{
	Timestamp mark = mark_at(plan, batch->watermark);

	if (mark == mark_at(plan, batch->late_watermark))
		return;

	bool of_date = plan->root->times[plan->mark_column].of_date;
	Datum value = of_date ? DateADTGetDatum((DateADT) (mark / USECS_PER_DAY)) : TimestampGetDatum(mark);
	Datum zero = 0;
	bool is_null = true;
	Rows row = {.count = 1, .ncolumns = plan->sink.columns->natts, .columns = palloc(sizeof(Vector) * plan->sink.columns->natts)};

	for (int i = 0; i < row.ncolumns; i++)
		row.columns[i] = i == plan->mark_column ? (Vector){&value} : (Vector){&zero, &is_null};

	/* Once a sink has taken rows ahead, it only counts the others. */
	if (sink->write_ahead.push != NULL)
		rows_push(&sink->write_ahead, &row);
	rows_push(&sink->write, &row);
	pfree(row.columns);
}

Timestamp
marks_next_watermark(const QueryPlan *plan, Timestamp watermark)
{
	if (plan->mark_column < 0 || watermark >= END_OF_TIME)
		return DT_NOEND;
	if (watermark == NO_WATERMARK)
		return MIN_TIMESTAMP;

	Timestamp mark = mark_at(plan, watermark);
	Timestamp before = watermark + MARK_INTERVAL - 1;
	Timestamp after = watermark + MARK_INTERVAL;

	/* Marks never go back, so the next can be searched for, whatever the calendar. */
	while (mark_at(plan, after) == mark)
	{
		if (after >= END_OF_TIME)
			return DT_NOEND;
		before = after;
		after = Min(time_plus(after, after - watermark), END_OF_TIME);
	}
	while (after - before > 1)
	{
		Timestamp middle = before + (after - before) / 2;

		if (mark_at(plan, middle) == mark)
			before = middle;
		else
			after = middle;
	}
	return after;
}
