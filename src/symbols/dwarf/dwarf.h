/*
 * DWARF 2 to 5. Opening a file only lists its units. Each part of a unit is decoded by the first
 * thread to need it: its root, its file names, its lines, its functions, and each inline tree.
 */
#ifndef UNSPOOL_SYMBOLS_DWARF_DWARF_H
#define UNSPOOL_SYMBOLS_DWARF_DWARF_H

#include "base/spans.h"
#include "symbols/dwarf/entries.h"
#include "symbols/source.h"

enum dwarf_section {
    SECTION_INFO,
    SECTION_ABBREV,
    SECTION_STR,
    SECTION_STR_OFFSETS,
    SECTION_RNGLISTS,
    SECTION_RANGES,
    SECTION_ADDR,
    SECTION_LINE,
    SECTION_LINE_STR,
    SECTION_ARANGES,
    SECTION_COUNT,
};

/* The main file, a supplement, a .dwo, or one unit's share of a .dwp. */
struct dwarf_file {
    struct dwarf *dwarf;
    const struct object *object;
    struct object *own_object; /* The same, if it is ours to close. */
    struct section *sections[SECTION_COUNT];
    struct share {
        uint32_t offset, size; /* With size 0, the whole section. */
    } shares[SECTION_COUNT];
    struct bytes info;
    VEC(struct unit) units; /* By offset. */

    pthread_mutex_t lock;     /* Guards what follows. */
    struct map abbreviations; /* Units may share a table. */
    uint64_t abbreviation_bytes_read;
};

struct line_table {
    struct once header_read, rows_read;
    struct line_header *header; /* NULL if there is no table, or it is damaged. */
    VEC(struct line_row) rows;
    VEC(struct sequence) sequences;
    struct span_map sequence_map;
};

struct function_table {
    struct once read;
    VEC(struct function) functions;
    struct span_map map;
};

/* An entry that has children. Offsets count from the unit's first entry. */
struct parent_entry {
    uint64_t offset, end;
    struct parent_entry *children; /* Those that have children too. */
    uint32_t child_count;
    struct once listed;
    uint8_t kind; /* An enum entry_kind. */
};

struct unit {
    uint64_t offset; /* Of its header, in .debug_info. */
    struct dwarf_file *file;
    struct bytes entries;
    struct encoding encoding;
    uint64_t abbreviation_offset;
    uint64_t split_id;
    bool is_listed;    /* In .debug_aranges. */
    atomic_uchar miss; /* An unspool_miss, once any part of it could not be read. */

    struct once root_read;
    bool has_root, has_line_table, has_mangled_names;
    struct unit *skeleton; /* Of a split unit, which takes its addresses from there. */
    const char *directory, *split_name;
    uint64_t base_address, line_table_offset;
    uint64_t address_base, string_base, range_list_base, split_ranges_base;

    _Atomic(const struct abbreviations *) abbreviations;
    struct line_table lines;
    struct function_table functions;
    struct parent_entry root;
    struct once split_sought;
    struct dwarf_file *split_file;
    struct unit *split;
};

struct dwarf {
    unspool_module *module;
    struct names *names;
    struct heap_count *heap_size;
    struct dwarf_file *main;

    struct span_map listed_units; /* By .debug_aranges. */
    struct once others_mapped;
    struct span_map other_units;

    struct once supplement_sought, package_sought;
    struct dwarf_file *supplement;
    struct object *package;
    atomic_bool has_warned_of_split;
};

static inline void count_unit_heap(const struct unit *unit, size_t bytes)
{
    heap_count_add(unit->file->dwarf->heap_size, bytes);
}

/* ---- files.c ---- */

/* Its units are not listed yet. `suffix` ends its sections' names. NULL if memory ran out. */
struct dwarf_file *us_dwarf_file_new(struct dwarf *dwarf, const struct object *object,
                                     const char *suffix);
void us_dwarf_file_free(struct dwarf_file *file);

struct bytes us_dwarf_section(const struct dwarf_file *file, enum dwarf_section section);

/* Returns false if memory ran out. */
bool us_list_units(struct dwarf_file *file);

/* Counts a file whose units are listed, once it is certain to be kept. */
void us_dwarf_file_count(const struct dwarf_file *file);

/* The unit in which an offset into .debug_info lies, or NULL. */
struct unit *us_unit_at(const struct dwarf_file *file, uint64_t offset);

/* ---- units.c ---- */

/* Notes that a part of the unit is lost, and warns the first time. Returns false. */
bool us_unit_damaged(struct unit *unit, const char *part);
bool us_unit_lacks_memory(struct unit *unit);

