/*
 * What a query has consumed of a source.  A row commits together with its copy in
 * the change log, so under one snapshot that is the table less the backlog:
 * without the rows that it adds, and with those that it takes back.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "catalog/view.h"
#include "vector/row_stash.h"
#include "verify/verify.h"

typedef struct Backlog
{
	RowConsumer input;
	WorkTable *added;
	WorkTable *removed;
} Backlog;

static WorkTable *
read_table(Workspace *workspace, Relation relation, const Bitmapset *columns)
{
	WorkTable *table = work_table_create(workspace, RelationGetDescr(relation));
	List *targets = NIL;
	List *exprs = NIL;

	for (int i = 0; i < table->width; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (bms_is_member(i + 1, columns) && !column->attisdropped)
			targets = lappend(targets, psprintf("t.%s", quote_identifier(NameStr(column->attname))));
		else
			targets = lappend(targets, sql_null(&exprs, table, i));
	}

	char *sql = psprintf("SELECT %s FROM %s t", sql_list(targets), relation_qualified_name(RelationGetRelid(relation)));

	return work_run(workspace, work_parse(workspace, sql, exprs, 0), table);
}

/* Equality will not do: a query can tell 1.0 from 1.00. */
static char *
sql_image(const Bitmapset *columns)
{
	List *fields = NIL;
	int number = -1;

	while ((number = bms_next_member(columns, number)) >= 0)
		fields = lappend(fields, psprintf("c%d", number));
	return psprintf("ROW(%s)::text COLLATE \"C\"", sql_list(fields));
}

/* Of rows that are alike, the last ones go, since those are likely the newest. */
static WorkTable *
subtract(Workspace *workspace, const WorkTable *table, const WorkTable *backlog, const Bitmapset *columns)
{
	const char *image = sql_image(columns);
	WorkTable *unread = work_select(workspace,
									"SELECT n FROM (SELECT n, copies, row_number() OVER (PARTITION BY image ORDER BY n DESC) AS place"
									" FROM (SELECT %s AS image, n FROM %s t) t"
									" JOIN (SELECT %s AS image, count(*) AS copies FROM %s GROUP BY 1) b USING (image)) s "
									"WHERE place <= copies",
									image, sql_numbered(table), image, backlog->name);

	return work_select(workspace, "SELECT %s FROM %s t WHERE NOT EXISTS (SELECT FROM %s u WHERE u.c1 = t.n) ORDER BY n",
					   sql_list(sql_columns("", 0, table->width)), sql_numbered(table), unread->name);
}

static void
split_by_weight(RowConsumer *self, const Rows *rows)
{
	const Backlog *backlog = (Backlog *) self;

	if (rows->weights == NULL)
	{
		rows_push(&backlog->added->input, rows);
		return;
	}

	Rows row = {.columns = palloc(rows->ncolumns * sizeof(Vector))};

	for (int i = 0; i < rows->count; i++)
	{
		WorkTable *table = rows->weights[i] > 0 ? backlog->added : backlog->removed;

		(void) rows_slice(rows, i, 1, &row);
		row.weights = NULL;
		for (int64 copies = Max(rows->weights[i], -rows->weights[i]); copies > 0; copies--)
			rows_push(&table->input, &row);
	}
	pfree(row.columns);
}

WorkTable *
consumed_rows(Workspace *workspace, Source *source, const Bitmapset *columns, SourceOffset committed)
{
	Relation relation = table_open(source->spec.relid, AccessShareLock);
	Bitmapset *read = bms_intersect(columns, source->columns);
	SourceOffset latest = source->methods->latest_offset(source, committed);
	WorkTable *table = read_table(workspace, relation, read);
	SourceStats stats;

	table_close(relation, NoLock);
	if (latest.rows == committed.rows)
		return table;

	Backlog backlog = {{split_by_weight}, work_table_create(workspace, table->columns), work_table_create(workspace, table->columns)};

	/* The event time is not needed, and may be what fails the query. */
	source->spec.event_time = NULL;
	source->methods->read(source, committed, latest, &backlog.input, &stats);
	work_run(workspace, work_parse(workspace, psprintf("TABLE %s", backlog.removed->name), NIL, 0), table);

	WorkTable *consumed = subtract(workspace, table, backlog.added, read);

	work_table_drop(table);
	work_table_drop(backlog.added);
	work_table_drop(backlog.removed);
	return consumed;
}
