/* Names that mean the same in two builds: without what a compiler numbers, or a linker places. */
#include <stdlib.h>

#include "base/file.h"
#include "base/words.h"
#include "profile/difference/difference.h"
#include "profile/name_tree.h"
#include "profile/naming.h"
#include "profile/shaping/shape.h"
#include "profile/shaping/short_names.h"

#define DIGITS "0123456789"
#define VERSION_CHARACTERS DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_."

enum {
    NOTABLE_PERCENT = 1,
};

/* ---- Functions that have names ---- */

/* Such as ".isra.0" or ".cold". Go's "big.part" is none. */
static bool starts_clone_suffix(const char *rest)
{
    static const char *const numbered[] = {".isra.",     ".constprop.", ".part.",  ".cold.",
                                           ".lto_priv.", ".llvm.",      ".__uniq."};
    for (size_t i = 0; i < COUNT_OF(numbered); i++) {
        size_t size = strlen(numbered[i]);
        if (strncmp(rest, numbered[i], size) == 0 && rest[size] && strchr(DIGITS, rest[size]))
            return true;
    }
    return strcmp(rest, ".cold") == 0;
}

/* Such as "@@GLIBC_2.14", or "@GLIBC_2.2.5" if it is not the default. "@plt" is none. */
static bool starts_version(const char *rest)
{
    return rest[0] == '@' && (rest[1] == '@' || (rest[1] >= 'A' && rest[1] <= 'Z' &&
                                                 !rest[1 + strspn(rest + 1, VERSION_CHARACTERS)]));
}

/* The size of a name's first `size` bytes, without an ending such as ":14". */
static size_t size_without_number(const char *name, size_t size)
{
    size_t kept = size;
    while (kept && strchr(DIGITS, name[kept - 1]))
        kept--;
    return kept && kept < size && name[kept - 1] == ':' ? kept - 1 : size;
}

/* V8's "JS:*work app.js:3:14" has a mark for the tier that compiled it, a line and a column. */
static bool add_javascript_name(struct text *out, const char *name)
{
    static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:", "Script:", "Eval:"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!string_begins_with(name, kinds[i]))
            continue;
        const char *rest = name + strlen(kinds[i]);
        rest += rest[0] == 'o' && (rest[1] == '*' || rest[1] == '+'); /* On-stack replacement. */
        rest += strspn(rest, "~^+*'");
        text_add_string(out, kinds[i]);
        text_add(out, rest, size_without_number(rest, size_without_number(rest, strlen(rest))));
        return true;
    }
    return false;
}

/* Java's "App$$Lambda$14/0x00007f0370000a08.run" has the class's address, and until 21 a count. */
static bool add_hidden_class_name(struct text *out, const char *name)
{
    enum {
        ADDRESS_DIGITS = 16
    };
    const char *address = strstr(name, "/0x");
    if (!address || strspn(address + strlen("/0x"), DIGITS "abcdef") != ADDRESS_DIGITS)
        return false;
    const char *lambda = strstr(name, "$$Lambda$");
    const char *end = lambda && lambda < address ? lambda + strlen("$$Lambda") : address;
    text_add(out, name, (size_t)(end - name));
    text_add_string(out, address + strlen("/0x") + ADDRESS_DIGITS);
    return true;
}

static void add_lasting_name(struct text *out, const char *name)
{
    if (add_javascript_name(out, name) || add_hidden_class_name(out, name))
        return;
    size_t size = us_size_without_rust_hash(name);
    for (size_t i = 1; i < size; i++) {
        const char *rest = name + i;
        /* A symbol's version, gcc's and LLVM's clones, and stackcollapse's marks such as "_[k]". */
        if (starts_version(rest) || string_begins_with(rest, " [clone ") ||
            (*rest == '.' && starts_clone_suffix(rest)) ||
            (size - i == strlen("_[k]") && strncmp(rest, "_[", 2) == 0 && rest[3] == ']'))
            size = i;
    }
    /* py-spy's "work (app.py:12)" has the line that was sampled. */
    const char *colon = strrchr(name, ':');
    size_t digit_count = colon ? strspn(colon + 1, DIGITS) : 0;
    bool has_line = digit_count && strcmp(colon + 1 + digit_count, ")") == 0 && strstr(name, " (");
    text_add(out, name, has_line ? (size_t)(colon - name) : size);
    text_add_string(out, has_line ? ")" : "");
}

