// Makes the compiler describe a kernel's parameters, as JSON in a constant that is read from the binary.
// It comes before the user's source, out of reach of their macros; _lang/probe.py adds the uses after it,
// and the names that those need are reserved ones.
#pragma once

namespace __kk {
namespace __probe {

template <class _Tp> struct Tag {};
template <class... _Fields> struct _Members {};

// With a capacity of 0 it only counts.
template <int _Capacity>
struct Text {
    char letters[_Capacity + 1];
    int size;

    constexpr Text& operator<<(const char* text) {
        for (; *text; ++text, ++size)
            if (_Capacity) letters[size] = *text;
        return *this;
    }
    constexpr Text& operator<<(decltype(sizeof 0) number) {
        if (number > 9) *this << number / 10;
        const char digit[] = {char('0' + number % 10), 0};
        return *this << digit;
    }
};

template <class _Tp> constexpr const char* name_of() { return __PRETTY_FUNCTION__; }

template <class _Tp> constexpr const char* scalar_name = nullptr;
#define __KK_SCALAR(type, name) template <> constexpr const char* scalar_name<type> = name;
__KK_SCALAR(bool, "bool")
__KK_SCALAR(char, "char")
__KK_SCALAR(signed char, "signed char")
__KK_SCALAR(unsigned char, "unsigned char")
__KK_SCALAR(short, "short")
__KK_SCALAR(unsigned short, "unsigned short")
__KK_SCALAR(int, "int")
__KK_SCALAR(unsigned, "unsigned int")
__KK_SCALAR(long, "long")
__KK_SCALAR(unsigned long, "unsigned long")
__KK_SCALAR(long long, "long long")
__KK_SCALAR(unsigned long long, "unsigned long long")
__KK_SCALAR(float, "float")
__KK_SCALAR(double, "double")
#undef __KK_SCALAR

template <class _Tp, class = char> constexpr bool is_complete = false;
template <class _Tp> constexpr bool is_complete<_Tp, decltype(char(sizeof(_Tp)))> = true;
template <> constexpr bool is_complete<void> = false;
template <class _Tp> constexpr bool is_const = false;
template <class _Tp> constexpr bool is_const<const _Tp> = true;
template <class _Tp> struct Plain { using type = _Tp; };
template <class _Tp> struct Plain<const _Tp> { using type = _Tp; };
template <class _Tp> struct Plain<volatile _Tp> { using type = _Tp; };
template <class _Tp> struct Plain<const volatile _Tp> { using type = _Tp; };
template <class _Tp> constexpr bool is_function = !is_const<const _Tp>;

// `_Depth` counts pointers. Behind a second one only names matter, which ends recursive types.
template <class _List, int _Depth>
struct Describe;

template <class... _Fields, int _Depth>
struct Describe<_Members<_Fields...>, _Depth> {
    template <class _Tp, class _Out>
    static constexpr void __type(_Out& out) {
        out << "{\"const\":" << (is_const<_Tp> ? "1," : "0,");
        body(out, Tag<typename Plain<_Tp>::type>{});
        out << "}";
    }

    template <class _Tp, class _Out>
    static constexpr void layout(_Out& out) {
        out << "\"size\":" << sizeof(_Tp) << ",\"align\":" << alignof(_Tp);
    }

    template <class _Tp, class _Out>
    static constexpr void body(_Out& out, Tag<_Tp*>) {
        layout<_Tp*>(out);
        out << ",\"pointee\":";
        Describe<_Members<_Fields...>, _Depth + 1>::template __type<_Tp>(out);
    }

    template <class _Tp, decltype(sizeof 0) _Count, class _Out>
    static constexpr void body(_Out& out, Tag<_Tp[_Count]>) {
        layout<_Tp[_Count]>(out);
        out << ",\"element\":";
        __type<_Tp>(out);
    }

    template <class _Tp, class _Out>
    static constexpr void body(_Out& out, Tag<_Tp&>) {
        out << "\"reference\":1,\"name\":`" << name_of<_Tp&>() << "`";
    }

