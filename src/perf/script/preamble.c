/* The comment lines of `--header`. */
#include <inttypes.h>

#include "perf/script/script.h"

static void add_printable(struct text *out, struct bytes string)
{
    size_t start = out->size;
    text_add(out, string.data, string.size);
    if (out->size > start)
        us_make_printable(out->data + start, out->size - start);
}

static void add_string_feature(struct text *out, const struct perf_header *header,
                               enum feature feature, const char *key)
{
    if (!header->features[feature].size)
        return;
    us_text_format(out, "# %s : ", key);
    add_printable(out, us_header_string(header, feature));
    text_add_char(out, '\n');
}

static void add_machine(struct text *out, const struct perf_header *header)
{
    add_string_feature(out, header, FEATURE_HOSTNAME, "hostname");
    add_string_feature(out, header, FEATURE_OS_RELEASE, "os release");
    add_string_feature(out, header, FEATURE_VERSION, "perf version");
    add_string_feature(out, header, FEATURE_ARCH, "arch");
    struct cursor counts = cursor_over(header->features[FEATURE_CPU_COUNT]);
    uint32_t available = cursor_u32(&counts), online = cursor_u32(&counts);
    if (!counts.failed)
        us_text_format(out, "# nrcpus online : %" PRIu32 "\n# nrcpus avail : %" PRIu32 "\n", online,
                       available);
    add_string_feature(out, header, FEATURE_CPU_NAME, "cpudesc");
    add_string_feature(out, header, FEATURE_CPU_ID, "cpuid");
    struct cursor memory = cursor_over(header->features[FEATURE_TOTAL_MEMORY]);
    uint64_t kilobytes = cursor_u64(&memory);
    if (!memory.failed)
        us_text_format(out, "# total memory : %" PRIu64 " kB\n", kilobytes);
}

static void add_command_line(struct text *out, const struct perf_header *header)
{
    struct cursor words = cursor_over(header->features[FEATURE_COMMAND_LINE]);
    uint32_t count = cursor_u32(&words);
    if (words.failed)
        return;
    text_add_string(out, "# cmdline : ");
    for (; count && cursor_left(&words); count--) {
        add_printable(out, cursor_counted_string(&words));
        text_add_char(out, ' ');
    }
    text_add_char(out, '\n');
}

static void add_sample_times(struct text *out, const struct perf_header *header)
{
    struct cursor times = cursor_over(header->features[FEATURE_SAMPLE_TIME]);
    uint64_t first = cursor_u64(&times) / 1000, last = cursor_u64(&times) / 1000;
    if (!times.failed)
        us_text_format(out,
                       "# time of first sample : %" PRIu64 ".%06" PRIu64 "\n"
                       "# time of last sample : %" PRIu64 ".%06" PRIu64 "\n",
                       first / 1000000, first % 1000000, last / 1000000, last % 1000000);
}

void us_add_preamble(const struct perf_input *input, struct text *out)
{
    const struct perf_header *header = &input->header;
    char date[32];
    text_add_string(out, "# ========\n");
    if (ctime_r(&input->modified, date))
        us_text_format(out, "# captured on    : %s", date);
    us_text_format(out,
                   "# header version : 1\n# data offset    : %" PRIu64 "\n"
                   "# data size      : %" PRIu64 "\n# feat offset    : %" PRIu64 "\n",
                   header->data_offset, header->data_size, header->data_offset + header->data_size);
    add_machine(out, header);
    add_command_line(out, header);
    for (size_t i = 0; i < header->events.list.count; i++) {
        const struct event *event = header->events.list.items[i];
        us_text_format(out,
                       "# event : name = %s, type = %" PRIu32 ", config = %#" PRIx64
                       ", { sample_period, sample_freq } = %" PRIu64 "%s\n",
                       event->name, event->type, event->config, event->period,
                       event->flags & ATTR_FREQUENCY ? ", freq = 1" : "");
    }
    add_sample_times(out, header);
    text_add_string(out, "# ========\n#\n");
}
