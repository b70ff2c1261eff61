/* Objective-C methods for GNU's runtime: "_i_Grid__moveTo_at_" is -[Grid moveTo:at:]. */
#include "demangle/output.h"
#include "demangle/schemes.h"

bool us_demangle_objc(const char *name, size_t class_size, size_t category_size, char *out,
                      size_t capacity)
{
    const char *class = name + strlen("_i_"), *category = class + class_size + 1;
    const char *selector = category + category_size + 1;
    struct name_output output = output_into(out, capacity);
    put_string(&output, name[1] == 'i' ? "-[" : "+[");
    put_bytes(&output, class, class_size);
    if (category_size) {
        put_char(&output, '(');
        put_bytes(&output, category, category_size);
        put_char(&output, ')');
    }
    put_char(&output, ' ');

    /* Colons became underscores. A selector that has any ends in one, and none begins with one. */
    size_t size = strcspn(selector, "."), leading = strspn(selector, "_");
    bool has_colons = size && selector[size - 1] == '_';
    for (size_t i = 0; i < size; i++)
        put_bytes(&output, has_colons && i >= leading && selector[i] == '_' ? ":" : &selector[i],
                  1);
    put_char(&output, ']');
    return size && end_name(&output);
}
