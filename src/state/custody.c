/*
 * Handing a query's state from one provider to another, and discarding it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/row.h"
#include "catalog/state_pieces.h"
#include "state/allowance.h"
#include "state/custody.h"
#include "state/directory.h"
#include "state/journal/journal.h"
#include "state/routed.h"

static bool
has_journal(int32 query, Snapshot snapshot)
{
	Relation relation = catalog_open("state_pieces", AccessShareLock);
	CatalogKeys keys = row_keys(relation, query);
	CatalogScan scan = catalog_scan_begin(relation, &keys, snapshot);
	bool found = catalog_scan_next(&scan, BackwardScanDirection) != NULL;

	catalog_scan_end(&scan);
	table_close(relation, NoLock);
	return found;
}

const KnownProvider *
state_custodian(int32 query, const KnownProvider *provider)
{
	if (provider->table == NULL && !has_journal(query, GetActiveSnapshot()))
		state_provider_load(provider);
	return provider->table != NULL && provider->table->durable ? provider : state_provider_find("memory");
}

static void
drop_durable(int32 query, const KnownProvider *provider)
{
	PushActiveSnapshot(GetLatestSnapshot());
	provider->table->drop(query);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

void
state_drop_from(int32 query, const KnownProvider *custodian)
{
	if (custodian->table->durable)
		drop_durable(query, custodian);
	else
		state_pieces_delete_query(query);
	CommandCounterIncrement();
}

static void
drop_if_durable(int32 query, const KnownProvider *provider)
{
	if (provider->table == NULL && !has_journal(query, NULL) && !state_provider_try_load(provider))
		ereport(NOTICE,
				errmsg("state provider \"%s\" cannot be loaded, so any state in its own tables stays", provider->name));
	if (provider->table != NULL && provider->table->durable)
		drop_durable(query, provider);
}

void
state_discard(int32 query, const KnownProvider *provider)
{
	drop_if_durable(query, provider);
	state_pieces_delete_query(query);
	state_files_remove_at_commit(query);
}

void
state_discard_with_extension(int32 query, const KnownProvider *provider)
{
	if (!state_provider_is_built_in(provider))
		drop_if_durable(query, provider);
	state_files_remove_at_commit(query);
}

static void
put_entries(void *arg, const StateEntries *entries)
{
	StateStore *target = arg;
	StateEntries added = *entries;

	CHECK_FOR_INTERRUPTS();
	added.are_new = true;
	target->methods->put(target, &added);
}

void
state_create_version(StateRequest request, StateFiller fill, void *arg)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "streaming state move", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	StateRequest before = {.id = request.id, .schema = request.schema, .provider = request.provider, .mode = PROVIDER_CREATE, .version = request.version - 1};
	StateStore *target = routed_store_create(request.schema.key, request.route, request.partitions, request.provider->table);

	PG_TRY();
	{
		for (; before.id.partition < route_partitions(request.route, request.partitions); before.id.partition++)
			routed_store_set_part(target, before.id.partition, request.provider->table->durable ? state_store_open(&before) : journal_writer_open(&before));
		fill(arg, target);
		target->methods->commit(target, state_new_mark(request.version));
	}
	PG_FINALLY();
	{
		target->methods->close(target);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
}

static void
copy_entries(void *source, StateStore *target)
{
	state_store_read(source, put_entries, target);
}

static void
copy_store(StateRequest source, const KnownProvider *from, const KnownProvider *to)
{
	StateRequest target = source;

	source.provider = from;
	source.mode = PROVIDER_READ;
	target.provider = to;
	state_create_version(target, copy_entries, &source);
}

void
state_move(int32 query, List *stores, const KnownProvider *from, const KnownProvider *to)
{
	ListCell *cell;

	/* The query's own limit does not apply: it may be moving to get past that. */
	state_allowance_refresh();
	state_drop_from(query, to);
	foreach(cell, stores)
		copy_store(*(StateRequest *) lfirst(cell), from, to);
	CommandCounterIncrement();
	state_drop_from(query, from);
}
