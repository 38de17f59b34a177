/*
 * The stored state of a group's aggregates: loaded, added to, merged, stored
 * again and finalized.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"

#include "../fuzz.h"
#include "operator/aggregate_set.h"

/* No state here is one that the server interprets, such as the array of stddev(). */
static const char *const variants[] = {
	"count(*), sum(small), sum(large), avg(medium), avg(large), min(moment), max(small), bool_or(flag)",
	"sum(single), min(ratio), max(single), avg(ratio)",
	"sum(amount), avg(amount)",
	"min(amount), max(amount), avg(amount) FILTER (WHERE flag)",
	"max(page), bit_or(small), min(mood), max(duration)",
	"count(DISTINCT page), string_agg(page, ',' ORDER BY small), array_agg(DISTINCT mood)",
	"array_agg(small), mode() WITHIN GROUP (ORDER BY medium)",
};

typedef struct Grouping
{
	List *aggrefs;
	AggregateSet *set;
	Rows *results;
} Grouping;

static Grouping groups[lengthof(variants)];
static Samples samples;

static char *
live_create(const Grouping *group)
{
	return palloc0(aggregate_set_live_size(group->set));
}

static void
add_rows(const Grouping *group, char *live, int count)
{
	Rows rows = {count, samples.rows->ncolumns, samples.rows->columns};
	char *lives[VECTOR_ROWS];

	for (int i = 0; i < count; i++)
		lives[i] = live;
	aggregate_set_accumulate(group->set, lives, &rows);
}

static void
prepare(int variant)
{
	char *sql = psprintf("SELECT %s FROM samples", variants[variant]);
	Query *query = parse_analyze_fixedparams(linitial(pg_parse_query(sql)), sql, NULL, 0, NULL);
	Grouping *group = &groups[variant];

	samples = samples_select("*");
	for (int i = 0; i < list_length(query->targetList); i++)
		group->aggrefs = lappend(group->aggrefs, list_nth_node(TargetEntry, query->targetList, i)->expr);
	group->set = aggregate_set_create(group->aggrefs, true);
	aggregate_set_need_merge(group->set);
	group->results = rows_create(list_length(group->aggrefs));

	for (int count = 0; count <= samples.rows->count; count = 2 * count + 1)
	{
		char *live = live_create(group);
		Bytes stored;

		add_rows(group, live, count);
		aggregate_set_store(group->set, &live, 1, &stored);
		add_seed(variant, stored.data, stored.length);
	}
}

static void
decode(int variant, char *input, Size size)
{
	const Grouping *group = &groups[variant];
	char *lives[] = {live_create(group), live_create(group)};
	Bytes stored[lengthof(lives)] = {{input, size}};

	aggregate_set_reset(group->set);
	aggregate_set_load(group->set, lives, stored, 1);
	add_rows(group, lives[1], 2);
	aggregate_set_merge(group->set, &lives[1], &lives[0], 1);
	add_rows(group, lives[1], 4);
	aggregate_set_store(group->set, lives, lengthof(lives), stored);
	aggregate_set_finalize(group->set, lives, lengthof(lives), group->results->columns);
	for (int i = 0; i < list_length(group->aggrefs); i++)
	{
		int16 typlen;
		bool by_value;

		get_typlenbyval(exprType(list_nth(group->aggrefs, i)), &typlen, &by_value);
		touch_vector(&group->results->columns[i], lengthof(lives), typlen, by_value);
	}
}

FUZZ_TARGET(aggregate) = {lengthof(variants), prepare, decode};
