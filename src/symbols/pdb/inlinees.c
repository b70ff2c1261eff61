/*
 * The names of inlined functions, from the streams of ids and of types. Those make up most of a
 * PDB, so only the records near the wanted one are read.
 */
#include "symbols/pdb/unit.h"

enum {
    LF_CLASS = 0x1504,
    LF_STRUCTURE = 0x1505,
    LF_UNION = 0x1506,
    LF_INTERFACE = 0x1519,
    LF_FUNC_ID = 0x1601,
    LF_MFUNC_ID = 0x1602,
    LF_SUBSTR_LIST = 0x1604,
    LF_STRING_ID = 0x1605,
    LF_CLASS2 = 0x1608,
    LF_STRUCTURE2 = 0x1609,
    LF_UNION2 = 0x160a,
    LF_CHAR = 0x8000, /* The first of the kinds of number. Less than this is the number itself. */
    TYPE_HEADER_SIZE = 56,
    LONGEST_RUN = 256 << 10, /* Linkers put a signpost after each 8 KB of records. */
    MOST_SUBSTRINGS = 16,
};

/* The record's body may lie in `scratch`. Its kind is 0 if there is none. */
static struct record find_record(struct pdb *pdb, size_t stream, uint32_t index,
                                 struct text *scratch)
{
    struct cursor header =
        cursor_at(us_msf_part(&pdb->msf, stream, 0, TYPE_HEADER_SIZE, scratch), 4);
    uint64_t records_offset = cursor_u32(&header);
    uint32_t first = cursor_u32(&header), start = 0;
    cursor_skip(&header, 4);
    uint32_t end = cursor_u32(&header);
    struct bytes hashes = us_msf_stream(&pdb->msf, cursor_u16(&header));
    cursor_skip(&header, 18);
    uint32_t signposts_offset = cursor_u32(&header);
    struct bytes signposts = bytes_slice(hashes, signposts_offset, cursor_u32(&header));

    for (size_t low = 0, high = signposts.size / 8; low < high;) {
        size_t middle = low + (high - low) / 2;
        struct cursor signpost = cursor_at(signposts, 8 * middle);
        uint32_t its_index = cursor_u32(&signpost), offset = cursor_u32(&signpost);
        if (its_index <= index) {
            first = its_index;
            start = offset;
            low = middle + 1;
        } else {
            end = offset;
            high = middle;
        }
    }
    struct cursor records = cursor_over(us_msf_part(&pdb->msf, stream, records_offset + start,
                                                    MIN(end - start, LONGEST_RUN), scratch));
    for (uint32_t skipped = index - first; skipped && cursor_left(&records); skipped--)
        read_record(&records);
    return read_record(&records);
}

static void skip_number(struct cursor *body)
{
    static const uint8_t sizes[] = {1, 2, 2, 4, 4, 4, 8, 10, 16, 8, 8};
    uint16_t kind = cursor_u16(body);
    if (kind >= LF_CHAR)
        cursor_skip(body,
                    kind - (size_t)LF_CHAR < COUNT_OF(sizes) ? sizes[kind - LF_CHAR] : SIZE_MAX);
}

static void free_part(struct text *part, struct text *whole)
{
    whole->failed |= part->failed;
    us_text_free(part);
}

static void add_class_name(struct pdb *pdb, uint32_t type, struct text *name)
{
    struct text scratch = {0};
    struct record record = find_record(pdb, PDB_TYPE_STREAM, type, &scratch);
    if (record.kind == LF_CLASS || record.kind == LF_STRUCTURE || record.kind == LF_INTERFACE) {
        cursor_skip(&record.body, 16);
    } else if (record.kind == LF_UNION) {
        cursor_skip(&record.body, 8);
    } else if (record.kind >= LF_CLASS2 && record.kind <= LF_UNION2) {
        cursor_skip(&record.body, record.kind == LF_UNION2 ? 8 : 16);
        skip_number(&record.body);
    } else {
        cursor_fail(&record.body);
    }
    skip_number(&record.body);
    text_add_string(name, cursor_string(&record.body));
    free_part(&scratch, name);
}

/* Adds a string's own text. Gives the list of those that come before it, or 0. */
static uint32_t add_string(struct pdb *pdb, uint32_t id, struct text *text)
{
    struct text scratch = {0};
    struct record record = find_record(pdb, PDB_ID_STREAM, id, &scratch);
    if (record.kind != LF_STRING_ID)
        cursor_fail(&record.body);
    uint32_t list = cursor_u32(&record.body);
    text_add_string(text, cursor_string(&record.body));
    free_part(&scratch, text);
    return list;
}

/* Microsoft's compiler splits a long one. */
static void add_namespace(struct pdb *pdb, uint32_t id, struct text *name)
{
    struct text last = {0}, scratch = {0};
    uint32_t list = add_string(pdb, id, &last);
    struct record record =
        list ? find_record(pdb, PDB_ID_STREAM, list, &scratch) : (struct record){0};
    uint32_t count = record.kind == LF_SUBSTR_LIST ? cursor_u32(&record.body) : 0;
    for (uint32_t i = 0; i < MIN(count, MOST_SUBSTRINGS); i++)
        add_string(pdb, cursor_u32(&record.body), name);
    text_add(name, last.data, last.size);
    free_part(&last, name);
    free_part(&scratch, name);
}

/* Microsoft's compiler calls these "{ctor}" and "{dtor}" here, but not when out of line. */
static void add_member_name(struct text *name, const char *member)
{
    bool is_destructor = strcmp(member, "{dtor}") == 0;
    size_t end = name->size, start = end;
    for (int depth = 0; start && (depth || name->data[start - 1] != ':'); start--)
        depth += (name->data[start - 1] == '>') - (name->data[start - 1] == '<');
    if (end)
        text_add_string(name, is_destructor ? "::~" : "::");
    if (!end || (!is_destructor && strcmp(member, "{ctor}") != 0))
        text_add_string(name, member);
    else if (text_reserve(name, end - start))
        text_add(name, name->data + start, end - start);
}

bool us_add_inlinee_name(struct pdb *pdb, uint32_t inlinee, struct text *name)
{
    struct text scratch = {0};
    struct record record = find_record(pdb, PDB_ID_STREAM, inlinee, &scratch);
    uint32_t owner = cursor_u32(&record.body);
    cursor_skip(&record.body, 4);
    const char *member = cursor_string(&record.body);
    bool is_function = (record.kind == LF_FUNC_ID || record.kind == LF_MFUNC_ID) && *member;
    if (is_function && owner)
        (record.kind == LF_MFUNC_ID ? add_class_name : add_namespace)(pdb, owner, name);
    if (is_function)
        add_member_name(name, member);
    free_part(&scratch, name);
    return is_function && !name->failed;
}
