/*
 * Java methods, as JVMTI agents name them: a class's descriptor, the method's name and its
 * descriptor (JVM specification, 4.3). "Ljava/lang/String;charAt(I)C" is
 * java.lang.String.charAt(int).
 */
#include "demangle/output.h"
#include "demangle/schemes.h"

/* What follows an 'L', up to its ';'. */
static bool read_class(const char **at, struct name_output *output)
{
    size_t size = strcspn(*at, ";()[ ");
    if (!size || (*at)[size] != ';')
        return false;
    for (; size; size--, ++*at)
        put_bytes(output, **at == '/' ? "." : *at, 1);
    ++*at;
    return true;
}

static bool read_type(const char **at, struct name_output *output)
{
    static const char codes[] = "BCDFIJSZ";
    static const char *const primitives[] = {"byte", "char", "double", "float",
                                             "int",  "long", "short",  "boolean"};
    size_t dimensions = strspn(*at, "[");
    *at += dimensions;
    const char *code = **at ? strchr(codes, **at) : NULL;
    if (code) {
        put_string(output, primitives[code - codes]);
        ++*at;
    } else if (!skip_prefix(at, "L") || !read_class(at, output)) {
        return false;
    }
    while (dimensions--)
        put_string(output, "[]");
    return true;
}

bool us_demangle_java(const char *name, char *out, size_t capacity)
{
    struct name_output output = output_into(out, capacity), unshown = {0};
    if (!skip_prefix(&name, "L") || !read_class(&name, &output))
        return false;
    size_t size = strcspn(name, "(;/[");
    if (!size || name[size] != '(')
        return false;
    if (*name != '<') /* perf writes a constructor as Object<init>. */
        put_char(&output, '.');
    put_bytes(&output, name, size + 1);
    name += size + 1;
    for (const char *comma = ""; !skip_prefix(&name, ")"); comma = ", ") {
        put_string(&output, comma);
        if (!read_type(&name, &output))
            return false;
    }
    put_char(&output, ')');
    return (skip_prefix(&name, "V") || read_type(&name, &unshown)) && !*name && end_name(&output);
}
