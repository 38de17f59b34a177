/*
 * Carrying a placeholder's columns up through a row-wise query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_clause.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"

#include "plan/query_edit.h"
#include "plan/row_wise.h"
#include "vector/vector.h"

#define ARRIVAL_COLUMN "arrival"

RangeTblEntry *
stream_entry(Query *query, int *index)
{
	*index = bms_singleton_member(stream_relids(query));
	return rt_fetch(*index, query->rtable);
}

static bool
has_column_named(const Query *query, const char *name)
{
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const char *other = lfirst_node(TargetEntry, cell)->resname;

		if (other != NULL && strcmp(other, name) == 0)
			return true;
	}
	return false;
}

static char *
unused_name(const Query *query, const char *wanted)
{
	char *name = pstrdup(wanted);

	for (int number = 2; has_column_named(query, name); number++)
	{
		char *suffix = psprintf("_%d", number);

		name = psprintf("%.*s%s", pg_mbcliplen(wanted, (int) strlen(wanted), NAMEDATALEN - 1 - (int) strlen(suffix)), wanted, suffix);
	}
	return name;
}

TargetEntry *
select_input_column(Query *query, TupleDesc columns, int column)
{
	int index;
	RangeTblEntry *rte = stream_entry(query, &index);
	Var *var = column_var(columns, column);
	ListCell *cell;

	check_stack_depth();
	drop_junk_entries(query);
	var->varno = index;
	var->varnosyn = index;
	if (rte->rtekind == RTE_SUBQUERY)
	{
		TargetEntry *inner = select_input_column(rte->subquery, columns, column);

		if (inner->resno > list_length(rte->eref->colnames))
			rte->eref->colnames = lappend(rte->eref->colnames, makeString(inner->resname));
		var = makeVarFromTargetEntry(index, inner);
	}
	foreach(cell, query->targetList)
	{
		if (equal(lfirst_node(TargetEntry, cell)->expr, var))
			return lfirst(cell);
	}

	TargetEntry *entry = makeTargetEntry((Expr *) var, (AttrNumber) (list_length(query->targetList) + 1),
										 unused_name(query, NameStr(TupleDescAttr(columns, column)->attname)), false);

	query->targetList = lappend(query->targetList, entry);
	return entry;
}

TupleDesc
select_added_column(Query *query, TupleDesc columns, const char *name)
{
	RangeTblEntry *placeholder = linitial(placeholders_in((Node *) query));
	TupleDesc wider = with_bigint_column(columns, name);

	placeholder->eref->colnames = lappend(placeholder->eref->colnames, makeString(pstrdup(name)));
	placeholder->coltypes = lappend_oid(placeholder->coltypes, INT8OID);
	placeholder->coltypmods = lappend_int(placeholder->coltypmods, -1);
	placeholder->colcollations = lappend_oid(placeholder->colcollations, InvalidOid);
	select_input_column(query, wider, columns->natts);
	return wider;
}

TupleDesc
sort_by_arrival(Query *query, TupleDesc columns)
{
	TupleDesc numbered = select_added_column(query, columns, ARRIVAL_COLUMN);
	TargetEntry *entry = llast(query->targetList);
	SortGroupClause *order = makeNode(SortGroupClause);

	entry->resjunk = true;
	order->tleSortGroupRef = assignSortGroupRef(entry, query->targetList);
	get_sort_group_operators(INT8OID, true, true, false, &order->sortop, &order->eqop, NULL, &order->hashable);
	query->sortClause = list_make1(order);
	return numbered;
}
