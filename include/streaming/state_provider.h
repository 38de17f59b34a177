/*
 * The interface for state providers of the "streaming" extension.
 *
 * A provider is a library that defines its table with STREAMING_STATE_PROVIDER.
 * It needs this header and the server's, and no symbol of the extension.
 * docs/providers.md is the guide.
 *
 * A store maps keys to values, which are bytes: keys are equal only if they are
 * identical.  In an ordered store an entry is named by a key and a position.
 * Each entry has a time at which it expires.  The extension keeps a cache in
 * front of the store, counts its entries, and deals with types and collations.
 *
 * Batch N changes version N into version N + 1; version 0 is empty.  There are
 * two kinds of provider:
 *
 *	- A durable one keeps every retained version in logged relations, which it
 *	  writes in the batch's transaction.
 *	- A working copy holds one version, anywhere, and may lose it at any time.
 *	  The extension logs the changes, and replays what the copy lacks.
 *
 * All calls come from the server's thread; all but close() in a transaction
 * with an active snapshot, in a short-lived memory context, and may raise
 * errors.  So may a visitor, which then does not return.  After an error, or an
 * abort, the store is only closed; if open() fails, its context is only deleted.
 * A store outlasts its transaction, so between calls it holds no buffer, lock or
 * open relation.  Long loops check for interrupts.  A provider's own threads
 * must block all signals, and never call the server.
 *
 * Bytes that a provider is given are valid during the call.  Those it hands out
 * need no alignment, and are valid during a visit, or until the next call on
 * that store.  A visitor may use other stores, but not the one it visits.
 *
 * A provider built against this version works with every later release.  Those
 * look at "api_version" first, and only add members at the end of StateProvider,
 * ProviderRequest, ProviderEntries and ProviderMetrics.  The other structs, which
 * lie in arrays or in these, and the constants never change.
 */
#ifndef STREAMING_STATE_PROVIDER_H
#define STREAMING_STATE_PROVIDER_H

#define STATE_PROVIDER_API_VERSION 1

/* The most entries in one call or visit. */
#define PROVIDER_MAX_ENTRIES 1024
#define PROVIDER_MAX_METRICS 48

/* Two expiries that are not times.  No call of expire() reaches the first. */
#define STATE_NEVER_EXPIRES PG_INT64_MAX
#define STATE_ABSENT PG_INT64_MIN

/* Either may be empty or up to 1,000 MB long.  NULL data means that there is none. */
typedef struct ProviderBytes
{
	const char *data;
	uint32 length;
} ProviderBytes;

typedef struct StatePosition
{
	int64 major;
	int64 minor;
} StatePosition;

typedef struct ProviderEntries
{
	int count;
	ProviderBytes *keys;
	StatePosition *positions; /* NULL unless the store is ordered */
	ProviderBytes *values;
	int64 *expiries;
} ProviderEntries;

typedef void (*ProviderVisitor)(void *arg, const ProviderEntries *entries);

/* Gets an entry of the key at "index"; returns false to skip the rest of that key's. */
typedef bool (*ProviderRangeVisitor)(void *arg, int index, StatePosition position, ProviderBytes value);

/* Tells a version from one of the same number in another history. */
typedef struct StateMark
{
	int64 version;
	uint64 token;
} StateMark;

typedef enum ProviderMode
{
	/* To write version + 1.  A durable provider forgets any later versions. */
	PROVIDER_WRITE,

	/* The same, but the store starts empty, and has no earlier versions. */
	PROVIDER_CREATE,

	/* Only for a durable provider: to scan, in any session, while the query runs. */
	PROVIDER_READ
} ProviderMode;

/* Valid during the call of open(). */
typedef struct ProviderRequest
{
	/* These four name the store in its database. */
	int32 query;
	int32 operator_id;
	int32 partition;
	const char *store_name;

	bool ordered;
	ProviderMode mode;
	int64 version;

	/* What the provider may take for all the stores of this process together. */
	int64 memory_bytes;

	/* Lasts as long as the store, is deleted after close(), and counts as the store's memory. */
	MemoryContext context;

	/*
	 * For a working copy.  The directory is this store's, and need not exist.  It
	 * is in no backup, and is removed with the store.  The function tells whether
	 * a saved copy with this mark leads to the version that is being opened.
	 */
	const char *directory;
	bool (*can_resume)(const struct ProviderRequest *request, StateMark mark);
} ProviderRequest;

typedef enum StateMetricKind
{
	METRIC_SUMMED, /* over an operator's stores */
	METRIC_SHARED  /* the same in all stores of a process */
} StateMetricKind;

typedef struct StateMetric
{
	const char *name;
	const char *unit; /* "count", "bytes" or "ms" */
	const char *description;
	StateMetricKind kind;
} StateMetric;

