/*
 * Reading a stored fingerprint.
 */
#ifndef STREAMING_FINGERPRINT_H
#define STREAMING_FINGERPRINT_H

extern void fingerprint_check_format(const char *fingerprint);

/* The name of the encoding in which the query's stored text is. */
extern char *fingerprint_encoding(const char *fingerprint);

/* Is it that of a query that takes rows back, though its sources only insert? */
extern bool fingerprint_is_updating(const char *fingerprint);

#endif
