/*
 * The layer that deals a call's keys to the partitions of a store.
 *
 * With one part, calls pass straight through.  Otherwise each part gets one call
 * for its share of the keys.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "runtime/settings.h"
#include "state/open.h"
#include "state/read_ahead.h"
#include "state/routed.h"

/* What a process that holds one part has no need of. */
typedef struct Dealer
{
	Router *router;
	RecordType *key_type;
	Rows *keys;
	uint8 partitions[VECTOR_ROWS];

	/* The call's entries in order of partition; those of partition p start at starts[p]. */
	int starts[MAX_PARTITIONS + 1];
	uint16 origins[VECTOR_ROWS];
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	StatePosition positions[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];

	ReadAhead *ahead; /* NULL until there is a prefix scan */
} Dealer;

typedef struct Routed
{
	StateStore head;
	MemoryContext context;
	TupleDesc key;
	Bitmapset *route;
	const StateProvider *provider;
	int partitions;
	StateStore *parts[MAX_PARTITIONS];
	int nheld;
	int nopen;						  /* with the stand-ins */
	StateStore *held[MAX_PARTITIONS]; /* and then those */
	Dealer *dealer;
} Routed;

/* The part that takes all keys unseen, or NULL. */
static inline StateStore *
sole_part(const Routed *routed)
{
	return routed->nheld == 1 && (routed->partitions == 1 || !debug_partition_workers) ? routed->held[0] : NULL;
}

static Dealer *
dealer_create(const Routed *routed)
{
	MemoryContext caller = MemoryContextSwitchTo(routed->context);
	Dealer *dealer = palloc0(sizeof(Dealer));

	dealer->router = router_create(routed->key, routed->route, routed->partitions);
	dealer->key_type = record_type_create(routed->key, false);
	dealer->keys = rows_create(routed->key->natts);
	MemoryContextSwitchTo(caller);
	return dealer;
}

static Dealer *
find_partitions(Routed *routed, const Records *keys)
{
	if (routed->dealer == NULL)
		routed->dealer = dealer_create(routed);

	Dealer *dealer = routed->dealer;

	records_unpack(dealer->key_type, keys->items, keys->count, dealer->keys->columns);
	router_deal(dealer->router, dealer->keys->columns, keys->count, dealer->partitions);
	for (int i = 0; i < keys->count && routed->nheld < routed->partitions; i++)
	{
		if (routed->parts[dealer->partitions[i]] == NULL)
			elog(ERROR, "a key of partition %d has reached a process that does not hold it", dealer->partitions[i]);
	}
	return dealer;
}

/* Entries keep their order within a partition. */
static Dealer *
deal(Routed *routed, const Records *keys, const StatePosition *positions)
{
	Dealer *dealer = find_partitions(routed, keys);
	int next[MAX_PARTITIONS] = {0};

	for (int i = 0; i < keys->count; i++)
		next[dealer->partitions[i]]++;
	for (int p = 0; p < routed->partitions; p++)
	{
		dealer->starts[p + 1] = dealer->starts[p] + next[p];
		next[p] = dealer->starts[p];
	}
	for (int i = 0; i < keys->count; i++)
	{
		int place = next[dealer->partitions[i]]++;

		dealer->origins[place] = (uint16) i;
		dealer->items[place] = keys->items[i];
		if (keys->hashes != NULL)
			dealer->hashes[place] = keys->hashes[i];
		if (positions != NULL)
			dealer->positions[place] = positions[i];
	}
	return dealer;
}

static StateEntries
share_of(Dealer *dealer, int partition, const Records *keys, const StatePosition *positions)
{
	int first = dealer->starts[partition];

	return (StateEntries){
		.keys = {dealer->starts[partition + 1] - first, dealer->items + first, keys->hashes != NULL ? dealer->hashes + first : NULL},
		.positions = positions != NULL ? dealer->positions + first : NULL,
		.values = dealer->values + first,
		.expiries = dealer->expiries + first,
	};
}

