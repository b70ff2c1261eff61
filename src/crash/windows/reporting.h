/* Making the report of an exception, or of an abort(). */
#ifndef UNSPOOL_CRASH_WINDOWS_REPORTING_H
#define UNSPOOL_CRASH_WINDOWS_REPORTING_H

#include <windows.h>

/* One thread at a time may call it, and needs little stack. `exception` is NULL for an abort(). */
void us_crash_report(const EXCEPTION_RECORD *exception, const CONTEXT *context);

#endif