/* ---- Functions that have none ---- */

/* The unnamed code of the binaries with one base name. */
struct unnamed_code {
    bool is_in[SIDES], has_addresses[SIDES];
    const char *build_ids[SIDES]; /* NULL if one is unknown, or if there are several. */
    bool has_notable_address;     /* A function's weight is worth telling apart... */
    bool has_unmatched_address;   /* ...and the other side has no function at its address. */
    bool was_warned_of;
};

struct namer {
    const struct compared_model *sides;
    struct dict new_binaries; /* By build id: the base name. */
    struct dict code;         /* By base name. */
    struct dict addresses;    /* By the name of a function: a bit for each side that has it. */
    bool has_own_binary[SIDES];
    struct text name;
    bool is_out_of_memory;
};

static const char *build_id_of(const struct model *model, const struct model_function *function)
{
    return function->binary == NO_ID
               ? ""
               : model->strings.items[model->binaries.items[function->binary].build_id];
}

/*
 * Leaves a stand-in's name in `namer->name`, and gives its binary's entry; or else NULL. A binary
 * that was only renamed has its new name on both sides.
 */
static struct dict_entry *read_stand_in(struct namer *namer, enum side side,
                                        const struct model_function *function)
{
    const struct model *model = namer->sides[side].model;
    const char *name = model->strings.items[function->name];
    struct bytes binary = us_binary_of_stand_in(name);
    if (!binary.size || function->category == CATEGORY_MARKER || strcmp(name, HIDDEN_NAME) == 0)
        return NULL;
    const char *rest = (const char *)binary.data + binary.size;
    const struct dict_entry *twin =
        us_dict_find(&namer->new_binaries, bytes_of_string(build_id_of(model, function)));
    if (twin && *(const char *)twin->value.pointer != '[')
        binary = bytes_of_string(twin->value.pointer);
    namer->name.size = 0;
    text_add_string(&namer->name, *name == '[' ? "[" : "");
    text_add(&namer->name, binary.data, binary.size);
    text_add_string(&namer->name, rest);

    struct dict_entry *entry = us_dict_intern(&namer->code, binary);
    if (entry && !entry->value.pointer)
        entry->value.pointer = us_arena_copy(&namer->code.arena, &(struct unnamed_code){0},
                                             sizeof(struct unnamed_code));
    namer->is_out_of_memory |= !entry || !entry->value.pointer || namer->name.failed;
    return namer->is_out_of_memory ? NULL : entry;
}

static void list_new_binaries(struct namer *namer)
{
    const struct model *model = namer->sides[SIDE_NEW].model;
    for (size_t i = 0; i < model->binaries.count; i++) {
        const struct model_binary *binary = &model->binaries.items[i];
        if (!binary->build_id)
            continue;
        struct dict_entry *entry = us_dict_intern(
            &namer->new_binaries, bytes_of_string(model->strings.items[binary->build_id]));
        namer->is_out_of_memory |= !entry;
        if (entry)
            entry->value.pointer = (void *)us_path_base_name(model->strings.items[binary->path]);
    }
}

static void list_unnamed_code(struct namer *namer, enum side side)
{
    const struct model *model = namer->sides[side].model;
    for (size_t i = 0; i < model->functions.count; i++) {
        const struct dict_entry *entry = read_stand_in(namer, side, &model->functions.items[i]);
        if (!entry)
            continue;
        struct unnamed_code *code = entry->value.pointer;
        const char *id = build_id_of(model, &model->functions.items[i]);
        bool is_only_id = *id && (!code->is_in[side] || code->build_ids[side] == id);
        code->build_ids[side] = is_only_id ? id : NULL;
        code->is_in[side] = true;
        code->has_addresses[side] |= *namer->name.data != '[';
        struct dict_entry *address = us_dict_intern(&namer->addresses, text_bytes(&namer->name));
        namer->is_out_of_memory |= !address;
        if (address)
            address->value.number |= 1U << side;
    }
}

