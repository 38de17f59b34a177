/*
 * Opening and reading state, whatever its provider.
 */
#ifndef STREAMING_OPEN_H
#define STREAMING_OPEN_H

#include "state/provider.h"
#include "state/route.h"
#include "state/store.h"

typedef struct StateRequest
{
	StateStoreId id;
	StateSchema schema;
	const KnownProvider *provider;
	ProviderMode mode;
	int64 version;

	/* For the calls that cover all partitions of a store: the query's number of them, and the store's route. */
	int partitions;
	const Bitmapset *route;

	bool saves_small; /* a working copy is saved even where rebuilding it would be quicker */

	/* Set by the journal for its working copy: does a copy with this mark lead to "version"? */
	bool (*can_resume)(const struct StateRequest *request, StateMark mark);
} StateRequest;

/*
 * Opens a layer, in a child of the current context, which outlasts the
 * transaction.  Sets *mark to the version that it holds: that of a working copy
 * can be earlier than the one asked for.
 */
typedef StateStore *(*StateLayerOpen)(const StateRequest *request, StateMark *mark);

/* Opens a retained version to write the next.  One that is missing or damaged raises ERRCODE_DATA_CORRUPTED. */
extern StateStore *state_store_open(const StateRequest *request);

/* Visits a retained version in all partitions from the id's on, under the active snapshot, in bounded memory, in any session. */
extern void state_store_read(const StateRequest *request, StateVisitor visitor, void *arg);

/* The metrics that a loaded provider's stores report. */
extern int state_metric_count(const StateProvider *provider);
extern const StateMetric *state_metric(const StateProvider *provider, int index);

/* Adds the metrics of another store of the same process. */
extern void state_metrics_add(StateMetrics *total, const StateMetrics *more, const StateProvider *provider);

/* A mark for a version that is about to be written. */
extern StateMark state_new_mark(int64 version);

#endif
