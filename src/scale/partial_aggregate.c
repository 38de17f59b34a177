/*
 * An aggregate as partial ones, which each node computes, and an expression that merges those.
 *
 * The server's own partial states are mostly of type internal, which no table can hold.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/query_build.h"
#include "scale/partial_aggregate.h"
#include "scale/stage_sql.h"

/* SQL in which $1 and $2 are the arguments, and then the partials.  NULL stands for the aggregate itself. */
typedef struct Recipe
{
	bool exists;
	const char *partials;
	const char *merge;
} Recipe;

static Recipe
variance_recipe(const char *name, Oid type)
{
	const char *wide = type == INT2OID || type == INT4OID ? "bigint" : "numeric";
	char *variance = psprintf("merged_variance(sum($1), sum($2), sum($3), %s)", strstr(name, "_pop") != NULL ? "false" : "true");

	return (Recipe){true, psprintf("count($1), sum($1), sum($1::%s * $1::%s)", wide, wide),
					strncmp(name, "var", strlen("var")) == 0 ? variance : psprintf("merged_stddev(%s)", variance)};
}

static Recipe
builtin_recipe(const Aggref *aggref, Form_pg_aggregate aggregate)
{
	const char *name = get_func_name(aggref->aggfnoid);
	Oid type = aggref->args != NIL ? getBaseType(linitial_oid(aggref->aggargtypes)) : InvalidOid;
	bool of_floats = aggregate->aggtransfn == F_FLOAT4_ACCUM || aggregate->aggtransfn == F_FLOAT8_ACCUM;

	if (strcmp(name, "count") == 0 || strcmp(name, "regr_count") == 0)
		return (Recipe){true, NULL, "coalesce(sum($1), 0)"};
	if (strcmp(name, "sum") == 0)
		return (Recipe){true, NULL, "sum($1)"};
	if (strcmp(name, "avg") == 0)
		return (Recipe){true, of_floats ? "sum($1::float8), count($1)" : "sum($1), count($1)", "sum($1) / sum($2)"};
	if (of_floats)
		return (Recipe){true, "partial_moments($1::float8)", psprintf("%s(merged_moments($1))", get_func_name(aggregate->aggfinalfn))};
	if (aggregate->aggtransfn == F_FLOAT8_REGR_ACCUM)
		return (Recipe){true, "partial_regression($1, $2)", psprintf("%s(merged_regression($1))", get_func_name(aggregate->aggfinalfn))};
	if (strncmp(name, "var", strlen("var")) == 0 || strncmp(name, "stddev", strlen("stddev")) == 0)
		return variance_recipe(name, type);
	if (strcmp(name, "range_agg") == 0)
		return (Recipe){true, NULL, "range_agg($1)"};
	return (Recipe){.exists = strcmp(name, "string_agg") == 0 && IsA(lsecond_node(TargetEntry, aggref->args)->expr, Const)};
}

static bool
combines_with_itself(const Aggref *aggref, Form_pg_aggregate aggregate)
{
	return aggregate->aggcombinefn == aggregate->aggtransfn && !OidIsValid(aggregate->aggfinalfn) && list_length(aggref->args) == 1;
}

static Recipe
recipe_of(const Aggref *aggref)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));
	Recipe recipe = {0};

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggref->aggfnoid);
	if (aggref->aggkind == AGGKIND_NORMAL && aggref->aggorder == NIL)
	{
		recipe.exists = combines_with_itself(aggref, (Form_pg_aggregate) GETSTRUCT(tuple));
		if (!recipe.exists && aggref->aggfnoid < FirstUnpinnedObjectId)
			recipe = builtin_recipe(aggref, (Form_pg_aggregate) GETSTRUCT(tuple));
	}
	ReleaseSysCache(tuple);
	return recipe;
}

static Node *
bind_parameter(Node *node, int depth, void *values)
{
	return IsA(node, Param) ? copyObjectImpl(list_nth(values, ((Param *) node)->paramid - 1)) : NULL;
}

/* The parser finds the functions and the casts.  Collations are found when the result's text is parsed. */
static List *
expressions_of(const char *sql, List *values)
{
	char *text = psprintf("SELECT %s", sql);
	Oid *types = palloc(sizeof(Oid) * list_length(values));
	ListCell *cell;

	foreach(cell, values)
		types[foreach_current_index(cell)] = exprType(lfirst(cell));

	int level = use_plain_settings(true);
	Query *select = parse_analyze_fixedparams(linitial(raw_parser(text, RAW_PARSE_DEFAULT)), text, types, list_length(values), NULL);

	AtEOXact_GUC(false, level);
	return (List *) map_nodes((Node *) get_tlist_exprs(select->targetList, false), bind_parameter, values);
}

List *
partial_aggregates_of(const Aggref *aggref)
{
	Recipe recipe = recipe_of(aggref);
	ListCell *cell;

	if (!recipe.exists)
		return NIL;
	if (recipe.partials == NULL)
		return list_make1(copyObjectImpl(aggref));

	List *partials = expressions_of(recipe.partials, get_tlist_exprs(aggref->args, false));

	foreach(cell, partials)
		lfirst_node(Aggref, cell)->aggfilter = copyObject(aggref->aggfilter);
	return partials;
}

Node *
merge_of_partials(const Aggref *aggref, List *partials)
{
	Recipe recipe = recipe_of(aggref);

	if (recipe.merge != NULL)
		return linitial(expressions_of(recipe.merge, partials));

	Aggref *merge = copyObjectImpl(aggref);

	linitial_node(TargetEntry, merge->args)->expr = linitial(partials);
	merge->aggfilter = NULL;
	merge->aggdistinct = NIL;
	return (Node *) merge;
}
