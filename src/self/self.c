/* Opening and closing. */
#include "self/self.h"

#include <stdlib.h>
#include <unspool/locate.h>

#include "self/machine.h"

_Atomic(struct self *) us_self;

struct self *us_self_lock(unspool_error *error)
{
    us_self_take_lock();
    struct self *self = current_self();
    if (!self) {
        us_self_unlock();
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "unspool_self_open() must be called first");
    }
    return self;
}

bool us_self_locate_file(struct self *self, struct wanted_binary wanted, struct found_binary *found)
{
    *found = (struct found_binary){0};
    if (!self->options.locator)
        self->options.locator = self->own_locator = unspool_locator_new(NULL, NULL);
    if (!self->options.locator)
        return false;
    wanted.evidence.build_id = wanted.loaded->build_id;
    wanted.arch = NATIVE_ARCH;
    wanted.warner = (struct warner){self->options.warn, self->options.warn_context};
    return us_find_binary(self->options.locator, &wanted, found);
}

static void free_self(struct self *self)
{
    for (struct dict_entry *entry = self->symbolizers.newest; entry; entry = entry->older)
        self->free_symbolizer(entry->value.pointer);
    us_dict_free(&self->symbolizers);
    us_dict_free(&self->names);
    us_free_maps(self);
    unspool_locator_free(self->own_locator);
    free(self);
}

struct self *us_self_new(const unspool_self_options *options, set_up_fn *set_up,
                         const void *context, unspool_error *error)
{
    if (!us_arch(NATIVE_ARCH)) {
        us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "this build lacks its own architecture");
        return NULL;
    }
    struct self *self = calloc(1, sizeof *self);
    if (!self) {
        us_fail_memory(error);
        return NULL;
    }
    self->options = *options;
    self->open_count = 1;
    self->address_mask = us_native_address_mask();
    us_measure_marks(&self->marks, self->address_mask);
    if (!set_up(self, context, error)) {
        free_self(self);
        return NULL;
    }
    return self;
}

bool us_self_open(const unspool_self_options *given, set_up_fn *set_up, const void *context,
                  unspool_error *error)
{
    unspool_self_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return false;
    us_self_take_lock();
    struct self *self = current_self();
    if (self)
        self->open_count++;
    else if ((self = us_self_new(&options, set_up, context, error)))
        atomic_store(&us_self, self);
    us_self_unlock();
    return self != NULL;
}

void unspool_self_close(void)
{
    struct self *self = us_self_lock(NULL);
    if (!self)
        return;
    if (--self->open_count == 0) {
        atomic_store(&us_self, NULL);
        free_self(self);
    }
    us_self_unlock();
}
