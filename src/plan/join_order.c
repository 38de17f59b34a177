/*
 * The order of a maintained query's inner joins.
 *
 * State depends on the order, so it follows from the text alone: never from
 * statistics or constraints, which can change.  Clusters of FROM items are merged
 * two at a time, the pair with most merit first, and among equals the one that
 * is written first.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "plan/disjunction.h"
#include "plan/equality.h"
#include "plan/join_order.h"
#include "plan/query_edit.h"

/* In order of importance. */
typedef enum Merit
{
	MERIT_KEY,
	MERIT_CONDITION,
	MERIT_LEAF,		   /* see leaf_rank() */
	MERIT_PRIVATE_KEY, /* a column in several equalities tends to repeat on both sides */
	MERIT_FILTERED,
	MERITS
} Merit;

typedef struct Cluster
{
	List *items;
	Bitmapset *relids;
	bool filtered;
	bool picked; /* filtered by an equality, which tends to leave fewer rows than a range */
} Cluster;

/* A condition on several items. */
typedef struct Link
{
	Bitmapset *relids;
	Node *condition;
	bool is_private;
} Link;

static bool
has_filter(Query *query, Node *item)
{
	if (IsA(item, JoinExpr))
		return ((JoinExpr *) item)->jointype == JOIN_SEMI;

	const RangeTblEntry *rte = rt_fetch(castNode(RangeTblRef, item)->rtindex, query->rtable);

	return rte->rtekind == RTE_SUBQUERY && rte->subquery->jointree->quals != NULL;
}

static bool
picks_values(Node *filter)
{
	ListCell *cell;

	check_stack_depth();
	if (is_opclause(filter))
		return strcmp(get_opname(((OpExpr *) filter)->opno), "=") == 0;
	if (IsA(filter, ScalarArrayOpExpr))
		return strcmp(get_opname(((ScalarArrayOpExpr *) filter)->opno), "=") == 0;
	if (!is_andclause(filter) && !is_orclause(filter))
		return false;
	foreach(cell, ((BoolExpr *) filter)->args)
	{
		if (picks_values(lfirst(cell)) == is_andclause(filter))
			return is_andclause(filter);
	}
	return is_orclause(filter);
}

static Cluster *
cluster_of(Query *query, Node *item, List *conditions)
{
	Cluster *cluster = palloc(sizeof(Cluster));
	ListCell *cell;

	*cluster = (Cluster){list_make1(item), jointree_relids(item), has_filter(query, item)};
	foreach(cell, conditions)
	{
		Node *filter = implied_filter(lfirst(cell), cluster->relids);

		cluster->filtered |= filter != NULL;
		cluster->picked |= filter != NULL && picks_values(filter);
	}
	return cluster;
}

/* Values that a subquery has computed, such as a minimum, seldom identify rows. */
static bool
reads_only_tables(Query *query, const Bitmapset *relids)
{
	int index = -1;

	while ((index = bms_next_member(relids, index)) >= 0)
	{
		if (rt_fetch(index, query->rtable)->rtekind != RTE_NAMEDTUPLESTORE)
			return false;
	}
	return true;
}

static List *
links_among(Query *query, List *conditions)
{
	List *links = NIL;
	ListCell *cell;
	ListCell *other;

	foreach(cell, conditions)
	{
		Link *link = palloc(sizeof(Link));

		*link = (Link){own_relids(lfirst(cell)), lfirst(cell)};
		if (bms_num_members(link->relids) > 1)
			links = lappend(links, link);
	}
	foreach(cell, links)
	{
		Link *link = lfirst(cell);
		List *vars = own_vars(link->condition);

		CHECK_FOR_INTERRUPTS();
		link->is_private = reads_only_tables(query, link->relids);
		foreach(other, links)
		{
			const Link *rival = lfirst(other);

			if (!bms_equal(rival->relids, link->relids) && is_opclause(rival->condition) &&
				list_length(list_difference(vars, own_vars(rival->condition))) < list_length(vars))
				link->is_private = false;
		}
	}
	return links;
}

