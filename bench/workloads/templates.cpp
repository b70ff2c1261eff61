// Slow to compile: each of the Kind<N> types instantiates the standard containers again.
#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <regex>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#ifndef KINDS
#define KINDS 12
#endif

template <int N> struct Kind {
    std::string name;
    std::variant<int, double, std::string> value;
    bool operator<(const Kind &other) const
    {
        return name < other.name;
    }
};

template <int N> size_t exercise(const std::string &text)
{
    std::vector<Kind<N>> items;
    for (size_t i = 0; i < text.size(); i++)
        items.push_back({text.substr(i), static_cast<int>(i)});
    std::stable_sort(items.begin(), items.end());

    std::map<Kind<N>, std::shared_ptr<Kind<N>>> ordered;
    std::unordered_map<std::string, std::function<size_t(const Kind<N> &)>> actions;
    for (const auto &item : items) {
        ordered.emplace(item, std::make_shared<Kind<N>>(item));
        actions[item.name] = [item](const Kind<N> &kind) {
            return std::visit([](const auto &value) { return sizeof value; }, kind.value) +
                   item.name.size();
        };
    }
    size_t total = 0;
    for (const auto &[kind, copy] : ordered)
        total += actions.at(kind.name)(*copy);
    if constexpr (N > 1)
        total += exercise<N - 1>(text);
    return total;
}

int main(int argc, char **argv)
{
    std::string text = std::regex_replace(argv[argc - 1], std::regex("[aeiou]+"), "_");
    std::cout << exercise<KINDS>(text) << '\n';
}
