/*
 * Deals a batch's rows among the shards of a sink that Citus manages.
 *
 * A shard on this node is an ordinary table, which every method can write, in
 * the batch's own transaction.  A move would lose those writes, so a batch takes
 * the lock that Citus's own writers take.  Rows for any other shard can only be
 * appended, and go through the planner, by the table's logical name.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_func.h"
#include "parser/parser.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/citus.h"
#include "sink/shards.h"
#include "sink/sorter.h"

typedef struct Route
{
	int32 least_hash;
	int32 greatest_hash;
	SinkWriter *writer;
	SinkApplier *applier;
	bool has_begun;
} Route;

typedef struct Router
{
	SinkShards base;
	const SinkTarget *target;
	MemoryContext batch_context;

	int column; /* of the spec, by which rows are distributed; -1 if there is one shard */
	FmgrInfo hash;

	/* Those to this node's shards, in order of hash; then, for an append, the one by logical name. */
	Route *routes;
	int nlocal;
	int nroutes;

	ArrayType *locked_shards; /* NULL if there are none */
	Oid lock_function;
} Router;

#define router_of(self, member) ((Router *) ((char *) (self) -offsetof(SinkShards, member)))

static bool
has_copies(List *placements)
{
	for (int i = 1; i < list_length(placements); i++)
	{
		if (((Placement *) list_nth(placements, i))->shard == ((Placement *) list_nth(placements, i - 1))->shard)
			return true;
	}
	return false;
}

/* Citus draws from a sequence before a row reaches its shard, which has no such default. */
static bool
has_volatile_default(const SinkTarget *target)
{
	Relation table = table_open(target->relid, NoLock);
	bool found = false;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (!column->attisdropped && sink_target_position(target, column->attnum) < 0)
			found |= column->attidentity || contain_volatile_functions(build_column_default(table, column->attnum));
	}
	table_close(table, NoLock);
	return found;
}

/* Why no shard can be written directly, as an error's detail; or NULL. */
static const char *
obstacle_to_routing(const SinkTarget *target, List *placements)
{
	CitusKind kind = citus_table_kind(target->relid);
	AttrNumber attnum = citus_distribution_column(target->relid);
	int column = sink_target_position(target, attnum);

	if (kind == CITUS_REFERENCE || has_copies(placements))
		return "Its rows have copies on several nodes.";
	if (kind == CITUS_OTHER)
		return "It is not distributed by hash.";
	if (attnum != InvalidAttrNumber && column < 0)
		return "Its distribution column is not one of the query's columns.";
	if (attnum != InvalidAttrNumber && target->spec->method == SINK_BY_KEY && !sink_spec_has_key(target->spec, column))
		return "Its distribution column is not part of the query's key.";
	if (has_volatile_default(target))
		return "It has a further column that a sequence or a volatile default fills.";
	return NULL;
}

static void
check_placements(const SinkTarget *target, List *placements)
{
	if (target->spec->method == SINK_APPEND)
		return;

	const char *obstacle = obstacle_to_routing(target, placements);
	bool has_shares = target->spec->per_node && citus_distribution_column(target->relid) != InvalidAttrNumber;

	if (obstacle == NULL && !has_shares && list_length(citus_local_placements(placements)) < list_length(placements))
		obstacle = "It has shards on other nodes.";
	if (obstacle != NULL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot update or delete rows of sink \"%s\", which Citus manages", get_rel_name(target->relid)),
				errdetail_internal("%s", obstacle),
				errhint("Use append mode, or an ordinary table. For a distributed source, streaming.citus_create_query() makes a sink that suits."));
}

void
sink_shards_check(const SinkTarget *target)
{
	check_placements(target, citus_placements(target->relid));
}

static void
begin_route(const Router *router, Route *route)
{
	MemoryContext caller = MemoryContextSwitchTo(router->batch_context);

	route->has_begun = true;
	route->writer->begin(route->writer);
	if (route->applier->begin != NULL)
		route->applier->begin(route->applier);
	MemoryContextSwitchTo(caller);
}

