/*
 * A node's query reads that node's shards, and knows nothing of the other nodes' queries.
 * So it can go on after a move only if its rows may be processed anywhere, and if the
 * shard has been on no node but those that had shards, and so the query, from the start.
 *
 * A shard on another node is seen there by the next check, or else when it arrives back.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "lib/qunique.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "capture/arm.h"
#include "capture/shards.h"
#include "catalog/citus.h"
#include "catalog/definition.h"
#include "catalog/view.h"
#include "runtime/relation_watch.h"
#include "source/shards.h"
#include "source/table_source.h"
#include "source/table_state.h"

/* Citus invalidates a table when it changes where its shards are. */
static uint64 relation_changes = 1;

static int
compare_numbers(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

static NumberSet
numbers_in(List *placements, bool of_nodes)
{
	NumberSet set = {.numbers = palloc(list_length(placements) * sizeof(int64))};
	ListCell *cell;

	foreach(cell, placements)
		set.numbers[set.count++] = of_nodes ? ((Placement *) lfirst(cell))->node : ((Placement *) lfirst(cell))->shard;
	qsort(set.numbers, set.count, sizeof(int64), compare_numbers);
	set.count = (int) qunique(set.numbers, set.count, sizeof(int64), compare_numbers);
	return set;
}

static bool
has_number(NumberSet set, int64 number)
{
	return set.count > 0 && bsearch(&number, set.numbers, set.count, sizeof(int64), compare_numbers) != NULL;
}

/* Returns NULL if "other" has them all. */
static const int64 *
first_not_in(NumberSet set, NumberSet other)
{
	for (int i = 0; i < set.count; i++)
	{
		if (!has_number(other, set.numbers[i]))
			return &set.numbers[i];
	}
	return NULL;
}

static bool
repeats_shards(CitusKind kind, List *placements)
{
	return kind != CITUS_REFERENCE && numbers_in(placements, false).count < list_length(placements);
}

static void
refuse(Oid relid, const char *detail, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot use \"%s\" as a source", get_rel_name(relid)),
			errdetail_internal("%s", detail),
			errhint("%s", hint));
}

void
source_shards_check_table(Oid relid, ShardScope scope)
{
	CitusKind kind = citus_table_kind(relid);
	Oid whole = citus_table_of_shard(relid);
	List *placements;

	if (OidIsValid(whole))
		refuse(relid, "It is a shard, which Citus may move or split.", psprintf("Name its table, %s.", relation_qualified_name(whole)));
	if (kind == CITUS_NONE)
		return;
	if (kind == CITUS_OTHER)
		refuse(relid, "Citus distributes it by range or by appending, and so adds shards as it grows.", "Use a table that is distributed by hash.");

	placements = citus_placements(relid);
	if (repeats_shards(kind, placements))
		refuse(relid, "Its shards are replicated, so several nodes would count each row.", "Distribute it with citus.shard_replication_factor = 1.");
	if (scope == SHARDS_ALL && list_length(citus_local_placements(placements)) < numbers_in(placements, false).count)
		refuse(relid, "Citus keeps rows of it on other nodes, and a query sees only those of its own.",
			   kind == CITUS_DISTRIBUTED ? "Call streaming.citus_create_query() on the coordinator, which runs the query on every node." :
										   "Create the query on a node that has the table's shard.");
}

void
source_shards_register(const SourceEntry *entry, Oid relid, ShardScope scope)
{
	List *placements = citus_placements(relid);

	/* An update would be taken back on another node than the one that counted its row. */
	ShardedSource source = {.movable = scope == SHARDS_MOVABLE && !entry->retracts && citus_table_kind(relid) == CITUS_DISTRIBUTED};

	if (placements == NIL)
		return;
	source.shards = numbers_in(citus_local_placements(placements), false);
	source.nodes = numbers_in(placements, true);
	sharded_source_insert(entry, &source);
}

/* A history is a copy of the shards that are here, and each node makes its own at another moment. */
static bool
can_follow_moves(const SourceEntry *entry, const ShardedSource *began)
{
	SourcePositions positions;

	return began->movable && source_positions_read(entry, NULL, &positions) && positions.history_rows != HISTORY_PENDING;
}

static char *
describe_move(const ShardedSource *began, Oid relid, int64 shard, const char *movement)
{
	return psprintf("Shard %lld of table \"%s\" has %s this node, %s.", (long long) shard, get_rel_name(relid), movement,
					began->movable ? "before the rows that the table already had were copied" : "and the query cannot follow it");
}

