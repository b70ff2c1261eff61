#include "runtimes/hotspot/sites.h"

#include "runtimes/hotspot/decoding.h"

static bool describe_nmethod(struct jvm *jvm, uint64_t offset, unspool_address_kind kind,
                             struct site *site)
{
    struct blob *blob = site->blob;
    struct scopes scopes;
    site->is_provisional = !us_jvm_was_blob_there(jvm, blob);
    site->has_debug_point = us_jvm_debug_point(blob, offset) != NULL;
    site->is_deopt_handler = blob->kind == BLOB_COMPILED && (offset == blob->deopt_handlers[0] ||
                                                             offset == blob->deopt_handlers[1]);
    site->exit = us_jvm_nmethod_exit(blob, offset, kind, site->has_debug_point);
    if (kind == UNSPOOL_ADDRESS_PC && us_jvm_is_in_call_stub(blob, offset))
        scopes = (struct scopes){{{.function = "static call stub"}}, .count = 1};
    else if (!us_jvm_find_scopes(jvm, blob, offset, kind, &scopes))
        return true; /* With no names, the frame can still be stepped over. */
    for (size_t i = 0; i < scopes.count; i++)
        site->is_provisional |= scopes.items[i].may_be_stale && jvm->class_unloadings.counter;
    site->is_estimate = scopes.is_estimate;
    site->scope_count = (uint8_t)scopes.count;
    site->scopes = us_jvm_keep(jvm, scopes.items, scopes.count * sizeof *scopes.items);
    return site->scopes;
}

static bool describe_stub(struct jvm *jvm, uint64_t offset, unspool_address_kind kind,
                          struct site *site)
{
    struct blob *blob = site->blob;
    struct scope scope = {.function = blob->name};
    if (blob->kind == BLOB_INTERPRETER) {
        enum interpreter_phase phase;
        site->exit = us_jvm_interpreter_exit(jvm, blob, offset, &phase);
        site->phase = (uint8_t)phase;
    } else {
        site->exit = us_jvm_stub_exit(jvm, blob, offset, kind);
        scope.function = us_jvm_stub_name(
            jvm, blob, blob->code_start + offset - (kind == UNSPOOL_ADDRESS_RETURN));
    }
    site->scope_count = 1;
    site->scopes = us_jvm_keep(jvm, &scope, sizeof scope);
    return site->scopes;
}

static struct site *read_site(struct jvm *jvm, struct blob *blob, uint64_t address,
                              unspool_address_kind kind)
{
    struct site site = {.blob = blob};
    uint64_t offset = address - site.blob->code_start;
    site.follows_call = x86_64()->ends_with_call(bytes_slice(site.blob->code, 0, offset));
    bool is_described = is_nmethod(site.blob) ? describe_nmethod(jvm, offset, kind, &site)
                                              : describe_stub(jvm, offset, kind, &site);
    return is_described ? us_jvm_keep(jvm, &site, sizeof site) : NULL;
}

const struct site *us_jvm_site(struct jvm *jvm, uint64_t address, unspool_address_kind kind)
{
    struct site *cached = us_map_get(&jvm->sites[kind], address);
    /* A blob that has been freed may have a successor that is yet to be found. */
    if (cached && !cached->is_provisional && us_jvm_was_blob_there(jvm, cached->blob) &&
        (!cached->blob->lifetime.is_freed || jvm->stack->time <= cached->blob->lifetime.seen.end))
        return cached;
    struct blob *blob = us_jvm_blob(jvm, address);
    if (!blob || (cached && cached->blob == blob &&
                  !(cached->is_provisional && us_jvm_was_blob_there(jvm, blob))))
        return cached;
    return us_jvm_cache(jvm, &jvm->sites[kind], address, read_site(jvm, blob, address, kind));
}
