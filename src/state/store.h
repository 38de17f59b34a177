/*
 * The state store contract: Spark's, taken a vector at a time.
 *
 * A store maps keys to values.  In an ordered store a key is a prefix and a
 * position, and the entries of one prefix can be scanned in order of position.
 * Each entry has a time at which it expires.
 *
 * A store is opened at a version, and each commit makes the next one inside
 * the batch's transaction.  Version 0 is empty.  If that transaction fails,
 * the store is void: close it and open it again.
 *
 * Bytes that a store hands out start at an 8-byte boundary, and are valid until
 * the next call that changes the store, or the same call again.  A visitor must
 * not call the store that it visits.
 */
#ifndef STREAMING_STORE_H
#define STREAMING_STORE_H

#include "vector/record.h"

/* No call of expire() removes such an entry, whatever its time. */
#define STATE_NEVER_EXPIRES PG_INT64_MAX

typedef struct StateStoreId
{
	int32 query;
	int32 operator_id;
	int32 partition;
	const char *name;
} StateStoreId;

typedef struct StateSchema
{
	TupleDesc key;	 /* the prefix, in an ordered store */
	TupleDesc value; /* values are records of this type; NULL for plain bytes */
	bool ordered;
} StateSchema;

typedef struct StatePosition
{
	int64 major;
	int64 minor;
} StatePosition;

/* Up to VECTOR_ROWS entries. */
typedef struct StateEntries
{
	Records keys;
	StatePosition *positions; /* in an ordered store */
	Bytes *values;			  /* may be empty; never with NULL data */
	int64 *expiries;
} StateEntries;

/* The keys that a visitor gets have no hashes. */
typedef void (*StateVisitor)(void *arg, const StateEntries *entries);

/* Gets an entry of the prefix at "index"; returns false to skip the rest of that prefix. */
typedef bool (*StateScanVisitor)(void *arg, int index, StatePosition position, Bytes value);

typedef struct StateMetric
{
	const char *name;
	const char *unit;
	const char *description;
} StateMetric;

#define STATE_MAX_CUSTOM_METRICS 48

typedef struct StateMetrics
{
	int64 entries;
	int64 memory_bytes;
	int64 custom[STATE_MAX_CUSTOM_METRICS]; /* in the order the provider declares */
} StateMetrics;

typedef struct StateProvider StateProvider;

/* The head of each provider's own struct. */
typedef struct StateStore
{
	const StateProvider *provider;
} StateStore;

struct StateProvider
{
	const char *name;
	int nmetrics;
	const StateMetric *metrics;

	/*
	 * Opens any retained version, in a child of the current context, which
	 * outlasts the transaction.  Copies its arguments.  A version that is
	 * missing or damaged raises ERRCODE_DATA_CORRUPTED.
	 */
	StateStore *(*open)(const StateStoreId *id, const StateSchema *schema, int64 version, bool read_only);

	/* In a store that is not ordered: each key's value, with NULL data if it has none. */
	void (*get)(StateStore *store, const Records *keys, Bytes *values);

	/* Adds or replaces entries, in order.  An entry that is replaced keeps its key's bytes. */
	void (*put)(StateStore *store, const StateEntries *entries);

	/* Removes the entries that exist. */
	void (*remove)(StateStore *store, const Records *keys, const StatePosition *positions);

	/*
	 * For each prefix, visits the entries whose major position is within
	 * [low[i], high[i]], in order.  Finding the first costs no more than the
	 * logarithm of the prefix's size.
	 */
	void (*prefix_scan)(StateStore *store, const Records *prefixes, const int64 *low, const int64 *high,
						StateScanVisitor visitor, void *arg);

	/* Visits every entry. */
	void (*scan)(StateStore *store, StateVisitor visitor, void *arg);

	/*
	 * Removes the entries that expire at or before "time", first showing them
	 * to the visitor, if there is one.  Returns how many.  It does not scan
	 * those that stay.
	 */
	int64 (*expire)(StateStore *store, int64 time, StateVisitor visitor, void *arg);

	/* Writes the next version in the current transaction, and returns it. */
	int64 (*commit)(StateStore *store);

	/* Deletes what only versions before "oldest" need.  Returns quickly if nothing. */
	void (*maintain)(StateStore *store, int64 oldest);

	void (*get_metrics)(StateStore *store, StateMetrics *metrics);

	/* Gives up changes since the last commit, and frees the store.  Needs no transaction. */
	void (*close)(StateStore *store);
};

/* NULL if there is none by that name. */
extern const StateProvider *state_provider_find(const char *name);

/* Deletes all that a query's stores have written. */
extern void state_drop_query(int32 query);

#endif