/* By function, and for a recursion several times over. The last is the total. NULL on failure. */
static uint64_t *weigh_functions(const struct model *model)
{
    uint64_t *nodes = calloc(model->nodes.count + 1, sizeof *nodes);
    uint64_t *functions = nodes ? calloc(model->functions.count + 1, sizeof *functions) : NULL;
    for (size_t i = 0; functions && i < model->samples.count; i++)
        nodes[model->samples.items[i].node] += model->samples.items[i].weights[model->weight];
    for (size_t i = functions ? model->nodes.count : 0; i--;) {
        const struct model_node *node = &model->nodes.items[i];
        functions[model->frames.items[node->frame].function] += nodes[i];
        *(node->parent == NO_ID ? &functions[model->functions.count] : &nodes[node->parent]) +=
            nodes[i];
    }
    free(nodes);
    return functions;
}

static void match_addresses(struct namer *namer, enum side side)
{
    const struct model *model = namer->sides[side].model;
    uint64_t *weights = weigh_functions(model);
    namer->is_out_of_memory |= !weights;
    for (size_t i = 0; weights && i < model->functions.count; i++) {
        const struct dict_entry *entry = read_stand_in(namer, side, &model->functions.items[i]);
        if (!entry)
            continue;
        struct unnamed_code *code = entry->value.pointer;
        namer->has_own_binary[side] |= !code->is_in[!side];
        if (*namer->name.data == '[' ||
            weights[i] <= weights[model->functions.count] / 100 * NOTABLE_PERCENT)
            continue;
        code->has_notable_address = true;
        code->has_unmatched_address |=
            us_dict_find(&namer->addresses, text_bytes(&namer->name))->value.number == 1U << side;
    }
    free(weights);
}

static bool is_same_build(const struct unnamed_code *code)
{
    return code->build_ids[SIDE_NEW] && code->build_ids[SIDE_OLD]
               ? strcmp(code->build_ids[SIDE_NEW], code->build_ids[SIDE_OLD]) == 0
               : !code->has_unmatched_address &&
                     code->has_addresses[SIDE_NEW] == code->has_addresses[SIDE_OLD];
}

/* Leaves it in `namer->name`. */
static void make_common_name(struct namer *namer, enum side side,
                             const struct model_function *function, const struct warner *warner)
{
    const struct dict_entry *entry = read_stand_in(namer, side, function);
    struct unnamed_code *code = entry ? entry->value.pointer : NULL;
    /* A binary that the other side lacks may be there under another name. */
    if (code && (code->is_in[!side] ? is_same_build(code) : !namer->has_own_binary[!side]))
        return;
    namer->name.size = 0;
    if (!code) {
        add_lasting_name(&namer->name, namer->sides[side].model->strings.items[function->name]);
        return;
    }
    us_text_format(&namer->name, "[%s]", code->is_in[!side] ? entry->key : "unnamed code");
    if (code->has_notable_address && !code->was_warned_of)
        us_warn(warner, "%s %s, so its functions with no name count as one, %s", entry->key,
                code->is_in[!side] ? "has other addresses in each profile"
                                   : "is in only one profile, but may have been renamed",
                us_text_string(&namer->name));
    code->was_warned_of = true;
}

bool us_name_in_common(const struct compared_model *sides, struct name_tree *tree,
                       uint32_t **frames, const struct warner *warner)
{
    struct namer namer = {.sides = sides};
    list_new_binaries(&namer);
    for (enum side side = 0; side < SIDES; side++)
        list_unnamed_code(&namer, side);
    for (enum side side = 0; side < SIDES; side++)
        match_addresses(&namer, side);
    for (enum side side = 0; side < SIDES; side++) {
        const struct model *model = sides[side].model;
        frames[side] = calloc(model->functions.count + 1, sizeof *frames[side]);
        namer.is_out_of_memory |= !frames[side];
        for (size_t i = 0; i < model->functions.count && !namer.is_out_of_memory; i++) {
            make_common_name(&namer, side, &model->functions.items[i], warner);
            frames[side][i] = us_name_tree_frame(tree, text_bytes(&namer.name),
                                                 model->functions.items[i].category);
        }
    }
    bool is_done = !namer.is_out_of_memory && !namer.name.failed && !tree->model->is_out_of_memory;
    us_dict_free(&namer.new_binaries);
    us_dict_free(&namer.code);
    us_dict_free(&namer.addresses);
    us_text_free(&namer.name);
    return is_done;
}
