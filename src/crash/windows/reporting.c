#include "crash/windows/reporting.h"

#include <io.h>

#include "base/spare_heap.h"
#include "base/windows/nt_files.h"
#include "crash/windows/workers.h"
#include "names/crashes.h"

static struct crash_report report;
static const EXCEPTION_RECORD *crash;
static DWORD crashed_thread;
static HANDLE own_file, output;
static enum naming_outcome outcome;

bool us_crash_write(const void *data, size_t size)
{
    DWORD count = 0;
    for (size_t done = 0; done < size; done += count) {
        if (!WriteFile(output, (const char *)data + done, (DWORD)(size - done), &count, NULL) ||
            !count)
            return false;
    }
    return true;
}

static void open_output(const struct crash_settings *settings)
{
    own_file =
        settings->path ? us_open_nt_file(settings->path, FILE_APPEND_DATA) : INVALID_HANDLE_VALUE;
    if (own_file != INVALID_HANDLE_VALUE)
        output = own_file;
    else if (settings->descriptor == STANDARD_ERROR) /* The program may have another C library. */
        output = GetStdHandle(STD_ERROR_HANDLE);
    else
        output =
            (HANDLE)_get_osfhandle(settings->descriptor); /* NOLINT(performance-no-int-to-ptr) */
}

static void add_exception(struct crash_report *of)
{
    const char *name = us_windows_exception_name(crash->ExceptionCode);
    us_crash_add(of, name ? name : "exception");
    us_crash_add(of, " (0x");
    us_crash_add_hex(of, crash->ExceptionCode, 1);
    us_crash_add(of, ")");
    if (crash->ExceptionCode == EXCEPTION_ACCESS_VIOLATION && crash->NumberParameters >= 2) {
        us_crash_add(of, " at address 0x");
        us_crash_add_hex(of, crash->ExceptionInformation[1], 1);
    }
}

/* These three run on the workers. */

static void write_addresses(struct crash_report *of, void *context)
{
    (void)context;
    us_spare_heap_begin();
    open_output(of->settings);
    us_crash_add(of, "Thread ");
    us_crash_add_decimal(of, crashed_thread);
    us_crash_add(of, " of process ");
    us_crash_add_decimal(of, us_crash_process_id());
    us_crash_add(of, " crashed: ");
    if (crash)
        add_exception(of);
    else
        us_crash_add(of, "SIGABRT");
    us_crash_end_line(of);
    if (!of->has_lost_output)
        us_crash_write_addresses(of);
}

static void write_names(struct crash_report *of, void *context)
{
    (void)context;
    us_spare_heap_begin();
    outcome = us_crash_write_names(of) ? NAMING_DONE : NAMING_CRASHED;
}

static void write_outcome(struct crash_report *of, void *context)
{
    (void)context;
    us_crash_write_outcome(of, us_worker_is_stopped(NAMER) ? NAMING_TIMED_OUT : outcome);
}

void us_crash_report(const EXCEPTION_RECORD *exception, const CONTEXT *context)
{
    us_crash_begin_report(&report, context);
    crash = exception;
    crashed_thread = us_crash_thread_id();
    own_file = INVALID_HANDLE_VALUE;
    if (us_run_on_worker(WRITER, write_addresses, &report) && !report.has_lost_output &&
        !(report.settings->flags & UNSPOOL_CRASH_NO_NAMES)) {
        /* Naming that has crashed may have left its indexes half made. */
        if (outcome == NAMING_DONE)
            us_run_on_worker(NAMER, write_names, &report);
        us_run_on_worker(WRITER, write_outcome, &report);
    }
    us_spare_heap_end();
    if (own_file != INVALID_HANDLE_VALUE && !us_worker_is_stopped(WRITER))
        CloseHandle(own_file);
}
