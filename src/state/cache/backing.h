/*
 * A provider's open store, and the conditions under which it is called.
 */
#ifndef STREAMING_BACKING_H
#define STREAMING_BACKING_H

#include "lib/ilist.h"

#include "state/allowance.h"
#include "state/open.h"

typedef struct Backing
{
	const char *name;
	const StateProvider *provider;
	ProviderStore *store; /* NULL once it is closed */
	MemoryContext memory; /* the provider's */
	OutsideMemory *outside;
	MemoryContext scratch;
	MemoryContextCallback on_delete;
	dlist_node link;

	/* Of the call in progress. */
	MemoryContext caller;
	bool pushed_snapshot;
} Backing;

/* All that are open in this process: under its own caches, and for those of partition workers. */
extern dlist_head open_backings;
extern dlist_head hosted_backings;

/* It is closed when the current context is deleted, or the process exits.  Returns the number of entries. */
extern int64 backing_open(Backing *backing, dlist_head *list, const StateRequest *request, StateMark *mark);

/* Calls of the provider go between these, and what is allocated there is freed. */
extern void backing_enter(Backing *backing);
extern void backing_leave(Backing *backing);

extern bool backing_maintain(Backing *backing, int64 oldest);

/* Sets the provider's own metrics, which come first, and adds its memory. */
extern void backing_add_metrics(Backing *backing, StateMetrics *metrics);

/* Keys and values are passed to and from providers without a copy of their arrays. */
StaticAssertDecl(sizeof(Bytes) == sizeof(ProviderBytes) && offsetof(Bytes, length) == offsetof(ProviderBytes, length),
				 "Bytes and ProviderBytes must have the same layout");

#endif
