/*
 * Carrying a query's state over to another provider, number of partitions or plan.
 *
 * Where the state is to be laid out differently, the latest version is written anew
 * in the altering transaction.  So a worker only ever meets one layout.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "api/alter.h"
#include "catalog/batch_log.h"
#include "vector/spool.h"
#include "plan/aging.h"
#include "state/allowance.h"
#include "state/custody.h"
#include "state/directory.h"
#include "worker/options.h"
#include "worker/stores.h"

/* Comes before the value of a spooled entry, and keeps it aligned. */
typedef struct EntryHead
{
	StatePosition position;
	int64 expiry;
} EntryHead;

/* A store's entries wait in a file, since the new store may have the name of any old one. */
typedef struct Transfer
{
	const PlanStore *target;
	const StoreHeritage *heritage; /* NULL if values stay as they are */
	Spool *spool;
	MemoryContext context; /* for one vector of entries */

	/* Of a join. */
	RecordType *old_row;
	RecordType *new_row;
	Rows *old_columns;
} Transfer;

static const Bytes *
converted_values(Transfer *transfer, const StateEntries *entries)
{
	const StoreHeritage *heritage = transfer->heritage;
	int count = entries->keys.count;

	if (heritage == NULL)
		return entries->values;
	if (heritage->old_set != NULL)
		return aggregate_set_rearrange(heritage->old_set, entries->values, count, heritage->places, heritage->nplaces);

	Vector *columns = palloc(heritage->nplaces * sizeof(Vector));

	records_unpack(transfer->old_row, entries->values, count, transfer->old_columns->columns);
	for (int i = 0; i < heritage->nplaces; i++)
		columns[i] = transfer->old_columns->columns[heritage->places[i]];
	return records_pack(transfer->new_row, columns, count)->items;
}

