/*
 * Lets a statement that involves a Citus table read a batch's rows.
 *
 * "inputs" is a list of EphemeralNamedRelation.
 */
#ifndef STREAMING_SINK_CITUS_INPUT_H
#define STREAMING_SINK_CITUS_INPUT_H

#include "executor/spi.h"

/* Statements that Citus can run in place of these, or NULL if these need no change.  $1 is a bigint. */
extern char *citus_input_adapt(const char *text, List *inputs);

/* SPI_execute_extended(), for statements that were adapted. */
extern int citus_input_execute(const char *text, List *inputs, const SPIExecuteOptions *options);

#endif
