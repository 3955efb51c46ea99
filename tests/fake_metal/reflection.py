from fake_metal.bridge import NSObject, require, selector

_BUFFER, _THREADGROUP = 0, 1
_STRUCT, _FLOAT = 1, 3


class MTLStructMember(NSObject):
    def __init__(self, label, place):
        self.label, self.place = label, place

    @selector()
    def name(self):
        return self.label

    @selector()
    def offset(self):
        return self.place


class MTLStructType(NSObject):
    def __init__(self, fields):
        self.fields = fields

    @selector()
    def members(self):
        return [MTLStructMember(name, offset) for name, offset, _ in self.fields]


class MTLBinding(NSObject):
    def __init__(self, label, number, kind):
        self.label, self.number, self.kind = label, number, kind

    @selector(since=13)
    def name(self):
        return self.label

    @selector(since=13)
    def index(self):
        return self.number

    @selector(since=13)
    def type(self):
        return self.kind


class MTLBufferBinding(MTLBinding):
    def __init__(self, label, number, description):
        super().__init__(label, number, _BUFFER)
        self.data = description.get("pointee", description)

    @selector(since=13)
    def bufferDataSize(self):
        return self.data["size"]

    @selector(since=13)
    def bufferAlignment(self):
        return self.data["align"]

    @selector(since=13)
    def bufferDataType(self):
        """Only whether it is a struct is right."""
        return _STRUCT if self.data.get("fields") else _FLOAT

    @selector(since=13)
    def bufferStructType(self):
        require(self.data.get("fields"), "the members of what is no struct")
        return MTLStructType(self.data["fields"])


class MTLComputePipelineReflection(NSObject):
    def __init__(self, arguments, threadgroups):
        self.found = [MTLBufferBinding(name, index, data) for name, index, data, _ in arguments if index is not None]
        self.found += [MTLBinding("memory", index, _THREADGROUP) for index in threadgroups]

    @selector(since=13)
    def bindings(self):
        return self.found
