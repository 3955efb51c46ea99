// Makes the compiler describe a kernel's parameters, as JSON in a constant that is read from the binary.
// It comes before the user's source, out of reach of their macros; _lang/probe.py adds the uses after it,
// and the names that those need are reserved ones. Every instantiation and letter here costs compile time.
#pragma once

namespace __kk {
namespace __probe {

using Size = decltype(sizeof 0);

// Without letters it only counts.
struct _Writer {
    char* letters;
    Size size;

    constexpr _Writer& put(const char* text, Size length) {
        if (letters)
            for (Size i = 0; i != length; ++i) letters[size + i] = text[i];
        return size += length, *this;
    }
    template <Size _Length>
    constexpr _Writer& operator<<(const char (&text)[_Length]) { return put(text, _Length - 1); }
    constexpr _Writer& operator()(Size number) {
        if (number > 9) (*this)(number / 10);
        return put("0123456789" + number % 10, 1);
    }
};

template <class... _Fields> struct _Members {};

template <class _Tp>
constexpr _Writer& name(_Writer& out) { return out << "`" << __PRETTY_FUNCTION__ << "`"; }

// In the order of _SCALARS in _lang/probe.py, from 1.
template <class _Tp> constexpr int scalar = 0;
template <> constexpr int scalar<bool> = 1;
template <> constexpr int scalar<char> = 2;
template <> constexpr int scalar<signed char> = 3;
template <> constexpr int scalar<unsigned char> = 4;
template <> constexpr int scalar<short> = 5;
template <> constexpr int scalar<unsigned short> = 6;
template <> constexpr int scalar<int> = 7;
template <> constexpr int scalar<unsigned> = 8;
template <> constexpr int scalar<long> = 9;
template <> constexpr int scalar<unsigned long> = 10;
template <> constexpr int scalar<long long> = 11;
template <> constexpr int scalar<unsigned long long> = 12;
template <> constexpr int scalar<float> = 13;
template <> constexpr int scalar<double> = 14;

template <class _Tp, class = char> constexpr bool is_complete = false;
template <class _Tp> constexpr bool is_complete<_Tp, decltype(char(sizeof(_Tp)))> = true;
template <> constexpr bool is_complete<void> = false;
template <class _Tp> constexpr bool is_function = true;
template <class _Tp> constexpr bool is_function<const _Tp> = false;

// A type is [kind, ...], as `_describe` in _lang/probe.py reads it.
// `_Depth` counts pointers: behind a second one only names matter, which ends recursive types.
template <class _List, int _Depth, class _Tp>
struct _Type;

template <class... _Fields, int _Depth, class _Tp>
struct _Type<_Members<_Fields...>, _Depth, _Tp> {
    static constexpr void __write(_Writer& out) {
        if constexpr (scalar<_Tp> != 0) {
            (out << "[0,")(sizeof(_Tp) * 100 + scalar<_Tp>);
        } else if constexpr (is_function<const _Tp>) {
            name<_Tp>(out << "[1,");
        } else if constexpr (_Depth > 1 || !is_complete<_Tp>) {
            name<_Tp>(out << "[2,");
        } else {
            ((name<_Tp>(out << "[3,") << ",")(sizeof(_Tp)) << ",")(alignof(_Tp));
            if constexpr (__is_enum(_Tp)) {
                _Type<_Members<>, 0, __underlying_type(_Tp)>::__write(out << ",-1,");
            } else if constexpr (__is_class(_Tp) || __is_union(_Tp)) {
                (out << ",")(__is_empty(_Tp));
                (_Fields::template __write<_Members<_Fields...>, _Depth, _Tp>(out, 0), ...);
            }
        }
        out << "]";
    }
};

#define __KK_DERIVED(type, opening, depth, inner, ...)                                 \
    template <class... _Fields, int _Depth, class _Tp, ##__VA_ARGS__>                  \
    struct _Type<_Members<_Fields...>, _Depth, type> {                                 \
        static constexpr void __write(_Writer& out) {                                  \
            _Type<_Members<_Fields...>, depth, inner>::__write(opening);               \
            out << "]";                                                                \
        }                                                                              \
    };
__KK_DERIVED(_Tp*, out << "[4,", _Depth + 1, _Tp)
__KK_DERIVED(_Tp&, out << "[5,", 2, _Tp)
__KK_DERIVED(_Tp&&, out << "[5,", 2, _Tp)
__KK_DERIVED(const _Tp, out << "[6,", _Depth, _Tp)
__KK_DERIVED(volatile _Tp, out << "[7,", _Depth, _Tp)
__KK_DERIVED(const volatile _Tp, out << "[6,", _Depth, _Tp)
__KK_DERIVED(_Tp[_Count], (out << "[8,")(_Count) << ",", _Depth, _Tp, Size _Count)
__KK_DERIVED(const _Tp[_Count], out << "[6,", _Depth, _Tp[_Count], Size _Count)
__KK_DERIVED(volatile _Tp[_Count], out << "[7,", _Depth, _Tp[_Count], Size _Count)
__KK_DERIVED(const volatile _Tp[_Count], out << "[6,", _Depth, _Tp[_Count], Size _Count)
__KK_DERIVED(_Tp* __restrict__, out << "[7,", _Depth, _Tp*)
__KK_DERIVED(_Tp* const __restrict__, out << "[6,", _Depth, _Tp*)
#undef __KK_DERIVED

template <class _Field, class _Owner>
char (&__data_member(_Field _Owner::*))[is_function<const _Field> ? -1 : 1];

#ifdef __KERNELKIT_CPU__
#define __KK_OFFSET(type, name) __builtin_offsetof(type, name)
#else
// NVRTC 13.0 has no __builtin_offsetof.
#define __KK_OFFSET(type, name) (decltype(sizeof 0))__INTADDR__(&((type*)0)->name)
#endif

// Any struct is asked for every field name that the source uses, so no type name needs resolving.
#define __KK_MEMBER(id, name)                                                                                     \
    struct id {                                                                                                   \
        template <class _List, int _Depth, class _Tp, int = sizeof(::__kk::__probe::__data_member(&_Tp::name))>   \
        static constexpr void __write(::__kk::__probe::_Writer& __out, int) {                                     \
            (__out << ",\"" #name "\",")(__KK_OFFSET(_Tp, name));                                                 \
            ::__kk::__probe::_Type<_List, _Depth, decltype(_Tp::name)>::__write(__out << ",");                    \
        }                                                                                                         \
        template <class, int, class>                                                                              \
        static constexpr void __write(::__kk::__probe::_Writer&, long) {}                                         \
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
    template <class _List>
    static constexpr void write(_Writer& out) {
        out << "[0";
        (_Type<_List, 0, _Args>::__write(out << ","), ...);
        out << "]";
    }
};

#undef __KK_PARAMETERS

template <class _Tp>
struct _Variable {
    template <class _List>
    static constexpr void write(_Writer& out) { _Type<_List, 1, _Tp>::__write(out); }
};

template <long long _Value>
struct _Number {
    template <class>
    static constexpr void write(_Writer& out) { out(_Value); }
};

template <class _List, class... _Items>
constexpr Size write(char* letters) {
    _Writer out{letters, 0};
    out << "kernelkit probe:[0";
    (_Items::template write<_List>(out << ","), ...);
    return (out << "]").size;
}

template <Size _Length>
struct Text {
    char letters[_Length + 1];
};

template <class _List, class... _Items>
constexpr auto __report() {
    Text<write<_List, _Items...>(nullptr)> text{};
    write<_List, _Items...>(text.letters);
    return text;
}

}  // namespace __probe
}  // namespace __kk