static void
routed_get(StateStore *head, const Records *keys, Bytes *values)
{
	Routed *routed = (Routed *) head;
	StateStore *sole = sole_part(routed);

	if (sole != NULL)
	{
		sole->methods->get(sole, keys, values);
		return;
	}

	Dealer *dealer = deal(routed, keys, NULL);

	for (int p = 0; p < routed->partitions; p++)
	{
		StateEntries share = share_of(dealer, p, keys, NULL);

		if (share.keys.count > 0)
			routed->parts[p]->methods->get(routed->parts[p], &share.keys, share.values);
	}
	for (int i = 0; i < keys->count; i++)
		values[dealer->origins[i]] = dealer->values[i];
}

static void
routed_put(StateStore *head, const StateEntries *entries)
{
	Routed *routed = (Routed *) head;
	StateStore *sole = sole_part(routed);

	if (sole != NULL)
	{
		sole->methods->put(sole, entries);
		return;
	}

	const StatePosition *positions = entries->positions;
	Dealer *dealer = deal(routed, &entries->keys, positions);

	for (int i = 0; i < entries->keys.count; i++)
	{
		dealer->values[i] = entries->values[dealer->origins[i]];
		dealer->expiries[i] = entries->expiries[dealer->origins[i]];
	}
	for (int p = 0; p < routed->partitions; p++)
	{
		StateEntries share = share_of(dealer, p, &entries->keys, positions);

		share.are_new = entries->are_new;
		if (share.keys.count > 0)
			routed->parts[p]->methods->put(routed->parts[p], &share);
	}
}

static void
routed_remove(StateStore *head, const Records *keys, const StatePosition *positions)
{
	Routed *routed = (Routed *) head;
	StateStore *sole = sole_part(routed);

	if (sole != NULL)
	{
		sole->methods->remove(sole, keys, positions);
		return;
	}

	Dealer *dealer = deal(routed, keys, positions);

	for (int p = 0; p < routed->partitions; p++)
	{
		StateEntries share = share_of(dealer, p, keys, positions);

		if (share.keys.count > 0)
			routed->parts[p]->methods->remove(routed->parts[p], &share.keys, share.positions);
	}
}

static void
routed_prefix_scan(StateStore *head, const Records *prefixes, const int64 *low, const int64 *high, StateScanVisitor visitor, void *arg)
{
	Routed *routed = (Routed *) head;
	StateStore *sole = sole_part(routed);

	if (sole != NULL)
	{
		sole->methods->prefix_scan(sole, prefixes, low, high, visitor, arg);
		return;
	}

	Dealer *dealer = deal(routed, prefixes, NULL);

	if (dealer->ahead == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(routed->context);

		dealer->ahead = read_ahead_create();
		MemoryContextSwitchTo(caller);
	}
	read_ahead_begin(dealer->ahead, prefixes, low, high);
	for (int p = 0; p < routed->partitions; p++)
	{
		StateEntries share = share_of(dealer, p, prefixes, NULL);

		if (share.keys.count == prefixes->count && share.keys.count > 0)
		{
			routed->parts[p]->methods->prefix_scan(routed->parts[p], prefixes, low, high, visitor, arg);
			return;
		}
		if (share.keys.count > 0)
			read_ahead_from(dealer->ahead, routed->parts[p], &share.keys, dealer->origins + dealer->starts[p]);
	}
	read_ahead_finish(dealer->ahead, visitor, arg);
}

static void
routed_scan(StateStore *head, StateVisitor visitor, void *arg)
{
	Routed *routed = (Routed *) head;

	for (int i = 0; i < routed->nheld; i++)
		routed->held[i]->methods->scan(routed->held[i], visitor, arg);
}

static int64
routed_expire(StateStore *head, int64 time, StateVisitor visitor, void *arg)
{
	Routed *routed = (Routed *) head;
	int64 removed = 0;

	for (int i = 0; i < routed->nheld; i++)
		removed += routed->held[i]->methods->expire(routed->held[i], time, visitor, arg);
	return removed;
}

