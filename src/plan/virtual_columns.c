/*
 * Computing a source's virtual generated columns.
 *
 * They are not stored, and so not captured.  A subquery computes them from the
 * columns that are, which also makes them NULL where an outer join has no row.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "plan/planner.h"

static void
check_no_system_columns(const Planner *planner, Relation table, const TargetEntry *entry)
{
	ListCell *cell;

	foreach(cell, own_vars((Node *) entry->expr))
	{
		if (lfirst_node(Var, cell)->varattno < 0)
			plan_refuse(planner,
						psprintf("Virtual column \"%s\" of source \"%s\" reads a system column, which is not part of its stream.",
								 entry->resname, RelationGetRelationName(table)),
						"Make it a stored generated column.");
	}
}

static RangeTblEntry *
subquery_entry(List *targets, RangeTblEntry *placeholder)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_SUBQUERY;
	rte->eref = copyObject(placeholder->eref);
	rte->inFromCl = true;
	rte->subquery = makeNode(Query);
	rte->subquery->commandType = CMD_SELECT;
	rte->subquery->canSetTag = true;
	rte->subquery->targetList = targets;
	replace_from_clause(rte->subquery, placeholder, NULL);
	return rte;
}

RangeTblEntry *
with_virtual_columns(const Planner *planner, Oid relid, RangeTblEntry *placeholder, const Bitmapset *read)
{
	Relation table = table_open(relid, NoLock);
	TupleDesc columns = RelationGetDescr(table);
	List *targets = NIL;
	bool any = false;

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		Node *value = (Node *) column_var(columns, i);

		if (column->attisdropped)
			value = (Node *) makeNullConst(INT4OID, -1, InvalidOid);
		else if (!bms_is_member(0, read) && !bms_is_member(column->attnum, read))
			value = (Node *) makeNullConst(column->atttypid, column->atttypmod, column->attcollation);
		else if (column->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
		{
			value = applyRelabelType(expand_generated_columns_in_expr(value, table, 1), column->atttypid, column->atttypmod,
									 column->attcollation, COERCE_IMPLICIT_CAST, -1, false);
			any = true;
		}
		targets = lappend(targets, makeTargetEntry((Expr *) value, column->attnum, pstrdup(NameStr(column->attname)), false));
		check_no_system_columns(planner, table, llast(targets));
	}
	table_close(table, NoLock);
	return any ? subquery_entry(targets, placeholder) : placeholder;
}
