/*
 * A durable provider's store, which the leader calls for a partition worker.
 */
#ifndef STREAMING_HOST_H
#define STREAMING_HOST_H

#include "state/open.h"
#include "state/remote/message.h"

typedef struct Host Host;

/* Opens the store, which is closed when the current context is deleted. */
extern Host *host_open(const StateRequest *request);

/* Makes a call, and replies if it has a reply. */
extern void host_serve(Host *host, int sender, const StateMessage *message, Bytes list);

extern bool host_maintain(Host *host, int64 oldest);

/* Adds the provider's metrics to those of the worker's layers. */
extern void host_add_metrics(Host *host, StateMetrics *metrics);

#endif