static int64
routed_least_expiry(StateStore *head)
{
	Routed *routed = (Routed *) head;
	int64 least = STATE_NEVER_EXPIRES;

	for (int i = 0; i < routed->nopen; i++)
	{
		int64 expiry = routed->held[i]->methods->least_expiry(routed->held[i]);

		least = Min(least, expiry);
	}
	return least;
}

static int64
routed_count(StateStore *head)
{
	Routed *routed = (Routed *) head;
	int64 count = 0;

	for (int i = 0; i < routed->nheld; i++)
		count += routed->held[i]->methods->count(routed->held[i]);
	return count;
}

static void
routed_commit(StateStore *head, StateMark mark)
{
	Routed *routed = (Routed *) head;

	for (int i = 0; i < routed->nopen; i++)
		routed->held[i]->methods->commit(routed->held[i], mark);
}

static bool
routed_maintain(StateStore *head, int64 oldest)
{
	Routed *routed = (Routed *) head;
	bool is_left = false;

	for (int i = 0; i < routed->nopen; i++)
		is_left |= routed->held[i]->methods->maintain(routed->held[i], oldest);
	return is_left;
}

static void
routed_get_metrics(StateStore *head, StateMetrics *metrics)
{
	Routed *routed = (Routed *) head;

	for (int i = 0; i < routed->nheld; i++)
	{
		StateMetrics part = {0};

		routed->held[i]->methods->get_metrics(routed->held[i], &part);
		state_metrics_add(metrics, &part, routed->provider);
	}
	for (int i = routed->nheld; i < routed->nopen; i++)
		routed->held[i]->methods->get_metrics(routed->held[i], metrics);
}

static void
routed_close(StateStore *head)
{
	Routed *routed = (Routed *) head;

	for (int i = 0; i < routed->nopen; i++)
		routed->held[i]->methods->close(routed->held[i]);
	MemoryContextDelete(routed->context);
}

static const StateStoreMethods routed_methods = {
	.get = routed_get,
	.put = routed_put,
	.remove = routed_remove,
	.prefix_scan = routed_prefix_scan,
	.scan = routed_scan,
	.expire = routed_expire,
	.least_expiry = routed_least_expiry,
	.count = routed_count,
	.commit = routed_commit,
	.maintain = routed_maintain,
	.get_metrics = routed_get_metrics,
	.close = routed_close,
};

StateStore *
routed_store_create(TupleDesc key, const Bitmapset *route, int partitions, const StateProvider *provider)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "streaming routed store", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Routed *routed = palloc(sizeof(Routed));

	*routed = (Routed){
		.head.methods = &routed_methods,
		.context = context,
		.key = CreateTupleDescCopy(key),
		.route = bms_copy(route),
		.provider = provider,
		.partitions = route_partitions(route, partitions),
	};
	MemoryContextSwitchTo(caller);
	return &routed->head;
}

void
routed_store_set_part(StateStore *head, int partition, StateStore *part)
{
	Routed *routed = (Routed *) head;

	Assert(partition < routed->partitions && routed->nopen == routed->nheld);
	routed->parts[partition] = part;
	routed->nheld = 0;
	for (int p = 0; p < routed->partitions; p++)
	{
		if (routed->parts[p] != NULL)
			routed->held[routed->nheld++] = routed->parts[p];
	}
	routed->nopen = routed->nheld;
}

void
routed_store_add_stand_in(StateStore *head, StateStore *stand_in)
{
	Routed *routed = (Routed *) head;

	Assert(routed->nopen < routed->partitions);
	routed->held[routed->nopen++] = stand_in;
}

void
routed_store_drop_stand_ins(StateStore *head)
{
	Routed *routed = (Routed *) head;

	while (routed->nopen > routed->nheld)
	{
		StateStore *stand_in = routed->held[--routed->nopen];

		stand_in->methods->close(stand_in);
	}
}

StateStore *
routed_store_part(const StateStore *head, int partition)
{
	return ((const Routed *) head)->parts[partition];
}
