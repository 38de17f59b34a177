/*
 * The node for a ranking.
 */
#include "postgres.h"

#include "access/transam.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/rank_node.h"
#include "plan/retraction.h"

typedef struct RankNode
{
	PlanNode node;
	RankSpec spec;
} RankNode;

const RankSpec *
rank_node_spec(const PlanNode *node)
{
	return &((const RankNode *) node)->spec;
}

static char *
sort_text(const RankSpec *spec, SortColumn sort)
{
	Form_pg_attribute attribute = TupleDescAttr(spec->columns, sort.column);
	const TypeCacheEntry *type = lookup_type_cache(attribute->atttypid, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	const char *name = quote_identifier(NameStr(attribute->attname));

	if (sort.sortop == type->lt_opr)
		return psprintf("%s%s", name, sort.nulls_first ? " NULLS FIRST" : "");
	if (sort.sortop == type->gt_opr)
		return psprintf("%s DESC%s", name, sort.nulls_first ? "" : " NULLS LAST");
	return psprintf("%s USING %s NULLS %s", name, get_opname(sort.sortop), sort.nulls_first ? "FIRST" : "LAST");
}

char *
rank_heading(const RankSpec *spec)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "Top %s", spec->end == RANK_NO_END ? "all" : psprintf(INT64_FORMAT, spec->end - spec->first));
	if (spec->with_ties)
		appendStringInfoString(&text, spec->is_dense ? " values with ties" : " with ties");
	if (spec->first > 0)
		appendStringInfo(&text, " offset " INT64_FORMAT, spec->first);
	if (spec->nkeys > 0)
		appendStringInfo(&text, " for each %s", columns_text(leading_columns(spec->columns, spec->nkeys)));
	for (int i = 0; i < spec->nsorts; i++)
		appendStringInfo(&text, "%s%s", i == 0 ? " by " : ", ", sort_text(spec, spec->sorts[i]));
	return text.data;
}

static void
rank_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	Operator *op = rank_create(rank_node_spec(node), output);

	node_add_line(node, "%s", rank_heading(rank_node_spec(node)));
	build_over_all_rows(node, planner, op, rank_node_spec(node)->expiry, "The ranking");
}

void
fingerprint_add_rank(Fingerprint *fingerprint, const RankSpec *spec)
{
	fingerprint_add(fingerprint, "rank of %d keys from " INT64_FORMAT " to " INT64_FORMAT " ties %d", spec->nkeys, spec->first, spec->end, spec->with_ties + spec->is_dense);
	for (int i = 0; i < spec->nsorts; i++)
	{
		SortColumn sort = spec->sorts[i];
		Oid collation = TupleDescAttr(spec->columns, sort.column)->attcollation;

		fingerprint_add(fingerprint, "by %d %s nulls %s", sort.column, get_opname(sort.sortop), sort.nulls_first ? "first" : "last");
		if (OidIsValid(collation))
			fingerprint_add(fingerprint, "%s", collation < FirstNormalObjectId ? get_collation_name(collation) : "collation");
	}
}

static void
rank_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	fingerprint_add_rank(fingerprint, rank_node_spec(node));
}

static const PlanNodeMethods rank_methods = {rank_build, rank_fingerprint};

PlanNode *
rank_node_create(PlanNode *input, RankSpec spec)
{
	RankNode *rank = (RankNode *) node_create(sizeof(RankNode), NODE_RANK, &rank_methods, input->columns, list_make1(input));

	rank->spec = spec;
	rank->spec.columns = input->columns;
	rank->spec.expiry = follow_key_times(&rank->node, input, spec.nkeys);
	return &rank->node;
}