static Route *
find_local_route(Router *router, const SinkRow *row)
{
	TupleDesc desc = router->target->desc;
	int low = 0;
	int high = router->nlocal;
	int32 hash = 0;

	if (router->column >= 0 && router->nlocal > 0)
	{
		if (sink_row_nulls(row, desc)[router->column])
			return NULL;
		hash = DatumGetInt32(FunctionCall1Coll(&router->hash, TupleDescAttr(desc, router->column)->attcollation, row->values[router->column]));
	}
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (hash < router->routes[middle].least_hash)
			high = middle;
		else if (hash > router->routes[middle].greatest_hash)
			low = middle + 1;
		else
			return &router->routes[middle];
	}
	return NULL;
}

static void
refuse_stray_row(const Router *router, const SinkRow *row)
{
	const SinkTarget *target = router->target;

	if (router->column >= 0 && sink_row_nulls(row, target->desc)[router->column])
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("null value in distribution column %s of sink %s", sink_target_column(target, router->column), target->name),
				errhint("Citus has no shard for such a row. Leave it out with WHERE, or use coalesce()."));
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a row of sink %s belongs to a shard on another node", target->name),
			errdetail("The shard has moved, or the sink is no longer co-located with the query's sources."),
			errhint("Start over with streaming.citus_reset_query() on the coordinator."));
}

static void
route_row(SinkApplier *self, SinkRow *row)
{
	Router *router = router_of(self, applier);
	Route *route = find_local_route(router, row);

	if (route == NULL && router->nroutes == router->nlocal)
		refuse_stray_row(router, row);
	if (route == NULL)
		route = &router->routes[router->nlocal];
	if (!route->has_begun)
		begin_route(router, route);
	route->applier->add(route->applier, row);
}

static void
finish_routes(SinkApplier *self)
{
	Router *router = router_of(self, applier);

	self->nchanged = 0;
	for (int i = 0; i < router->nroutes; i++)
	{
		Route *route = &router->routes[i];

		/* A shard that got no rows must lose those that it has. */
		if (!route->has_begun && router->target->spec->method == SINK_REPLACE)
			begin_route(router, route);
		if (!route->has_begun)
			continue;
		route->applier->finish(route->applier);
		self->nchanged += route->applier->nchanged;
	}
}

/* A route begins with its first row, so that a small batch does not pay for every shard. */
static void
begin_writing(SinkWriter *self)
{
	Router *router = router_of(self, writer);

	router->batch_context = CurrentMemoryContext;
	for (int i = 0; i < router->nroutes; i++)
		router->routes[i].has_begun = false;
}

static void
flush_routes(SinkWriter *self)
{
	const Router *router = router_of(self, writer);

	for (int i = 0; i < router->nroutes; i++)
	{
		if (router->routes[i].has_begun)
			router->routes[i].writer->flush(router->routes[i].writer);
	}
}

static void
probe_by_name(SinkWriter *self)
{
	const Router *router = router_of(self, writer);
	SinkWriter *writer = router->routes[router->nlocal].writer;

	writer->probe(writer);
}

/* The shards are alike, so one speaks for all. */
static bool
shard_always_meets(SinkWriter *self, const ErrorData *error)
{
	const Router *router = router_of(self, writer);
	SinkWriter *writer = router->nroutes > 0 ? router->routes[0].writer : NULL;

	return writer != NULL && writer->always_meets != NULL && writer->always_meets(writer, error);
}

static void
add_route(Router *router, const SinkTarget *target, const Placement *placement)
{
	SinkWriter *writer = sink_writer_create(target);

	router->routes[router->nroutes++] = (Route){placement->least_hash, placement->greatest_hash, writer, sink_applier_create(target, writer)};
}