/* Says why the source cannot go on, or returns NULL. */
static char *
find_trouble(const SourceEntry *entry, const ShardedSource *began, const CapturedTable *table)
{
	CitusKind kind = citus_table_kind(table->relid);
	const char *name = get_rel_name(table->relid);

	if (began == NULL)
		return kind != CITUS_NONE ? psprintf("Citus has taken over table \"%s\".", name) : NULL;
	if (kind == CITUS_NONE)
		return psprintf("Table \"%s\" is no longer a table of Citus on this node.", name);

	List *placements = citus_placements(table->relid);
	NumberSet here = numbers_in(citus_local_placements(placements), false);
	const int64 *gone = first_not_in(began->shards, here);
	const int64 *come = first_not_in(here, began->shards);
	int64 missing;

	if (repeats_shards(kind, placements))
		return psprintf("A shard of table \"%s\" has been copied to a second node.", name);
	if ((gone != NULL || come != NULL) && !can_follow_moves(entry, began))
		return gone != NULL ? describe_move(began, table->relid, *gone, "left") : describe_move(began, table->relid, *come, "come to");
	if (began->movable && first_not_in(numbers_in(placements, true), began->nodes) != NULL)
		return psprintf("A shard of table \"%s\" has moved to a node that had none when the query began, and does not run it.", name);
	missing = capture_missing_shard(table, placements);
	return missing != 0 ? psprintf("Shard %lld of table \"%s\" has come to this node unnoticed, and its rows are not captured.", (long long) missing, name) : NULL;
}

bool
source_shards_give_up_if_moved(const SourceEntry *entry, const CapturedTable *table)
{
	char *trouble = citus_is_loaded() ? find_trouble(entry, sharded_source_read(entry), table) : NULL;

	if (trouble != NULL)
		table_source_give_up_because(entry->query, GIVE_UP_SHARDS_MOVED, trouble);
	return trouble != NULL;
}

static void
count_change(Datum arg, Oid relid)
{
	relation_changes++;
}

void
source_shards_check(Source *self)
{
	static bool watching = false;
	TableSource *source = (TableSource *) self;
	uint64 changes;
	char *trouble;

	if (!citus_is_loaded())
		return;
	if (!watching)
		relation_watch(count_change, (Datum) 0);
	watching = true;

	AcceptInvalidationMessages();
	changes = relation_changes;
	if (source->shards_checked_at == changes)
		return;
	trouble = find_trouble(&source->entry, sharded_source_read(&source->entry), &source->table);
	if (trouble != NULL)
		table_source_report_give_up(source->entry.query, GIVE_UP_SHARDS_MOVED, trouble);
	source->shards_checked_at = changes;
}

void
source_shards_check_all(List *sources)
{
	ListCell *cell;

	foreach(cell, sources)
		source_shards_check(lfirst(cell));
}

static Oid
owner_of(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return tuple != NULL ? ((Form_pg_class) GETSTRUCT(tuple))->relowner : InvalidOid;
}

/* The shards that a split makes are not yet in Citus's catalogs.  Anyone can give a table such a name, but not that owner. */
static bool
is_arriving(const CapturedTable *table, int64 number, Oid relid)
{
	return citus_table_kind(table->relid) == CITUS_DISTRIBUTED && citus_shard_relation(table->relid, number) == relid &&
		   owner_of(relid) == owner_of(table->relid) &&
		   !has_number(numbers_in(citus_local_placements(citus_placements(table->relid)), false), number);
}

static void
follow_arrival(const CapturedTable *table, int64 number, Oid relid)
{
	bool is_wanted = false;
	ListCell *cell;

	foreach(cell, source_entries_served(table->capture))
	{
		const SourceEntry *entry = lfirst(cell);
		const ShardedSource *began = sharded_source_read(entry);
		char *trouble = find_trouble(entry, began, table);

		if (trouble == NULL && !can_follow_moves(entry, began))
			trouble = describe_move(began, table->relid, number, "come to");
		if (trouble != NULL)
			table_source_give_up_because(entry->query, GIVE_UP_SHARDS_MOVED, trouble);
		is_wanted |= trouble == NULL;
	}
	if (is_wanted)
		capture_arm_shard(table, number, relid);
}

void
source_shards_follow_arrival(Oid shard_relid)
{
	int64 number = citus_shard_number(shard_relid);
	ListCell *cell;

	foreach(cell, number != 0 ? captured_tables() : NIL)
	{
		if (is_arriving(lfirst(cell), number, shard_relid))
			follow_arrival(lfirst(cell), number, shard_relid);
	}
}
