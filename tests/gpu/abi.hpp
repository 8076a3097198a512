// Whether a function as proa declares it is called just as the vendor's header says.
#pragma once

#include <type_traits>

template <class Ours, class Theirs> constexpr bool is_alike() {
    using O = std::remove_cv_t<Ours>;
    using T = std::remove_cv_t<Theirs>;
    if constexpr (std::is_same_v<O, T>) {
        return true;
    } else if constexpr (std::is_same_v<O, void *> || std::is_same_v<O, const void *>) {
        // A handle, a callback, or CUDA's address on a device.
        return std::is_pointer_v<T> || std::is_same_v<T, unsigned long long>;
    } else if constexpr (std::is_pointer_v<O> && std::is_pointer_v<T>) {
        return is_alike<std::remove_pointer_t<O>, std::remove_pointer_t<T>>();
    } else if constexpr (std::is_class_v<O> && std::is_class_v<T>) {
        return sizeof(O) == sizeof(T);
    } else if constexpr (std::is_integral_v<O> && (std::is_integral_v<T> || std::is_enum_v<T>)) {
        return sizeof(O) == sizeof(T);
    } else {
        return false;
    }
}

template <class R, class... A, class S, class... B> constexpr bool match(R (*)(A...), S (*)(B...)) {
    if constexpr (sizeof...(A) == sizeof...(B))
        return is_alike<R, S>() && (is_alike<A, B>() && ...);
    else
        return false;
}

static_assert(!match((int (*)(int))0, (int (*)(long))0) && !match((int (*)(int))0, (int (*)())0) &&
              !match((int (*)(int *))0, (int (*)(long *))0) &&
              !match((int (*)(void *))0, (int (*)(int))0));

#define SPELL(text) SPELL_AS_IS(text)
#define SPELL_AS_IS(text) #text

constexpr bool is_same_text(const char *a, const char *b) {
    return *a == *b && (!*a || is_same_text(a + 1, b + 1));
}

// If the header makes a name stand for a later version's symbol, that is the one to look up.
#define CHECK_FUNCTION(spelled, symbol, result, ...)                                               \
    static_assert(is_same_text(spelled, SPELL(symbol)), spelled " is not the current symbol");     \
    static_assert(match((result(*)(__VA_ARGS__))0, (decltype(&symbol))0), spelled);
