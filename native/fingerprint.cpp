#include "fingerprint.h"

#include <string>
#include <vector>

#include "view.h"

namespace kk {
namespace {

nb::object* stand_in;  // (value) -> a Buffer for an array, else something hashable. Never destroyed.

struct Seen {
    std::int64_t position;
    int device;
    std::uintptr_t address, first, end;
    nb::object memory;  // on a device without addresses, what `address` counts from
};

class Fingerprint {
public:
    Fingerprint() { numbers_.reserve(160); }

    void add(nb::handle value, bool may_ask = true) {
        Argument argument;
        const std::size_t start = numbers_.size();
        read_argument(value.ptr(), argument, &numbers_);
        const bool is_array = argument.kind == Argument::Kind::array;
        if (is_array && !(argument.view.flags & View::per_device)) return add_array(argument.view);
        numbers_.resize(start);
        if (may_ask && argument.kind == Argument::Kind::other && !PyUnicode_CheckExact(value.ptr()))
            return add((*stand_in)(value), false);
        numbers_.push_back(-2);
        if (value.is_none()) return;
        numbers_.push_back(-3);
        objects_.append(value.type());
        objects_.append(value);
    }

    nb::tuple finish() {
        objects_.append(nb::bytes(numbers_.data(), numbers_.size() * sizeof numbers_[0]));
        return nb::tuple(objects_);
    }

private:
    void add_array(const View& view) {
        const unsigned flags = view.flags & (View::writable | View::only_read | View::unchecked);
        numbers_.insert(numbers_.end(), {view.device, view.dtype, flags, std::int64_t(view.address % 16),
                                         reinterpret_cast<std::intptr_t>(view.library), -1});
        Seen own{std::int64_t(numbers_.size()), view.device, view.address, view.address + view.first,
                 view.address + view.end, nb::none()};
        if (view.source != view.object) {  // a Buffer
            const nb::handle buffer(view.object), allocation = nb::inst_ptr<Buffer>(buffer)->allocation;
            objects_.append(buffer.type());
            objects_.append(nb::getattr(buffer, "_layout", nb::none()));
            if (view.address == std::uintptr_t(nb::inst_ptr<Buffer>(buffer)->offset))
                own.memory = allocation.attr("handle");
        }
        for (const Seen& other : arrays_)
            if (other.device == own.device && other.first < own.end && own.first < other.end &&
                other.memory.equal(own.memory))
                numbers_.insert(numbers_.end(), {-4, other.position, std::int64_t(own.address - other.address)});
        arrays_.push_back(std::move(own));
    }

    std::vector<std::int64_t> numbers_;  // negative ones that are no stride mark what follows
    std::vector<Seen> arrays_;
    nb::list objects_;
};

}  // namespace

void bind_fingerprints(nb::module_& module) {
    module.def("set_stand_in", [](nb::object function) { stand_in = new nb::object(function); });
    module.def("fingerprint", [](nb::args values) {
        Fingerprint fingerprint;
        for (nb::handle value : values) fingerprint.add(value);
        return fingerprint.finish();
    });
}

}  // namespace kk