/* What the extension's log of changes has cost, for a working copy to report. */
typedef struct ProviderLogMetrics
{
	int64 commit_ms; /* of the last batch */

	/* When the store was opened. */
	int64 load_ms;
	int64 replay_ms;
	int64 versions_replayed;
} ProviderLogMetrics;

/* All but "log" starts as zeroes. */
typedef struct ProviderMetrics
{
	ProviderLogMetrics log;
	int64 memory_bytes;					/* outside request->context, and this store's alone */
	int64 shared_memory_bytes;			/* the same for what the process's stores share */
	int64 custom[PROVIDER_MAX_METRICS]; /* as declared; counts of work are for the last commit's batch */
} ProviderMetrics;

/* The provider's own. */
typedef struct ProviderStore ProviderStore;

typedef struct StateProvider
{
	int api_version;
	const char *description;
	bool durable;
	int nmetrics;
	const StateMetric *metrics;

	/*
	 * A durable provider opens the version asked for, or raises
	 * ERRCODE_DATA_CORRUPTED.  A working copy opens empty, or as saved with a
	 * mark that it can resume from.  Either sets *mark to what it then holds, and
	 * *entries to the number that was given with that mark; both start as zeroes.
	 */
	ProviderStore *(*open)(const ProviderRequest *request, StateMark *mark, int64 *entries);

	/* Fills in values and expiries; for an entry that does not exist, NULL data and STATE_ABSENT. */
	void (*get)(ProviderStore *store, ProviderEntries *entries);

	/*
	 * Adds or replaces distinct entries.  "old_expiries" has the expiry of what
	 * each replaces, or STATE_ABSENT.  Entries tend to come in order of key and
	 * position, also from one call to the next.
	 */
	void (*put)(ProviderStore *store, const ProviderEntries *entries, const int64 *old_expiries);

	/* Removes distinct entries, which exist and have these expiries.  There are no values. */
	void (*remove)(ProviderStore *store, const ProviderEntries *entries);

	/*
	 * In an ordered store.  For each key in turn, visits its entries whose major
	 * position is from low[i] to high[i], in order of position, without reading
	 * its others.
	 */
	void (*prefix_scan)(ProviderStore *store, int count, const ProviderBytes *keys, const int64 *low, const int64 *high,
						ProviderRangeVisitor visitor, void *arg);

	/*
	 * Visits the next entries of a pass over the store, at most "limit" of them,
	 * and returns false once the pass is over.  "restart" begins a pass.  The store
	 * may be changed and committed between calls: an entry that stays as it is
	 * for the whole pass is visited once, and any other at most as it now stands.
	 */
	bool (*scan)(ProviderStore *store, bool restart, int limit, ProviderVisitor visitor, void *arg);

	/*
	 * Shows the visitor the entries that expire at or before "time", and removes
	 * them.  It does not read those that stay.  Without "with_values" the visitor
	 * ignores values.  Times need not rise from call to call.
	 */
	void (*expire)(ProviderStore *store, int64 time, bool with_values, ProviderVisitor visitor, void *arg);

	/* The least expiry of an entry, or STATE_NEVER_EXPIRES. */
	int64 (*least_expiry)(ProviderStore *store);

	/*
	 * The store now holds the version with this mark, and so many entries.  A
	 * durable provider gets this call for each version, and stores it in the
	 * current transaction.  A working copy gets it now and then, and may save
	 * itself to resume from; the transaction can still fail.
	 */
	void (*commit)(ProviderStore *store, StateMark mark, int64 entries);

	/*
	 * May be NULL.  Comes between batches, or in a partition worker as one starts.  Deletes
	 * some of what only the versions before "oldest" need, and returns whether more
	 * is left.  Its time must not grow with the store.  A busy query may call it
	 * only once for each batch, so it must delete more than was written meanwhile.
	 */
	bool (*maintain)(ProviderStore *store, int64 oldest);

	/* Comes once after each batch, and starts the counts of work anew.  May be NULL. */
	void (*get_metrics)(ProviderStore *store, ProviderMetrics *metrics);

	/*
	 * Gives up changes since the last commit.  Needs no transaction, and raises no
	 * error.  It also comes when the process ends, even in the middle of a call.
	 */
	void (*close)(ProviderStore *store);

	/* For a durable provider: deletes all stores of a query, in the current transaction. */
	void (*drop)(int32 query);
} StateProvider;

/* Write it once in the library, after PG_MODULE_MAGIC. */
#define STREAMING_STATE_PROVIDER(table)                                                                \
	extern __attribute__((visibility("default"))) const StateProvider *streaming_state_provider(void); \
	const StateProvider *streaming_state_provider(void)                                                \
	{                                                                                                  \
		return &(table);                                                                               \
	}                                                                                                  \
	extern int no_such_variable

#endif
