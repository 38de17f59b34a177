/*
 * What a new query means for the subscribers of this database.
 */
#ifndef STREAMING_PUBLICATION_H
#define STREAMING_PUBLICATION_H

#include "catalog/definition.h"

/* Names the query's sink and logs, if they are new and a publication has taken them in. */
extern void publication_warn_of_new_tables(const Definition *definition);

#endif