/* A move renumbers the columns of a table that has dropped one. */
static SinkTarget *
describe_shard(const SinkTarget *logical, int64 shard)
{
	Oid relid = citus_shard_relation(logical->relid, shard);
	Relation table = OidIsValid(relid) ? try_table_open(relid, RowExclusiveLock) : NULL;
	AttrNumber *attnums = palloc(logical->desc->natts * sizeof(AttrNumber));
	SinkTarget *target;

	if (table == NULL)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("shard %lld of %s %s left this node during a batch", (long long) shard, sink_noun(logical->spec), logical->name));
	for (int i = 0; i < logical->desc->natts; i++)
		attnums[i] = get_attnum(relid, NameStr(TupleDescAttr(logical->desc, i)->attname));
	target = sink_target_create(table, logical->spec, attnums);
	target->is_shard = true;
	table_close(table, NoLock);
	return target;
}

static int
compare_hashes(const ListCell *a, const ListCell *b)
{
	int32 first = ((const Placement *) lfirst(a))->least_hash;
	int32 second = ((const Placement *) lfirst(b))->least_hash;

	return (first > second) - (first < second);
}

static void
prepare_locks(Router *router, List *placements)
{
	Oid types[] = {INT4OID, INT8ARRAYOID};
	ArrayBuildState *numbers = NULL;
	ListCell *cell;

	foreach(cell, placements)
		numbers = accumArrayResult(numbers, Int64GetDatum(((Placement *) lfirst(cell))->shard), false, INT8OID, CurrentMemoryContext);
	if (numbers == NULL)
		return;
	router->locked_shards = DatumGetArrayTypeP(makeArrayResult(numbers, CurrentMemoryContext));
	router->lock_function = LookupFuncName(SystemFuncName("lock_shard_metadata"), lengthof(types), types, false);
}

SinkShards *
sink_shards_create(const SinkTarget *target)
{
	Router *router = palloc0(sizeof(Router));
	bool appends = target->spec->method == SINK_APPEND;
	List *placements = citus_placements(target->relid);
	List *here = obstacle_to_routing(target, placements) == NULL ? citus_local_placements(placements) : NIL;
	ListCell *cell;

	check_placements(target, placements);
	router->base.writer = (SinkWriter){.begin = begin_writing, .flush = flush_routes, .probe = appends ? probe_by_name : NULL, .always_meets = shard_always_meets};
	router->base.applier = (SinkApplier){.add = route_row, .finish = appends ? NULL : finish_routes};
	router->target = target;
	router->column = sink_target_position(target, citus_distribution_column(target->relid));
	if (router->column >= 0 && here != NIL)
		fmgr_info(lookup_type_cache(TupleDescAttr(target->desc, router->column)->atttypid, TYPECACHE_HASH_PROC)->hash_proc, &router->hash);

	/* Whoever deletes rows must also keep shards from arriving, with those of another node. */
	prepare_locks(router, appends ? here : placements);

	list_sort(here, compare_hashes);
	router->routes = palloc((list_length(here) + 1) * sizeof(Route));
	foreach(cell, here)
	{
		const SinkTarget *shard = describe_shard(target, ((Placement *) lfirst(cell))->shard);

		router->base.relids = lappend_oid(router->base.relids, shard->relid);
		add_route(router, shard, lfirst(cell));
	}
	router->nlocal = router->nroutes;
	if (appends)
		add_route(router, target, &(Placement){0});
	else
		sink_divide_sorts(Max(router->nlocal, 1));
	return &router->base;
}

void
sink_shards_lock(const SinkShards *shards)
{
	const Router *router = (const Router *) shards;
	ListCell *cell;
	Oid user;
	int security;

	if (router->locked_shards == NULL)
		return;

	/* Citus lets only a table's owner ask for this lock, though each writer takes it.  An abort restores the user. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, security | SECURITY_LOCAL_USERID_CHANGE);
	(void) OidFunctionCall2(router->lock_function, Int32GetDatum(ShareLock), PointerGetDatum(router->locked_shards));
	SetUserIdAndSecContext(user, security);

	foreach(cell, shards->relids)
		LockRelationOid(lfirst_oid(cell), RowExclusiveLock);
	AcceptInvalidationMessages();
}
