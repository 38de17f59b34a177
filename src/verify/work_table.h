/*
 * Intermediate results, which spill to disk, and the SELECTs that make them.
 * All run under the active snapshot.
 */
#ifndef STREAMING_WORK_TABLE_H
#define STREAMING_WORK_TABLE_H

#include "executor/tuptable.h"
#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

#include "vector/vector.h"

typedef struct Workspace
{
	QueryEnvironment *environment;
	List *tables;
} Workspace;

/* In SQL its columns are c1, c2 and so on, and its rows come in the order in which they were added. */
typedef struct WorkTable
{
	RowConsumer input;
	EphemeralNamedRelationData relation;
	const char *name;
	TupleDesc columns;
	int width;
	int64 rows;
} WorkTable;

extern Workspace *workspace_create(void);
extern void workspace_close(Workspace *workspace);

extern WorkTable *work_table_create(Workspace *workspace, TupleDesc columns);
extern void work_table_add(WorkTable *table, TupleTableSlot *row);
extern void work_table_drop(WorkTable *table);

/*
 * Parses a SELECT over work tables and qualified names.  $1 is the first of "exprs", in which
 * a Var is a column of FROM item "l", or past the first "left_width", of FROM item "r".
 */
extern Query *work_parse(Workspace *workspace, const char *sql, List *exprs, int left_width);

/* Adds a SELECT's rows to a table that has the same types, or with NULL, to a new one. */
extern WorkTable *work_run(Workspace *workspace, Query *select, WorkTable *into);

/* Both, for a SELECT without parameters.  Floats that it turns to text keep all their digits. */
extern WorkTable *work_select(Workspace *workspace, const char *format, ...) pg_attribute_printf(2, 3);

/* Runs a fragment whose placeholders, in order, stand for these tables. */
extern WorkTable *work_run_fragment(Workspace *workspace, const Query *fragment, List *inputs);

/* Lists in SQL are Lists of strings.  Columns are counted from 0, and "prefix" may be "". */
extern List *sql_columns(const char *prefix, int first, int count);
extern char *sql_list(List *items);

/* For GROUP BY and PARTITION BY, where the list cannot be empty. */
extern char *sql_partition(List *items);

/* Adds an expression to those for work_parse(), and returns its parameter. */
extern char *sql_parameter(List **exprs, void *expr);

/* The same for a NULL of a column's type. */
extern char *sql_null(List **exprs, const WorkTable *table, int column);

/* What to sort a column by: itself, or its text if its type has no order. */
extern char *sql_sortable(const WorkTable *table, int column);
extern List *sql_sort_keys(const WorkTable *table, int first, int count);

/* For a FROM clause: the table with its rows' numbers, from 1, as a further column "n". */
extern char *sql_numbered(const WorkTable *table);

#endif
