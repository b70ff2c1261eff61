#include "profile/unnamed.h"

#include "names/frames.h"
#include "profile/locations.h"

enum {
    SMALLEST_PERCENTAGE = 2,
    FEWEST_SAMPLES = 5,
    MOST_WARNED_OF = 5,
};

static bool lacks_name(const struct location *location, bool trusts_symbols)
{
    const struct binary *binary = location->binary;
    if (!location_is_in_file(location) || location->code || *binary->path == '[' ||
        recorded_symbol_at(&binary->symbols, location->file_offset))
        return false;
    if (!location->is_in_module)
        return binary->file || binary->trouble;
    return !(trusts_symbols &&
             (binary->file->has_full_symbols || us_module_debug_file(binary->file->module))) &&
           us_is_stripped_at(binary->file->module, location->link_address);
}

void us_count_unnamed(struct binaries *binaries, const struct batch *batch, bool trusts_symbols)
{
    for (size_t i = 0; i < batch->samples.count; i++) {
        struct location *leaf =
            (struct location *)frames_of_sample(batch, &batch->samples.items[i])->tag;
        uint8_t naming = atomic_load_explicit(&leaf->naming, memory_order_relaxed);
        if (UNLIKELY(naming == NAMING_UNCHECKED)) {
            naming = lacks_name(leaf, trusts_symbols) ? NAMING_UNNAMED : NAMING_NAMED;
            atomic_store_explicit(&leaf->naming, naming, memory_order_relaxed);
        }
        if (naming == NAMING_UNNAMED)
            atomic_fetch_add_explicit(&leaf->binary->unnamed_count, 1, memory_order_relaxed);
    }
    binaries->checked_count += batch->samples.count;
}

static const char *advice_for(const struct binary *binary)
{
    bool has_id = binary->build_id.size;
    if (!binary->file)
        return has_id ? "pass --debug-dir with a folder that has the binary or its debug file"
                      : "pass --symfs with a folder that has the binary as it was";
    if (!has_id)
        return "it is stripped; pass --symfs with a folder that has its unstripped build";
    if (us_is_package_path(binary->path))
        return "it is stripped; install its -dbgsym or -debuginfo package, or pass --debuginfod or "
               "--debug-dir";
    return "it is stripped; pass --debug-dir with a folder that has its debug file or its "
           "unstripped build";
}

/* The binary with the most unnamed samples. The list must not be empty. */
static struct binary *most_unnamed(const struct binaries *binaries)
{
    struct binary *most = binaries->list.items[0];
    for (size_t i = 1; i < binaries->list.count; i++) {
        struct binary *binary = binaries->list.items[i];
        if (binary->unnamed_count > most->unnamed_count)
            most = binary;
    }
    return most;
}

void us_warn_of_unnamed(struct binaries *binaries, const struct warner *warner)
{
    uint64_t total = atomic_exchange(&binaries->checked_count, 0);
    for (size_t i = 0; total && binaries->list.count && i < MOST_WARNED_OF; i++) {
        struct binary *binary = most_unnamed(binaries);
        uint64_t count = atomic_exchange(&binary->unnamed_count, 0);
        if (count < FEWEST_SAMPLES || count * 100 < total * SMALLEST_PERCENTAGE)
            break;
        struct text id = {0};
        us_text_add_hex_bytes(&id, binary->build_id);
        bool shows_id = id.size && !id.failed;
        us_warn(warner, "%.1f%% of the samples have no name, in %s%s%s%s: %s",
                100.0 * (double)count / (double)total, binary->name, shows_id ? " (build id " : "",
                shows_id ? us_text_string(&id) : "", shows_id ? ")" : "", advice_for(binary));
        us_text_free(&id);
    }
    for (size_t i = 0; i < binaries->list.count; i++)
        binaries->list.items[i]->unnamed_count = 0;
}
