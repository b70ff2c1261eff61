/*
 * The C++ names that libiberty does not know, such as those with C++20's constraints, through
 * LLVM's parser. It is a template in a header, so it needs no library of LLVM's, and it
 * lets us bound its memory and check its tree before that is printed.
 */
#include <algorithm>
#include <csetjmp>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string_view>
#include <type_traits>

#include "demanglers.h"

namespace
{

constexpr size_t LEAST_MEMORY = 16 << 10, MEMORY_PER_BYTE = 256;
constexpr size_t MOST_PRINTED_NODES = 1 << 18, DEEPEST_NODE = 2048;

/* All that LLVM allocates for one name comes from one block, so giving up is a plain jump. */
struct Memory {
    char *at, *end;
    char *out; /* The caller's buffer, which cannot grow. */
    std::jmp_buf on_giving_up;
};
thread_local Memory *memory;

[[noreturn]] void give_up()
{
    std::longjmp(memory->on_giving_up, 1);
}

void *allocate(size_t size)
{
    size += -size % alignof(std::max_align_t);
    if (size > size_t(memory->end - memory->at))
        give_up();
    memory->at += size;
    return memory->at - size;
}

} // namespace

/*
 * LLVM's vectors call std::malloc(), and abort if it fails. Inside its namespace, these are found
 * in place of the standard functions.
 */
namespace llvm::itanium_demangle::std
{
using namespace ::std;

static void *malloc(size_t size)
{
    return allocate(size);
}

static void *realloc(void *block, size_t size);

static void free(void *)
{
}
} // namespace llvm::itanium_demangle::std

#include <llvm/Demangle/ItaniumDemangle.h>

using llvm::itanium_demangle::ForwardTemplateReference;
using llvm::itanium_demangle::Node;
using llvm::itanium_demangle::NodeArray;

void *llvm::itanium_demangle::std::realloc(void *block, size_t size)
{
    char *old = static_cast<char *>(block);
    if (old == memory->out)
        give_up();
    /* The old size is not kept, but the old block ends before the new one begins. */
    size_t most_old_size = size_t(memory->at - old);
    return memcpy(allocate(size), old, min(size, most_old_size));
}

/* The header leaves this to LLVM's library. Skips "_DIGIT", "__NUMBER_", or final digits. */
const char *llvm::itanium_demangle::parse_discriminator(const char *first, const char *last)
{
    size_t underscores = strspn(first, "_"), digits = strspn(first + underscores, "0123456789");
    const char *after = first + underscores + digits;
    if (!digits)
        return first;
    if (underscores == 1)
        return first + 2;
    if (underscores == 2 && *after == '_')
        return after + 1;
    return !underscores && after == last ? last : first;
}

namespace
{

struct NodeAllocator {
    void reset()
    {
    }
    template <typename T, typename... Arguments> T *makeNode(Arguments &&...arguments)
    {
        return new (allocate(sizeof(T))) T(std::forward<Arguments>(arguments)...);
    }
    void *allocateNodeArray(size_t count)
    {
        return allocate(count * sizeof(Node *));
    }
};

/*
 * The concept of a constrained parameter may mention the parameters of an enclosing class, as the
 * constructor of std::ranges::ref_view does. LLVM 19 then rejects the name. This shows them as "T".
 */
struct Parser : llvm::itanium_demangle::AbstractManglingParser<Parser, NodeAllocator> {
    using AbstractManglingParser::AbstractManglingParser;
    size_t open_declarations = 0;

    Node *parseTemplateParamDecl(TemplateParamList *parameters)
    {
        open_declarations++;
        Node *declaration = AbstractManglingParser::parseTemplateParamDecl(parameters);
        open_declarations--;
        return declaration;
    }

    Node *parseTemplateParam()
    {
        const char *start = First;
        Node *parameter = AbstractManglingParser::parseTemplateParam();
        if (parameter || !open_declarations || First == start || First[-1] != '_')
            return parameter;
        return make<llvm::itanium_demangle::NameType>(
            std::string_view(start, size_t(First - 1 - start)));
    }
};

/* Adds up the most that printing some nodes can cost, and gives up if that is too much. */
struct PrintCost {
    size_t *visits; /* Of the whole walk. */
    size_t depth;
    bool prints_one_child = false;
    uint64_t nodes = 0, longest_pack = 0, children = 0;

    void add(const Node *node);
    void add(NodeArray array)
    {
        for (const Node *node : array)
            add(node);
    }
    template <typename Field>
    std::enable_if_t<!std::is_convertible_v<Field, const Node *>> add(const Field &)
    {
    }

    /* Node::visit() calls these with the node's own type. */
    void operator()(const ForwardTemplateReference *reference)
    {
        add(reference->Ref);
    }
    template <typename T> void operator()(const T *node)
    {
        node->match([this](auto... fields) { (this->add(fields), ...); });
    }
};

void PrintCost::add(const Node *node)
{
    if (++*visits > MOST_PRINTED_NODES || depth > DEEPEST_NODE)
        give_up();
    if (!node)
        return;
    Node::Kind kind = node->getKind();
    PrintCost inner{visits, depth + 1, kind == Node::KParameterPack};
    node->visit([&inner](auto *typed) { inner(typed); });
    if (kind == Node::KParameterPack)
        inner.longest_pack = std::max(inner.longest_pack, inner.children);
    /* An expansion prints its pattern once for each element of a pack in it. */
    if (kind == Node::KParameterPackExpansion || kind == Node::KSizeofParamPackExpr ||
        kind == Node::KFoldExpr) {
        inner.nodes *= std::max<uint64_t>(inner.longest_pack, 1);
        /* A fold's other operand is outside the expansion. */
        inner.longest_pack = kind == Node::KFoldExpr ? inner.longest_pack : 0;
    }
    nodes = prints_one_child ? std::max(nodes, inner.nodes + 1) : nodes + inner.nodes + 1;
    longest_pack = std::max(longest_pack, inner.longest_pack);
    children++;
    if (nodes > MOST_PRINTED_NODES)
        give_up();
}

bool parse_and_print(const demangling *job)
{
    if (setjmp(memory->on_giving_up))
        return false;
    Parser parser(job->name, job->name + job->size);
    const Node *root = parser.parse(job->wants_parameters);
    if (!root)
        return false;
    size_t visits = 0;
    PrintCost{&visits, 0}.add(root);
    llvm::itanium_demangle::OutputBuffer output(job->out, job->capacity);
    root->print(output);
    output += '\0';
    return *job->out;
}

} // namespace

bool demangle_cpp_with_llvm(const demangling *job)
{
    size_t size = LEAST_MEMORY + job->size * MEMORY_PER_BYTE;
    char *block = static_cast<char *>(std::malloc(size));
    if (!block)
        return false;
    Memory for_this_name{block, block + size, job->out, {}};
    memory = &for_this_name;
    bool is_done = parse_and_print(job);
    memory = nullptr;
    std::free(block);
    return is_done;
}