/* Above 0 for a filtered cluster that is tied to nothing outside the pair, and so only thins the other out.  Small ones go first. */
static int
leaf_rank(const Cluster *cluster, const Bitmapset *pair, List *links)
{
	ListCell *cell;

	foreach(cell, links)
	{
		const Link *link = lfirst(cell);

		if (is_opclause(link->condition) && bms_overlap(link->relids, cluster->relids) && !bms_is_subset(link->relids, pair))
			return 0;
	}
	return cluster->filtered ? PG_INT32_MAX - 2 * list_length(cluster->items) + cluster->picked : 0;
}

static void
find_merits(const Cluster *a, const Cluster *b, List *links, int *merits)
{
	Bitmapset *pair = bms_union(a->relids, b->relids);
	ListCell *cell;

	foreach(cell, links)
	{
		const Link *link = lfirst(cell);
		JoinKey key;

		if (!bms_is_subset(link->relids, pair) || !bms_overlap(link->relids, a->relids) || !bms_overlap(link->relids, b->relids))
			continue;
		merits[MERIT_CONDITION] = true;
		if (!maintained_join_key(link->condition, a->relids, b->relids, &key))
			continue;
		merits[MERIT_KEY] = true;
		merits[MERIT_PRIVATE_KEY] |= link->is_private;
	}
	if (merits[MERIT_KEY])
		merits[MERIT_LEAF] = Max(leaf_rank(a, pair, links), leaf_rank(b, pair, links));
	merits[MERIT_FILTERED] = a->filtered || b->filtered;
	bms_free(pair);
}

static bool
outweighs(const int *merits, const int *others)
{
	int i = 0;

	while (i < MERITS - 1 && merits[i] == others[i])
		i++;
	return merits[i] > others[i];
}

static List *
merge_best_pair(List *clusters, List *links)
{
	Cluster *first = linitial(clusters);
	Cluster *second = lsecond(clusters);
	int best[MERITS] = {0};

	for (int j = 1; j < list_length(clusters); j++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < j; i++)
		{
			int merits[MERITS] = {0};

			find_merits(list_nth(clusters, i), list_nth(clusters, j), links, merits);
			if (!outweighs(merits, best))
				continue;
			memcpy(best, merits, sizeof(best));
			first = list_nth(clusters, i);
			second = list_nth(clusters, j);
		}
	}
	first->items = list_concat(first->items, second->items);
	first->relids = bms_add_members(first->relids, second->relids);
	first->filtered |= second->filtered;
	first->picked |= second->picked;
	return list_delete_ptr(clusters, second);
}

List *
right_of_last_join(Query *query, List *items, List *conditions)
{
	List *links = links_among(query, conditions);
	List *clusters = NIL;
	ListCell *cell;

	foreach(cell, items)
		clusters = lappend(clusters, cluster_of(query, lfirst(cell), conditions));
	while (list_length(clusters) > 2)
		clusters = merge_best_pair(clusters, links);
	return list_difference_ptr(items, ((Cluster *) linitial(clusters))->items);
}

static bool
has_only_keys(JoinExpr *join, const Bitmapset *left)
{
	Bitmapset *right = jointree_relids(join->rarg);
	ListCell *cell;
	JoinKey key;

	foreach(cell, conjuncts_of(join->quals))
	{
		if (!bms_is_subset(own_relids(lfirst(cell)), right) && !maintained_join_key(lfirst(cell), left, right, &key))
			return false;
	}
	return bms_overlap(own_relids(join->quals), left);
}

Node *
with_semi_join_first(Query *query, JoinExpr *join)
{
	List *conditions = NIL;
	List *items = inner_items(join->larg, &conditions);
	Bitmapset *streams = stream_relids(query);
	ListCell *cell;

	if (join->jointype != JOIN_SEMI || !bms_overlap(jointree_relids(join->rarg), streams) || !bms_is_empty(lateral_relids(query, join->rarg)))
		return NULL;
	foreach(cell, items)
	{
		Bitmapset *relids = jointree_relids(lfirst(cell));

		if (bms_overlap(relids, streams) && bms_overlap(bms_difference(jointree_relids(join->larg), relids), streams) &&
			bms_is_empty(lateral_relids(query, lfirst(cell))) && has_only_keys(join, relids))
		{
			join->larg = lfirst(cell);
			lfirst(cell) = join;
			return (Node *) makeFromExpr(items, conjunction_of(conditions));
		}
	}
	return NULL;
}
