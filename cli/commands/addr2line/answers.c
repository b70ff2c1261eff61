/* One answer, in GNU's layout or as JSON. */
#include "addr2line.h"
#include "common/numbers.h"

static void print(const char *text)
{
    fputs_unlocked(text, stdout);
}

static const char *shown_path(const struct answer_style *style, const char *path)
{
    return path && style->shows_base_names ? unspool_base_name(path) : path;
}

static void print_place(const struct answer_style *style, const unspool_source_frame *frame)
{
    print_plain_text(frame->file ? shown_path(style, frame->file) : "??");
    if (!frame->line)
        print(":?");
    else
        write_number(stdout, ":", frame->line, 10, 1);
    if (frame->line && frame->discriminator) {
        write_number(stdout, " (discriminator ", frame->discriminator, 10, 1);
        print(")");
    }
    putchar_unlocked('\n');
}

static void print_as_gnu(const struct answer_style *style, uint64_t address,
                         const unspool_source_frame *frames, size_t count)
{
    if (style->shows_addresses) {
        write_number(stdout, "0x", address, 16, style->address_digits);
        print(style->is_pretty ? ": " : "\n");
    }
    if (!count)
        print(!style->shows_functions ? "??:0\n" : style->is_pretty ? "?? ??:0\n" : "??\n??:0\n");
    for (size_t i = 0; i < count; i++) {
        if (i && style->is_pretty)
            print(" (inlined by) ");
        if (style->shows_functions) {
            print_plain_text(frames[i].function && *frames[i].function ? frames[i].function : "??");
            print(style->is_pretty ? " at " : "\n");
        }
        print_place(style, &frames[i]);
    }
}

static void print_json_number(const char *prefix, uint32_t number, bool is_known)
{
    if (is_known)
        write_number(stdout, prefix, number, 10, 1);
    else
        printf("%snull", prefix);
}

static void print_as_json(const struct answer_style *style, uint64_t address,
                          const unspool_source_info *info, size_t count)
{
    static const char *const misses[] = {
        [UNSPOOL_MISS_NOT_CODE] = "not code", [UNSPOOL_MISS_NO_DEBUG_INFO] = "no debug info",
        [UNSPOOL_MISS_NO_FILE] = "no file",   [UNSPOOL_MISS_WRONG_BUILD_ID] = "wrong build id",
        [UNSPOOL_MISS_DAMAGED] = "damaged",   [UNSPOOL_MISS_NO_MEMORY] = "no memory",
    };
    write_number(stdout, "{\"address\":\"0x", address, 16, 1);
    print("\",\"frames\":[");
    for (size_t i = 0; i < count; i++) {
        const unspool_source_frame *frame = &info->frames[i];
        print(i ? ",{\"function\":" : "{\"function\":");
        print_json_string(frame->function);
        print(",\"file\":");
        print_json_string(shown_path(style, frame->file));
        print_json_number(",\"line\":", frame->line, frame->file || frame->line);
        print_json_number(",\"column\":", frame->column, frame->column);
        print(i + 1 < count ? ",\"inlined\":true}" : ",\"inlined\":false}");
    }
    print("],\"miss\":");
    print_json_string(misses[info->miss]);
    print("}\n");
}

void print_answer(const struct answer_style *style, uint64_t address,
                  const unspool_source_info *info)
{
    if (style->is_json)
        print_as_json(style, address, info, info->frame_count);
    else
        print_as_gnu(style, address, info->frames,
                     style->shows_inlines ? info->frame_count : info->frame_count > 0);
}
