/*
 * Whether a database's schema is the one that this library was written for.
 *
 * Between the restart with a new library and ALTER EXTENSION UPDATE it is not.
 * Capture, restores and the guards on DDL must then go on, so they work with
 * every released schema.  All else waits for the update.
 */
#ifndef STREAMING_VERSION_H
#define STREAMING_VERSION_H

/* The control file's default_version. */
#define SCHEMA_VERSION "1.0"

/* True also where the extension is not installed.  If not, it reports at "level" what to do. */
extern bool version_check(int level);

/* Raises an error if one of our tables is wider than the library knows it, as that of a later release may be. */
extern void version_check_columns(const char *table, int columns);

/* Raises an error within a script of ours that is newer than the loaded library. */
extern void version_check_script(void);

#endif