/* Fills in what the unit's first entry says. Returns false if that cannot be read. */
bool us_unit_prepare(struct unit *unit);
bool us_unit_read_root(struct unit *unit, struct entry *root);

/* NULL on failure. */
const struct abbreviations *us_unit_abbreviations(struct unit *unit);

/* These need a prepared unit. They give NULL and false if the value leads nowhere. */
const char *us_unit_string(const struct unit *unit, struct value value);
bool us_unit_address(const struct unit *unit, struct value value, uint64_t *address);

static inline bool is_live_code(const struct unit *unit, uint64_t link_address)
{
    return us_object_is_code(unit->file->dwarf->module->binary, link_address);
}

/* ---- ranges.c ---- */

/* Adds an entry's ranges of code. Returns false, and tells the unit, on failure. */
bool us_add_ranges(struct unit *unit, const struct entry *entry, uint32_t value,
                   struct span_list *list);

/* The linker leaves the ranges of code that it removed, at addresses where there is no code. */
void us_drop_dead_spans(const struct dwarf *dwarf, struct span_list *list);

/* ---- repairs.c ---- */

/* NULL for native code, which needs none of these. */
static inline const struct wasm_core *wasm_core_of(const struct dwarf *dwarf)
{
    return dwarf->module->binary->wasm_core;
}

/* The end of the function whose body holds an address, or 0. */
uint64_t us_end_of_body(const struct dwarf *dwarf, uint64_t link_address);

/* Makes each range of a function that of its body, and drops those that have none. */
void us_fit_spans_to_bodies(const struct dwarf *dwarf, struct span_list *list);

/*
 * Of the ranges of the calls that were inlined into the function at an address, keeps what lies in
 * its body and in each enclosing call, and has no rival. Returns false if memory ran out.
 */
bool us_keep_sound_scopes(const struct dwarf *dwarf, uint64_t link_address, const uint32_t *parents,
                          size_t scope_count, struct span_list *list);

/* ---- unit_map.c ---- */

/* The offset of the next unit that .debug_aranges lists after this one, or UINT64_MAX. */
uint64_t us_next_listed_unit(const struct dwarf_file *file, uint64_t offset);

/* Returns false if memory ran out. */
bool us_map_listed_units(struct dwarf *dwarf);

/* The unit that describes an address, or NULL. */
struct unit *us_find_unit(struct dwarf *dwarf, uint64_t link_address, size_t *hint);

/* ---- line_header.c ---- */

struct line_header {
    struct encoding encoding;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    struct bytes operand_counts, program;
    VEC(const char *) directories;
    VEC(struct source_file) files;
};

/* NULL if the unit has no line table. */
const struct line_header *us_line_header(struct unit *unit);

/* The whole path of a file of the line table, or NULL. */
const char *us_source_path(struct unit *unit, uint64_t index);

void us_line_header_free(struct line_header *header);

/* ---- lines.c ---- */

/* Fills in the frame's place in the source. Returns false if the table has none. */
bool us_find_line(struct unit *unit, uint64_t link_address, struct source_position *position,
                  unspool_source_frame *frame);

/* Adds the ranges that the line table covers. Returns false if memory ran out. */
bool us_add_line_ranges(struct unit *unit, uint32_t value, struct span_list *list);

void us_line_table_free(struct line_table *table);

/* ---- functions.c ---- */

/*
 * Makes the query's answer the inline chain at its address, with `innermost` as the place of the
 * first level. `unit` has the functions, and `skeleton` the file names. False if there is no
 * function.
 */
bool us_find_functions(struct unit *unit, struct unit *skeleton, unspool_source_frame innermost,
                       struct source_query *query);

void us_function_table_free(struct function_table *table);

/* ---- nesting.c ---- */

/* The innermost namespace, class or function around the entry at an offset, or NULL. */
const struct parent_entry *us_enclosing_scope(struct unit *unit, uint64_t offset);

void us_parent_entry_free(struct parent_entry *parent);

/* ---- function_names.c ---- */

/*
 * The readable name of the function that the entry at this offset of the unit's entries stands for,
 * or NULL. `*is_bare` tells that it has no linkage name, so its symbol would say more. Such a name
 * gets its scopes from the entries around it if `wants_scopes`, unless names are to stay raw.
 */
const char *us_function_name(struct unit *unit, uint64_t offset, bool wants_scopes, bool *is_bare);

/* ---- other_files.c ---- */

/* The file that dwz moved shared entries to, or NULL. */
const struct dwarf_file *us_supplement(struct dwarf *dwarf);

/* The split unit that holds a prepared skeleton's entries, or NULL. */
struct unit *us_split_unit(struct unit *skeleton);

#endif
