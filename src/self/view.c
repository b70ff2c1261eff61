#include "self/view.h"

#include "base/stamp.h"
#include "self/machine.h"

void us_begin_view(struct library_view *view)
{
    memset(&view->module, 0, sizeof view->module);
    memset(&view->object, 0, sizeof view->object);
    memset(&view->tables, 0, offsetof(struct tables, rooms));
    view->module.stamp = us_new_stamp();
    view->module.binary = &view->object;
    view->module.unwind_tables.data = &view->tables;
    view->object.path = "";
    view->object.segments.items = view->segments;
    view->object.sections.items = view->sections;
}

void us_finish_view(unspool_module *module)
{
    module->binary->arch = NATIVE_ARCH;
    us_once_end(&module->symbols_indexed);
    us_once_end(&module->debug_sought);
}
