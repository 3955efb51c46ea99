"""What a kernel's latest sanitized launch did."""


def inspector_of(kernel):
    (plan,) = (plan for (_, _, is_sanitized), plan in kernel._instances._plans.items() if is_sanitized)
    return plan._inspector


def replayed_blocks(kernel):
    return inspector_of(kernel).replayed_blocks
