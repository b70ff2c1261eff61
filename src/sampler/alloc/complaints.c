#include "sampler/alloc/complaints.h"

#include "base/text.h"

enum {
    MOST_COMPLAINTS = 20,
};

struct dict_entry *us_complain(struct complaints *complaints, const char *program,
                               const char *reason)
{
    if (complaints->warnings.by_hash.count == MOST_COMPLAINTS)
        return NULL;
    struct text warning = {0};
    text_add_string(&warning, "allocations of ");
    us_text_add_printable(&warning, program);
    us_text_format(&warning, " are not seen: %s", reason);
    struct dict_entry *entry =
        warning.failed ? NULL : us_dict_intern(&complaints->warnings, text_bytes(&warning));
    complaints->is_out_of_memory |= !entry;
    us_text_free(&warning);
    return entry;
}

struct dict_entry *us_note_obstacle(struct complaints *complaints, const char *program,
                                    const char *reason)
{
    struct dict_entry *entry = us_complain(complaints, program, reason);
    if (entry && !complaints->first_obstacle)
        complaints->first_obstacle = entry->key;
    return entry;
}

void us_give_complaint(struct dict_entry *complaint, const struct warner *warner)
{
    if (!complaint->value.number)
        us_warn(warner, "%s", complaint->key);
    complaint->value.number = 1;
}

static void give_from_oldest(struct dict_entry *complaint, const char *left_out,
                             const struct warner *warner)
{
    if (!complaint)
        return;
    give_from_oldest(complaint->older, left_out, warner);
    if (complaint->key != left_out)
        us_give_complaint(complaint, warner);
}

void us_give_complaints(const struct complaints *complaints, const char *left_out,
                        const struct warner *warner)
{
    give_from_oldest(complaints->warnings.newest, left_out, warner);
}
