/*
 * Opens, describes and commits a portable store.  docs/design/portable.md has the design.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "runtime/damage.h"
#include "runtime/stored_format.h"
#include "state/allowance.h"
#include "state/cache/cache.h"
#include "state/portable/portable.h"
#include "state/portable/portable_store.h"
#include "vector/record_key.h"

/* The signature follows it. */
typedef struct Description
{
	int64 format;
	int64 excess;
} Description;

/* A record of one bigint that is NULL. */
static const union
{
	uint8 bytes[16];
	uint64 alignment;
} null_key = {.bytes = {[8] = 1}};

static Bytes description_key = {(const char *) &null_key, sizeof(null_key)};
static StatePosition description_position;

static StateEntries
description_entry(const PortableStore *store)
{
	return (StateEntries){{1, &description_key}, store->ordered ? &description_position : NULL};
}

static void
read_description(PortableStore *store)
{
	StateEntries entry = description_entry(store);
	const Description *description;
	Bytes value;

	if (store->below->methods->count(store->below) == 0)
		return;
	cache_store_find(store->below, &entry.keys, entry.positions, &value);
	if (value.data == NULL || value.length < sizeof(Description))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("state store has lost its description"),
				 errhint_damage()));
	description = (const Description *) value.data;
	stored_format_check("a state store", description->format, PORTABLE_FORMAT);

	store->has_description = true;
	store->excess = store->described_excess = description->excess;
	store->is_stale = !signature_adopt(&store->signature, (Bytes){(const char *) (description + 1), value.length - sizeof(Description)});
	if (!store->is_stale)
		store->described_length = (int) (value.length - sizeof(Description));
}

static void
write_description(PortableStore *store)
{
	StateEntries entry = description_entry(store);
	Size length = sizeof(Description) + store->signature.len;
	Description *description = palloc(length);

	*description = (Description){PORTABLE_FORMAT, store->excess};
	memcpy(description + 1, store->signature.data, store->signature.len);
	entry.values = &(Bytes){(char *) description, length};
	entry.expiries = &(int64){STATE_NEVER_EXPIRES};
	store->below->methods->put(store->below, &entry);
	pfree(description);

	store->has_description = true;
	store->described_excess = store->excess;
	store->described_length = store->signature.len;
}

static int64
portable_least_expiry(StateStore *head)
{
	StateStore *below = ((PortableStore *) head)->below;

	return below->methods->least_expiry(below);
}

static int64
portable_count(StateStore *head)
{
	const PortableStore *store = (PortableStore *) head;

	return store->below->methods->count(store->below) - store->has_description + store->excess;
}

static void
portable_commit(StateStore *head, StateMark mark)
{
	PortableStore *store = (PortableStore *) head;

	if (!store->is_stale && (store->described_length != store->signature.len || store->described_excess != store->excess))
		write_description(store);
	store->below->methods->commit(store->below, mark);
	for (int i = 0; i < 2; i++)
	{
		MemoryContextReset(store->calls[i]);
		MemoryContextReset(store->copies[i]);
	}
}

static bool
portable_maintain(StateStore *head, int64 oldest)
{
	StateStore *below = ((PortableStore *) head)->below;

	return below->methods->maintain(below, oldest);
}

static void
portable_get_metrics(StateStore *head, StateMetrics *metrics)
{
	PortableStore *store = (PortableStore *) head;

	store->below->methods->get_metrics(store->below, metrics);
	metrics->entries = portable_count(head);
	metrics->memory_bytes += (int64) MemoryContextMemAllocated(store->context, true);
}

static void
portable_close(StateStore *head)
{
	PortableStore *store = (PortableStore *) head;

	store->below->methods->close(store->below);
	MemoryContextDelete(MemoryContextGetParent(store->context));
}

static const StateStoreMethods portable_methods = {
	.get = portable_get,
	.put = portable_put,
	.remove = portable_remove,
	.prefix_scan = portable_prefix_scan,
	.scan = portable_scan,
	.sweep = portable_sweep,
	.kept_keys = portable_kept_keys,
	.expire = portable_expire,
	.least_expiry = portable_least_expiry,
	.count = portable_count,
	.commit = portable_commit,
	.maintain = portable_maintain,
	.get_metrics = portable_get_metrics,
	.close = portable_close,
};

static Codec
codec_create(const StateSchema *schema)
{
	return (Codec){record_type_create(schema->key, true), schema->value != NULL ? record_type_create(schema->value, false) : NULL};
}

static PortableStore *
store_create(const StateSchema *schema, Codec codec)
{
	PortableStore *store = palloc0(sizeof(PortableStore));

	store->head.methods = &portable_methods;
	store->context = CurrentMemoryContext;
	store->ordered = schema->ordered;
	store->by_name = codec;
	store->by_oid = codec_create(schema);
	record_type_trust_oids(store->by_oid.key);
	if (store->by_oid.value != NULL)
		record_type_trust_oids(store->by_oid.value);
	signature_init(&store->signature);
	store->hasher = stable_hasher_create(schema->key, &store->signature);

	store->scratch = AllocSetContextCreate(store->context, "streaming converted entries", ALLOCSET_DEFAULT_SIZES);
	for (int i = 0; i < 2; i++)
	{
		store->calls[i] = AllocSetContextCreate(store->context, "streaming portable call", ALLOCSET_DEFAULT_SIZES);
		store->copies[i] = AllocSetContextCreate(store->context, "streaming portable copies", ALLOCSET_DEFAULT_SIZES);
	}
	return store;
}

StateStore *
portable_store_open(const StateRequest *request, StateMark *mark)
{
	MemoryContext both = AllocSetContextCreate(CurrentMemoryContext, "streaming portable store", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(both, "streaming portable layer", ALLOCSET_DEFAULT_SIZES));
	Codec codec = codec_create(&request->schema);
	StateRequest hashed = *request;
	PortableStore *store;

	if (record_type_is_bytewise(codec.key) && is_raw(codec.key) && is_raw(codec.value))
	{
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(both);
		return cache_store_open(request, mark);
	}

	state_memory_track(both);
	store = store_create(&request->schema, codec);
	hashed.schema = (StateSchema){.key = CreateTemplateTupleDesc(1), .ordered = store->ordered};
	TupleDescInitEntry(hashed.schema.key, 1, "hash", INT8OID, -1, 0);
	MemoryContextSwitchTo(both);
	store->below = cache_store_open(&hashed, mark);

	/* A provider that is open for reading can only scan. */
	if (request->mode == PROVIDER_READ)
		store->is_stale = true;
	else
		read_description(store);
	MemoryContextSwitchTo(caller);
	return &store->head;
}

void
portable_check_schema(const StateSchema *schema)
{
	Signature signature;

	signature_init(&signature);
	(void) stable_hasher_create(schema->key, &signature);
}
