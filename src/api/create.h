/*
 * The steps of create_query.
 */
#ifndef STREAMING_CREATE_H
#define STREAMING_CREATE_H

#include "catalog/definition.h"
#include "plan/plan.h"
#include "state/provider.h"

/* create.c: reserves the name; returns the query that has it already, if that is no error. */
extern Definition *query_claim_name(const char *name, bool if_not_exists);

/* Tells the caller of a mode that was chosen, and of the plan's warnings. */
extern void report_decisions(const PlanRequest *request, const QueryPlan *plan);

/* select.c: parses one plain SELECT, with errors that point into its text. */
extern Query *select_parse(const char *text);

/* Raises an error if the SELECT has a clause or a table that no streaming query may have. */
extern void select_check(Query *query);

/* source_spec.c: "given" is a source_spec[], or NULL for the one table that the query reads. */
extern SourceSpec *source_specs_resolve(ArrayType *given, Query *query, int *count);

/* Every table that the query reads, as a retract source. */
extern SourceSpec *source_specs_retracting(Query *query, int *count);

/* The zone in which the event times are local, or NULL if they are timestamptz. */
extern char *source_specs_time_zone(const SourceSpec *specs, int count);

/* providers.c: raises an error if the provider cannot hold the plan's state. */
extern void provider_check_plan(const KnownProvider *provider, const QueryPlan *plan);

/* destination.c: sets the definition's sink and sink_view.  "sink" may be NULL. */
extern void destination_create(Definition *definition, const char *sink, const SinkSpec *spec);

/* Checks option foreach_batch, or that it is rightly absent, as the query's owner.  The query's view is current. */
extern void destination_check_command(const Definition *definition, const QueryPlan *plan);

extern void destination_warn_of_repeats(const Definition *definition, const PlanRequest *request);

/* Can a row be in both tables?  InvalidOid overlaps nothing. */
extern bool tables_overlap(Oid a, Oid b);

/* Is the writer's sink among the sources of which the reader sees only inserts? */
extern bool query_feeds_inserts(const Definition *writer, const Definition *reader);

/* Does a registered query delete rows of its sink that it has not written? */
extern bool query_owns_sink(const Definition *definition);

/* Checks the new query against those whose sinks it reads or shares, or that read its sink. */
extern void destination_check_links(const Definition *definition);

#endif