    template <class _Tp, class _Out>
    static constexpr void body(_Out& out, Tag<_Tp>) {
        if constexpr (scalar_name<_Tp> != nullptr) {
            layout<_Tp>(out);
            out << ",\"scalar\":\"" << scalar_name<_Tp> << "\"";
        } else {
            out << "\"name\":`" << name_of<_Tp>() << "`";
            if constexpr (is_function<_Tp>) out << ",\"function\":1";
            else if constexpr (_Depth < 2) details<_Tp>(out);
        }
    }

    template <class _Tp, class _Out>
    static constexpr void details(_Out& out) {
        if constexpr (is_complete<_Tp>) {
            layout<_Tp>(out << ",");
            if constexpr (__is_enum(_Tp)) {
                __type<__underlying_type(_Tp)>(out << ",\"underlying\":");
            } else if constexpr (__is_class(_Tp) || __is_union(_Tp)) {
                out << ",\"empty\":" << (__is_empty(_Tp) ? "1" : "0") << ",\"fields\":[0";
                (_Fields::template __describe<Describe, _Tp>(out, 0), ...);
                out << "]";
            }
        }
    }
};

template <class _Field, class _Owner>
char (&__data_member(_Field _Owner::*))[is_function<_Field> ? -1 : 1];

#ifdef __KERNELKIT_CPU__
#define __KK_OFFSET(type, name) __builtin_offsetof(type, name)
#else
// NVRTC 13.0 has no __builtin_offsetof.
#define __KK_OFFSET(type, name) (decltype(sizeof 0))__INTADDR__(&((type*)0)->name)
#endif

// Any struct is asked for every field name that the source uses, so no type name needs resolving.
#define __KK_MEMBER(id, name)                                                                          \
    struct id {                                                                                        \
        template <class _Describe, class _Tp, class _Out>                                              \
        static constexpr auto __describe(_Out& __out, int)                                               \
            -> decltype(void(::__kk::__probe::__data_member(&_Tp::name))) {                                \
            __out << ",[\"" #name "\"," << __KK_OFFSET(_Tp, name) << ",";                              \
            _Describe::template __type<decltype(_Tp::name)>(__out);                                      \
            __out << "]";                                                                              \
        }                                                                                              \
        template <class, class, class _Out>                                                            \
        static constexpr void __describe(_Out&, long) {}                                                 \
    };

template <class _Function> struct _Kernel;

#ifdef __KERNELKIT_CPU__
#define __KK_PARAMETERS ::__kk::Place, _Args...
#else
#define __KK_PARAMETERS _Args...
#endif

// Deduction also tells a kernel from a built-in function of the same name.
template <class... _Args>
void (*__pointer_to(void (*)(__KK_PARAMETERS)))(__KK_PARAMETERS);

template <class... _Args>
struct _Kernel<void (*)(__KK_PARAMETERS)> {
    template <class _List, class _Out>
    static constexpr void __describe(_Out& out) {
        out << "[0";
        (Describe<_List, 0>::template __type<_Args>(out << ","), ...);
        out << "]";
    }
};

#undef __KK_PARAMETERS

template <class _Tp>
struct _Variable {
    template <class _List, class _Out>
    static constexpr void __describe(_Out& out) { Describe<_List, 1>::template __type<_Tp>(out); }
};

template <long long _Value>
struct _Number {
    template <class, class _Out>
    static constexpr void __describe(_Out& out) { out << static_cast<decltype(sizeof 0)>(_Value); }
};

template <int _Capacity, class _List, class... _Items>
constexpr Text<_Capacity> write() {
    Text<_Capacity> out{};
    out << "kernelkit probe:[0";
    (_Items::template __describe<_List>(out << ","), ...);
    return out << "]";
}

template <class _List, class... _Items>
constexpr auto __report() {
    return write<write<0, _List, _Items...>().size, _List, _Items...>();
}

}  // namespace __probe
}  // namespace __kk