static void
spool_entries(void *arg, const StateEntries *entries)
{
	Transfer *transfer = arg;
	MemoryContext outer = MemoryContextSwitchTo(transfer->context);
	const Bytes *values = converted_values(transfer, entries);
	StringInfoData item;

	CHECK_FOR_INTERRUPTS();
	initStringInfo(&item);
	for (int i = 0; i < entries->keys.count; i++)
	{
		EntryHead head = {.expiry = entries->expiries[i]};

		if (transfer->target->schema.ordered)
			head.position = entries->positions[i];
		resetStringInfo(&item);
		appendBinaryStringInfo(&item, (const char *) &head, sizeof(head));
		appendBinaryStringInfo(&item, values[i].data, (int) values[i].length);
		spool_write(transfer->spool, 0, entries->keys.items[i], (Bytes){item.data, item.len});
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(transfer->context);
}

static void
unspool_entries(void *arg, StateStore *store)
{
	const Transfer *transfer = arg;
	const SpoolItems *items;
	StatePosition positions[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];

	while (transfer->spool != NULL && (items = spool_read(transfer->spool)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < items->keys.count; i++)
		{
			const EntryHead *head = (const EntryHead *) items->values[i].data;

			positions[i] = head->position;
			expiries[i] = head->expiry;
			values[i] = (Bytes){(const char *) (head + 1), items->values[i].length - sizeof(EntryHead)};
		}
		store->methods->put(store, &(StateEntries){{items->keys.count, items->keys.items, NULL}, transfer->target->schema.ordered ? positions : NULL, values, expiries, true});
	}
}

static StateRequest
request_for(const PlanStore *store, StateHome home, int64 version)
{
	return (StateRequest){.id = store->id, .schema = store->schema, .provider = home.provider, .mode = PROVIDER_READ, .version = version, .partitions = home.partitions, .route = store->route};
}

static void
read_origin(Transfer *transfer, StateRequest origin)
{
	transfer->spool = spool_create(CurrentMemoryContext);
	transfer->context = AllocSetContextCreate(CurrentMemoryContext, "streaming state transfer", ALLOCSET_DEFAULT_SIZES);
	if (transfer->heritage != NULL && transfer->heritage->old_set == NULL)
	{
		transfer->old_row = record_type_create(origin.schema.value, false);
		transfer->new_row = record_type_create(transfer->target->schema.value, false);
		transfer->old_columns = rows_create(origin.schema.value->natts);
	}
	state_store_read(&origin, spool_entries, transfer);
}

/* The store that is this far down a list that also has companions, or its companion. */
static const PlanStore *
nth_store(List *stores, int number, bool companion)
{
	ListCell *cell;

	foreach(cell, stores)
	{
		if (!((const PlanStore *) lfirst(cell))->is_companion && number-- == 0)
			return list_nth(stores, foreach_current_index(cell) + companion);
	}
	elog(ERROR, "a plan has too few stores");
}

/* Without a heritage, the stores stay as they are. */
static void
rewrite_stores(int32 query, List *old_stores, List *new_stores, const Heritage *heritage, StateHome from, StateHome to, int64 version)
{
	Transfer *transfers = palloc0(list_length(new_stores) * sizeof(Transfer));
	int number = -1;

	state_allowance_refresh();
	for (int i = 0; i < list_length(new_stores); i++)
	{
		const PlanStore *target = list_nth(new_stores, i);

		number += !target->is_companion;

		StoreHeritage same = {.origin = number};
		const StoreHeritage *store = heritage != NULL ? list_nth(heritage->stores, number) : &same;
		transfers[i] = (Transfer){.target = target, .heritage = !target->is_companion && store->places != NULL ? store : NULL};
		if (store->origin != NO_ORIGIN)
			read_origin(&transfers[i], request_for(nth_store(old_stores, store->origin, target->is_companion), from, version));
	}
	state_drop_from(query, from.provider);
	if (to.provider != from.provider)
		state_drop_from(query, to.provider);
	for (int i = 0; i < list_length(new_stores); i++)
		state_create_version(request_for(transfers[i].target, to, version), unspool_entries, &transfers[i]);
	CommandCounterIncrement();
}

static void
move_stores(int32 query, List *stores, StateHome from, const KnownProvider *to, int64 version)
{
	List *requests = NIL;
	ListCell *cell;

	foreach(cell, stores)
	{
		StateRequest *request = palloc(sizeof(StateRequest));

		*request = request_for(lfirst(cell), from, version);
		requests = lappend(requests, request);
	}
	state_move(query, requests, from.provider, to);
}

static bool
has_routes(const QueryPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->states)
	{
		if (!bms_is_empty(((const OperatorState *) lfirst(cell))->route))
			return true;
	}
	return false;
}

StateHome
state_home_of(const Definition *definition)
{
	return (StateHome){options_provider(definition->options), options_parse(definition->options).partitions};
}

/* The snapshot shows the last batch. */
void
state_follow_plan(Definition *definition, StateHome from, const QueryPlan *before, const QueryPlan *after, const Heritage *heritage)
{
	StateHome to = state_home_of(definition);
	int64 version = commit_log_range(definition->query).last + 1;
	bool reshapes = heritage != NULL && !heritage->is_unchanged;
	bool rewrites = reshapes || (from.partitions != to.partitions && has_routes(before));

	if (!rewrites && from.provider == to.provider)
		return;
	state_files_remove_at_commit(definition->query);
	if (version == 0 || (before->states == NIL && after->states == NIL))
		return;

	from.provider = state_custodian(definition->query, from.provider);
	to.provider = state_custodian(definition->query, to.provider);
	if (rewrites)
		rewrite_stores(definition->query, stores_committed(definition, before), stores_committed(definition, after), reshapes ? heritage : NULL, from, to, version);
	else if (from.provider != to.provider)
		move_stores(definition->query, stores_committed(definition, after), from, to.provider, version);
	else
		return;
	definition->moved_version = version;
}
