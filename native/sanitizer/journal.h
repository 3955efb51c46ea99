// The bytes that writes have replaced, so that they can be taken back.
#pragma once

#include <cstring>
#include <vector>

#include "sanitizer/marks.h"

namespace kk::sanitizer {

class Journal {
public:
    void save(Address address, Address size) {
        const char* bytes = reinterpret_cast<const char*>(address);
        entries_.push_back({address, size, bytes_.size()});
        bytes_.insert(bytes_.end(), bytes, bytes + size);
    }

    // For a part of what was saved last.
    bool has_changed(Address address, Address size) const {
        const Entry& entry = entries_.back();
        return std::memcmp(reinterpret_cast<void*>(address), &bytes_[entry.start + (address - entry.address)], size);
    }

    void undo() {
        for (; !entries_.empty(); entries_.pop_back())
            std::memcpy(reinterpret_cast<void*>(entries_.back().address), &bytes_[entries_.back().start],
                        entries_.back().size);
    }

    void clear() { entries_.clear(), bytes_.clear(); }

private:
    struct Entry {
        Address address, size;
        std::size_t start;
    };

    std::vector<Entry> entries_;
    std::vector<char> bytes_;
};

}  // namespace kk::sanitizer
